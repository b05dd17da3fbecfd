"""The first sum: sizes, moments and levels. From its total, the coordinator fixes the second sum's bins."""

import math
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from fedsc.arrays import Floats, Ints
from fedsc.errors import InputError
from fedsc.io.names import name_key
from fedsc.privacy.secure_sums import COUNT, EXACT, Layout, Values
from fedsc.profile.cohort import Cohort
from fedsc.profile.levels import MAX_LEVELS, NAMES, SHAPE, levels_in, sketch
from fedsc.profile.settings import Name, ProfileSettings
from fedsc.words import listed, quoted

#: Of each cluster, for quartiles. Two more, open at one end, take the tails.
N_BINS = 1000
MAX_TIME_BINS = 50
#: The stratified test takes a matrix of the square of clusters times levels.
_MAX_OUTCOME_LEVELS = 10
_EVENTS = {"1", "yes", "y", "true", "dead", "died", "deceased", "1:deceased", "event"}
_NON_EVENTS = {"0", "no", "n", "false", "alive", "living", "0:living", "censored"}


class Bins(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Bin i holds the values that round to (first + i) x 10^exponent."""

    first: Annotated[int, Field(ge=-(2**53), le=2**53)]
    exponent: Annotated[int, Field(ge=-100, le=100)]


class ColumnPlan(BaseModel, frozen=True, extra="forbid"):
    #: None for a number.
    levels: Annotated[tuple[Name, ...], Field(max_length=MAX_LEVELS)] | None = None
    #: It is a number that is always 0 or 1.
    binary: bool = False
    #: Of any other number, for each cluster that has enough values.
    bins: dict[int, Bins] = {}

    @property
    def classes(self) -> tuple[str, ...] | None:
        return ("0", "1") if self.binary else self.levels


class Plan(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """It goes to every site."""

    columns: tuple[ColumnPlan, ...]
    #: Where each bin of time ends.
    times: Annotated[tuple[float, ...], Field(max_length=MAX_TIME_BINS + 1)] = ()
    #: The outcome's class that is the event.
    event: int = 0


@dataclass(frozen=True, eq=False)
class Moments:
    """Of one column, for each cluster."""

    n: Ints
    #: Fractions.
    sums: NDArray[Any]
    squares: NDArray[Any]

    @property
    def mean(self) -> Floats:
        return np.array(
            [s / n if n else math.nan for n, s in zip(self.n.tolist(), self.sums, strict=True)], float
        )

    @property
    def scatter(self) -> Floats:
        """The sum of squares about the mean."""
        parts = zip(self.n.tolist(), self.sums, self.squares, strict=True)
        return np.array([max(q - s * s / n, 0) if n else 0 for n, s, q in parts], float)

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.scatter / np.where(self.n > 1, self.n - 1, np.nan))

    def pooled(self) -> "Moments":
        return Moments(*(part.sum(keepdims=True) for part in (self.n, self.sums, self.squares)))


def moments_in(totals: Values, place: int) -> Moments:
    return Moments(*(totals[name][place] for name in ("n", "sums", "squares")))


def survey_layout(settings: ProfileSettings, n_clusters: int) -> Layout:
    width = len(settings.columns)
    return Layout(
        {
            "sizes": (COUNT, (n_clusters,)),
            "repeats": (COUNT, (1,)),
            "n": (COUNT, (width, n_clusters)),
            "sums": (EXACT, (width, n_clusters)),
            "squares": (EXACT, (width, n_clusters)),
            "not_binary": (COUNT, (width,)),
            "level_counts": (COUNT, (width, *SHAPE)),
            "level_names": (NAMES, (width, *SHAPE)),
        }
    )


def survey(cohort: Cohort, n_clusters: int) -> Values:
    """One site's terms of the sum."""
    found: dict[str, list[Any]] = {
        name: [] for name in ("n", "sums", "squares", "not_binary", "level_counts", "level_names")
    }
    for column in cohort.columns:
        known = ~np.isnan(column.numbers)
        values, labels = column.numbers[known], cohort.labels[known]
        own = _moments(values, labels, n_clusters)
        counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:].tolist()
        sketched = sketch(dict(zip(column.levels, counts, strict=True)))
        terms = own.n, own.sums, own.squares, np.isin(values, (0, 1), invert=True).sum(), *sketched
        for parts, term in zip(found.values(), terms, strict=True):
            parts.append(term)
    return {
        "sizes": np.bincount(cohort.labels[cohort.labels >= 0], minlength=n_clusters),
        "repeats": np.array([cohort.repeats]),
        **{name: np.array(parts) for name, parts in found.items()},
    }


