"""What a site tells of its local clusters: means, lengths and moments, each over enough rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from fedsc.arrays import Floats, Ints, Mask, Rows, blocks, dense
from fedsc.federated.default.frame import Frame
from fedsc.federated.rows import placed, polar
from fedsc.federated.values import Geometry, Moments
from fedsc.resources import parallel_map
from fedsc.subspace.arrays import indicator
from fedsc.subspace.compiled import bare_kernel

_ROWS_A_TASK = 1 << 12


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums for each local cluster, of unit-length rows or of the frame's scaled values."""

    frame: Frame
    sizes: Ints
    #: Of the rows' lengths in the frame's unit, where lengths count; otherwise of their logarithms.
    lengths: Floats
    #: Clusters x features. Outside a table every cell is observed, and `observed` has one column.
    observed: Floats
    sums: Floats
    squares: Floats

    def means(self, least: int) -> Floats:
        """In the rows' own units, or of unit-length rows. NaN where under `least` values were observed."""
        means = np.where(self.observed >= least, self.sums / np.maximum(self.observed, 1), np.nan)
        scaling = self.frame.scaling
        return means if scaling is None else means * scaling.scale + scaling.shift

    def log_lengths(self) -> Floats:
        means = self.lengths / self.sizes
        if self.frame.scaling is None:
            return means
        return np.asarray(np.log(np.maximum(means, 1e-300)) + np.log(self.frame.scaling.scale[0]))

    def moments(self, kept: Mask, least: int) -> Moments:
        """Of the kept clusters. Their means can be subtracted from it, so the cells that they leave out
        count only if there are `least` of them."""
        observed = self.observed * kept[:, None]
        scarce = observed < least
        used = kept[:, None] & (~scarce | (np.sum(observed, axis=0, where=scarce) >= least))
        counts = np.broadcast_to(np.sum(observed, axis=0, where=used), self.sums.shape[1])
        means, squares = (
            np.sum(part, axis=0, where=used) / np.maximum(counts, 1) for part in (self.sums, self.squares)
        )
        variances = np.maximum(squares - means**2, 0)
        if (scaling := self.frame.scaling) is not None:
            means, variances = (
                (means * scaling.scale + scaling.shift) * (counts > 0),
                variances * scaling.scale**2,
            )
        # Values take their wire types here, so that a simulation sees what a coordinator would.
        means, deviations = np.array([means, np.sqrt(variances)], np.float32).astype(float)
        return Moments(counts.astype(np.int64), means, deviations**2)


def tally(rows: Rows, frame: Frame, labels: Ints, *, squares: bool) -> Tally:
    """Rows with the label -1 are left out. Each task takes whole clusters, so that its sums are final."""
    sizes = np.bincount(labels[labels >= 0])
    order = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
    ends = np.cumsum(sizes)
    parts = np.split(order, ends[:-1][np.diff(ends // _ROWS_A_TASK) > 0])
    found = parallel_map(partial(_sums, rows, frame, labels, squares), [np.sort(part) for part in parts])
    return Tally(frame, sizes, *(np.concatenate(each) for each in zip(*found, strict=True)))


def _sums(rows: Rows, frame: Frame, labels: Ints, squared: bool, places: Ints) -> tuple[Floats, ...]:
    own = labels[places] - labels[places].min()
    count, table = int(own.max()) + 1, frame.geometry == Geometry.TABLE
    lengths, observed = np.zeros(count), np.zeros((count, rows.shape[1] if table else 1))
    sums, squares = np.zeros((count, rows.shape[1])), np.zeros((count, rows.shape[1] if squared else 0))
    for block in blocks(np.broadcast_to(0, (len(places), rows.shape[1]))):
        part, member = rows[places[block]], indicator(own[block], count)
        if frame.scaling is None:
            points, length = polar(part)
        else:
            points = placed(part, frame.scaling, gaps=table)[0].astype(float)
            length = np.linalg.norm(points + frame.scaling.shift / frame.scaling.scale, axis=1)
        lengths += member @ length
        observed += member @ (~np.isnan(dense(part)) if table else np.ones((part.shape[0], 1)))
        if sparse.issparse(points):
            starts, cells = points.indptr.astype(np.int64), points.indices.astype(np.int32, copy=False)
            _add_rows(starts, cells, points.data, own[block], sums, squares)
            continue
        sums += member @ points
        if squared:
            squares += member @ (points * points)
    return lengths, observed, sums, squares


@bare_kernel
def _add_rows(
    starts: Ints, places: Ints, values: Floats, labels: Ints, sums: Floats, squares: Floats
) -> None:
    """Add each CSR row to its cluster's sums, and to its squares if those have columns."""
    for i in range(len(labels)):
        label = np.uint32(labels[i])
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            place, value = np.uint32(places[entry]), np.float64(values[entry])
            sums[label, place] += value
            if squares.shape[1]:
                squares[label, place] += value * value
