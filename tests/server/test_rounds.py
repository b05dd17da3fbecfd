"""Rounds of training, with sites that are played by hand and a clock that is pushed ahead."""

import sys

import numpy as np
import pytest

from fedsc.errors import InputError
from fedsc.fedcg.layout import first_weights
from fedsc.fedcg.messages import Update, UpdateHeader, encode_update, encode_weights, update_shapes
from fedsc.fedcg.spec import SCALE_ROUND
from fedsc.io import ReadOptions
from fedsc.jobs import Task, Training
from fedsc.jobs.spec import JobState
from fedsc.jobs.training import training_spec
from fedsc.storage import audit
from fedsc.v1 import admin_pb2, job_pb2
from fedsc.v1.site_pb2 import Receipt
from fedsc_client.datasets import Datasets
from fedsc_client.link import Link, Notice
from fedsc_client.policy import PolicyFile
from fedsc_client.records import open_records
from fedsc_client.release import Gate
from fedsc_client.runners.training import TrainingRunner
from tests.system.consortium import (
    CLASSES,
    PATIENCE,
    TRAINING_POLICY,
    Hub,
    header,
    in_thread,
    refusal,
    run_agent,
    save_labelled,
    until,
)

TASK = Task(kind=Training(settings={"classes": CLASSES, "method": "fedavg", "rounds": 3, "width": 8}))
SPEC = training_spec(TASK, 6)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), secure=False) as hub:
        yield hub


def update(number, value=0.1, spec=SPEC):
    kind = np.float64 if number == SCALE_ROUND else np.float32
    arrays = {name: np.full(shape, value, kind) for name, shape in update_shapes(spec, number).items()}
    return encode_update(Update(UpdateHeader(round=number, rows=10, held_out=4, correct=3), arrays))


def started(hub, *sites):
    job = hub.create(sites=sites, task=TASK, round_seconds=1000)
    for site in sites:
        assert hub.upload(job, site, update(SCALE_ROUND), 6) == Receipt.VERDICT_STORED
    until(lambda: hub.show(job).HasField("progress"))
    return job


def answer(hub, job, site, number, data=None):
    data = data or update(number)
    announced = header(job, data, 6)
    announced.round = number
    with Link(hub.route, site) as link:
        return link.submit(announced, data)


def notice(hub, job, site):
    with Link(hub.route, site) as link:
        return next(link.watch([], job.spec.name)).update


def reach(hub, job, rounds_done):
    until(lambda: hub.show(job).progress.rounds_done == rounds_done)


def test_a_straggler_is_dropped_at_the_deadline_and_drawn_again_once_it_is_back(hub):
    job = started(hub, "quick", "slow")
    assert answer(hub, job, "quick", 1) == answer(hub, job, "quick", 1) == Receipt.VERDICT_STORED
    assert answer(hub, job, "quick", 1, update(1, 0.2)) == Receipt.VERDICT_CONFLICT
    assert notice(hub, job, "slow").round == 1
    hub.ahead += 1000
    reach(hub, job, 1)
    assert answer(hub, job, "slow", 1) == answer(hub, job, "slow", 2) == Receipt.VERDICT_LATE
    assert notice(hub, job, "slow").benched

    with Link(hub.route, "slow") as link:
        link.report(job.id, job_pb2.SITE_STATUS_SUMMARISING)
    answer(hub, job, "quick", 2)
    for number in (3, 4):
        reach(hub, job, number - 1)
        assert {answer(hub, job, site, number) for site in ("quick", "slow")} == {Receipt.VERDICT_STORED}
    ended = hub.ended(job)
    assert (ended.state, ended.progress.accuracy) == (JobState.DONE, 0.75)
    assert [site.missed_rounds for site in ended.sites] == [0, 1]
    request = admin_pb2.ReclusterJobRequest(name=job.spec.name, new_name="again")
    assert "training job" in refusal(hub.call, "ReclusterJob", request)[1]


