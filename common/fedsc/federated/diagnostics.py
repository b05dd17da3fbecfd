"""How far to trust a result, judged without true labels."""

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints
from fedsc.federated.grouping import Grouping
from fedsc.federated.uploads import Uploads
from fedsc.federated.values import Diagnostics, GlobalModel, SiteSummary
from fedsc.resources import parallel_map
from fedsc.subspace.arrays import crosstab
from fedsc.subspace.blocks import between, share_within

_RUNNERS_UP = 4
_RESAMPLES = 6
_KEPT_SHARE = 0.8
# Structureless data scores up to about half of this.
_LEAST_QUALITY = 0.25
# Site effects that outweigh the clusters are only a worry while the clusters are not plain.
_PLAIN_QUALITY = 0.6
# Plain clusters follow the sites when they do so almost wholly; faint ones, when they do so mostly.
_FAINT_QUALITY = 0.4
_WHOLLY, _MOSTLY = 0.9, 0.6
# Sites of one class each are told from sites with quirks by their likeness to other sites.
_MOSTLY_WITHIN_SITES = 0.8
# Where a typical site has fewer rows than this many deviations of noise, accuracy falls steeply.
_LEAST_ROWS_PER_DEVIATION = 60

TOO_NOISY = (
    "The sites are small for this epsilon, and noise may outweigh their clusters. "
    "Do not rely on these labels. Use more rows a site, or a larger epsilon."
)
NO_STRUCTURE = (
    "The data shows no clear cluster structure: one cloud of random points would split about as well. "
    "Do not rely on these labels. Check the features and the preprocessing."
)
FOLLOWS_SITES = (
    "The clusters merely follow the sites. Unless each site really holds classes of its own, they reflect "
    "how the sites measure, not what they measure."
)
SITES_OUTWEIGH = (
    "The sites differ from each other more than the clusters do. Their offsets were removed, and what is "
    "left is weak: the data may be one population."
)


def diagnose(
    uploads: Uploads,
    grouping: Grouping,
    model: GlobalModel,
    offsets: Floats | None,
    asked: int | None,
    rng: Generator,
) -> Diagnostics:
    used = grouping.nodes >= 0
    sites = np.zeros(len(grouping.labels), int)
    sites[grouping.nodes[used]] = uploads.sites[used]

    warnings = []
    if grouping.quality < _LEAST_QUALITY:
        warnings.append(NO_STRUCTURE)
    elif grouping.quality < _PLAIN_QUALITY and _sites_outweigh(model, grouping.labels, offsets, sites):
        warnings.append(SITES_OUTWEIGH)
    least = _MOSTLY if grouping.quality < _FAINT_QUALITY else _WHOLLY
    if _follows_sites(crosstab(sites, grouping.labels), least) and not _sites_alike(grouping, sites):
        warnings.append(FOLLOWS_SITES)
    if asked is not None and model.n_clusters < asked:
        warnings.append(f"Only {model.n_clusters} distinct clusters were found, of the {asked} asked for.")

    strengths = grouping.evidence.clip(min=0) / max(grouping.evidence.clip(min=0).sum(), 1e-12)
    best = np.argsort(-grouping.evidence, kind="stable")[: _RUNNERS_UP + 1]
    edges = between(grouping.graph, grouping.labels)
    return Diagnostics(
        evidence=tuple((int(place) + 1, float(strengths[place])) for place in best),
        stability=_stability(grouping, sites, rng),
        quality=grouping.quality,
        warnings=tuple(warnings),
        affinity=(edges / np.maximum(edges.sum(axis=1, keepdims=True), 1e-12)).astype(np.float32),
    )


def _sites_outweigh(model: GlobalModel, labels: Ints, offsets: Floats | None, sites: Ints) -> bool:
    return offsets is not None and offsets[sites].var(axis=0).sum() > model.means[labels].var(axis=0).sum()


def _follows_sites(table: Floats, least: float) -> bool:
    """Whether the site tells the cluster, or the reverse, in `least` of the cases that a guess misses."""
    for counts in (table, table.T):
        guess, told = counts.sum(axis=0).max(), counts.max(axis=1).sum()
        if told - guess > least * (counts.sum() - guess) > 0:
            return True
    return False


def _sites_alike(grouping: Grouping, sites: Ints) -> bool:
    """Whether each cluster gathers several sites that really resemble each other."""
    several = len(np.unique(sites)) >= 2 * (grouping.labels.max() + 1)
    return several and share_within(grouping.graph, sites) < _MOSTLY_WITHIN_SITES


def _stability(grouping: Grouping, sites: Ints, rng: Generator) -> Floats:
    """Each cluster's Jaccard index with its best match (Hennig, 2007), when part of the nodes is regrouped.

    Half of the trials leave out one site, where there are three or more; the others leave out random nodes.
    """
    labels, count = grouping.labels, int(grouping.labels.max()) + 1
    present = rng.permutation(np.unique(sites))
    trials = [sites != site for site in present[: _RESAMPLES // 2 if len(present) > 2 else 0]]
    trials += [
        rng.permutation(len(labels)) < _KEPT_SHARE * len(labels) for _ in range(_RESAMPLES - len(trials))
    ]

    def score(trial: tuple[Ints, Generator]) -> Floats:
        kept = np.flatnonzero(trial[0])
        left, before = np.unique(labels[kept], return_inverse=True)
        shared = crosstab(before, grouping.regroup(kept, len(left), trial[1]))
        scores = np.full(count, np.nan)
        scores[left] = (shared / (shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared)).max(
            axis=1
        )
        return scores

    scores = np.array(parallel_map(score, list(zip(trials, rng.spawn(len(trials)), strict=True))))
    stability: Floats = np.nansum(scores, axis=0) / np.maximum(np.isfinite(scores).sum(axis=0), 1)
    return stability


def noise_warnings(summaries: Iterable[SiteSummary]) -> tuple[str, ...]:
    sizes = [
        summary.sizes.sum() / summary.noise for summary in summaries if summary.noise and summary.n_clusters
    ]
    return (TOO_NOISY,) if sizes and np.median(sizes) < _LEAST_ROWS_PER_DEVIATION else ()
