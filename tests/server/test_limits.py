import numpy as np
import pytest

from fedsc.v1 import admin_pb2, clustering_pb2
from fedsc.v1.site_pb2 import Receipt
from fedsc_client.link import Link
from fedsc_server.intake import Intake
from fedsc_server.limits import MAX_UPLOADS, MAX_WATCHES, Limits, RateLimit, Refusal
from tests.system.consortium import Hub, header, refusal, summary


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    limits = Limits(summary_bytes=10_000, features=50, vectors=10, calls_per_second=2)
    with Hub(tmp_path_factory.mktemp("hub"), secure=False, limits=limits) as hub:
        yield hub


@pytest.fixture
def job(hub):
    return hub.create(n_sites=9)


def with_values(values):
    message = clustering_pb2.Summary.FromString(summary())
    message.vectors.values = np.asarray(values, "<f4").tobytes()
    return message.SerializeToString()


@pytest.mark.parametrize(
    ("data", "n_features", "code", "words"),
    [
        (summary(n_vectors=200), 20, "OUT_OF_RANGE", "--max-upload"),
        (summary(n_features=51), 51, "OUT_OF_RANGE", "--max-features"),
        (summary(n_vectors=11), 20, "OUT_OF_RANGE", "--max-vectors"),
        (summary(), 19, "INVALID_ARGUMENT", "header says 19"),
        (with_values(np.full(120, np.nan)), 20, "INVALID_ARGUMENT", "finite"),
        (with_values(np.ones(119)), 20, "INVALID_ARGUMENT", "shape"),
        (b"\xff" * 40, 20, "INVALID_ARGUMENT", "damaged"),
    ],
    ids=["bytes", "features", "vectors", "header", "nan", "shape", "noise"],
)
def test_a_bad_upload_is_refused_and_a_good_one_still_taken(hub, job, data, n_features, code, words):
    found = refusal(hub.upload, job, job.id, data, n_features)
    assert found[0] == code
    assert words in found[1]
    assert hub.upload(job, job.id, summary()) == Receipt.VERDICT_STORED


def test_chunks_must_be_what_was_announced(hub, job):
    with Link(hub.route, "liar") as link:
        assert "digest" in refusal(link.submit, header(job, summary(1)), summary(2))[1]
        assert "add up" in refusal(link.submit, header(job, summary(1)), summary(1) + b"more")[1]
        assert "ended before" in refusal(link.submit, header(job, summary(1)), summary(1)[:99])[1]
    assert hub.show(job).n_summaries == 0


def test_a_repeat_is_harmless_and_other_content_is_refused(hub, job):
    assert hub.upload(job, "a", summary(1)) == hub.upload(job, "a", summary(1)) == Receipt.VERDICT_STORED
    assert hub.upload(job, "a", summary(2)) == Receipt.VERDICT_CONFLICT
    assert hub.upload(job, "a", summary(1)) == Receipt.VERDICT_STORED
    assert hub.show(job).n_summaries == 1


def test_a_flood_of_calls_is_refused_for_that_site_alone(hub):
    with Link(hub.route, "noisy") as noisy, Link(hub.route, "calm") as calm:
        assert "--max-rate" in refusal(lambda: [noisy.hello() for _ in range(1000)])[1]
        assert calm.hello().site == "calm"


def test_the_rate_limit_refills():
    limit = RateLimit(1)
    for _ in range(10):
        limit.take("a", now=0)
    with pytest.raises(Refusal):
        limit.take("a", now=0.5)
    limit.take("a", now=1)


def test_one_stream_too_many_displaces_the_oldest(hub):
    with Link(hub.route, "many") as link:
        streams = []
        for _ in range(MAX_WATCHES + 1):
            streams.append(link.watch([]))
            next(streams[-1])
        assert refusal(list, streams[0])[0] == "RESOURCE_EXHAUSTED"


def test_uploads_in_flight_are_bounded():
    intake = Intake(None, None, Limits(summary_bytes=10), None)
    held = [intake.room("a", 1) for _ in range(MAX_UPLOADS)]
    for room in held:
        room.__enter__()
    for site, size in (("a", 1), ("b", 79)):
        with pytest.raises(Refusal), intake.room(site, size):
            pass
    held[0].__exit__(None, None, None)
    with intake.room("a", 79):
        pass


@pytest.mark.parametrize("name", ["", "../up", "a b", "-flag", "x" * 65, "line\n"])
def test_the_coordinator_checks_names_itself(hub, job, name):
    spec = admin_pb2.JobSpec()
    spec.CopyFrom(job.spec)
    spec.name = name
    assert "cannot name a job" in refusal(hub.call, "CreateJob", spec)[1]
    assert "cannot name a site" in refusal(hub.upload, job, name, summary())[1]
