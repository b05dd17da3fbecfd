"""The runner of clustering jobs: one summary up, one assignment down."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedsc.errors import InputError
from fedsc.federated.values import SiteAssignment
from fedsc.jobs.spec import Task
from fedsc.outputs import write_site_outputs
from fedsc.v1 import job_pb2
from fedsc.wire.clustering import decode_assignment, decode_local
from fedsc_client.datasets import Datasets, Prepared
from fedsc_client.drafting import draft, inputs_of
from fedsc_client.link import Link, Notice
from fedsc_client.problems import JobProblem
from fedsc_client.release import Gate
from fedsc_client.state import SiteState
from fedsc_client.submission import features_differ, submit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClusteringRunner:
    site: str
    gate: Gate
    state: SiteState
    datasets: Datasets
    out: Path
    #: None uses the site's secret seed.
    seed: int | None
    report: bool
    h5ad: bool

    def contribute(self, link: Link, job: Notice, task: Task) -> int:
        held, policy = job.update.summary_sha256, self.gate.policy()
        settings = policy.local_settings(task)
        if not held:
            policy.check_terms(task)
        if settings.epsilon is not None and self.seed is not None:
            text = "--seed is for tests, and is refused together with noise. Run the agent without it."
            raise JobProblem(job_pb2.SITE_STATUS_UNSUPPORTED, text)
        data = self._data(job, task)
        if held and self.state.saved_as(held, data.digest):
            return 0

        seeded = None if self.seed is None else (self.seed, self.site)
        inputs = inputs_of(task, data, settings, seeded)
        saved = self.state.saved_from(inputs)
        if saved is None:
            if not held:
                self.gate.check_budget(task)
                link.report(job.id, job_pb2.SITE_STATUS_SUMMARISING)
            log.info("Summarising %d rows.", data.table.n_rows, extra={"job": job.name})
            saved = draft(self.state, inputs, data, settings, seeded)
        return submit(self.gate, link, self.state, job, task, saved.summary, data.features)

    def conclude(self, job: Notice, task: Task) -> None:
        from fedsc.federated.steps import relabel

        data = self._data(job, task)
        table, assignment = data.table, _checked_assignment(job, data)
        saved = self.state.saved_as(job.update.summary_sha256, data.digest)
        local = decode_local(saved.local) if saved else None
        if local is None:
            if job.update.summary_sha256:
                log.warning(
                    "The job's summary was not made from these rows, or this site's state was lost. "
                    "Labelling from the global subspaces alone.",
                    extra={"job": job.name},
                )
            assignment = replace(assignment, labels=np.empty(0, np.int32))
        elif len(assignment.labels) != local.summary.n_clusters:
            raise _malformed("It does not label each local cluster once.")

        labelling, model = relabel(table.rows, local, assignment)
        labels, *_ = write_site_outputs(
            self.out,
            job.name,
            table,
            labelling,
            model,
            data.recipe,
            site=self.site,
            job=job.name,
            report=self.report,
            h5ad=self.h5ad,
        )
        log.info("Wrote %d labels to %s.", table.n_rows, labels, extra={"job": job.name})

    def _data(self, job: Notice, task: Task) -> Prepared:
        data = self.datasets.prepared(task, self.gate.policy().person_column)
        if job.update.HasField("features") and job.update.features != data.features:
            raise features_differ(data.features, job.update.features)
        return data


def _checked_assignment(job: Notice, data: Prepared) -> SiteAssignment:
    try:
        assignment = decode_assignment(job.assignment)
    except InputError as error:
        raise _malformed(str(error)) from None
    if assignment.model.n_features != data.table.n_features:
        raise _malformed(f"It has {assignment.model.n_features:,} features, not {data.table.n_features:,}.")
    return assignment


def _malformed(fault: str) -> JobProblem:
    text = f"The coordinator's assignment cannot be used. {fault} Tell the operator."
    return JobProblem(job_pb2.SITE_STATUS_UNSUPPORTED, text)
