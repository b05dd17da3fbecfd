"""What one site's upload gives away: who is in it, and how near its vectors come to real rows.

    python -m benchmarks.privacy.exposure DATA_FOLDER

The folder holds tcga.npz, pancreas.npz, hipc_tcell.npz and heart4.npz, each with the rows `X`.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler, scale

from benchmarks import tables
from fedsc.arrays import Floats, Mask
from fedsc.federated.settings import LocalSettings
from fedsc.federated.steps import summarise
from fedsc.federated.values import Geometry, Moments, SiteSummary
from fedsc.io import Table
from fedsc.io.in_memory import count_rows
from fedsc.subspace.arrays import unit
from fedsc_client.preview import nearness_of

FIELDS = ("Vectors", "Lengths", "Gaps", "Moments")
#: Each data set's recipe, and the rows of a site.
SITES = {
    "tcga": ("none", 300),
    "hipc_tcell": ("none", 1000),
    "pancreas": ("counts", 1000),
    "heart4": ("table", 230),
}


@dataclass(frozen=True)
class Exposure:
    #: Of the test that tells most. 0.5 is a coin's toss, and 1 tells every member from every other row.
    auc: float
    #: The share of members that it finds when 1% of the other rows are wrongly named.
    found: float
    #: The AUC that each of the upload's `FIELDS` gives.
    fields: dict[str, float]
    #: From a vector to its nearest row, where 1 is the usual distance between neighbouring rows.
    nearest: float
    median: float


def measure(pool: Floats, settings: LocalSettings, uploads: int, rng: Generator) -> Exposure:
    """Each upload comes from a random half of the pool, which the observer knows in full.

    A row's score is its likeness to the upload, less the same in the other uploads that lacked it. Each
    measure of likeness is tried alone, and all together.
    """
    pool = pool.astype(np.float32)
    halves = [rng.permutation(len(pool)) < len(pool) // 2 for _ in range(uploads // 2)]
    members = np.array([side for half in halves for side in (half, ~half)])
    likeness: dict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros(members.shape))
    distances = []
    for place, inside in enumerate(members):
        summary = summarise(pool[inside], settings, rng).summary
        if len(summary.vectors):
            for field, way, scores in _likenesses(pool, summary):
                likeness[field, way][place] = scores
            near = nearness_of(summary, Table(rows=pool[inside], ids=()))
            distances.append(near.distances / near.spacing)
    scores = {key: _against_usual(own, members) for key, own in likeness.items()}
    told = {key: _told(own, members) for key, own in scores.items()}
    auc, found = max(*told.values(), _told(_combined(list(scores.values()), members), members))
    fields = {field: max(own[0] for key, own in told.items() if key[0] == field) for field, _ in told}
    every = np.concatenate(distances)
    return Exposure(auc, found, fields, float(every.min()), float(np.median(every)))


def _likenesses(pool: Floats, summary: SiteSummary) -> Iterator[tuple[str, str, Floats]]:
    """A field of the upload, a way to compare rows with it, and a score for each row."""
    if summary.geometry == Geometry.TABLE:
        scaler = StandardScaler().fit(pool)
        apart = nan_euclidean_distances(scaler.transform(pool), scaler.transform(summary.vectors))
        yield "Vectors", "distance", -np.nanmin(apart, axis=1)
        gaps = np.isnan(summary.vectors)[np.nanargmin(apart, axis=1)]
        yield "Gaps", "agreement", np.sum(gaps == np.isnan(pool), axis=1)
    else:
        points, vectors = unit(pool), unit(summary.vectors)
        middle = points.mean(axis=0)
        vectors *= np.where(vectors @ middle < 0, -1, 1)[:, None]
        yield "Vectors", "cosine", (points @ vectors.T).max(axis=1)
        yield "Vectors", "centred", (unit(points - middle) @ unit(vectors - middle).T).max(axis=1)
    if summary.log_lengths is not None:
        means, middle = summary.vectors * np.exp(summary.log_lengths)[summary.owners, None], pool.mean(axis=0)
        yield "Lengths", "distance", -nan_euclidean_distances(pool, means).min(axis=1)
        yield "Lengths", "centred", (unit(pool - middle) @ unit(means - middle).T).max(axis=1)
    if summary.moments is not None:
        rows = pool if summary.geometry == Geometry.TABLE else unit(pool)
        yield from _pull_on_moments(rows, summary.moments, int(summary.sizes.sum()))


def _pull_on_moments(rows: Floats, moments: Moments, size: int) -> Iterator[tuple[str, str, Floats]]:
    """A member draws a site's means from the pool's towards its own values (Homer et al., 2008)."""
    scaler = StandardScaler().fit(rows)
    values, means = scaler.transform(rows), (moments.means - scaler.mean_) / scaler.scale_
    for way, own, sent in (
        ("counts", np.isfinite(rows) * 1.0, moments.counts / size),
        ("means", values, means),
        ("deviations", values**2, means**2 + moments.variances / scaler.scale_**2),
    ):
        usual = StandardScaler().fit(own)
        pull = usual.transform(sent[None])[0] * (moments.counts > 0)
        yield "Moments", way, np.nan_to_num(usual.transform(own)) @ pull


def _against_usual(scores: Floats, members: Mask) -> Floats:
    scores = scores - scores.mean(axis=1, keepdims=True)
    outside = np.where(members, 0, scores)
    return scores - (outside.sum(axis=0) - outside) / (np.sum(~members, axis=0) - ~members)


def _combined(scores: list[Floats], members: Mask) -> Floats:
    """A logistic regression on all scores, fitted on other rows than those that it judges."""
    columns = scale(np.column_stack([own.ravel() for own in scores]))
    rows = np.indices(members.shape)[1].ravel()
    return cross_val_predict(
        LogisticRegression(),
        columns,
        members.ravel(),
        groups=rows,
        cv=GroupKFold(),
        method="decision_function",
    )


def _told(scores: Floats, members: Mask) -> tuple[float, float]:
    scores, inside = scores.ravel(), members.ravel()
    found = np.mean(scores[inside] > np.quantile(scores[~inside], 0.99))
    return float(roc_auc_score(inside, scores)), float(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--uploads", type=int, default=8, help="of random halves")
    arguments = parser.parse_args()
    if arguments.uploads < 4:
        parser.error("give at least 4 uploads")
    if missing := [name for name in SITES if not (arguments.folder / f"{name}.npz").is_file()]:
        parser.error(f"{arguments.folder} has no {missing[0]}.npz")
    tables.heading("Membership AUC by field", "Site", "Recipe", *FIELDS, "Best test", "Found at 1%")
    for name, (recipe, size) in SITES.items():
        rng = np.random.default_rng(0)
        with np.load(arguments.folder / f"{name}.npz") as file:
            pool = rng.permutation(file["X"])[: 2 * size].astype(np.float32)
        pool = count_rows(pool) if recipe == "counts" else pool
        seen = measure(pool, LocalSettings(recipe=recipe), arguments.uploads, rng)
        fields = (f"{seen.fields[field]:.3f}" if field in seen.fields else "" for field in FIELDS)
        site = f"{name}, {size:,} x {pool.shape[1]:,}"
        tables.line(site, f"`{recipe}`", *fields, f"{seen.auc:.3f}", f"{seen.found:.1%}")


if __name__ == "__main__":
    main()
