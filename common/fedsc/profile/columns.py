"""Table 1 and the outcome's estimates, from totals, with small cells hidden."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fedsc.arrays import Ints, Mask
from fedsc.privacy.suppression import hidden_in_table, is_small
from fedsc.profile.results import Cell, ColumnLine, OutcomeLine, cell
from fedsc.profile.stratified import UNTESTABLE, Verdict
from fedsc.profile.survey import ColumnPlan, Moments

CONFIDENCE = 0.95


@dataclass(frozen=True, eq=False, kw_only=True)
class Totals:
    """Of one column."""

    name: str
    plan: ColumnPlan
    moments: Moments
    #: Clusters by classes, or by bins.
    counts: Ints
    sizes: Ints
    hidden_sizes: Mask
    least: int

    @cached_property
    def table(self) -> Ints:
        """For each cluster: its rows of each class, or with a number; and last, those with no value."""
        known = self.moments.n[:, None] if self.plan.classes is None else self.counts
        return np.column_stack([known, self.sizes - known.sum(axis=1)])

    @cached_property
    def hidden(self) -> Mask:
        return hidden_in_table(self.table, self.hidden_sizes[:, None] & (self.table >= 0), self.least)

    def lines(self) -> Iterator[ColumnLine]:
        table, hidden, name = self.table, self.hidden, self.name
        for place, level in enumerate(self.plan.levels or ()):
            for label, (own, covered) in enumerate(zip(table, hidden, strict=True)):
                # A share gives its denominator away, and with that the number missing.
                share = cell(own[place] / (own[:-1].sum() or np.nan), covered[place] or covered[-1])
                n, missing = cell(own[place], covered[place]), cell(own[-1], covered[-1])
                yield ColumnLine(column=name, level=level, cluster=label, n=n, missing=missing, share=share)
        if self.plan.levels is None:
            for label, (mean, sd) in enumerate(zip(self.moments.mean, self.moments.sd, strict=True)):
                # The mean of zeros and ones is a count.
                few = hidden[label].any() if self.plan.binary else self._few(label)
                yield ColumnLine(
                    column=name,
                    cluster=label,
                    n=cell(self.moments.n[label], hidden[label, -1] or self._few(label)),
                    missing=cell(table[label, -1], hidden[label, -1]),
                    mean=cell(mean, few),
                    sd=cell(sd, few),
                    **self._quartiles(label),
                )

    def test(self) -> tuple[str, Verdict]:
        """Of the clusters' difference, over all sites alike."""
        from scipy.stats import chi2_contingency, f

        if self.plan.levels is not None:
            table = self.counts[self.counts.any(axis=1)][:, self.counts.any(axis=0)]
            if min(table.shape) < 2:
                return "chi-square", UNTESTABLE
            found = chi2_contingency(table, correction=False)
            return "chi-square", Verdict(float(found.statistic), int(found.dof), float(found.pvalue))
        n, pooled, within = self.moments.n, self.moments.pooled(), float(self.moments.scatter.sum())
        df, left = int((n > 0).sum()) - 1, int((n[n > 0] - 1).sum())
        if df < 1 or not within > 0:
            return "anova", UNTESTABLE
        grand = pooled.sums[0] / int(pooled.n[0])
        parts = zip(n.tolist(), self.moments.sums, strict=True)
        between = float(sum(count * (total / count - grand) ** 2 for count, total in parts if count))
        statistic = between / df / (within / left)
        return "anova", Verdict(statistic, df, float(f.sf(statistic, df, left)))

    def estimates(self) -> Iterator[OutcomeLine]:
        """Rates with Wilson's interval, or means with Student's."""
        from scipy.stats import binomtest, t

        for label, (own, covered) in enumerate(zip(self.table.tolist(), self.hidden, strict=True)):
            n = sum(own[:-1])
            figures: list[tuple[str, bool, float, float, float]] = []
            if self.plan.classes is None:
                mean = self.moments.mean[label]
                half = t.ppf((1 + CONFIDENCE) / 2, n - 1) * self.moments.sd[label] / np.sqrt(n or np.nan)
                figures.append(("", self._few(label), mean, mean - half, mean + half))
            for place, level in enumerate(self.plan.classes or ()):
                low, high = (
                    binomtest(own[place], n).proportion_ci(CONFIDENCE, "wilson") if n else [np.nan] * 2
                )
                figures.append((level, covered[place] or covered[-1], own[place] / (n or np.nan), low, high))
            for level, few, estimate, low, high in figures:
                yield OutcomeLine(
                    column=self.name,
                    level=level,
                    cluster=label,
                    n=cell(n, covered[-1] or is_small(np.array(n), self.least)),
                    estimate=cell(estimate, few),
                    # An interval's width, beside the deviation, gives n.
                    low=cell(low, few or covered[-1]),
                    high=cell(high, few or covered[-1]),
                )

    def _few(self, label: int) -> bool:
        return bool(is_small(self.moments.n, self.least)[label])

    def _quartiles(self, label: int) -> dict[str, Any]:
        """Linear between ranks, as NumPy's are."""
        shares = {"q1": 0.25, "median": 0.5, "q3": 0.75}
        if (bins := self.plan.bins.get(label)) is None:
            return dict.fromkeys(shares, cell(np.nan, self._few(label)))
        reached, found = np.cumsum(self.counts[label]), dict[str, Cell]()
        for name, share in shares.items():
            rank = share * (reached[-1] - 1)
            places = np.searchsorted(reached, [np.floor(rank), np.ceil(rank)], "right").tolist()
            low, high = (bins.first + place - 1 for place in places)
            found[name] = float(f"{low + (high - low) * float(rank % 1):.2f}e{bins.exponent}")
        return found | {"bin_width": float(f"1e{bins.exponent}")}
