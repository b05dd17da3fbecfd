"""The life of a job, with real agents."""

import multiprocessing
import shutil
import subprocess

import pytest

from fedsc.errors import FedSCError, InputError
from fedsc.jobs.spec import JobState
from fedsc.v1 import admin_pb2
from fedsc.v1.site_pb2 import Receipt
from fedsc_server.store import read_summaries
from tests.system.consortium import PATIENCE, Hub, in_thread, refusal, run_agent, save_rows, summary, until


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), secure=False) as hub:
        yield hub


@pytest.fixture(autouse=True)
def clean_slate(hub):
    yield
    for job in hub.call("ListJobs", admin_pb2.ListJobsRequest()):
        if not JobState(job.state).ended:
            hub.call("CancelJob", admin_pb2.JobRequest(name=job.spec.name))
        hub.call("DeleteJob", admin_pb2.DeleteJobRequest(name=job.spec.name))


@pytest.fixture
def agent(hub, tmp_path):
    def start(site, files=None, n_features=20, **settings):
        files = files or save_rows(tmp_path / f"{site}.npy", list(site.encode()), n_features=n_features)
        return in_thread(run_agent, hub.route, site, tmp_path / site, files, **settings)

    return start


def finish(*agents):
    for agent in agents:
        agent.result(PATIENCE)


def database_bytes(hub):
    """Another process reads them. Closing such a file here would drop the coordinator's locks on it."""
    return subprocess.check_output(["cat", *hub.state.glob("*.db*")], stdin=subprocess.DEVNULL)


def labels(folder, job):
    return [line.split(",")[1] for line in (folder / f"{job.spec.name}.labels.csv").read_text().split()[1:]]


def test_a_quorum_runs_at_the_deadline_and_a_late_site_uploads_nothing(hub, agent, tmp_path):
    job = hub.create(sites=("a", "b", "late"), min_sites=2, deadline_seconds=1000)
    early = agent("a"), agent("b")
    until(lambda: hub.show(job).n_summaries == 2)
    assert hub.show(job).state == JobState.WAITING
    assert hub.notes(job)["late"].startswith("offline")
    hub.ahead += 1000
    finish(*early)
    finish(agent("late"))
    assert [site.summary_bytes > 0 for site in hub.show(job).sites] == [True, True, False]
    assert len(set(labels(tmp_path / "late", job))) == 3
    assert hub.upload(job, "late", summary()) != Receipt.VERDICT_STORED


def test_a_job_without_its_quorum_fails_and_its_sites_hear_why(hub, agent):
    job = hub.create(n_sites=2, deadline_seconds=1000)
    lonely = agent("a")
    until(lambda: hub.show(job).n_summaries)
    hub.ahead += 1000
    with pytest.raises(FedSCError, match="1 of 2 sites"):
        finish(lonely)


def test_an_odd_site_that_comes_first_is_told_and_the_others_go_on(hub, agent, tmp_path):
    job = hub.create(n_sites=2)
    odd = agent("odd", n_features=19)
    until(lambda: hub.show(job).n_summaries)
    finish(agent("a"), agent("b"))
    with pytest.raises(InputError, match="19 features differ from the job's 20"):
        finish(odd)
    assert hub.notes(job) == {
        "a": "has its labels",
        "b": "has its labels",
        "odd": "its features differ from the job's",
    }


def test_a_site_whose_summary_was_set_aside_may_mend_its_file(hub, agent):
    job = hub.create(sites=("a", "b", "odd"))
    odd = agent("odd", n_features=19)
    until(lambda: hub.show(job).n_summaries)
    others = agent("a"), agent("b")
    assert isinstance(odd.exception(PATIENCE), InputError)
    finish(agent("odd"), *others)
    assert hub.show(job).n_summaries == 3


def test_a_single_run_does_not_wait_for_ever_on_disputed_features(hub, agent):
    job = hub.create(n_sites=3)
    hub.upload(job, "a", summary())
    with pytest.raises(InputError, match="differ from those of the other sites so far"):
        finish(agent("odd", n_features=19, patience=0))


def test_a_site_that_lacks_a_listed_feature_hears_which_and_the_quorum_goes_on(hub, agent, tmp_path):
    job = hub.create(sites=("a", "short"), min_sites=1, features=("g1", "G2", "g3"), n_clusters=1)
    body = "".join(f"{i * 0.37 % 1},{i * 0.61 % 1},{i * 0.83 % 1}\n" for i in range(1, 40))
    for site, head in (("a", "g3,g2,g1"), ("short", "g1,g2,other")):
        (tmp_path / f"{site}.csv").write_text(f"{head}\n{body}")
    with pytest.raises(InputError, match=r'lacks 1 .*"g3"'):
        finish(agent("short", tmp_path / "short.csv"))
    finish(agent("a", tmp_path / "a.csv"))
    assert hub.notes(job)["short"] == "its features differ from the job's"


