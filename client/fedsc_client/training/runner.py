"""The runner of training jobs: a summary to join, an update for each round it is drawn, a model down."""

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
from fedsc.jobs.spec import Task
from fedsc.v1 import job_pb2
from fedsc.v1.site_pb2 import Receipt, SummaryHeader
from fedsc.wire.chunks import announce
from fedsc_client.datasets import Datasets, Prepared
from fedsc_client.link import Link, Notice
from fedsc_client.problems import JobProblem
from fedsc_client.release import Gate
from fedsc_client.state import Sent, SiteState
from fedsc_client.submission import features_differ, refusals, submit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Joined:
    job_id: str
    spec: TrainingSpec
    data: SiteData
    #: Each feature's mean and variance.
    summary: bytes


@dataclass(frozen=True)
class TrainingRunner:
    site: str
    gate: Gate
    state: SiteState
    datasets: Datasets
    out: Path
    #: None uses the site's secret seed.
    seed: int | None
    #: It lasts only as long as the rows are in memory.
    _joined: WeakKeyDictionary[Prepared, _Joined] = field(default_factory=WeakKeyDictionary, init=False)

    def contribute(self, link: Link, job: Notice, task: Task) -> int:
        policy = self.gate.policy()
        policy.check_terms(task)
        prepared = self._prepared(job, task)
        joined = self._join(job, task, prepared)
        # Better to refuse now than after the other sites have come to count on this one.
        policy.check_size(largest_update(joined.spec))
        # Once the job holds the summary, this only checks that the rows are still the same.
        sent = submit(self.gate, link, self.state, job, task, joined.summary, prepared.features)
        if job.update.benched:
            link.report(job.id, job_pb2.SITE_STATUS_SUMMARISING)
            log.warning("The job had stopped drawing this site, which is now back.", extra={"job": job.name})
        elif job.update.HasField("round"):
            sent += self._answer(link, job, task, joined)
        return sent

    def conclude(self, job: Notice, task: Task) -> None:
        table = self._prepared(job, task).table
        try:
            model = decode_model(job.assignment)
            if model.spec != task.training_spec(table.n_features, model.spec.seed):
                raise InputError("It does not have the job's settings.")
        except InputError as error:
            raise JobProblem(
                job_pb2.SITE_STATUS_UNSUPPORTED, f"The job's model cannot be used. {error}"
            ) from None
        # Without a feature list the coordinator never learns the names, by which new rows are matched.
        named = replace(model, spec=model.spec.model_copy(update={"features": table.features}))
        save_model(path := self.out / f"{job.name}.safetensors", named)
        log.info("Wrote the model to %s.", path, extra={"job": job.name})

    def _prepared(self, job: Notice, task: Task) -> Prepared:
        prepared = self.datasets.prepared(task)
        if job.update.HasField("features") and job.update.features != prepared.features:
            raise features_differ(prepared.features, job.update.features)
        return prepared

    def _join(self, job: Notice, task: Task, prepared: Prepared) -> _Joined:
        joined, table = self._joined.get(prepared), prepared.table
        if joined is None or joined.job_id != job.id:
            truth = table.options.truth
            if truth is None:
                raise InputError("Training needs labels. Run the agent with --truth NAME, their column.")
            spec = task.training_spec(table.n_features)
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
        number, about = job.update.round, {"job": job.name}
        try:
            decode_weights(joined.spec, number, job.assignment)
        except InputError as error:
            raise JobProblem(job_pb2.SITE_STATUS_UNSUPPORTED, f"{error} Tell the operator.") from None
        update = self._update(joined.spec, job.assignment, number, joined.data)
        header = SummaryHeader(job_id=job.id, summary=announce(update), round=number)
        # A job counts as one release, so it must not get more answers than it has rounds.
        key, sent = f"{job.id}/{number}", Sent(header.summary.sha256, 0, "")
        if self.state.sent(key) not in (None, sent):
            log.warning(
                "Round %d has had another update from this site, and gets no second.", number, extra=about
            )
            return 0

        def send() -> int:
            self.state.mark_sent(key, sent)
            if link.offer(header) != Receipt.VERDICT_WANTED:
                log.warning("Round %d went on without this site.", number, extra=about)
                return 0
            link.submit(header, update)
            log.info("Answered round %d with %d bytes.", number, len(update), extra=about)
            return len(update)

        with refusals():
            return self.gate.release(job, task, update, send, part=f"round {number}")
