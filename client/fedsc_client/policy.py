"""What a site allows. A job has no field for any of these limits, so it cannot loosen them."""

import difflib
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from fedsc.errors import InputError, validated
from fedsc.federated.settings import DEFAULT_DELTA, METHODS, LocalSettings
from fedsc.io.layout.categories import column_key
from fedsc.io.toml import read_toml
from fedsc.jobs import KINDS, Task
from fedsc.jobs.kind import Cost
from fedsc.privacy.accounting import rho_of
from fedsc.privacy.ledger import Spent
from fedsc.profile.settings import MIN_CELL, MIN_PARTNERS
from fedsc.v1 import job_pb2
from fedsc.words import counted, listed, quoted
from fedsc_client.problems import JobProblem

#: In the state folder, this file is the policy unless another is named.
FILE_NAME = "policy.toml"

Count = Annotated[int, Field(ge=1)]
Epsilon = Annotated[float, Field(ge=0.001, le=100)]


def _known_kind(name: str) -> str:
    if name not in KINDS:
        raise ValueError(f"should be {' or '.join(map(repr, KINDS))}")
    return name


def _fingerprint(text: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]{64}", text):
        raise ValueError("should give each site the 64 characters that `fedsc site fingerprint` prints there")
    return text.lower()


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    version: Literal[1] = 1
    kinds: list[Annotated[str, AfterValidator(_known_kind)]] = ["clustering"]
    #: Of clustering.
    methods: list[str] = list(METHODS)
    #: None allows each data set that the agent is given.
    datasets: list[str] | None = None
    min_cluster_rows: Count = LocalSettings.min_cluster_rows
    rows_per_vector: Count = LocalSettings.rows_per_vector
    min_distance: Annotated[float, Field(ge=0, le=1)] = LocalSettings.min_distance
    #: Of one upload.
    max_bytes: Count = 64 << 20
    #: Of each data set, ever. Sending saved bytes again is no release.
    max_releases: Annotated[int, Field(ge=0)] = 5
    require_noise: bool = False
    #: Of one job, and of all of a data set's jobs together. Both are taken at `delta`.
    max_epsilon: Epsilon = 10
    total_epsilon: Epsilon = 20
    delta: Annotated[float, Field(ge=1e-30, le=0.01)] = DEFAULT_DELTA
    require_approval: bool = False
    person_column: Annotated[str, Field(min_length=1)] | None = None
    #: What a profile may describe, and whether it may have the sums of every feature.
    profile_columns: list[str] = []
    profile_markers: bool = False
    #: A profile must hide the counts under this.
    min_cell: Count = MIN_CELL
    #: The fewest sites in a secure sum, this one included.
    min_partners: Count = MIN_PARTNERS
    #: The only other sites that a sum may have, each with its fingerprint. None trusts their certificates.
    partners: dict[str, Annotated[str, AfterValidator(_fingerprint)]] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if unknown := [method for method in self.methods if method not in METHODS]:
            raise ValueError(f"methods: {quoted(unknown[0])} is not one of {', '.join(METHODS)}")
        if self.min_cluster_rows == self.rows_per_vector == 1 and self.min_distance:
            raise ValueError("clusters of one row upload that row. If you mean it, set min_distance = 0 too")
        if self.person_column and column_key(self.person_column) in map(column_key, self.profile_columns):
            raise ValueError("person_column names people, so take it out of profile_columns")
        bare = [name for name in self.kinds if not KINDS[name].protects_people]
        if bare and (self.require_noise or self.person_column):
            raise ValueError(
                f"{bare[0]} adds no noise and does not count people. Take it out of kinds, or leave out "
                "require_noise and person_column"
            )
        return self

    def check_access(self, task: Task) -> None:
        """Whether the job may have the file read at all."""
        if task.kind.name not in self.kinds:
            raise _refusal(job_pb2.SITE_STATUS_POLICY_KIND, f"{task.kind.name} jobs", "add it to kinds")
        if self.datasets is not None and task.dataset not in self.datasets:
            raise _refusal(
                job_pb2.SITE_STATUS_POLICY_DATASET,
                f"jobs on the data set {task.dataset}",
                "add it to datasets",
            )

    def check_terms(self, task: Task) -> None:
        self.check_access(task)
        cost = task.kind.cost()
        if cost.method not in (None, *self.methods):
            raise _refusal(
                job_pb2.SITE_STATUS_POLICY_METHOD, f"the method {cost.method}", "add it to methods"
            )
        rho = cost.rho
        if rho is None and self.require_noise:
            raise _refusal(job_pb2.SITE_STATUS_POLICY_NOISE, "jobs without --epsilon", "unset require_noise")
        if rho is not None and rho > rho_of(self.max_epsilon, self.delta):
            raise _refusal(
                job_pb2.SITE_STATUS_POLICY_NOISE,
                f"a job weaker than epsilon {self.max_epsilon:g} at delta {self.delta:g}",
                "raise max_epsilon",
            )
        self._check_figures(cost)

    def _check_figures(self, cost: Cost) -> None:
        status, allowed = job_pb2.SITE_STATUS_POLICY_COLUMNS, set(map(column_key, self.profile_columns))
        if unlisted := [name for name in cost.columns if column_key(name) not in allowed]:
            what = f"a profile of {counted(len(unlisted), 'column')} outside its profile_columns"
            raise _refusal(status, what, f"list {listed(unlisted, 20)} there")
        if cost.markers and not self.profile_markers:
            raise _refusal(status, "markers", "set profile_markers = true")
        if cost.min_cell is not None and cost.min_cell < self.min_cell:
            raise _refusal(status, f"counts as low as {cost.min_cell} to be shown", "lower min_cell")
        if 0 < len(cost.partners) < self.min_partners:
            what = f"a sum over {counted(len(cost.partners), 'site')}"
            raise _refusal(job_pb2.SITE_STATUS_POLICY_PARTNERS, what, "lower min_partners")

    def check_budget(self, task: Task, spent: Spent) -> None:
        """Whether the data set can afford one more release."""
        if spent.releases >= self.max_releases:
            raise _refusal(
                job_pb2.SITE_STATUS_POLICY_BUDGET,
                f"more than {counted(self.max_releases, 'release')} of the data set {task.dataset}",
                "raise max_releases",
            )
        rho = task.kind.cost().rho
        if rho is not None and spent.rho + rho > rho_of(self.total_epsilon, self.delta):
            raise _refusal(
                job_pb2.SITE_STATUS_POLICY_BUDGET,
                f"the data set {task.dataset} to reach a total epsilon of "
                f"{spent.plus(rho).epsilon(self.delta):.3g}",
                "raise total_epsilon",
            )

    def check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise _refusal(job_pb2.SITE_STATUS_POLICY_SIZE, f"an upload of {size:,} bytes", "raise max_bytes")


