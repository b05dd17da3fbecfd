"""What a kind of job must answer for, the registry of kinds, and the task that carries one to the sites.

Every job goes the same way. Each site uploads a summary, and the coordinator runs the kind's `step`. That
finishes the job, or opens a round: a download, one more upload from each site drawn, and `step` again.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from google.protobuf.message import Message
from pydantic import BaseModel, Field, SerializeAsAny, computed_field, model_validator

from fedsc.errors import InputError, Model, validated
from fedsc.federated.changes import Refinement
from fedsc.io.recipes.recipe import Recipe
from fedsc.privacy.accounting import rho_of
from fedsc.v1 import admin_pb2, job_pb2
from fedsc.wire.names import check_name

DEFAULT_DATASET = "default"
#: A task travels whole, inside gRPC's 4 MiB for a message.
MAX_TASK_BYTES = 3 << 20
_UNKNOWN = "The job is of a kind that this release does not know. Upgrade fedsc."


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What a site's policy weighs, and its ledger counts."""

    #: All of the job's uploads are approved and counted as one release. Otherwise each new one is.
    per_job: bool
    #: A clustering method, which the policy must list.
    method: str | None = None
    #: None is no noise.
    epsilon: float | None = None
    delta: float = 0.0
    #: Columns whose figures leave, which the policy must list; and whether those of every feature do.
    columns: tuple[str, ...] = ()
    markers: bool = False
    #: For a secure sum: all of its sites, and the smallest count that its result shows.
    partners: tuple[str, ...] = ()
    min_cell: int | None = None
    #: The summary holds nothing derived from rows, so the release is counted at the first round.
    free_summary: bool = False

    @property
    def rho(self) -> float | None:
        return None if self.epsilon is None else rho_of(self.epsilon, self.delta)


@dataclass(frozen=True, kw_only=True)
class Step:
    """All that a central step works from."""

    task: "Task"
    n_features: int
    n_clusters: int | None
    seed: int
    #: The last checkpoint's data. None at the first step.
    saved: bytes | None
    #: By site, to be read once: the summaries, or else the updates of the round that has closed.
    uploads: Iterable[tuple[str, bytes]]
    #: Those that the next round may draw.
    sites: list[str]
    #: Of a job that is made from another: the changes, and unless they are afresh, the result to change.
    refinement: Refinement | None = None
    earlier: bytes | None = None


@dataclass(frozen=True)
class Finished:
    result: bytes
    #: Encoded `Findings`.
    findings: bytes = b""


@dataclass(frozen=True)
class Checkpoint:
    """What a step leaves behind in a job of rounds."""

    data: bytes
    #: An encoded `Progress`.
    progress: bytes
    #: What goes down to sites: for the next round, or as the job's result.
    download: bytes
    #: The next round and the sites drawn for it. None once the job is done.
    round: int | None
    sites: tuple[str, ...] = ()


class Kind(BaseModel, frozen=True, extra="forbid"):
    """Its fields are the job's terms. They reach every site, so they hold no code and only bounded values."""

    name: ClassVar[str]
    #: It can add noise and count people, as a policy may demand.
    protects_people: ClassVar[bool] = False
    #: Its stored summaries can make a new job. If not, the operator is told what to do instead.
    reclusters: ClassVar[bool] = False
    instead: ClassVar[str] = "Create another."
    #: What the operator can do when too few sites have come.
    if_missing: ClassVar[str] = "Create the job again with a later --deadline or a lower --min-sites."
    #: Each checkpoint is a model, which is scored and may be exported before the job is done.
    trains: ClassVar[bool] = False
    #: For the log, with the number of sites.
    starting: ClassVar[str] = "Running with %d sites."
    #: For the operator: of a site that has the result, and of one that has it but came late.
    delivered: ClassVar[tuple[str, str]] = ("has the result", "came late; has the result, and took no part")

    @property
    def rounds(self) -> int:
        """How many follow the summaries."""
        return 0

    @property
    def follows(self) -> str | None:
        """The name of a job that must be done before this one is created."""
        return None

    def encode(self) -> dict[str, Any]:
        """Its member of the `Task` message."""
        return {"named": job_pb2.NamedTask(name=self.name, settings_json=self.model_dump_json())}

    @classmethod
    def decode(cls, message: job_pb2.Task) -> Self:
        return cls.model_validate_json(message.named.settings_json)

    def check(self, task: "Task", seed: int = 0) -> None:
        """Raise InputError unless the terms fit the task's features and recipe."""

    def check_refinement(self, asked: Refinement, result: bytes) -> None:
        """Of a kind that `reclusters`. Raise InputError unless the changes fit the result."""

    @abstractmethod
    def cost(self) -> Cost: ...

    def largest_upload(self, task: "Task", n_features: int | None = None) -> int | None:
        """In bytes. None leaves it to the coordinator's limit."""
        return None

    @abstractmethod
    def check_upload(self, task: "Task", n_features: int, round: int | None, data: bytes) -> int:
        """Raise InputError unless `step` can use it. Gives its number of vectors, which has a limit."""

    @abstractmethod
    def step(self, given: Step) -> Finished | Checkpoint:
        """It runs in a process of its own, and again after a crash."""

    def downloads(self, stored: bytes) -> Callable[[str], bytes]:
        """What each site gets once the job is done. `stored` is the result, or the last download."""
        return lambda site: stored

    @abstractmethod
    def terms(self, spec: admin_pb2.JobSpec) -> list[str]:
        """In words, for the operator."""

    def outline(self, spec: admin_pb2.JobSpec) -> dict[str, Any]:
        """For `--json`."""
        return {}

    @abstractmethod
    def report_page(self, job: admin_pb2.Job, result: bytes) -> str: ...

    @abstractmethod
    def export(self, folder: Path, job: admin_pb2.Job, result: bytes) -> list[Path]: ...


