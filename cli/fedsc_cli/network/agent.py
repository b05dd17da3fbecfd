"""The site's half of `fedsc site ...`"""

import logging
import os
import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedsc.errors import FedSCError, InputError
from fedsc.io import ReadOptions
from fedsc.resources import using
from fedsc.wire.address import Address, Proxy
from fedsc.wire.names import check_name
from fedsc_cli import logs
from fedsc_cli.network.options import PANEL, with_joining_flags, with_site_flags
from fedsc_cli.offline.options import with_reading_flags
from fedsc_cli.offline.resources import Memory, Scheduler, Threads, resources_from

if TYPE_CHECKING:
    from fedsc_client.datasets import Datasets
    from fedsc_client.settings import AgentSettings

app = typer.Typer()
log = logging.getLogger(__name__)

_PANEL = "For a site"
Data = Annotated[
    list[str],
    typer.Option(metavar="[NAME=]FILE", help="The rows. Repeat it with names for several data sets."),
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where labels, models and reports go.")]
State = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Key and summaries. Default: ~/.local/state/fedsc/sites/SITE."),
]
PolicyPath = Annotated[
    Path | None,
    typer.Option(
        "--policy", metavar="FILE", help="What may leave. Default: policy.toml in the state, if there."
    ),
]
Report = Annotated[bool, typer.Option(help="Write an HTML report for each job.")]
H5ad = Annotated[bool, typer.Option("--h5ad", help="Also write a labelled copy of an .h5ad.")]


class _Stop(BaseException):
    """Raised by a signal to stop. State is safe at every moment, so there is nothing to finish first."""

    def __init__(self, status: int) -> None:
        self.status = status


#: The signals that stop the agent, with its exit status for each. 130 is what a shell gives for Ctrl-C.
_STATUS_BY_SIGNAL: dict[int, int] = {signal.SIGTERM: 0, signal.SIGINT: 130}
#: How long the agent may take to close its connection and its files, once it is told to stop.
_SECONDS_TO_STOP = 5


def _stop(number: int, _frame: object) -> None:
    """An exception inside gRPC can leave a channel that never closes, so stopping has a deadline."""
    status = _STATUS_BY_SIGNAL[number]
    deadline = threading.Timer(_SECONDS_TO_STOP, os._exit, [status])
    deadline.daemon = True
    deadline.start()
    raise _Stop(status)


@app.command(rich_help_panel=_PANEL)
@with_joining_flags
def join(
    file: Annotated[Path, typer.Argument(help="The invitation.")],
    state: State = None,
    *,
    dialling: dict[str, Any],
) -> None:
    """Make this site's key, and trade an invitation for a certificate."""
    from fedsc.wire.channel import Route
    from fedsc.wire.credentials import Credential
    from fedsc_client import enrolment
    from fedsc_client.identity import default_state

    invitation = Credential.load(file, "invitation")
    address = Address.parse(dialling.get("coordinator") or invitation.coordinator, "--coordinator")
    folder = state or default_state(invitation.name)
    joined = enrolment.join(
        Route(address, invitation, Proxy.towards(address, dialling.get("proxy"))), folder, time.time()
    )
    typer.echo(
        f"Joined {address} as {joined.name}. The key is in {folder}.\n"
        f"Next: fedsc site run {f'--state {state} ' if state else ''}--data FILE --out DIR"
    )


@app.command(rich_help_panel=_PANEL)
@with_reading_flags
@with_site_flags
def run(
    data: Data,
    out: Out,
    state: State = None,
    policy: PolicyPath = None,
    once: Annotated[bool, typer.Option("--once", help="Exit after one job.")] = False,
    patience: Annotated[
        float,
        typer.Option(metavar="SECONDS", min=0, help="With --once: how long to wait for a first answer."),
    ] = 20,
    seed: Annotated[int | None, typer.Option(min=0, help="Replaces the secret seed. For tests.")] = None,
    report: Report = True,
    h5ad: H5ad = False,
    metrics: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve /metrics and /healthz.")
    ] = None,
    log_format: logs.LogFormat = logs.Format.TEXT,
    keepalive: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, max=3600, help="Between pings.", rich_help_panel=PANEL)
    ] = 20,
    threads: Threads = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    *,
    dialling: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Dial out, wait for jobs, and write each one's labels."""
    from fedsc_client.identity import identify
    from fedsc_client.settings import AgentSettings

    logs.start(log_format)
    who = identify(state, keepalive, **dialling)
    watched = Address.parse(metrics, "--metrics") if metrics else None
    if watched and not watched.is_loopback and not dialling.get("insecure"):
        raise InputError("An agent serves metrics on loopback only. Use --metrics 127.0.0.1:PORT.")
    if seed is not None:
        log.warning("--seed is for tests: a coordinator that knows it can undo this site's sampling.")
    settings = AgentSettings(
        **vars(who),
        datasets=datasets_from(data, reading, who.site),
        out=out,
        policy=policy,
        seed=seed,
        report=report,
        h5ad=h5ad,
        once=once,
        patience=patience,
        metrics=watched,
    )
    _work(settings, threads, memory, scheduler)


