"""The central step, in processes of its own, so that it never stalls the event loop and can be killed."""

import asyncio
import multiprocessing
import os
import signal
import threading
import time
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from fedsc.errors import FedSCError, InputError
from fedsc.federated.settings import CentralSettings
from fedsc.resources import Resources, using
from fedsc.v1.admin_pb2 import Findings
from fedsc.wire.clustering import decode_summary, encode_result
from fedsc_server.store import Job, read_summaries

#: A worker that dies this often on one job is not just unlucky.
_ATTEMPTS = 3


@dataclass(frozen=True)
class Success:
    findings: bytes
    result: bytes


@dataclass(frozen=True)
class Failure:
    reason: str
    bad_input: bool = False


class Workers:
    """Keeps its processes between jobs, since each takes seconds to load the solver."""

    def __init__(self, database: Path, count: int, resources: Resources) -> None:
        self._database = database
        self._resources = resources
        self._slots = asyncio.Semaphore(count)
        self._idle: list[_Worker] = []

    def warm(self) -> None:
        """Load the solver while the sites are still at work."""
        if not self._idle and not self._slots.locked():
            self._idle.append(_Worker(self._database, self._resources))

    async def run(self, job: Job) -> Success | Failure:
        async with self._slots:
            for _ in range(_ATTEMPTS):
                worker = self._idle.pop() if self._idle else _Worker(self._database, self._resources)
                try:
                    outcome = await worker.ask(job)
                except (EOFError, OSError):
                    worker.kill()
                except asyncio.CancelledError:
                    worker.kill()
                    raise
                else:
                    self._idle.append(worker)
                    return outcome
        return Failure(
            f"The central step's process died {_ATTEMPTS} times, most likely for lack of memory. "
            "Give the coordinator more, then use `fedsc job recluster`."
        )

    def close(self) -> None:
        while self._idle:
            self._idle.pop().kill()


class _Worker:
    def __init__(self, database: Path, resources: Resources) -> None:
        # Never fork: the child would inherit gRPC's threads in mid-step.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, database, resources), daemon=True)
        self._process.start()
        theirs.close()

    async def ask(self, job: Job) -> Success | Failure:
        self._pipe.send((job.id, job.spec.central_settings()))
        outcome: Success | Failure = await asyncio.to_thread(self._pipe.recv)
        return outcome

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Connection, database: Path, resources: Resources) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    import fedsc.federated.steps  # noqa: F401  (loaded before the first job asks for it)

    with using(resources):
        while True:
            try:
                pipe.send(_cluster(database, *pipe.recv()))
            except (EOFError, OSError):
                return


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _cluster(database: Path, job_id: str, settings: CentralSettings) -> Success | Failure:
    from fedsc.federated.steps import cluster

    start = time.perf_counter()
    try:
        result = cluster(
            {site: decode_summary(data) for site, data in read_summaries(database, job_id)}, settings
        )
        found = result.diagnostics
        findings = Findings(
            n_clusters=result.n_clusters,
            evidence=[Findings.Evidence(n_clusters=k, strength=strength) for k, strength in found.evidence],
            stability=found.stability.tolist(),
            quality=found.quality,
            warnings=found.warnings,
            seconds=time.perf_counter() - start,
        )
        return Success(findings.SerializeToString(), encode_result(result))
    except FedSCError as error:
        return Failure(str(error), isinstance(error, InputError))
    except MemoryError:
        return Failure("The central step ran out of memory. Give it more, then use `fedsc job recluster`.")
    except Exception as error:
        traceback.print_exc()
        return Failure(
            f"The central step raised {type(error).__name__}. The coordinator's log has the trace."
        )
