"""Running a job's central step, away from the event loop."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fedsc.errors import FedSCError, InputError
from fedsc.jobs.kind import Checkpoint, Finished, Step
from fedsc_server.store import Job, read_round
from fedsc_server.workers import OutOfMemory, Workers


@dataclass(frozen=True)
class Failure:
    reason: str
    bad_input: bool = False


Outcome = Finished | Checkpoint | Failure


async def run_step(workers: Workers, database: Path, job: Job, sites: list[str]) -> Outcome:
    """`sites` are those that the next round may draw."""
    try:
        return await workers.run(partial(_step, database, job, sites))
    except OutOfMemory as error:
        again = "use `fedsc job recluster`" if job.kind.reclusters else "create the job again"
        return Failure(f"The central step's process {error}. Give the coordinator more, then {again}.")
    except FedSCError as error:
        return Failure(str(error), isinstance(error, InputError))


def _step(database: Path, job: Job, sites: list[str]) -> Finished | Checkpoint:
    assert job.features is not None
    saved, uploads = read_round(database, job.id)
    spec = job.spec
    given = Step(
        task=spec.task,
        n_features=job.features.size,
        n_clusters=spec.n_clusters,
        seed=spec.seed,
        saved=saved,
        uploads=uploads,
        sites=sites,
    )
    return job.kind.step(given)
