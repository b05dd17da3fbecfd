"""Markers: each cluster against the rest, feature by feature, by Welch's t-test."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from pydantic import BaseModel

from fedsc.arrays import Floats, Ints, Mask, Rows, blocks
from fedsc.io.layout.categories import column_key, column_of
from fedsc.privacy.secure_sums import COUNT, REAL, Format, Values
from fedsc.privacy.suppression import hidden_in_lines, is_small

#: Log-normalised counts are under 21, so their sums need fewer bytes.
_LOGGED = Format(3, 48)
#: scanpy's, so that a gene which one side lacks has a finite fold change.
_PSEUDOCOUNT = 1e-9
#: A variance under this share of the squared mean is rounding.
_ROUNDING = 1e-13
#: The report calls no feature a marker at a larger adjusted p.
_SIGNIFICANT = 0.05


class Features(BaseModel, frozen=True):
    count: int
    #: They are log(1 + normalised counts), which have no gaps.
    logged: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Markers:
    """Each array is clusters by features. A figure that is hidden or does not exist is NaN."""

    features: tuple[str, ...]
    share_in: Floats
    share_out: Floats
    log2_fold_change: Floats
    p_adjusted: Floats
    #: Welch's t.
    statistic: Floats
    hidden_in: Mask
    hidden_out: Mask
    #: For the fold change and the test.
    hidden_test: Mask

    def arrays(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "features"}

    def ranked(self, cluster: int) -> Ints:
        """The features, from the one that is most surely higher in the cluster."""
        return np.argsort(-self.statistic[cluster], kind="stable")

    def first(self, cluster: int, count: int) -> list[int]:
        """The first of `ranked`, as far as they are higher in the cluster by more than chance."""
        higher = (self.statistic[cluster] > 0) & (self.p_adjusted[cluster] < _SIGNIFICANT)
        return [at for at in self.ranked(cluster)[:count].tolist() if higher[at]]

    def strongest(self, count: int) -> "Markers":
        """Only the features that are among some cluster's first `count`."""
        kept = np.unique([self.ranked(cluster)[:count] for cluster in range(len(self.statistic))])
        arrays = {name: array[:, kept] for name, array in self.arrays().items()}
        return Markers(features=tuple(self.features[place] for place in kept), **arrays)


def marker_fields(n_clusters: int, features: Features) -> dict[str, tuple[Format, tuple[int, ...]]]:
    form = _LOGGED if features.logged else REAL
    forms = {"expressing": COUNT, "marker sums": form, "marker squares": form}
    forms |= {} if features.logged else {"gaps": COUNT}
    return {name: (form, (n_clusters, features.count)) for name, form in forms.items()}


def terms(rows: Rows, labels: Ints, n_clusters: int) -> Values:
    """One site's sums. No BLAS takes part, so a retry gives the same bits."""
    from scipy.sparse import csr_array

    found = {
        name: np.zeros((n_clusters, rows.shape[1]))
        for name in marker_fields(0, Features(count=0, logged=False))
    }
    for block in blocks(rows):
        used = np.flatnonzero(labels[block] >= 0)
        members = csr_array(
            (np.ones(len(used)), (labels[block][used], used)), (n_clusters, len(labels[block]))
        )
        own = csr_array(rows[block].astype(np.float64))
        gaps = np.isnan(own.data)
        values = np.where(gaps, 0, own.data)
        with np.errstate(over="ignore"):  # The secure sum refuses it.
            parts = values != 0, values, values**2, gaps
        for total, part in zip(found.values(), parts, strict=True):
            total += (members @ csr_array((part.astype(float), own.indices, own.indptr), own.shape)).toarray()
    return found


def markers_from(
    totals: Values,
    sizes: Ints,
    hidden_sizes: Mask,
    names: tuple[str, ...],
    least: int,
    guarded: Sequence[str],
) -> Markers:
    """`guarded` are the columns of which other tables hide a count."""
    from scipy.stats import false_discovery_control, ttest_ind_from_stats

    logged, expressing = "gaps" not in totals, totals["expressing"]
    n = sizes[:, None] - totals.get("gaps", np.zeros_like(expressing))
    n_out, expressing_out = _others(n), _others(expressing)
    sums, squares = totals["marker sums"], totals["marker squares"]
    with np.errstate(divide="ignore", invalid="ignore"):
        mean, sd = _mean_and_sd(n, sums, squares)
        mean_out, sd_out = _mean_and_sd(n_out, _others(sums), _others(squares))
        statistic, p = ttest_ind_from_stats(mean, sd, n, mean_out, sd_out, n_out, equal_var=False)
        same = np.isclose(mean, mean_out, rtol=_ROUNDING, atol=0) | np.isnan(p)
        inside, outside = (np.expm1(each) if logged else each for each in (mean, mean_out))
        change = np.log2((inside + _PSEUDOCOUNT) / (outside + _PSEUDOCOUNT))
        share_in, share_out = expressing / n, expressing_out / n_out
    adjusted = false_discovery_control(np.where(same, 1, p), axis=1)

    # A share stands for two counts, those that express and those that do not, and for the rows with gaps.
    hidden_in = hidden_sizes[:, None] | is_small(expressing, least) | is_small(n - expressing, least)
    hidden_in |= is_small(sizes[:, None] - n, least)
    for counts in (expressing, n - expressing):
        hidden_in = hidden_in_lines(counts.T, hidden_in.T, least).T
    # A category's shares add up to one, and Table 1 may have chosen other complements.
    for own, is_guarded in _by_column(names, guarded):
        unlisted = n[:, own[0]] - expressing[:, own].sum(axis=1)
        hidden_in[:, own] |= is_guarded or hidden_in[:, own].any() or is_small(unlisted, least).any()
    hidden_out = hidden_in | is_small(expressing_out, least) | is_small(n_out - expressing_out, least)
    # Where a feature is 0 or 1, its fold change is the ratio of the two shares.
    indicator = (sums == expressing).all(axis=0) & (squares == expressing).all(axis=0)
    hidden_test = is_small(n, least) | is_small(n_out, least) | (indicator & hidden_out)
    untested = hidden_test | (n < 2) | (n_out < 2)
    return Markers(
        features=names,
        share_in=np.where(hidden_in, np.nan, share_in),
        share_out=np.where(hidden_out, np.nan, share_out),
        log2_fold_change=np.where(untested | (inside < 0) | (outside < 0), np.nan, change),
        p_adjusted=np.where(untested, np.nan, adjusted),
        statistic=np.where(untested, np.nan, np.where(same, 0, statistic)),
        hidden_in=hidden_in,
        hidden_out=hidden_out,
        hidden_test=hidden_test,
    )


def _by_column(names: Sequence[str], guarded: Sequence[str]) -> list[tuple[list[int], bool]]:
    """The features of each column that has several or is guarded, and whether it is."""
    places, keys = defaultdict(list), set(map(column_key, guarded))
    for place, name in enumerate(names):
        places[column_key(column_of(name))].append(place)
    return [(own, key in keys) for key, own in places.items() if len(own) > 1 or key in keys]


def _others(values: Any) -> Any:
    """For each cluster, the sum over the rest. Taking it from the total would leave rounding for a zero."""
    return ((1 - np.eye(len(values))) @ values).astype(values.dtype)


def _mean_and_sd(n: Ints, sums: Floats, squares: Floats) -> tuple[Floats, Floats]:
    mean = sums / n
    scatter = squares - n * mean**2
    return mean, np.sqrt(np.where(scatter > _ROUNDING * squares, scatter, 0) / (n - 1))
