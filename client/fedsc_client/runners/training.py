"""The runner of training jobs: a summary to join, an update for each round it is drawn, a model down."""

import json
import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from fedsc.errors import InputError
from fedsc.fedcg.extra import MissingExtraError
from fedsc.fedcg.layout import first_weights
from fedsc.fedcg.messages import decode_weights, encode_weights, largest_update
from fedsc.fedcg.model import decode_model, save_model
from fedsc.fedcg.site import SiteData, site_data
from fedsc.fedcg.spec import SCALE_ROUND, TrainingSpec
from fedsc.jobs import Task
from fedsc.jobs.training import training_spec
from fedsc.v1 import job_pb2
from fedsc_client.datasets import Prepared
from fedsc_client.link import Link, Notice
from fedsc_client.problems import JobProblem
from fedsc_client.records import Records
from fedsc_client.requests import Request
from fedsc_client.runners.runner import Runner

log = logging.getLogger(__name__)

_ENDING = ".safetensors"


@dataclass(frozen=True)
class _Joined:
    job_id: str
    spec: TrainingSpec
    data: SiteData
    #: Each feature's mean and variance.
    summary: bytes


@dataclass(frozen=True)
class TrainingRunner(Runner):
    #: It lasts only as long as the rows are in memory.
    _joined: WeakKeyDictionary[Prepared, _Joined] = field(default_factory=WeakKeyDictionary, init=False)

    def contribute(self, link: Link, job: Notice, task: Task) -> int:
        policy = self.gate.policy()
        policy.check_terms(task)
        prepared = self.prepared(job, task)
        joined = self._join(job, task, prepared)
        # Better to refuse now than after the other sites have come to count on this one.
        policy.check_size(largest_update(joined.spec))
        # Once the job holds the summary, this only checks that the rows are still the same.
        sent = self.send_summary(link, job, task, joined.summary, prepared.features)
        if job.update.benched:
            link.report(job.id, job_pb2.SITE_STATUS_SUMMARISING)
            log.warning("The job had stopped drawing this site, which is now back.", extra={"job": job.name})
        elif job.update.HasField("round"):
            sent += self._answer(link, job, task, joined)
        return sent

    def conclude(self, job: Notice, task: Task) -> None:
        if self.is_written(job, task, _ENDING):
            return
        table = self.prepared(job, task).table
        try:
            model = decode_model(job.assignment)
            if model.spec != training_spec(task, table.n_features, model.spec.seed):
                raise InputError("It does not have the job's settings.")
        except InputError as error:
            raise JobProblem(
                job_pb2.SITE_STATUS_UNSUPPORTED, f"The job's model cannot be used. {error}"
            ) from None
        # Without a feature list the coordinator never learns the names, by which new rows are matched.
        named = replace(model, spec=model.spec.model_copy(update={"features": table.features}))
        with self.writing(job, task, [_ENDING]) as stem:
            save_model(path := self.out / f"{stem}{_ENDING}", named)
        log.info("Wrote the model to %s.", path, extra={"job": job.name})

    @staticmethod
    def preview(records: Records, request: Request, folder: Path) -> str:
        return (
            f"Settings: {json.dumps(request.task.kind.model_dump()['settings'])}\n"
            "A training job sends feature statistics, then model weights in each round. They depend on the "
            "rounds before, so they cannot be shown ahead. They have no noise, and reveal more than a "
            "summary does. One approval covers all rounds, and the audit log gets the digest of each upload."
        )

    def _join(self, job: Notice, task: Task, prepared: Prepared) -> _Joined:
        joined, table = self._joined.get(prepared), prepared.table
        if joined is None or joined.job_id != job.id:
            truth = table.options.truth
            if truth is None:
                raise InputError("Training needs labels. Run the agent with --truth NAME, their column.")
            spec = training_spec(task, table.n_features)
            data = site_data(spec, table.rows, table.column(truth), source=table.source)
            summary = self._update(spec, encode_weights(SCALE_ROUND, first_weights(spec)), SCALE_ROUND, data)
            joined = self._joined[prepared] = _Joined(job.id, spec, data, summary)
        return joined

    def _update(self, spec: TrainingSpec, weights: bytes, number: int, data: SiteData) -> bytes:
        try:
            from fedsc.fedcg.local import local_update
        except MissingExtraError as error:
            raise JobProblem(job_pb2.SITE_STATUS_UNSUPPORTED, str(error)) from None
        seed = self.state.secret_seed if self.seed is None else self.seed
        return local_update(spec, weights, number, data, site=self.site, seed=seed)

    def _answer(self, link: Link, job: Notice, task: Task, joined: _Joined) -> int:
        number = job.update.round
        try:
            decode_weights(joined.spec, number, job.assignment)
        except InputError as error:
            raise JobProblem(job_pb2.SITE_STATUS_UNSUPPORTED, f"{error} Tell the operator.") from None
        return self.send_update(
            link, job, task, self._update(joined.spec, job.assignment, number, joined.data)
        )