@app.command(rich_help_panel=_PANEL)
@with_reading_flags
@with_site_flags
def fetch(
    job: Annotated[str, typer.Argument(metavar="JOB")],
    data: Data,
    out: Out,
    state: State = None,
    policy: PolicyPath = None,
    report: Report = True,
    h5ad: H5ad = False,
    threads: Threads = None,
    memory: Memory = None,
    *,
    dialling: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Get the labels of a job that is done. It uploads nothing."""
    from fedsc_client.identity import identify
    from fedsc_client.settings import AgentSettings

    logs.start(logs.Format.TEXT)
    who = identify(state, **dialling)
    settings = AgentSettings(
        **vars(who),
        datasets=datasets_from(data, reading, who.site),
        out=out,
        policy=policy,
        report=report,
        h5ad=h5ad,
        once=True,
        patience=0,
        fetch=check_name(job, "job"),
    )
    _work(settings, threads, memory, None)


@app.command(rich_help_panel=_PANEL)
@with_reading_flags
@with_site_flags
def check(
    data: Annotated[list[str] | None, typer.Option(metavar="[NAME=]FILE", help="As for `site run`.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="As for `site run`.")] = None,
    state: State = None,
    policy: PolicyPath = None,
    *,
    dialling: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Test config, data, DNS, proxy, TLS and clock, and name the cure for each fault."""
    from fedsc_client.check import NOTE, check_site
    from fedsc_client.identity import identify
    from fedsc_client.policy import PolicyFile

    who = identify(state, **dialling)
    via = f" through the proxy at {who.route.proxy.address}" if who.route.proxy else ""
    typer.echo(f"ok    {'config':<12} {who.site} dials {who.route.address}{via}")
    folders = {"state": who.state} | ({"out": out} if out else {})
    faults = 0
    datasets, rules = datasets_from(data or [], reading, who.site), PolicyFile(who.state, policy)
    for finding in check_site(who.site, who.route, datasets, folders, time.time, rules):
        mark = "" if finding.subject == NOTE else "ok" if finding.ok else "FAIL"
        typer.echo(f"{mark:<4}  {finding.subject:<12} {finding.text}")
        faults += not finding.ok
    if faults:
        raise InputError(f"{faults} of the checks failed. Each line that starts with FAIL names the cure.")


def _work(settings: "AgentSettings", threads: int | None, memory: str | None, scheduler: str | None) -> None:
    from fedsc_client.agent import opened
    from fedsc_client.consents import latest_studies
    from fedsc_client.policy import PolicyFile
    from fedsc_client.problems import cut_at_quotation

    policy = PolicyFile(settings.state, settings.policy).read()
    if policy.require_noise and settings.seed is not None:
        raise InputError("--seed is for tests, and the policy requires noise. Leave out --seed.")
    for number in _STATUS_BY_SIGNAL:
        signal.signal(number, _stop)
    try:
        with resources_from(threads, memory, scheduler) as resources:
            # A bad file should fail now, and not weeks later when the first job comes.
            allowed = latest_studies(settings.state)
            for name in settings.datasets.files:
                settings.datasets.read(name, policy.person_column, allowed=allowed.get(name))
            quiet = replace(resources, progress=None) if logs.is_json() else resources
            with using(quiet), opened(settings) as agent:
                agent.run()
    except _Stop as stop:
        log.info("Stopped.")
        raise typer.Exit(stop.status) from None
    except FedSCError as error:
        # A service's last words land in its log, and not before a person.
        if logs.is_json() or not (settings.once or sys.stderr.isatty()):
            error.args = (cut_at_quotation(str(error), "`fedsc site check`, or run this in a terminal"),)
        raise


def datasets_from(data: list[str], reading: ReadOptions, site: str | None) -> "Datasets":
    from fedsc.jobs.kind import DEFAULT_DATASET
    from fedsc_client.datasets import Datasets

    files: dict[str, Path] = {}
    for text in data:
        name, named, path = text.partition("=")
        if not named or Path(name).name != name or Path(text).exists():
            name, path = DEFAULT_DATASET, text
        if check_name(name, "data set") in files:
            raise InputError(f"Two files are given for the data set {name}. Name each: --data NAME=FILE.")
        files[name] = Path(path)
    return Datasets(files, reading, site)