KINDS: dict[str, type[Kind]] = {}


def register_kind(kind: type[Kind]) -> None:
    KINDS[kind.name] = kind


def kind_in(message: job_pb2.Task) -> Kind:
    try:
        return KINDS[message.named.name or message.WhichOneof("kind") or ""].decode(message)
    except InputError:
        raise
    except (KeyError, ValueError, RecursionError):
        raise InputError(_UNKNOWN) from None


class Task(BaseModel, frozen=True):
    """The part of a job that goes down to the sites."""

    dataset: str = DEFAULT_DATASET
    features: tuple[str, ...] = ()
    #: A `fedsc.io.Recipe`. The coordinator only carries it.
    recipe_json: str = "{}"
    kind: SerializeAsAny[Kind] = Field(default_factory=lambda: KINDS["clustering"]())

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kind_name(self) -> str:
        return self.kind.name

    @model_validator(mode="before")
    @classmethod
    def _as_stored(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(terms := fields.get("kind"), dict):
            return fields
        # Release 0.1 stored no name.
        name = fields.get("kind_name", "training" if "settings" in terms else "clustering")
        if name not in KINDS:
            raise InputError(_UNKNOWN)
        return fields | {"kind": KINDS[name].model_validate(terms)}

    @model_validator(mode="after")
    def _fits(self) -> Self:
        check_name(self.dataset, "data set")
        if self.to_message().ByteSize() > MAX_TASK_BYTES:
            raise InputError(
                f"The feature list and the recipe take over {MAX_TASK_BYTES >> 20} MiB. List fewer features."
            )
        self.kind.check(self)
        return self

    def recipe(self) -> Recipe:
        try:
            return Recipe.model_validate_json(self.recipe_json)
        except ValueError:
            raise InputError("This release does not know the job's recipe. Upgrade fedsc.") from None

    def feature_names(self) -> tuple[str, ...] | None:
        """After the recipe, if the job lists them."""
        return self.features if self.features and self.recipe().kind != "images" else None

    def to_message(self) -> job_pb2.Task:
        return job_pb2.Task(**self.model_dump(exclude={"kind", "kind_name"}), **self.kind.encode())

    @classmethod
    def from_message(cls, message: job_pb2.Task) -> Self:
        return checked(cls, **given_in(message, dataset="", recipe_json="") | {"kind": kind_in(message)})


def given_in(message: Message, **unset: Any) -> dict[str, Any]:
    """The fields that are set. `unset` is for those that must not fall back on a default."""
    return unset | {field.name: value for field, value in message.ListFields()}


def checked(model: type[Model], **fields: Any) -> Model:
    """Build a model, and word its first fault in terms of the command line."""

    def word(field: str, _: object, complaint: str) -> str:
        flag = field.replace("round_seconds", "round_deadline").removeprefix("n_").removesuffix("_seconds")
        return f"--{flag.replace('_', '-')}: {complaint.removeprefix('Input ')}."

    return validated(model, fields, word)
