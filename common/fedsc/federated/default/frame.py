"""How a site compares its rows: by direction, or by position on a scale of its own."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsc.arrays import Floats, Ints, Mask, Rows, Scaling
from fedsc.federated.moments import moments_of, standardising
from fedsc.federated.rows import Sample, placed, polar, sample_of, taken
from fedsc.federated.values import Geometry

#: With so few features, a row's length is too much of what there is to know of it.
FEW_FEATURES = 10
# Lengths fall in clumps if cutting them at a few gaps leaves less than this share of their variance.
_CLUMPS, _CLUMPED = 6, 0.1


@dataclass(frozen=True, eq=False)
class Frame:
    geometry: Geometry = Geometry.DIRECTIONS
    scaling: Scaling | None = None
    #: Of each feature, under the recipe `counts`.
    weights: Floats | None = None

    def place(self, rows: Rows) -> tuple[Rows, Mask]:
        """The points that are clustered, and which rows say anything."""
        points, real = self.unweighted(rows)
        return self.weigh(points), real

    def unweighted(self, rows: Rows) -> tuple[Rows, Mask]:
        """For products with a few vectors, which are quicker to weigh than the rows are."""
        return placed(rows, self.scaling, gaps=self.geometry == Geometry.TABLE)

    def weigh(self, points: Rows) -> Rows:
        if self.weights is None:
            return points
        if sparse.issparse(points):
            values = points.data * self.weights[points.indices]
            return sparse.csr_array((values, points.indices, points.indptr), points.shape)
        return points * self.weights

    def as_directions(self, rows: Rows) -> Rows:
        """Rows whose directions are alike only if the rows are, for finding copies and near copies."""
        if self.weights is not None:
            return self.place(rows)[0][:, np.flatnonzero(self.weights)]
        if self.scaling is None:
            return rows
        points, real = self.place(rows)
        return (
            np.column_stack([points, np.full(len(points), points.shape[1] ** 0.5, np.float32)])
            * real[:, None]
        )

    def sample(self, rows: Rows, drawn: Ints) -> Sample:
        return sample_of(self.as_directions(taken(rows, drawn)), drawn, rows.shape[0])


def frame_for(geometry: Geometry, rows: Rows) -> Frame:
    """`rows` are a sample of the site's."""
    if geometry == Geometry.TABLE:
        return Frame(geometry, standardising(moments_of(rows)))
    if geometry != Geometry.LENGTHS:
        return Frame(geometry)
    # Rows are first brought to a size whose squares cannot overflow.
    size = typical_length(polar(rows)[1])
    found = moments_of(placed(rows, Scaling(np.zeros(1), np.array([size])))[0])
    deviation = max(float(np.sqrt(found.variances.mean())), 1e-6)
    return Frame(geometry, Scaling(found.means * size, np.full(rows.shape[1], deviation * size)))


def typical_length(log_lengths: Floats) -> float:
    known = log_lengths[np.isfinite(log_lengths)]
    return float(np.exp(np.median(known).clip(-690, 690))) if len(known) else 1.0


def lengths_in_clumps(log_lengths: Floats, least: int) -> bool:
    """Whether lengths tell classes apart. Brightness, dose and depth of sequencing vary smoothly instead."""
    ordered = np.sort(log_lengths)
    if len(ordered) < 4 * least:
        return False
    gaps = np.diff(ordered)[least - 1 : len(ordered) - least]
    widest = np.argsort(-gaps, kind="stable")[: _CLUMPS - 1]
    # Smooth lengths leave gaps of about their range over their number.
    cuts = np.sort(widest[gaps[widest] > 4 * np.ptp(ordered) * np.log(len(ordered)) / len(ordered)]) + least
    left = sum(len(clump) * clump.var() for clump in np.split(ordered, cuts))
    return bool(np.ptp(ordered) > 0.5 and left < _CLUMPED * len(ordered) * ordered.var())
