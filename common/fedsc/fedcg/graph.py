"""The graph over domains."""

import numpy as np

from fedsc.fedcg.layout import Array


def adjacency(values: Array) -> Array:
    """A_ii = 1/2, and the other half of a row is shared out by inverse distance between parameters."""
    points = values.reshape(len(values), -1).astype(np.float64)
    if len(points) == 1:
        return np.ones((1, 1))
    distances = np.array([np.sqrt(((points - point) ** 2).sum(axis=1)) for point in points])
    nearness = 1 / np.maximum(distances, 1e-12)  # a domain that was just split equals its twin
    np.fill_diagonal(nearness, 0)
    matrix: Array = (np.eye(len(points)) + nearness / nearness.sum(axis=1, keepdims=True)) / 2
    return matrix
