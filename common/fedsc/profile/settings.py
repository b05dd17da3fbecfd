"""What a profile asks for."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from fedsc.errors import InputError
from fedsc.io.names import name_key, repeated
from fedsc.words import listed, quoted

MAX_COLUMNS = 200
#: Tests take a matrix of clusters by clusters.
MAX_CLUSTERS = 500
MIN_CELL = 5
#: With two sites, each could take its own figures from the total and have the other's.
MIN_PARTNERS = 3

Name = Annotated[str, Field(min_length=1, max_length=200)]


class ProfileSettings(BaseModel, frozen=True, extra="forbid"):
    """Each field is the flag of the same name."""

    describe: Annotated[tuple[Name, ...], Field(max_length=MAX_COLUMNS)] = ()
    outcome: Name | None = None
    time: Name | None = None
    markers: bool = False
    #: Columns whose cells are names of categories, even where they read as numbers.
    category: Annotated[tuple[Name, ...], Field(max_length=MAX_COLUMNS)] = ()
    #: The value of the outcome that is the event.
    event: Name | None = None
    #: Counts from 1 to one less than this are hidden.
    min_cell: Annotated[int, Field(ge=1, le=1_000_000)] = MIN_CELL

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for flag, given in (("--time", self.time), ("--event", self.event)):
            if given and not self.outcome:
                raise InputError(f"{flag} needs --outcome, the column that says who had the event.")
        if not self.columns and not self.markers:
            raise InputError("Say what to profile: --describe COLUMN, --outcome COLUMN or --markers.")
        if twice := repeated(self.describe) or repeated(self.held_out):
            raise InputError(f"{listed(twice)}: a column is named twice. Name each once.")
        for name in self.category:
            if self.place(name) in (None, self.place(self.time)):
                raise InputError(f"--category {quoted(name)} is no column of --describe or --outcome.")
        return self

    @property
    def held_out(self) -> tuple[str, ...]:
        """The columns that may not be features."""
        return tuple(name for name in (self.outcome, self.time) if name)

    @property
    def columns(self) -> tuple[str, ...]:
        """All that are read, each once."""
        described = set(map(name_key, self.describe))
        return (*self.describe, *(name for name in self.held_out if name_key(name) not in described))

    def place(self, name: str | None) -> int | None:
        keys = list(map(name_key, self.columns))
        return keys.index(name_key(name)) if name and name_key(name) in keys else None

    def is_category(self, place: int) -> bool:
        return place in map(self.place, (*self.category, self.outcome if self.event else None))

    def asked(self) -> list[str]:
        """In words."""
        parts = {"describe": self.describe, "outcome": [self.outcome], "time": [self.time]}
        named = [f"{flag} {listed(names, MAX_COLUMNS)}" for flag, names in parts.items() if any(names)]
        return [*named, *(["markers"] if self.markers else [])]
