"""What a job asks for. Both ends check it, and neither trusts the other to have done so."""

import enum
import json
import math
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError, model_validator

from fedsc.errors import InputError
from fedsc.fedcg.spec import TrainingSpec
from fedsc.federated.settings import DEFAULT_DELTA, MAX_CLUSTERS, CentralSettings, LocalSettings
from fedsc.io.recipes.recipe import Recipe
from fedsc.v1 import admin_pb2, job_pb2
from fedsc.wire.names import check_name

DEFAULT_DATASET = "default"
MAX_SITES = 10_000
#: A task travels whole, inside gRPC's 4 MiB for a message.
MAX_TASK_BYTES = 3 << 20
DEFAULT_ROUND_SECONDS = 300.0
_TEN_YEARS = 10 * 365 * 86400

Model = TypeVar("Model", bound=BaseModel)


class JobState(enum.IntEnum):
    WAITING = job_pb2.JOB_STATE_WAITING
    RUNNING = job_pb2.JOB_STATE_RUNNING
    DONE = job_pb2.JOB_STATE_DONE
    FAILED = job_pb2.JOB_STATE_FAILED
    CANCELLED = job_pb2.JOB_STATE_CANCELLED

    @property
    def word(self) -> str:
        return self.name.lower()

    @property
    def ended(self) -> bool:
        return self not in (JobState.WAITING, JobState.RUNNING)

    @property
    def message(self) -> job_pb2.JobState.ValueType:
        return job_pb2.JobState.ValueType(self.value)


def status_word(status: int) -> str:
    return job_pb2.SiteStatus.Name(job_pb2.SiteStatus.ValueType(status)).removeprefix("SITE_STATUS_").lower()


class Clustering(BaseModel, frozen=True, extra="forbid"):
    method: str = "default"
    max_local_clusters: Annotated[int, Field(ge=1, le=MAX_CLUSTERS)] | None = None
    affinity: str = "ssc"
    epsilon: float | None = None
    delta: float = DEFAULT_DELTA

    @model_validator(mode="after")
    def _known(self) -> Self:
        self.local_settings()
        return self

    def local_settings(self) -> LocalSettings:
        return LocalSettings(**self.model_dump())


class Training(BaseModel, frozen=True, extra="forbid"):
    #: The fields of a `TrainingSpec`, less those that the task and the job hold. `Task` checks them.
    settings: dict[str, Any]

    @classmethod
    def of(cls, spec: TrainingSpec) -> Self:
        return cls(
            settings=spec.model_dump(mode="json", exclude={"n_features", "features", "recipe", "seed"})
        )

    @property
    def method(self) -> str:
        return str(self.settings.get("method", TrainingSpec.model_fields["method"].default))


class Task(BaseModel, frozen=True):
    """The part of a job that goes down to the sites."""

    dataset: str = DEFAULT_DATASET
    features: tuple[str, ...] = ()
    #: A `fedsc.io.Recipe`. The coordinator only carries it.
    recipe_json: str = "{}"
    kind: Clustering | Training = Clustering()

    @model_validator(mode="after")
    def _fits(self) -> Self:
        check_name(self.dataset, "data set")
        if self.to_message().ByteSize() > MAX_TASK_BYTES:
            raise InputError(
                f"The feature list and the recipe take over {MAX_TASK_BYTES >> 20} MiB. List fewer features."
            )
        if isinstance(self.kind, Training) and self.training_spec().start == "fedsc":
            raise InputError("Only `fedsc train` can start from Fed-SC. Use --start sites.")
        return self

    @property
    def is_training(self) -> bool:
        return isinstance(self.kind, Training)

    def training_spec(self, n_features: int | None = None, seed: int = 0) -> TrainingSpec:
        """Until the sites have said how many features they have, it has the least that could be."""
        assert isinstance(self.kind, Training)
        settings = self.kind.settings
        try:
            recipe = Recipe.model_validate_json(self.recipe_json)
            least = math.prod(map(int, settings.get("image_shape") or ()))
        except (ValueError, TypeError, OverflowError):
            raise InputError("This release does not know the job's settings. Upgrade fedsc.") from None
        names = self.features if self.features and recipe.kind != "images" else None
        known = {"features": names, "recipe": recipe, "seed": seed}
        return TrainingSpec.checked(
            **settings | known | {"n_features": n_features or len(names or ()) or least}
        )

    def to_message(self) -> job_pb2.Task:
        message = job_pb2.Task(dataset=self.dataset, features=self.features, recipe_json=self.recipe_json)
        if isinstance(self.kind, Training):
            message.training.settings_json = json.dumps(self.kind.settings, sort_keys=True)
        else:
            message.clustering.CopyFrom(job_pb2.ClusteringTask(**self.kind.model_dump()))
        return message

    @classmethod
    def from_message(cls, message: job_pb2.Task) -> Self:
        return checked(
            cls,
            dataset=message.dataset,
            features=tuple(message.features),
            recipe_json=message.recipe_json,
            kind=_kind(message),
        )


