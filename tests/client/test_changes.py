"""Files, folders and state that change under an agent."""

import itertools
import shutil
import sqlite3
import threading
from contextlib import ExitStack, closing

import h5py
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from fedsc.errors import InputError
from fedsc.jobs import Task, Training
from fedsc.storage.audit import entries
from fedsc.v1 import admin_pb2
from fedsc_client.runners.clustering import ClusteringRunner
from fedsc_client.state import SiteState
from fedsc_server.backup import back_up, restore
from tests.client.daemon import daemon, hurry
from tests.system.changing_files import DataFile
from tests.system.consortium import TRAINING_POLICY, Hub, free_port, run_agent, save_labelled, until

_numbers = itertools.count()


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), secure=False) as hub:
        yield hub


class Pair:
    """The site under test, and a partner whose upload ends the wait."""

    def __init__(self, hub, folder):
        self.hub, self.name, self.partner = hub, f"site{next(_numbers)}", f"site{next(_numbers)}"
        self.state, self.out = folder / "state", folder / "state" / "out"
        self.file, self._other = DataFile(folder / "rows.csv", 0, 150), DataFile(folder / "other.csv", 1)

    def running(self):
        return daemon(self.hub.route, self.name, self.state, self.file.path)

    def create(self, name=None):
        self.job = self.hub.create(name, sites=(self.name, self.partner))
        self.labels = self.out / f"{self.job.spec.name}.labels.csv"

    def await_note(self, words):
        until(lambda: words in self.hub.notes(self.job)[self.name], words)

    def partner_uploads(self):
        run_agent(self.hub.route, self.partner, self.state.with_name("partner"), self._other.path)

    def do_job(self, name=None):
        self.create(name)
        self.partner_uploads()
        self.await_note("has its labels")
        return self.labels.read_bytes()

    def labelled_ids(self):
        self.file.check(self.labels)
        return [line.partition(",")[0] for line in self.labels.read_text().splitlines()[1:]]


@pytest.fixture
def pair(hub, tmp_path, monkeypatch):
    hurry(monkeypatch)
    return Pair(hub, tmp_path)


def test_an_h5ad_that_is_sorted_anew_while_it_is_labelled_gets_each_label_on_its_own_row(pair, monkeypatch):
    path, keep_labels = pair.file.path.with_suffix(".h5ad"), SiteState.keep_labels

    def save():
        header, *lines = (line.split(",") for line in pair.file.text.splitlines())
        with h5py.File(path, "w") as file:
            file["X"] = np.array([line[1:] for line in lines], float)
            for name, index in (("obs", [line[0] for line in lines]), ("var", header[1:])):
                file[f"{name}/_index"] = np.array(index, "S")
                file[name].attrs["_index"] = "_index"

    def swapping(state, *labelled):
        if threading.current_thread() is not threading.main_thread() and len(pair.file.versions) == 1:
            pair.file.change()
            save()
        keep_labels(state, *labelled)

    save()
    monkeypatch.setattr(SiteState, "keep_labels", swapping)
    with daemon(pair.hub.route, pair.name, pair.state, path, h5ad=True):
        pair.do_job()
    with h5py.File(pair.out / f"{pair.job.spec.name}.labelled.h5ad") as copy:
        ids, labels = copy["obs/_index"].asstr()[:].tolist(), copy["obs/fedsc_label/codes"][:]
    assert ids == pair.labelled_ids() == pair.file.versions[1]
    assert adjusted_rand_score([name[-1] for name in ids], labels) > 0.9


def test_a_result_waits_for_the_rest_of_a_half_copied_file(pair, caplog):
    with pair.running():
        pair.create()
        pair.await_note("uploaded")
        pair.file.write(lines=40)
        pair.partner_uploads()
        until(lambda: "may be half copied" in caplog.text)
        assert not pair.labels.exists()
        pair.file.write()
        pair.await_note("has its labels")
    assert len(pair.labelled_ids()) == 150


def test_a_copy_that_stalls_for_long_gets_the_rest_of_its_labels_later(pair, monkeypatch):
    monkeypatch.setattr("fedsc_client.settling.SHORT_REST_SECONDS", 0.2)
    with pair.running():
        pair.create()
        pair.await_note("uploaded")
        pair.file.write(lines=40)
        pair.partner_uploads()
        pair.await_note("has its labels")
        short = pair.labels.read_bytes()
        pair.file.write()
        until(lambda: pair.labels.exists() and pair.labels.read_bytes() != short)
    assert len(pair.labelled_ids()) == 150
    assert (pair.out / f"{pair.job.spec.name}~1.labels.csv").read_bytes() == short


def test_a_site_that_adds_a_row_after_its_upload_gets_labels_with_no_restart(pair):
    with pair.running():
        pair.job = pair.hub.create(sites=(pair.name, pair.partner, "third"))
        pair.labels = pair.out / f"{pair.job.spec.name}.labels.csv"
        pair.await_note("uploaded")
        pair.file.change(more=1)
        with daemon(pair.hub.route, "third", pair.state.with_name("third"), pair.file.path):
            pair.partner_uploads()
        pair.await_note("has its labels")
    assert pair.labelled_ids() == pair.file.versions[-1]