def test_a_job_that_loses_every_site_fails_and_keeps_its_checkpoint(hub):
    job = started(hub, "gone")
    hub.ahead += 1000
    ended = hub.ended(job)
    assert ended.state == JobState.FAILED
    assert "--round-deadline" in ended.reason
    assert hub.call("GetResult", admin_pb2.JobRequest(name=job.spec.name))[0].header.size


def test_only_a_sound_update_from_a_drawn_site_is_taken(hub):
    job = started(hub, "a")
    for data, words in (
        (update(1, np.nan), "not finite"),
        (update(1, spec=training_spec(TASK, 7)), "shape"),
        (update(2), "for round 2"),
        (b"\x80\x04not safetensors", "not a whole"),
        (bytes(1 << 20), "larger than this job's model"),
    ):
        code, text = refusal(answer, hub, job, "a", 1, data)
        assert code == "INVALID_ARGUMENT"
        assert words in text
    assert refusal(answer, hub, job, "stranger", 1)[0] == "PERMISSION_DENIED"
    assert hub.show(job).sites[0].update_bytes == 0
    assert answer(hub, job, "a", 1) == Receipt.VERDICT_STORED


@pytest.mark.parametrize(
    ("policy", "truth", "status"),
    [
        ("version = 1", "kind", job_pb2.SITE_STATUS_POLICY_KIND),
        (TRAINING_POLICY, None, job_pb2.SITE_STATUS_BAD_DATA),
        (TRAINING_POLICY, "a", job_pb2.SITE_STATUS_BAD_DATA),
    ],
)
def test_a_site_without_leave_or_the_right_labels_sends_nothing(hub, tmp_path, policy, truth, status):
    (tmp_path / "policy.toml").write_text(policy)
    site = f"site-{status}-{truth}"
    job, file = hub.create(sites=(site,), task=TASK), save_labelled(tmp_path / "rows.csv", 0)
    with pytest.raises(InputError):
        in_thread(run_agent, hub.route, site, tmp_path, file, truth=truth).result(PATIENCE)
    assert [(each.status, each.summary_bytes) for each in hub.show(job).sites] == [(status, 0)]


def test_a_site_without_torch_names_the_extra(hub, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for name in ("fedsc.fedcg.local", "fedsc.fedcg.network"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    (tmp_path / "policy.toml").write_text(TRAINING_POLICY)
    job, file = hub.create(sites=("plain",), task=TASK), save_labelled(tmp_path / "rows.csv", 0)
    with pytest.raises(InputError, match=r"fedsc\[fedcg\]"):
        run_agent(hub.route, "plain", tmp_path, file, truth="kind")
    assert hub.show(job).sites[0].status == job_pb2.SITE_STATUS_UNSUPPORTED


def test_a_site_answers_a_round_once_whatever_weights_it_is_sent(hub, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "policy.toml").write_text(TRAINING_POLICY)
    datasets = Datasets({"default": save_labelled(tmp_path / "rows.csv", 0)}, ReadOptions(truth="kind"))
    job = hub.create(sites=("once",), task=TASK)
    with open_records(tmp_path) as records, Link(hub.route, "once") as link:
        gate = Gate(PolicyFile(tmp_path), records, datasets)
        runner = TrainingRunner("once", gate, records.state, datasets, tmp_path, None)
        assert runner.contribute(link, Notice(notice(hub, job, "once")), TASK)
        asked = next(each for each in link.watch([], job.spec.name) if each and each.update.round)
        assert runner.contribute(link, asked, TASK)
        other = encode_weights(1, first_weights(training_spec(TASK, 6, seed=1)))
        assert not runner.contribute(link, Notice(asked.update, other), TASK)
    log = audit.entries(tmp_path / audit.FILE_NAME)
    assert [each["details"]["part"] for each in log if each["event"] == "released"] == ["summary", "round 1"]


@pytest.mark.parametrize(
    "settings",
    [{"width": 10**6}, {"code": "x"}, {"image_shape": "abc"}, {"image_shape": [1e999]}, {"start": "fedsc"}],
)
def test_settings_out_of_bounds_are_refused_by_either_end(settings):
    message = TASK.model_copy(update={"kind": Training(settings=TASK.kind.settings | settings)}).to_message()
    with pytest.raises(InputError):
        Task.from_message(message)
