"""Public orthonormal bases. A few cosines hold most of a smooth row, and little of the noise."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from fedsc.arrays import Floats

#: The share of the cosines that count as slow, and so the share of a rough row that they hold.
SLOW_SHARE = 0.25


@dataclass(frozen=True)
class Basis:
    """Cosines over features laid out in this shape; the features themselves if there is none."""

    shape: tuple[int, ...] = ()

    def forward(self, points: Floats) -> Floats:
        return self._apply(points, inverse=False)

    def backward(self, coordinates: Floats) -> Floats:
        return self._apply(coordinates, inverse=True)

    def smoothness(self, points: Floats) -> Floats:
        """For each point, the share of its variation that the slow cosines hold."""
        speeds = np.square(np.indices(self.shape)).sum(axis=0).ravel()[1:]
        squares = np.square(self.forward(points)[:, 1:])
        slow = squares[:, speeds <= np.quantile(speeds, SLOW_SHARE)].sum(axis=1)
        shares: Floats = slow / (squares.sum(axis=1) + 1e-20)
        return shares

    def _apply(self, values: Floats, *, inverse: bool) -> Floats:
        if not self.shape:
            return values
        transform, axes = fft.idctn if inverse else fft.dctn, range(1, len(self.shape) + 1)
        return np.reshape(transform(values.reshape(-1, *self.shape), axes=axes, norm="ortho"), values.shape)


def cosine_bases(n_features: int) -> list[Basis]:
    """For spectra and signals, and for square images if the features could be one."""
    side = math.isqrt(n_features)
    shapes = [(n_features,), (side, side)] if side * side == n_features else [(n_features,)]
    return [Basis(shape) for shape in shapes if n_features >= 16]