def test_a_bad_cell_is_quoted_at_the_site_and_nowhere_else(hub, agent, tmp_path):
    job = hub.create(sites=("a",))
    (path := tmp_path / "a.csv").write_text(
        "g1,g2\n" + "".join(f"{i}.5,{i}.25\n" for i in range(30)) + "1.5,SECRET\n"
    )
    with pytest.raises(InputError, match="SECRET"):
        finish(agent("a", path))
    assert "cannot read" in hub.notes(job)["a"]
    assert b"SECRET" not in database_bytes(hub)


def test_a_site_never_sends_a_second_different_summary(hub, agent, tmp_path):
    job = hub.create(n_sites=3)
    hub.upload(job, "first", summary(n_features=7), 7)
    assert "so far" in str(agent("a", patience=0).exception(PATIENCE))
    changed = save_rows(tmp_path / "changed.npy", 99)
    with pytest.raises(InputError, match="changed after this site's summary was sent"):
        finish(agent("a", changed))
    shutil.rmtree(tmp_path / "a")
    with pytest.raises(InputError, match="already holds a different summary"):
        finish(agent("a", changed))


def test_too_many_clusters_fail_as_bad_input_and_reclustering_loses_nothing(hub, agent, tmp_path):
    job = hub.create(sites=("a",), n_clusters=500)
    with pytest.raises(InputError, match="failed"):
        finish(agent("a"))
    request = admin_pb2.ReclusterJobRequest(name=job.spec.name, new_name="fewer", n_clusters=3)
    fewer = hub.ended(hub.call("ReclusterJob", request))
    assert (fewer.findings.n_clusters, hub.show(job).state) == (3, JobState.FAILED)
    hub.call("DeleteJob", admin_pb2.DeleteJobRequest(name=job.spec.name))
    for _ in range(2):
        finish(agent("a", fetch="fewer"))
        assert len(set(labels(tmp_path / "a", fewer))) == 3
        (tmp_path / "a" / "fewer.labels.csv").unlink()
    with pytest.raises(InputError, match="no job called 'absent'"):
        finish(agent("a", fetch="absent"))


def test_jobs_on_several_data_sets_are_open_at_once_and_unchanged_data_gives_the_same_bytes(
    hub, agent, tmp_path
):
    files = {name: save_rows(tmp_path / f"{name}.npy", 0, n_rows) for name, n_rows in (("x", 60), ("y", 90))}
    other = hub.create(sites=("a",), dataset="z")
    jobs = [hub.create(sites=("a",), dataset=name) for name in "xyx"]
    for _ in jobs:
        finish(agent("a", files))
    assert [len(labels(tmp_path / "a", job)) for job in jobs] == [60, 90, 60]
    assert "no data set" in hub.notes(other)["a"]
    first, _, again = (list(read_summaries(hub.state / "coordinator.db", job.id)) for job in jobs)
    assert first == again


def test_summaries_are_erased_from_disk_after_their_time(hub):
    job, data = hub.create(n_sites=1), summary(77)
    hub.upload(job, "a", data)
    hub.ended(job)
    assert data[20:300] in database_bytes(hub)
    hub.ahead += 31 * 86400
    until(lambda: not hub.show(job).summaries_kept)
    assert data[20:300] not in database_bytes(hub)
    assert hub.show(job).findings.n_clusters == 3
    request = admin_pb2.ReclusterJobRequest(name=job.spec.name, new_name="again")
    assert "holds no summaries" in refusal(hub.call, "ReclusterJob", request)[1]


def test_creating_is_repeatable_and_an_open_job_cannot_be_deleted(hub):
    assert hub.create("same", n_sites=2).id == hub.create("same", n_sites=2).id
    assert refusal(hub.create, "same", n_sites=3)[0] == "ALREADY_EXISTS"
    assert "cancel it first" in refusal(hub.call, "DeleteJob", admin_pb2.DeleteJobRequest(name="same"))[1]


def test_a_job_outlives_the_death_of_its_worker(hub):
    job = hub.create(n_sites=1)
    # A waiting job has a worker standing by. It is a child of this process, where the coordinator runs.
    for worker in until(multiprocessing.active_children):
        worker.kill()
    hub.upload(job, "a", summary())
    assert hub.ended(job).state == JobState.DONE
