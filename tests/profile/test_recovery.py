"""Profiles at running agents, where something is out of order for a while."""

from contextlib import ExitStack

from fedsc.jobs.spec import JobState
from fedsc.storage import audit
from fedsc_client.link import Link
from tests.client.daemon import daemon, hurry
from tests.profile.clinics import BRIEF, Clinics
from tests.system.consortium import until


def test_a_profile_goes_on_once_the_labels_that_it_lacked_are_written(hub, tmp_path, monkeypatch):
    hurry(monkeypatch)
    clinics = Clinics(hub, tmp_path)
    site = clinics.sites[0]
    out = tmp_path / site / "out"
    with ExitStack() as agents:
        for each in clinics.sites:
            agents.enter_context(daemon(clinics.routes[each], each, tmp_path / each, clinics.file(each)))
        # Permissions would not stop root, and a file in the folder's place stops anyone.
        out.rmdir()
        out.touch()
        clinics.operate("recluster", clinics.source, "--as", merged := f"merged-{site}", "--merge", "0,1")
        clinics.operate("wait", merged)
        clinics.source = merged
        job = clinics.create(**BRIEF, deadline=7 * 86400)
        until(lambda: clinics.code(job, site) == "no_labels")

        out.unlink()
        until((out / f"{merged}.labels.csv").exists, "the labels")
        assert hub.ended(job).state == JobState.DONE
        until((out / f"{job.spec.name}.profile.html").exists, "the profile")


def test_a_notice_that_crosses_an_upload_on_the_way_gets_no_second_one(hub, tmp_path, monkeypatch):
    """The coordinator may have sent such a notice before the upload reached it. Here every notice has one."""
    watch = Link.watch

    def each_twice(link, *arguments):
        for notice in watch(link, *arguments):
            yield from (notice, notice)

    monkeypatch.setattr(Link, "watch", each_twice)
    clinics = Clinics(hub, tmp_path)
    job = clinics.create(**BRIEF)
    assert clinics.run() == {}
    for site in clinics.sites:
        entries = audit.entries(tmp_path / site / audit.FILE_NAME)
        logged = [(entry["event"], entry["details"].get("part")) for entry in entries]
        assert [each for each in logged if each[0] in ("offered", "released")] == [
            ("released", "summary"),
            ("offered", "summary"),
            ("offered", "round 1"),
            ("released", "round 2"),
            ("released", "round 3"),
            ("released", "round 4"),
        ]
    assert hub.show(job).state == JobState.DONE
