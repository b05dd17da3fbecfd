"""A finished profile. It holds nothing that is hidden, so all of it may be exported."""

import math
from dataclasses import dataclass
from typing import Any, Final, Literal, Self

from pydantic import BaseModel, model_validator

from fedsc.profile.markers import Markers
from fedsc.profile.settings import ProfileSettings

HIDDEN: Final = "hidden"
#: None where there is no such figure.
Cell = int | float | Literal["hidden"] | None


def cell(value: Any, hidden: Any = False) -> Cell:
    if hidden:
        return HIDDEN
    number: int | float = value.item() if hasattr(value, "item") else value
    return number if math.isfinite(number) else None


class Line(BaseModel, frozen=True):
    """A line of a table. Its fields are the table's columns."""


class ColumnLine(Line, frozen=True):
    column: str
    #: Empty for a number.
    level: str = ""
    cluster: int
    n: Cell
    missing: Cell
    mean: Cell = None
    sd: Cell = None
    q1: Cell = None
    median: Cell = None
    q3: Cell = None
    #: The quartiles are those of the values rounded to this.
    bin_width: Cell = None
    #: A level's share of the cluster's rows that have a value.
    share: Cell = None


class ComparisonLine(Line, frozen=True):
    column: str
    test: str
    statistic: Cell
    p: Cell
    df: int
    #: Across the described columns.
    p_adjusted: Cell = None


class OutcomeLine(Line, frozen=True):
    column: str
    #: Empty for a mean.
    level: str = ""
    cluster: int
    n: Cell
    #: A rate or a mean, with its 95% interval.
    estimate: Cell
    low: Cell
    high: Cell


class SurvivalLine(Line, frozen=True):
    cluster: int
    #: The end of the bin.
    time: float
    at_risk: Cell
    events: Cell
    survival: Cell
    low: Cell
    high: Cell


class Tables(BaseModel, frozen=True):
    version: Literal[1] = 1
    settings: ProfileSettings
    sites: tuple[str, ...]
    #: Lines and lists number the clusters from 0. These are their labels, where a merge has left gaps.
    labels: tuple[int, ...] = ()
    #: Of the clusters, if they have any.
    names: tuple[str, ...] = ()
    #: All rows were on one machine, so nothing was masked.
    simulated: bool = False
    #: Markers are of log-normalised counts.
    logged: bool
    #: The outcome's value that is the event.
    event: str | None = None
    sizes: tuple[Cell, ...]
    columns: tuple[ColumnLine, ...]
    tests: tuple[ComparisonLine, ...]
    outcome: tuple[OutcomeLine, ...]
    survival: tuple[SurvivalLine, ...]
    warnings: tuple[str, ...]

    @model_validator(mode="after")
    def _one_each(self) -> Self:
        if {len(self.labels), len(self.names)} - {0, len(self.sizes)}:
            raise ValueError("labels and names are not one a cluster")
        return self

    def label(self, cluster: int) -> int:
        return self.labels[cluster] if self.labels else cluster

    def title(self, cluster: int) -> str:
        if not (name := self.names[cluster] if self.names else ""):
            return f"Cluster {self.label(cluster)}"
        return name if self.names.count(name) == 1 else f"{name} ({self.label(cluster)})"


@dataclass(frozen=True, eq=False)
class ProfileResult:
    tables: Tables
    markers: Markers | None = None
