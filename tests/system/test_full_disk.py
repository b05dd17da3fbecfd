import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

from fedsc.jobs.spec import JobState
from tests.system.consortium import Processes, save_rows, until


@contextmanager
def small_disk(path):
    path.mkdir()
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", path]).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def make_room(disk):
    (disk / "filler").unlink()


def test_a_full_disk_is_named_and_the_job_goes_on_once_there_is_room(tmp_path):
    with (
        small_disk(tmp_path / "hub-disk") as hub_disk,
        small_disk(tmp_path / "state-disk") as state_disk,
        small_disk(tmp_path / "out-disk") as out_disk,
        Processes(tmp_path) as fedsc,
    ):
        operator = fedsc.coordinator(state=hub_disk / "hub")
        operator.enrol("clinic", state_disk)
        data = save_rows(tmp_path / "rows.npy", 0, n_features=500)
        fedsc.start(
            "clinic", "site", "run", "--state", state_disk, "--data", data, "--out", out_disk, "--no-report"
        )
        fedsc.await_log("clinic", "Connected")

        fill(state_disk)
        job = operator.create("study", sites=("clinic",))
        fedsc.await_log("clinic", f"The disk that holds {state_disk}")
        until(lambda: "disk is full" in operator.notes(job)["clinic"])
        assert not operator.show(job).sites[0].uploaded

        fill(hub_disk)
        make_room(state_disk)
        fedsc.await_log("clinic", "The coordinator's disk is full")
        assert operator.show(job).state == JobState.WAITING

        fill(out_disk)
        make_room(hub_disk)
        assert operator.ended(job).state == JobState.DONE
        until(lambda: "disk is full" in operator.notes(job)["clinic"])
        assert not (out_disk / "study.labels.csv").exists()

        make_room(out_disk)
        until(lambda: operator.notes(job)["clinic"] == "has its labels")
        assert len((out_disk / "study.labels.csv").read_text().splitlines()) == 91

        for name in ("clinic", "hub"):
            fedsc[name].send_signal(signal.SIGTERM)
            assert "disk" in fedsc.finish(name)
