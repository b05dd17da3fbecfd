"""What a training job fixes for every site and for the coordinator."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fedsc.errors import validated
from fedsc.io.recipes.recipe import Recipe

Method = Literal["fedcg", "fedcg-no-graph", "fedcg-paper", "fedavg", "fedavg-wide"]
Start = Literal["sites", "fedsc", "random"]
Name = Annotated[str, Field(min_length=1, max_length=1000)]
Side = Annotated[int, Field(ge=1, le=512)]

# Training rounds count from 1. Two rounds of statistics come before them, and one of scoring after.
SCALE_ROUND = -1
DOMAIN_ROUND = 0

MAX_DOMAINS = 32
MAX_CLASSES = 1000
_MAX_FIRST_LAYER = 20_000_000
_MAX_CHANNELS = 16


class TrainingSpec(BaseModel):
    """It holds no code and only bounded values, so a site can take one from a coordinator."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    version: Literal[1] = 1
    classes: tuple[Name, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    #: After the recipe.
    n_features: int = Field(ge=1, le=1_000_000)
    #: In the model's order; None if they have no names.
    features: tuple[Name, ...] | None = None
    recipe: Recipe = Recipe.model_validate({})
    #: (height, width) or (height, width, channels) chooses the CNN; None chooses the MLP.
    image_shape: tuple[Side, ...] | None = Field(default=None, min_length=2, max_length=3)

    method: Method = "fedcg"
    n_domains: int = Field(default=4, ge=1, le=MAX_DOMAINS)
    #: Where the first teacher comes from.
    start: Start = "sites"
    #: The teacher becomes a copy of the student after this many rounds.
    teacher_period: int = Field(default=5, ge=1, le=10_000)
    #: Units in each dense layer. The convolutions have an eighth and a quarter as many channels.
    width: int = Field(default=96, ge=8, le=1024)

    rounds: int = Field(default=100, ge=1, le=10_000)
    sites_per_round: int = Field(default=5, ge=1, le=10_000)
    #: In a round, a site makes one pass over its rows, cut short at this many batches.
    local_steps: int = Field(default=10, ge=1, le=10_000)
    batch_size: int = Field(default=32, ge=1, le=4096)
    learning_rate: float = Field(default=0.2, gt=0, le=10)
    #: The share of each site's rows that is scored and never trained on.
    holdout: float = Field(default=0.2, ge=0, le=0.9)
    #: Drives the first weights and the choice of sites, never a site's own randomness.
    seed: int = Field(default=0, ge=0, lt=2**63)

    @classmethod
    def checked(cls, **fields: Any) -> Self:
        """The constructor, but it raises an InputError of one sentence."""

        def word(name: str, value: Any, fault: str) -> str:
            return f"{name} cannot be {value!r:.60}. {fault}." if name else f"{fault}."

        return validated(cls, fields, word)

    @model_validator(mode="after")
    def _check_parts_agree(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("A class is listed twice. List each once")
        if self.features is not None and len(self.features) != self.n_features:
            raise ValueError(f"{len(self.features)} names do not fit {self.n_features} features. Name each")
        if self.recipe.centre or self.recipe.kind == "standardise":
            raise ValueError("Training standardises features over all sites. Leave that out of the recipe")
        if self.recipe.kind == "table":
            raise ValueError(
                "Training takes no missing cells or categories, so not --recipe table. Leave that out, and "
                "fill missing cells with --impute"
            )
        if self.image_shape is None:
            if self.n_features * self.width > _MAX_FIRST_LAYER:
                raise ValueError(
                    f"{self.n_features:,} features by a width of {self.width} make too large a network. "
                    "Use fewer features or a smaller width"
                )
        elif (size := math.prod(self.image_shape)) != self.n_features:
            raise ValueError(
                f"Images of shape {self.image_shape} have {size:,} values, and a row has "
                f"{self.n_features:,}. Correct the image shape, or leave it out for a table"
            )
        elif math.prod(self.image_shape[2:]) > _MAX_CHANNELS:
            raise ValueError(f"An image has at most {_MAX_CHANNELS} channels. Give height, width, channels")
        return self

    @property
    def has_domains(self) -> bool:
        return self.method.startswith("fedcg")

    @property
    def scoring_round(self) -> int:
        return self.rounds + 1

    def round_after(self, number: int) -> int:
        return 1 if number == SCALE_ROUND and not self.has_domains else number + 1

    def renews_teacher(self, number: int) -> bool:
        return self.has_domains and number % self.teacher_period == 0
