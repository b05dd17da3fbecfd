"""The coordinator's numerical steps: clustering the summaries, and ending a round of training."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fedsc.errors import FedSCError, InputError
from fedsc.federated.settings import CentralSettings
from fedsc.v1.admin_pb2 import Findings, Progress
from fedsc.wire.clustering import decode_summary, encode_result
from fedsc_server.store import Checkpoint, Job, read_round, read_summaries
from fedsc_server.workers import OutOfMemory, Workers


@dataclass(frozen=True)
class Success:
    findings: bytes
    result: bytes


@dataclass(frozen=True)
class Failure:
    reason: str
    bad_input: bool = False


Outcome = Success | Checkpoint | Failure


async def run_step(workers: Workers, database: Path, job: Job, sites: list[str]) -> Outcome:
    """`sites` are those that the next round of training may draw."""
    training = job.spec.task.is_training
    try:
        if training:
            return await workers.run(partial(_aggregate, database, job, sites))
        return await workers.run(partial(_cluster, database, job.id, job.spec.central_settings()))
    except OutOfMemory as error:
        again = "create the job again" if training else "use `fedsc job recluster`"
        return Failure(f"The central step's process {error}. Give the coordinator more, then {again}.")
    except FedSCError as error:
        return Failure(str(error), isinstance(error, InputError))


def _cluster(database: Path, job_id: str, settings: CentralSettings) -> Success:
    from fedsc.federated.steps import cluster

    start = time.perf_counter()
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


def _aggregate(database: Path, job: Job, sites: list[str]) -> Checkpoint:
    from fedsc.fedcg.model import TrainedModel, encode_model
    from fedsc.fedcg.state import decode_checkpoint, encode_checkpoint
    from fedsc.fedcg.steps import aggregate, choose_sites, global_weights, start_state

    assert job.features is not None
    saved, updates = read_round(database, job.id)
    if saved is None:
        state = start_state(job.spec.task.training_spec(job.features.size, job.spec.seed))
    else:
        state = decode_checkpoint(saved)
    state = aggregate(state, updates)

    last = state.history[-1] if state.history else None
    progress = Progress(
        rounds_done=min(max(state.round - 1, 0), state.spec.rounds),
        loss=last.loss if last else None,
        accuracy=state.accuracy if state.done or last is None else last.accuracy,
        site_accuracy={
            name: s.accuracy for name, s in (state.scores or {}).items() if s.accuracy is not None
        },
    ).SerializeToString()
    data = encode_checkpoint(state)
    if state.done:
        return Checkpoint(data, progress, encode_model(TrainedModel(state.spec, state.weights)), None)
    return Checkpoint(data, progress, global_weights(state), state.round, tuple(choose_sites(state, sites)))
