"""Runs the demo: a coordinator and five agents, each a process of its own."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

import typer

from fedsc.errors import FedSCError
from fedsc.io.atomic import write_text
from fedsc.report import JobRecord, SiteRecord, job_report
from fedsc.v1.admin_pb2 import InviteSiteRequest, Job, JobRequest
from fedsc.wire.channel import Route
from fedsc.wire.clustering import decode_result
from fedsc.wire.credentials import Credential
from fedsc.wire.disk import check_writable
from fedsc.wire.jobs import JobSpec
from fedsc_cli.columns import columns
from fedsc_cli.demo import digits
from fedsc_cli.network.admin import CALL_SECONDS, admin_route, calling, fetch_result
from fedsc_cli.network.job_view import headline
from fedsc_client.enrolment import join

_JOB = "digits"
_POLL_SECONDS = 0.2
_GIVE_UP_SECONDS = 900


class _Processes:
    """Children of the demo. Each logs to a file, and none outlives it."""

    def __init__(self, stack: ExitStack, out: Path) -> None:
        self._stack = stack
        self._out = out
        self._started: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *arguments: object) -> None:
        # The user's own settings are for their own coordinator.
        environment = {key: value for key, value in os.environ.items() if not key.startswith("FEDSC_")}
        with (self._out / f"{name}.log").open("wb") as log:
            command = [sys.executable, "-m", "fedsc_cli", *map(str, arguments)]
            process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)
        self._started[name] = process

    def ended(self, names: Iterable[str]) -> bool:
        return all(self._started[name].poll() == 0 for name in names)

    def wait_until(self, ready: Callable[[], bool]) -> None:
        limit = time.monotonic() + _GIVE_UP_SECONDS
        while not ready():
            for name, process in self._started.items():
                if process.poll():
                    log = self._out / f"{name}.log"
                    last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                    raise FedSCError(f"The demo's {name} failed ({last}). See {log}.")
            if time.monotonic() > limit:
                raise FedSCError(f"The demo is stuck. See the logs in {self._out}.")
            time.sleep(_POLL_SECONDS)


def run_demo(out: Path) -> None:
    check_writable(out)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    data = {site: out / site / f"{site}.csv" for site in digits.SITES}
    for site, path in data.items():
        digits.write_site(site, path)
    typer.echo(
        f"Dealt {sum(len(digits.members(site)) for site in data):,} handwritten digits to {len(data)} sites, "
        f"{digits.CLASSES_A_SITE} of the {digits.N_CLASSES} classes each."
    )
    with ExitStack() as stack:
        keys = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        processes = _Processes(stack, out)
        route = _start_coordinator(processes, keys)
        for site, path in data.items():
            _enrol(route, site, keys / site)
            flags = ("--state", keys / site, "--data", path, "--out", path.parent, "--threads", 1)
            processes.start(site, "site", "run", *flags, "--seed", 0, "--once")
        typer.echo(f"{len(data)} sites have joined by invitation, and their agents are starting.")
        job = _follow(route, processes)
        with calling(route) as admin:
            result = fetch_result(admin, _JOB)

    labels = {site: path.with_name(f"{_JOB}.labels.csv") for site, path in data.items()}
    _write_report(out / "report.html", job, result, labels)

    rows = (
        (s.name, len(digits.members(s.name)), f"{data[s.name].stat().st_size:,}", f"{s.summary_bytes:,}")
        for s in job.sites
    )
    typer.echo("\n" + columns(("SITE", "ROWS", "BYTES OF DATA", "BYTES SENT"), rows))
    typer.echo("\n" + digits.scoreboard(list(labels.values())))
    typer.echo(
        f"\nOpen {out / 'report.html'}. Each site's labels and own report are in the folders beside it."
    )


def _write_report(path: Path, job: Job, result: bytes, labels: dict[str, Path]) -> None:
    spec = JobSpec.from_message(job.spec)
    record = JobRecord(
        name=spec.name,
        result=decode_result(result),
        local=spec.task.kind.local_settings(),
        central=spec.central_settings(),
        image_shape=digits.IMAGE_SHAPE,
        sites={
            site.name: SiteRecord(bytes_up=site.summary_bytes, scores=digits.scores_of([labels[site.name]]))
            for site in job.sites
        },
        central_seconds=job.findings.seconds,
        scores=digits.scores_of(list(labels.values())),
    )
    write_text(path, job_report(record))


def _start_coordinator(processes: _Processes, keys: Path) -> Route:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listening() -> bool:
        with socket.socket() as attempt:
            return attempt.connect_ex(("127.0.0.1", port)) == 0

    processes.start("coordinator", "coordinator", "--listen", f"127.0.0.1:{port}", "--state", keys / "hub")
    processes.wait_until(listening)
    typer.echo(f"The coordinator listens on 127.0.0.1:{port}, with mutual TLS.")
    return admin_route(None, keys / "hub" / "admin.credential", False, None)


def _enrol(route: Route, site: str, state: Path) -> None:
    with calling(route) as admin:
        answer = admin.InviteSite(InviteSiteRequest(name=site, valid_seconds=3600), timeout=CALL_SECONDS)
    join(Route(route.address, Credential.model_validate_json(answer.credential_json)), state, time.time())


def _follow(route: Route, processes: _Processes) -> Job:
    count, shown = len(digits.SITES), ""
    spec = JobSpec(name=_JOB, sites=digits.SITES, n_sites=count, min_sites=count, n_clusters=digits.N_CLASSES)
    with calling(route) as admin:
        job = admin.CreateJob(spec.to_message(), timeout=CALL_SECONDS)

        def all_labelled() -> bool:
            nonlocal job, shown
            ended = processes.ended(digits.SITES)
            job = admin.GetJob(JobRequest(name=_JOB), timeout=CALL_SECONDS)
            if headline(job) != shown:
                typer.echo(shown := headline(job))
            return ended

        processes.wait_until(all_labelled)
    return job
