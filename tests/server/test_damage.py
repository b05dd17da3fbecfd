import hashlib
import sqlite3
import zipfile
from contextlib import closing

import pytest

from fedsc.errors import FedSCError, InputError
from fedsc.jobs.kind import Finished
from fedsc.jobs.spec import JobSpec
from fedsc_server.backup import back_up, restore
from fedsc_server.limits import Refusal
from fedsc_server.store import DATABASE_FILE, Features, Store, read_summaries

PAGE = 4096
SUMMARY, RESULT = b"summary " * 2000, b"result " * 2000


@pytest.fixture
def state(tmp_path):
    (folder := tmp_path / "hub").mkdir()
    with closing(Store(folder)) as store:
        job = store.add_job(JobSpec(name="study", n_sites=1, min_sites=1), now=0)
        store.add_summary(job.id, "a", hashlib.sha256(SUMMARY).hexdigest(), Features(3, ""), SUMMARY, now=1)
        store.finish(job.id, 2, Finished(findings=b"", result=RESULT))
    return folder


def test_no_zeroed_page_passes_a_backup_or_a_restore(state, tmp_path):
    whole = (state / DATABASE_FILE).read_bytes()
    for start in range(0, len(whole), PAGE):
        damaged = whole[:start] + bytes(PAGE) + whole[start + PAGE :]
        (state / DATABASE_FILE).write_bytes(damaged)
        with pytest.raises(InputError, match="is damaged"):
            back_up(state, tmp_path / "new.zip")
        assert not (tmp_path / "new.zip").exists()

        with zipfile.ZipFile(tmp_path / "old.zip", "w") as archive:
            archive.writestr("fedsc-backup-version", b"1")
            archive.writestr(DATABASE_FILE, damaged)
        with pytest.raises(InputError, match=r"old\.zip is damaged"):
            restore(tmp_path / "old.zip", tmp_path / "restored")
        assert not (tmp_path / "restored" / DATABASE_FILE).exists()


def test_rotten_bytes_are_never_used_and_deleting_their_job_is_the_cure(state, tmp_path):
    with closing(sqlite3.connect(state / DATABASE_FILE)) as database, database:
        for table in ("summaries", "results"):
            database.execute(f"UPDATE {table} SET data = zeroblob(length(data))")
    with closing(Store(state)) as store:
        job = store.job_named("study")
        with pytest.raises(FedSCError, match="damaged"):
            list(read_summaries(store.path, job.id))
        with pytest.raises(Refusal, match="result of job study is damaged"):
            store.download(job.id)
        with pytest.raises(InputError, match="then back up again: study"):
            back_up(state, tmp_path / "backup.zip")
        store.erase(job.id, summaries_only=False)
    back_up(state, tmp_path / "backup.zip")


def test_a_database_that_is_emptied_or_removed_does_not_start_clean(state, tmp_path):
    (state / DATABASE_FILE).write_bytes(b"")
    for attempt in (lambda: Store(state), lambda: back_up(state, tmp_path / "backup.zip")):
        with pytest.raises(InputError, match=r"is damaged.*fedsc restore"):
            attempt()
    (state / DATABASE_FILE).unlink()
    with pytest.raises(InputError, match=r"is missing.*fedsc restore"):
        Store(state)
