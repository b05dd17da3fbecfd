"""A site's rows as points in a plane."""

import warnings

import numpy as np

from fedsc.arrays import Floats, Rows, dense

_FEWEST_FOR_TSNE = 30
_COMPONENTS = 30
_MOST_CELLS = 20_000_000


def affordable_rows(n_features: int) -> int:
    return max(_FEWEST_FOR_TSNE, _MOST_CELLS // n_features)


def project(rows: Rows) -> tuple[Floats, str]:
    """Each row's place, and the method's name. Labels play no part, so it checks them."""
    from sklearn.manifold import TSNE
    from sklearn.utils.extmath import randomized_svd
    from threadpoolctl import threadpool_limits

    count, points = rows.shape[0], np.nan_to_num(dense(rows).astype(np.float64))
    points /= np.maximum(np.abs(points).max(axis=1, keepdims=True), np.finfo(float).tiny)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1)
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        left, strengths, _ = randomized_svd(
            points - points.mean(axis=0), min(_COMPONENTS, *points.shape), random_state=0
        )
        points = np.pad(left * strengths, ((0, 0), (0, 2)))
        if count < _FEWEST_FOR_TSNE or len(strengths) < 3 or strengths[2] < 1e-9:
            return points[:, :2], "principal components"
        embedding = TSNE(perplexity=min(30, count // 4), max_iter=450, angle=0.7, random_state=0)
        return embedding.fit_transform(points), "t-SNE"