def _refusal(status: job_pb2.SiteStatus.ValueType, what: str, cure: str) -> JobProblem:
    return JobProblem(status, f"This site's policy does not allow {what}. To allow it, {cure} in the policy.")


class PolicyFile:
    """Read afresh for each decision, so that a change needs no restart."""

    def __init__(self, state: Path, named: Path | None = None) -> None:
        self.path = named or state / FILE_NAME
        self._needed = named is not None

    def read(self) -> Policy:
        """Once there has been a file, a missing or faulty one allows nothing."""
        try:
            table = read_toml(self.path, "policy")
        except InputError:
            self._needed = True
            raise
        except OSError as error:
            if isinstance(error, FileNotFoundError | NotADirectoryError) and not self._needed:
                return Policy()
            raise InputError(
                f"Cannot read the policy {self.path}: {error.strerror}. Check the path."
            ) from None
        self._needed = True
        if "version" not in table:
            # An editor empties a file before it writes it, and that moment must not mean the defaults.
            raise InputError(f"The policy {self.path} states no version. Start it with: version = 1")
        return validated(
            Policy, table, lambda key, _, why: f"The policy {self.path} is faulty: {_fault(key, why)}"
        )

    def stamp(self) -> object:
        try:
            return self.read()
        except InputError as error:
            return str(error)


def _fault(key: str, complaint: str) -> str:
    if key == "version":
        return "this fedsc knows only version = 1. Correct it, or upgrade fedsc."
    if key and key not in Policy.model_fields:
        close = difflib.get_close_matches(key.lower(), Policy.model_fields, 1)
        cure = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(Policy.model_fields)}."
        return f"no setting is called {quoted(key)}. {cure}"
    return f"{key} {complaint.removeprefix('Input ')}.".strip()
