"""Real studies, as their owners have them, beside pooling."""

from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks import pooled, tables
from benchmarks.federations import STUDIES, accuracy, natural
from fedsc import FedSC, SparseSubspaceClustering


def ari(truth, labels):
    return 100 * adjusted_rand_score(truth, labels)


def federated(folder, seeds):
    tables.heading("Real studies", "Study", "K given", "K auto", "K found", "Two seeds agree")
    rows = []
    for name, (recipe, deal) in STUDIES.items():
        given, auto, found, again = [], [], [], []
        first = deal(folder, np.random.default_rng(0))
        for seed in range(seeds):
            case = deal(folder, np.random.default_rng(seed))
            told, free = (
                case.fit(FedSC(k, random_state=seed, recipe=recipe)) for k in (case.classes, "auto")
            )
            given.append(ari(case.truth, told.labels_))
            auto.append(ari(case.truth, free.labels_))
            found.append(free.n_clusters_)
            again.append(
                (first.fit(FedSC(case.classes, random_state=seed, recipe=recipe)) if seed else told).labels_
            )
        agreement = np.mean([ari(*pair) for pair in combinations(again, 2)] or [np.nan])
        rows.append([np.mean(given), np.mean(auto), agreement])
        tables.line(name, *rows[-1][:2], f"{np.mean(found):.0f} of {first.classes}", agreement)
    means = np.mean(rows, axis=0)
    tables.line("mean", *means[:2], "", means[2])


def pooling(folder, seeds):
    tables.heading("The same studies, pooled", "Study", "Best, K given", "Which", "Leiden, K auto")
    rows = []
    for name, (recipe, deal) in STUDIES.items():
        runs = [_pipelines(name, recipe, deal, folder, seed) for seed in range(seeds)]
        scores = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
        auto, best = scores.pop("auto"), max(scores, key=scores.get)
        rows.append([scores[best], auto])
        tables.line(name, scores[best], best, auto)
    means = np.mean(rows, axis=0)
    tables.line("mean", means[0], "", means[1])


def _pipelines(name, recipe, deal, folder, seed):
    case = deal(folder, np.random.default_rng(seed))
    points = pooled.principal(case.rows, recipe, seed)
    found, plain = pooled.cuts(points, case.classes, seed)
    mended, corrected = pooled.cuts(pooled.harmonised(points, case.sites, seed), case.classes, seed)
    found |= {f"Harmony, {key}": labels for key, labels in mended.items()}
    other = {
        "counts": ("tf-idf", lambda: pooled.topics(case.rows, seed)),
        "table": (
            "Sites' scales",
            lambda: pooled.principal(pooled.by_site(case.rows, case.sites), recipe, seed),
        ),
    }
    if recipe in other:
        title, prepare = other[recipe]
        found |= {f"{title}, {key}": v for key, v in pooled.cuts(prepare(), case.classes, seed)[0].items()}
    if name.startswith("hopkins"):
        found["subspace"] = pooled.least_squares(case.rows, case.classes, seed)
    found["auto"] = corrected if deal.func is natural else plain
    return {key: ari(case.truth, labels) for key, labels in found.items()}


def motions(folder, seeds):
    """Hopkins 155, the usual test of subspaces that meet."""
    errors = []
    with np.load(Path(folder) / "hopkins_some.npz") as arrays:
        for name in (key[2:] for key in arrays if key.startswith("X_")):
            rows, truth = arrays[f"X_{name}"], arrays[f"y_{name}"]
            for seed in range(seeds):
                count, sites = (
                    len(set(truth.tolist())),
                    np.random.default_rng(seed).integers(3, size=len(rows)),
                )
                alone = SparseSubspaceClustering(count, seed).fit(rows)
                shared = FedSC(count, random_state=seed).fit(rows, sites=sites)
                errors.append([100 - accuracy(truth, model.labels_) for model in (alone, shared)])
    tables.heading("Motion tracks", "Error (%)", "One machine", "Three random sites")
    tables.line("mean", *np.mean(errors, axis=0))
    tables.line("median", *np.median(errors, axis=0))
