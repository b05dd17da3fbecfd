"""Large cohorts: beside the pipeline for pooled single cells, and with very rare classes."""

import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from benchmarks import pooled, tables
from benchmarks.federations import best_f1, source
from benchmarks.speed.timing import apart, timed
from fedsc import FedSC
from fedsc.arrays import run_of
from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.federated.steps import cluster, relabel, site_rng, summarise
from fedsc.io.in_memory import count_rows

_SITES, _GENES = 10, 2_000
# A typical cell's counts in these genes. Droplet methods give about as many in their variable genes.
_DEPTH = 1000
# The deviation of a site's factor for each gene, in logarithms.
_BATCH = 0.2
# The share of a made cell's expression that is one real cell's own. The rest is the mean of its type.
_OWN = 0.5


def beside_pooling(folder):
    _compare(folder, 20_000, seeds=3)
    _compare(folder, 50_000, seeds=1)


def _compare(folder, each, seeds):
    tables.heading(
        f"{_SITES * each:,} cells x {_GENES:,} genes at {_SITES} sites",
        *(
            "Method",
            "Seed",
            "Seconds",
            "Coordinator (s)",
            "Peak (MB)",
            "ARI",
            "F1 of the rarest type",
            "Clusters",
        ),
    )
    with tempfile.TemporaryDirectory() as made:
        apart(_make_cells, folder, Path(made), each)
        truth, seconds = np.load(Path(made) / "truth.npy"), []
        rarest = truth == np.bincount(truth).argmin()
        for title, work in (
            ("fedsc, one site after the other", _federated),
            ("PCA, Harmony, neighbours, Leiden", _pooled),
        ):
            seconds.append([])
            for seed in range(seeds):
                (labels, taken, central), peak = apart(work, Path(made), seed)
                scores = 100 * adjusted_rand_score(truth, labels), f"{best_f1(rarest, labels):.2f}"
                tables.line(title, seed, taken, central, round(peak), *scores, len(set(labels.tolist())))
                seconds[-1].append(taken)
    print(f"\nThe sites together are {np.mean(seconds[1]) / np.mean(seconds[0]):.1f} times as fast.")
    print(f"The rarest of {truth.max() + 1} types has {rarest.mean():.1%} of the cells.")


def _make_cells(folder, made, each):
    """Poisson counts, around a blend of that cell and its type's mean."""
    rng, (counts, truth, _) = np.random.default_rng(0), source(folder, "pancreas")
    # The file has fewer genes than are wanted, so some are drawn twice.
    counts = counts[:, np.resize(rng.permutation(counts.shape[1]), _GENES)]
    depths = counts.sum(axis=1, keepdims=True)
    shares = counts / depths
    types = np.array([shares[truth == label].mean(axis=0) for label in np.unique(truth)])
    rates = (_OWN * shares + (1 - _OWN) * types[truth]) * _DEPTH * (depths / np.median(depths)).clip(0.5, 2)
    drawn = rng.integers(len(rates), size=(_SITES, each))
    parts = [
        sparse.csr_array(rng.poisson(rates[own] * rng.lognormal(0, _BATCH, _GENES)).astype(np.float32))
        for own in drawn
    ]
    sparse.save_npz(made / "cells.npz", sparse.vstack(parts), compressed=False)
    np.save(made / "truth.npy", truth[drawn.ravel()])


def _after_warming(made, run):
    """A small run comes first, so that neither side pays for imports or compiling."""
    cells = sparse.load_npz(made / "cells.npz")
    sites, step = np.arange(cells.shape[0]) * _SITES // cells.shape[0], cells.shape[0] // 10_000
    run(cells[::step], sites[::step])
    return run(cells, sites)


def _federated(made, seed):
    def run(cells, sites):
        settings, each = LocalSettings(recipe="counts"), len(sites) // _SITES
        parts = [run_of(cells, slice(site * each, (site + 1) * each)) for site in range(_SITES)]
        start = time.perf_counter()
        parts = {str(site): count_rows(part) for site, part in enumerate(parts)}
        local = {name: summarise(rows, settings, site_rng(seed, name)) for name, rows in parts.items()}
        summaries = {name: own.summary for name, own in local.items()}
        result, central = timed(lambda: cluster(summaries, CentralSettings(seed=seed)))
        found = [relabel(parts[name], local[name], result.assignment_for(name))[0].labels for name in parts]
        return np.concatenate(found), time.perf_counter() - start - central, central

    return _after_warming(made, run)


def _pooled(made, seed):
    def labels(cells, sites):
        points = pooled.harmonised(pooled.principal(sparse.csr_matrix(cells), "counts", seed), sites, seed)
        return pooled.leiden(pooled.neighbours(points, seed), seed)

    return _after_warming(made, lambda *given: (*timed(lambda: labels(*given)), ""))


def rare_classes(seeds=3):
    """Six Gaussian classes of 100 features, and two rare ones, at four sites."""
    shares = np.array([*[(1 - 0.0012) / 6] * 6, 0.001, 0.0002])
    tables.heading("Rare classes among 400,000 rows", "K", "F1 at 0.1%", "F1 at 0.02%", "K found")
    for count in (len(shares), "auto"):
        scores = []
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            truth = rng.choice(len(shares), 400_000, p=shares)
            rows = rng.standard_normal((len(shares), 100), np.float32)[truth]
            rows += rng.standard_normal(rows.shape, np.float32)
            model = FedSC(count, random_state=seed).fit(rows, sites=np.arange(len(rows)) * 4 // len(rows))
            scores.append([*(best_f1(truth == rare, model.labels_) for rare in (6, 7)), model.n_clusters_])
        means = np.mean(scores, axis=0)
        tables.line(str(count), f"{means[0]:.2f}", f"{means[1]:.2f}", means[2])