def test_a_site_whose_rows_change_during_training_gets_the_model_with_no_restart(pair, tmp_path):
    pytest.importorskip("torch")
    files = [save_labelled(tmp_path / f"{number}.csv", number) for number in range(2)]
    for folder in (pair.state, tmp_path / "partner"):
        folder.mkdir()
        (folder / "policy.toml").write_text(TRAINING_POLICY)
    settings = {"classes": ["<script>", "=1+1", "b"], "rounds": 2, "width": 16}
    task = Task(kind=Training(settings=settings))
    with daemon(pair.hub.route, pair.name, pair.state, files[0], "kind"):
        pair.job = pair.hub.create(sites=(pair.name, pair.partner), task=task)
        pair.await_note("uploaded")
        save_labelled(files[0], 0, n_rows=121)
        run_agent(pair.hub.route, pair.partner, tmp_path / "partner", files[1], "kind")
        pair.await_note("has the model")
    assert (pair.out / f"{pair.job.spec.name}.safetensors").exists()


@pytest.mark.parametrize("receipts", [True, False], ids=["with receipts", "as release 0.1 left them"])
def test_lost_state_and_new_rows_leave_old_labels_as_they_are(pair, receipts):
    with pair.running():
        first, labels = pair.do_job(), pair.labels
    pair.file.change(more=3)
    (pair.state / "site.db").unlink()
    if not receipts:
        shutil.rmtree(pair.out / ".receipts")
    with pair.running():
        pair.do_job()
    assert labels.read_bytes() == first
    assert len(list(pair.out.glob("*~1.labels.csv"))) == (not receipts)


def test_a_job_that_takes_a_deleted_jobs_name_moves_the_old_files_aside(pair):
    with pair.running():
        first = pair.do_job("again")
        pair.hub.call("DeleteJob", admin_pb2.DeleteJobRequest(name="again"))
        pair.file.change()
        pair.do_job("again")
    assert pair.labelled_ids() == pair.file.versions[-1]
    assert (pair.out / "again~1.labels.csv").read_bytes() == first
    assert (pair.out / "again~1.model").exists()


def test_a_failure_to_write_names_the_folder_and_is_tried_again(pair, caplog):
    with pair.running():
        pair.create()
        pair.await_note("uploaded")
        pair.out.rmdir()
        pair.out.touch()
        pair.partner_uploads()
        pair.await_note("it keeps trying")
        until(lambda: f"Cannot use {pair.out}" in caplog.text)
        pair.out.unlink()
        pair.await_note("has its labels")
    assert len(pair.labelled_ids()) == 150


def test_a_bad_cell_with_no_folder_to_quote_it_in_does_not_end_the_agent(pair):
    with pair.running():
        pair.out.rmdir()
        pair.out.touch()
        pair.file.path.write_text(pair.file.text + "late" + ",1" * 11 + ",oops\n")
        pair.create()
        pair.await_note("cannot read or prepare")
        pair.out.unlink()
        pair.file.write()
        pair.partner_uploads()
        pair.await_note("has its labels")


def test_a_job_that_met_the_policy_half_saved_goes_on_once_it_is_whole_again(pair, monkeypatch):
    pair.state.mkdir()
    (policy := pair.state / "policy.toml").write_text("version = 1")
    contribute, saves = ClusteringRunner.contribute, [""]

    def while_an_editor_saves(*arguments):
        if not saves:
            return contribute(*arguments)
        policy.write_text(saves.pop())
        try:
            return contribute(*arguments)
        finally:
            policy.write_text("version = 1")

    monkeypatch.setattr(ClusteringRunner, "contribute", while_an_editor_saves)
    with pair.running():
        pair.create()
        pair.await_note("uploaded")
        pair.partner_uploads()
        pair.await_note("has its labels")
    assert "error" in [entry["details"].get("code") for entry in entries(pair.state / "audit.jsonl")]


def test_a_job_that_a_restore_opens_again_ends_with_the_same_labels(tmp_path, monkeypatch):
    hurry(monkeypatch)
    port = free_port()
    with ExitStack() as agents:
        with Hub(tmp_path / "hub", secure=False, port=port) as hub:
            pair = Pair(hub, tmp_path)
            pair.create()
            with daemon(hub.route, pair.partner, tmp_path / "partner", DataFile(tmp_path / "b.csv", 1).path):
                until(lambda: hub.show(pair.job).n_summaries)
            back_up(hub.state, tmp_path / "backup.zip")
            agents.enter_context(pair.running())
            pair.await_note("has its labels")
        first = pair.labels.read_bytes()
        pair.file.change(more=5)
        restore(tmp_path / "backup.zip", tmp_path / "restored")
        with Hub(tmp_path / "restored", secure=False, port=port) as pair.hub:
            pair.await_note("has its labels")
    assert [path.read_bytes() for path in pair.out.glob("*.labels.csv")] == [first]


def test_a_saved_summary_that_has_rotted_is_never_used(pair):
    with pair.running():
        pair.create()
        pair.await_note("uploaded")
    with closing(sqlite3.connect(pair.state / "site.db")) as database, database:
        database.execute("UPDATE summaries SET local = zeroblob(length(local))")
    pair.partner_uploads()
    with pytest.raises(InputError, match=r"site\.db is damaged\. Remove it"):
        run_agent(pair.hub.route, pair.name, pair.state, pair.file.path)
