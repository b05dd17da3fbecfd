"""Tests stratified by site. Each site gives a score and its variance, and both add across sites."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fedsc.arrays import Floats, Ints
from fedsc.privacy.secure_sums import Values

#: An eigenvalue under this share of the largest is rounding, and no degree of freedom.
_RANK_TOLERANCE = 1e-10


class Verdict(NamedTuple):
    statistic: float
    df: int
    p: float


UNTESTABLE = Verdict(math.nan, 0, math.nan)


def association_terms(table: Ints) -> Values:
    """Cochran-Mantel-Haenszel's general association, for one site's clusters by levels."""
    n = max(int(table.sum()), 1)
    clusters, levels = table.sum(axis=1) / n, table.sum(axis=0)[:-1] / n
    variance = np.kron(_multinomial(clusters), _multinomial(levels)) * (n * n / (n - 1) if n > 1 else 0)
    return {"score": (table[:, :-1] - n * np.outer(clusters, levels)).ravel(), "variance": variance}


def log_rank_terms(events: Ints, exits: Ints) -> Values:
    """Observed less expected events, and their hypergeometric variance, over one site's bins of time."""
    score, variance = np.zeros(len(events)), np.zeros((len(events),) * 2)
    for died, present in zip(events.T, at_risk(exits).T, strict=True):
        deaths, n = int(died.sum()), int(present.sum())
        if deaths and n > 1:
            score += died - deaths * present / n
            variance += deaths * (n - deaths) / (n - 1) * _multinomial(present / n)
    return {"score": score, "variance": variance}


def anova_terms(values: Floats, labels: Ints, n_clusters: int) -> Values:
    """The normal equations of the outcome on the clusters, both less the site's own mean."""
    known = ~np.isnan(values)
    n, sizes = int(known.sum()), np.bincount(labels[known], minlength=n_clusters)
    centred = values[known] - (values[known].mean() if n else 0)
    return {
        "score": np.array([Fraction(s) for s in np.bincount(labels[known], centred, n_clusters).tolist()]),
        "variance": n * _multinomial(sizes / max(n, 1)),
        "within": np.array([Fraction(float((centred**2).sum()))]),
        "strata": np.array([int(n > 0)]),
    }


def at_risk(exits: Ints) -> Ints:
    return np.cumsum(exits[:, ::-1], axis=1)[:, ::-1]


def score_test(totals: Values) -> Verdict:
    from scipy.stats import chi2

    statistic, df = _quadratic_form(totals)
    return Verdict(statistic, df, float(chi2.sf(statistic, df))) if df else UNTESTABLE


def anova_test(totals: Values, n: int) -> Verdict:
    """The F test of the clusters, in a linear model that has a mean for each site."""
    from scipy.stats import f

    explained, df = _quadratic_form(totals)
    residual, left = float(totals["within"][0]) - explained, n - int(totals["strata"][0]) - df
    if not df or left < 1 or residual <= 0:
        return UNTESTABLE
    statistic = explained / df / (residual / left)
    return Verdict(statistic, df, float(f.sf(statistic, df, left)))


def _quadratic_form(totals: Values) -> tuple[float, int]:
    values, vectors = np.linalg.eigh(totals["variance"])
    kept = values > _RANK_TOLERANCE * max(values.max(initial=0), 1)
    along = totals["score"].astype(float) @ vectors[:, kept]
    return float((along**2 / values[kept]).sum()), int(kept.sum())


def _multinomial(shares: Floats) -> Floats:
    return np.diag(shares) - np.outer(shares, shares)