def _kind(message: job_pb2.Task) -> Clustering | Training:
    if message.HasField("clustering"):
        given = {field.name: value for field, value in message.clustering.ListFields()}
        return checked(Clustering, **{"method": "", "affinity": ""} | given)
    try:
        return Training(settings=json.loads(message.training.settings_json))
    except (ValueError, RecursionError):
        raise InputError("The job is of a kind that this release does not know. Upgrade fedsc.") from None


class JobSpec(BaseModel, frozen=True):
    name: str
    task: Task = Task()
    #: Empty lets any enrolled site take part.
    sites: tuple[str, ...] = ()
    n_sites: Annotated[int, Field(ge=1, le=MAX_SITES)]
    min_sites: Annotated[int, Field(ge=1)]
    deadline_seconds: Annotated[float, Field(gt=0, le=_TEN_YEARS)] | None = None
    n_clusters: Annotated[int, Field(ge=1, le=MAX_CLUSTERS)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**64)] = 0
    #: How long a round of training waits for its sites.
    round_seconds: Annotated[float, Field(gt=0, le=_TEN_YEARS)] = DEFAULT_ROUND_SECONDS

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_name(self.name, "job")
        if len({check_name(site, "site") for site in self.sites}) < len(self.sites):
            raise InputError("A site is named twice. Name each once.")
        if self.sites and self.n_sites > len(self.sites):
            raise InputError(f"--sites is {self.n_sites}, but only {len(self.sites)} are named. Lower it.")
        if self.min_sites > self.n_sites:
            raise InputError(f"--min-sites is above the job's {self.n_sites} sites. Lower it.")
        if self.task.is_training:
            self.task.training_spec(seed=self.seed)
        return self

    def admits(self, site: str) -> bool:
        return not self.sites or site in self.sites

    def central_settings(self) -> CentralSettings:
        return CentralSettings(method=self.task.kind.method, n_clusters=self.n_clusters, seed=self.seed)

    def to_message(self) -> admin_pb2.JobSpec:
        return admin_pb2.JobSpec(task=self.task.to_message(), **self.model_dump(exclude={"task"}))

    @classmethod
    def from_message(cls, message: admin_pb2.JobSpec) -> Self:
        return checked(
            cls,
            name=message.name,
            task=Task.from_message(message.task),
            sites=tuple(message.sites),
            n_sites=message.n_sites,
            min_sites=message.min_sites,
            deadline_seconds=message.deadline_seconds if message.HasField("deadline_seconds") else None,
            n_clusters=message.n_clusters if message.HasField("n_clusters") else None,
            seed=message.seed,
            round_seconds=message.round_seconds
            if message.HasField("round_seconds")
            else DEFAULT_ROUND_SECONDS,
        )


def checked(model: type[Model], **fields: Any) -> Model:
    """Build a model, and word its first fault in terms of the command line."""
    try:
        return model(**fields)
    except ValidationError as error:
        fault = error.errors()[0]
        if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
            raise cause from None
        field = str(fault["loc"][-1]).replace("round_seconds", "round_deadline")
        field = field.removeprefix("n_").removesuffix("_seconds").replace("_", "-")
        raise InputError(f"--{field}: {fault['msg'].removeprefix('Input ')}.") from None