def _moments(values: Floats, labels: Ints, n_clusters: int) -> Moments:
    """Summed about one value of each cluster, so that a large mean costs the variance no digits."""
    n, origin = np.bincount(labels, minlength=n_clusters), np.zeros(n_clusters)
    origin[labels] = values
    offsets = values - origin[labels]
    shift, first, second = (
        np.array([Fraction(value) for value in part.tolist()], object)
        for part in (origin, *(np.bincount(labels, offsets**power, n_clusters) for power in (1, 2)))
    )
    count = n.astype(object)
    return Moments(n, first + count * shift, second + 2 * shift * first + count * shift**2)


def plan_from(settings: ProfileSettings, totals: Values) -> Plan:
    columns = tuple(_column_plan(settings, totals, place) for place in range(len(settings.columns)))
    if (outcome := settings.place(settings.outcome)) is None:
        return Plan(columns=columns)
    classes = columns[outcome].classes
    if len(classes or ()) > _MAX_OUTCOME_LEVELS:
        raise InputError(
            f"The outcome {quoted(settings.outcome)} has over {_MAX_OUTCOME_LEVELS} levels. Group them, or "
            "pass it to --describe instead."
        )
    if (time := settings.place(settings.time)) is None:
        return Plan(columns=columns)
    return Plan(columns=columns, times=_times(moments_in(totals, time)), event=_event(settings, classes))


def _column_plan(settings: ProfileSettings, totals: Values, place: int) -> ColumnPlan:
    moments = moments_in(totals, place)
    found = levels_in(totals["level_counts"][place], totals["level_names"][place])
    # A site that has text where another has numbers reports that, and so is named.
    if moments.n.any() or found == {}:
        if moments.n.any() and not totals["not_binary"][place]:
            return ColumnPlan(binary=True)
        spread = zip(moments.mean.tolist(), np.nan_to_num(moments.sd).tolist(), strict=True)
        enough = moments.n >= settings.min_cell
        return ColumnPlan(bins={label: _bins(*own) for label, own in enumerate(spread) if enough[label]})
    # Levels that differ only in letter case or spaces are one, spelled as most rows spell it.
    spellings: dict[str, str] = {}
    for level, _ in Counter(dict(sorted((found or {}).items()))).most_common():
        spellings.setdefault(name_key(level), level)
    if found is None or len(spellings) > MAX_LEVELS:
        raise InputError(
            f"The column {quoted(settings.columns[place])} has over {MAX_LEVELS} levels across the "
            "sites. Group its values, or leave it out."
        )
    return ColumnPlan(levels=tuple(spellings[key] for key in sorted(spellings)))


def _bins(mean: float, sd: float) -> Bins:
    """By Cantelli's inequality, the quartiles lie within the square root of 3 deviations of the mean."""
    width = max(3.5 * sd / N_BINS, 1e-12 * abs(mean), 1e-99)
    exponent = math.ceil(math.log10(width))
    return Bins(first=round(mean / 10.0**exponent) - N_BINS // 2, exponent=exponent)


def _times(moments: Moments) -> tuple[float, ...]:
    """Round steps, up to 5 deviations past the mean. The longest time itself is one person's, and unknown."""
    pooled = moments.pooled()
    if not (end := float(pooled.mean[0] + 5 * np.nan_to_num(pooled.sd[0]))) > 0:
        raise InputError("No row has a --time above zero. Check the column.")
    exponent = math.floor(math.log10(end / MAX_TIME_BINS))
    step = next(digit for digit in (1, 2, 5, 10) if digit * 10.0**exponent * MAX_TIME_BINS >= end)
    count = math.ceil(end / (step * 10.0**exponent))
    return tuple(float(f"{step * number}e{exponent}") for number in range(1, count + 1))


def _event(settings: ProfileSettings, classes: tuple[str, ...] | None) -> int:
    keys = [name_key(level) for level in classes or ()]
    wanted = {name_key(settings.event)} if settings.event else _EVENTS
    matches = [place for place, key in enumerate(keys) if key in wanted]
    if len(matches) == 1 and (settings.event or set(keys) <= _EVENTS | _NON_EVENTS):
        return matches[0]
    has = f"It has {listed(classes)}." if classes else "It is not a column of 0 and 1."
    raise InputError(
        f"Which value of {quoted(settings.outcome)} is the event? {has} Name it with --event VALUE."
    )
