"""One site's rows as a profile sees them: labels, columns in their own units, and features."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsc.arrays import Floats, Ints, Rows
from fedsc.errors import InputError
from fedsc.privacy.secure_sums import Overflow
from fedsc.profile.levels import MAX_LEVEL_BYTES, MAX_LEVELS
from fedsc.profile.settings import ProfileSettings
from fedsc.words import quoted

# Beyond it, squares do not fit a secure sum.
_LARGEST = 1e30


class MissingColumn(InputError):
    pass


class NotANumber(InputError):
    pass


class TooManyLevels(InputError):
    pass


class OutcomeIsFeature(InputError):
    pass


@dataclass(frozen=True, eq=False)
class Cells:
    """One column. A cell is a number, or else text, or else missing."""

    #: NaN where there is no number.
    numbers: Floats
    #: Empty where the cell is a number or missing. None if the file stores only numbers.
    text: NDArray[np.str_] | None = None


@dataclass(frozen=True, eq=False)
class Column:
    """It holds numbers or levels, never both."""

    #: NaN where there is no number.
    numbers: Floats
    levels: tuple[str, ...]
    #: Places in `levels`; -1 where there is no level.
    codes: Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class Cohort:
    source: str
    #: -1 for a row that is left out.
    labels: Ints
    columns: tuple[Column, ...]
    #: For markers: every row's features, with NaN for a gap.
    features: Rows | None = None
    #: Rows that are left out since their person has an earlier one.
    repeats: int = 0

    def digest(self) -> str:
        """Of all but the features."""
        digest = hashlib.sha256(self.labels.astype(np.int64).tobytes())
        for column in self.columns:
            for part in (np.nan_to_num(column.numbers, nan=np.inf), column.codes.astype(np.int64)):
                digest.update(part.tobytes())
            digest.update("\0".join(column.levels).encode() + b"\n")
        return digest.hexdigest()


def cohort_of(
    settings: ProfileSettings,
    source: str,
    labels: Ints,
    cells: Sequence[Cells],
    features: Rows | None = None,
    people: Ints | None = None,
) -> Cohort:
    """`cells` are the settings' columns. With `people`, each person counts once, by their first row."""
    used = np.flatnonzero(labels >= 0)
    first = used if people is None else used[np.unique(people[used], return_index=True)[1]]
    kept = np.full(len(labels), -1)
    kept[first] = labels[first]
    columns = tuple(_column(settings, place, own, kept >= 0, source) for place, own in enumerate(cells))
    return Cohort(
        source=source, labels=kept, columns=columns, features=features, repeats=len(used) - len(first)
    )


def _column(settings: ProfileSettings, place: int, cells: Cells, used: Any, source: str) -> Column:
    name, is_time = quoted(settings.columns[place]), place == settings.place(settings.time)
    numbers = np.where(used, cells.numbers, np.nan)
    text = np.where(used, "" if cells.text is None else cells.text, "")
    known = ~np.isnan(numbers)
    words = (text != "") & ~known

    def at(rows: Any) -> str:
        return f"{source}, row {rows.argmax() + 1}, column {name}"

    if settings.is_category(place):
        # One spelling for a number, since 1 and 1.0 are the same level.
        distinct, which = np.unique(numbers[known] + 0.0, return_inverse=True)
        text = text.astype(object)
        text[known] = np.array([f"{value:.15g}" for value in distinct], object)[which]
        numbers, text = np.full(len(numbers), np.nan), text.astype(str)
    elif words.any() and (known.any() or is_time):
        word = quoted(text[words][0])
        other = (
            ", or give --time a column of durations"
            if is_time
            else f", or have the job pass --category {name}"
        )
        raise NotANumber(
            f"{at(words)}: {word} is not a number. Pass --missing {word} if it is missing{other}."
        )
    elif (huge := np.abs(numbers) > _LARGEST).any():
        raise Overflow(f"{at(huge)} is too large to be added securely. Correct it, or use larger units.")
    elif is_time and (numbers < 0).any():
        raise InputError(f"{at(numbers < 0)} is a negative time. Correct or empty it.")
    else:
        text = np.where(words, text, "")

    levels, codes = np.unique(np.append(text, ""), return_inverse=True)
    if len(levels) - 1 > MAX_LEVELS or any(len(level.encode()) > MAX_LEVEL_BYTES for level in levels):
        raise TooManyLevels(
            f"{source}: the column {name} is not a category of up to {MAX_LEVELS} levels, each of up to "
            f"{MAX_LEVEL_BYTES} bytes. Group its values, or leave it out of the job."
        )
    return Column(numbers, tuple(levels[1:].tolist()), codes[:-1] - 1)
