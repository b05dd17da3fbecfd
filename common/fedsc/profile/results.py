"""A finished profile. It holds nothing that is hidden, so all of it may be exported."""

import math
from dataclasses import dataclass
from typing import Any, Final, Literal

from pydantic import BaseModel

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

    def title(self, label: int) -> str:
        return self.names[label] if self.names and self.names[label] else f"Cluster {label}"


@dataclass(frozen=True, eq=False)
class ProfileResult:
    tables: Tables
    markers: Markers | None = None
