import hashlib
import zipfile
from contextlib import closing

import pytest

from fedsc.errors import InputError
from fedsc.jobs.spec import JobSpec
from fedsc.storage import audit
from fedsc_server.backup import back_up, restore
from fedsc_server.store import Features, Store, read_summaries


@pytest.fixture
def saved(tmp_path):
    """A backup of a store that is open, with writes that are still in its log."""
    with closing(Store(tmp_path)) as store:
        job = store.add_job(JobSpec(name="study", n_sites=2, min_sites=2), now=0)
        store.add_summary(
            job.id, "a", hashlib.sha256(b"summary").hexdigest(), Features(3, ""), b"summary", now=1
        )
        back_up(tmp_path, tmp_path / "saved.zip")
    return tmp_path / "saved.zip"


def test_a_restored_store_holds_the_open_job_and_its_summary(saved, tmp_path):
    restore(saved, tmp_path / "new")
    with closing(Store(tmp_path / "new")) as store:
        assert list(read_summaries(store.path, store.job_named("study").id)) == [("a", b"summary")]
    assert audit.verify(log := tmp_path / "new" / audit.FILE_NAME).entries == 2
    assert [entry["event"] for entry in audit.entries(log)] == ["job_created", "summary_stored"]
    assert saved.stat().st_mode & 0o777 == 0o600


def test_nothing_is_overwritten(saved, tmp_path):
    with pytest.raises(InputError, match="already holds"):
        restore(saved, tmp_path)
    with pytest.raises(InputError, match="exists"):
        back_up(tmp_path, saved)


def test_a_damaged_backup_restores_nothing(saved, tmp_path):
    saved.write_bytes(saved.read_bytes().replace(b"study", b"stuby"))
    with pytest.raises(InputError, match="damaged"):
        restore(saved, tmp_path / "new")
    assert {path.name for path in (tmp_path / "new").iterdir()} <= {"lock", "owner.lock"}


def test_only_known_members_are_unpacked(saved, tmp_path):
    with zipfile.ZipFile(saved, "a") as archive:
        archive.writestr("../stray", "x")
    restore(saved, tmp_path / "new")
    assert not list(tmp_path.glob("**/stray"))
