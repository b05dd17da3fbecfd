"""Running one method on one federation."""

import numpy as np
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.metrics import normalized_mutual_info_score
from sklearn.preprocessing import normalize

from benchmarks.federations import accuracy, misses
from fedsc import FedSC

FEDERATED = ("default", "paper-ssc", "paper-tsc", "kfed")
POOLED = ("pooled k-means", "pooled spectral")
# scikit-learn's spectral clustering takes minutes past this.
_MOST_POOLED_ROWS = 16_000


def run(method, case, seed):
    """Accuracy, NMI, K, and the share of the errors that lie in the less confident half, or NaN."""
    if method in POOLED:
        if len(case.rows) > _MOST_POOLED_ROWS:
            return np.full(4, np.nan)
        model = KMeans(case.classes, n_init=3, random_state=seed)
        if method == "pooled spectral":
            model = SpectralClustering(case.classes, affinity="nearest_neighbors", random_state=seed)
        labels, doubted = model.fit_predict(normalize(case.rows)), np.nan
    else:
        if method == "auto":
            model = FedSC("auto", random_state=seed)
        else:
            model = FedSC(case.classes, method, None if method == "default" else case.hint, seed)
        labels = model.fit(case.rows, sites=case.sites).labels_
        wrong = misses(case.truth, labels)[np.argsort(model.confidence_, kind="stable")]
        doubted = 100 * wrong[: len(wrong) // 2].sum() / wrong.sum() if wrong.any() else np.nan
    information = 100 * normalized_mutual_info_score(case.truth, labels)
    return np.array([accuracy(case.truth, labels), information, len(set(labels.tolist())), doubted])


def mean_runs(methods, recipe, folder, seeds):
    """For each method, the mean of `run` over the seeds."""
    runs = []
    for seed in range(seeds):
        case = recipe(folder, np.random.default_rng(seed))
        runs.append([run(method, case, seed) for method in methods])
    return dict(zip(methods, np.mean(runs, axis=0), strict=True))


def both(scores):
    return "not run" if np.isnan(scores[0]) else f"{scores[0]:.1f} / {scores[1]:.1f}"
