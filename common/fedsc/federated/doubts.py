"""The reasons to doubt a result, each judged without true labels. None of their words names a site."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedsc.arrays import Floats, Ints, Mask
from fedsc.federated.grouping import Grouping, chosen
from fedsc.federated.uploads import Uploads
from fedsc.federated.values import Verdict
from fedsc.subspace.arrays import crosstab
from fedsc.subspace.blocks import share_within
from fedsc.words import counted

# Structureless data scores up to about half of this. With fewer nodes, the score says nothing.
_LEAST_QUALITY, _FEWEST_NODES = 0.25, 20
# The share of the rows that keep their cluster in reruns of a sound result, and of a useless one.
_STEADY, _UNSTEADY = 0.8, 0.6
# Sites of one class each are told from sites with quirks by their likeness to other sites.
_MOSTLY = 0.8
# A site lacks a cluster if it has under this share of its due.
_LACKING = 0.2
# K is far from the evidence if all counts from half of it to twice it have less than this share.
_LEAST_EVIDENCE = 0.1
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
SMALL_SITES = (
    "The sites are too small to give pure local clusters: most have under two for each cluster that they "
    "hold. Use more rows a site, or fewer clusters."
)

Doubt = tuple[Verdict, str]


@dataclass(frozen=True, eq=False, kw_only=True)
class Case:
    """All that the doubts are raised from."""

    uploads: Uploads
    grouping: Grouping
    #: The site of each node.
    sites: Ints
    #: Sites x clusters: rows.
    counts: Ints
    #: Each cluster's typical row, along the model's axes.
    means: Floats
    retention: Floats
    asked: int | None


def doubts(case: Case) -> Iterator[Doubt]:
    for check in (_noise, _structure, _reruns, _following_sites, _shares_of_a_class, _small_sites, _count):
        yield from check(case)


def lacking(counts: Ints) -> Mask:
    """Sites x clusters."""
    return np.asarray(counts < _LACKING * np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum()))


def confined(counts: Ints) -> Mask:
    """The clusters that are lacking at sites which have a third of all rows."""
    return np.asarray(3 * (counts.sum(axis=1) @ lacking(counts)) >= counts.sum())


def _noise(case: Case) -> Iterator[Doubt]:
    rows, noise = case.counts.sum(axis=1), case.uploads.noise
    noised = (noise > 0) & (rows > 0)
    if noised.any() and np.median(rows[noised] / noise[noised]) < _LEAST_ROWS_PER_DEVIATION:
        yield Verdict.DO_NOT_RELY, TOO_NOISY


def _structure(case: Case) -> Iterator[Doubt]:
    if case.grouping.quality >= _LEAST_QUALITY:
        return
    if len(case.sites) >= _FEWEST_NODES:
        yield Verdict.DO_NOT_RELY, NO_STRUCTURE
    else:
        words = (
            f"With {counted(len(case.sites), 'local cluster')} in all, structure cannot be told from chance."
        )
        yield Verdict.DOUBTFUL, f"{words} Add rows or sites."


def _reruns(case: Case) -> Iterator[Doubt]:
    kept = float(np.average(case.retention, weights=case.counts.sum(axis=0)))
    if kept < _STEADY and len(case.sites) >= _FEWEST_NODES:
        useless, weakest = kept < _UNSTEADY, np.argsort(case.retention, kind="stable")[:3]
        weakest = weakest[case.retention[weakest] < _STEADY]
        yield (
            Verdict.DO_NOT_RELY if useless else Verdict.DOUBTFUL,
            f"Reruns on resampled data disagree: {kept:.0%} of the rows keep their cluster. "
            f"The least steady clusters: {', '.join(map(str, weakest))}. "
            f"{'Do not rely on these labels. ' * useless}Try fewer clusters.",
        )


def _following_sites(case: Case) -> Iterator[Doubt]:
    """Whether the site tells the cluster, or the reverse, in most of the cases that a guess misses."""
    table = crosstab(case.sites, case.grouping.labels)
    several = len(np.unique(case.sites)) >= 2 * table.shape[1]
    if several and case.grouping.offsets is None and share_within(case.grouping.graph, case.sites) < _MOSTLY:
        return  # Each cluster gathers several sites that resemble each other with no offset removed.
    for counts in (table, table.T):
        guess, told = counts.sum(axis=0).max(), counts.max(axis=1).sum()
        if told - guess > _MOSTLY * (counts.sum() - guess) > 0:
            yield Verdict.DOUBTFUL, FOLLOWS_SITES
            return


def _shares_of_a_class(case: Case) -> Iterator[Doubt]:
    """Two clusters that are each other's nearest and never share a site, at sites that share the rest."""
    holds, apart, rows = ~lacking(case.counts), confined(case.counts), case.counts.sum(axis=1)
    if case.counts[:, apart].sum() > _MOSTLY * rows.sum():
        return  # Sites with classes of their own are the rule here.
    means = case.means
    gaps = np.linalg.norm(means[:, None] - means, axis=2) + np.diag(np.full(len(means), np.inf))
    nearest = gaps.argmin(axis=1)
    pairs = [
        f"{first} and {second}"
        for first, second in enumerate(nearest)
        if first < second
        and nearest[second] == first
        and rows @ (holds[:, first] ^ holds[:, second]) > _MOSTLY * rows.sum()
    ]
    if pairs:
        yield (
            Verdict.DOUBTFUL,
            f"Clusters {'; '.join(pairs[:5])} are alike, and lie at different sites. Each may be some sites' "
            "share of one class. Compare their markers, and merge them if so.",
        )


def _small_sites(case: Case) -> Iterator[Doubt]:
    uploads, held = case.uploads, np.count_nonzero(case.counts, axis=1)
    if uploads.small_clusters and case.counts.shape[1] > 1:
        small = np.bincount(uploads.sites, minlength=len(held)) < 2 * held
        if 2 * case.counts[small].sum() > case.counts.sum():
            yield Verdict.DOUBTFUL, SMALL_SITES


def _count(case: Case) -> Iterator[Doubt]:
    found, best = case.counts.shape[1], chosen(case.grouping.evidence)
    evidence = case.grouping.evidence.clip(min=0)
    if case.asked is None:
        return
    if found < case.asked:
        yield Verdict.DOUBTFUL, f"Only {found} distinct clusters were found, of the {case.asked} asked for."
    elif evidence[(found - 1) // 2 : 2 * found].sum() < _LEAST_EVIDENCE * evidence.sum():
        yield (
            Verdict.DOUBTFUL,
            f"The job asked for {counted(found, 'cluster')}, and the data speaks for {best}. Try that too.",
        )
