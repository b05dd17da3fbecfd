"""A profile as a paper prints it: Table 1, the outcome, the numbers at risk and the methods."""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from fedsc.profile.results import HIDDEN, Cell, ColumnLine, ComparisonLine, Tables
from fedsc.profile.survival import RISK_STRIDE
from fedsc.report.methods import versions
from fedsc.words import counted

TESTS = {
    "stratified log-rank": "the log-rank test",
    "stratified anova": "analysis of variance",
    "cochran-mantel-haenszel": "the Cochran-Mantel-Haenszel test",
}


class Row(NamedTuple):
    heading: str
    #: One for each cluster.
    cells: list[str]
    #: The p value, and the adjusted one.
    tested: tuple[str, str] = ("", "")
    #: It belongs to the row above.
    inner: bool = False


def number(value: Cell, decimals: int = 0) -> str:
    if value is None or isinstance(value, str):
        return value or "-"
    return f"{value:.{decimals}f}" if decimals <= 8 and abs(value) < 1e12 else f"{value:.3g}"


def percent(share: Cell) -> str:
    return f"{share:.1%}" if isinstance(share, int | float) else number(share)


def p_value(p: Cell) -> str:
    return "<0.001" if isinstance(p, float) and p < 0.001 else number(p, 3)


def _decimals(*scales: Cell) -> int:
    """Enough for two digits of the smallest spread, and one decimal while that is under 100."""
    smallest = min((scale for scale in scales if isinstance(scale, int | float) and scale > 0), default=1)
    return max(int(smallest < 100), 1 - math.floor(math.log10(smallest)))


def _with_detail(main: str, detail: str) -> str:
    return main if main in (HIDDEN, "-") else f"{main} {detail}"


def table_one(tables: Tables) -> Iterator[Row]:
    yield Row("n", [number(size) for size in tables.sizes])
    columns = {name: list(lines) for name, lines in groupby(tables.columns, lambda line: line.column)}
    for name, test in zip(tables.settings.describe, tables.tests, strict=False):
        lines, tested = columns[name], (p_value(test.p), p_value(test.p_adjusted))
        yield from _category_rows(lines, tested) if lines[0].level else _number_rows(lines, tested)
        missing = [line.missing for line in lines[: len(tables.sizes)]]
        if any(missing):
            yield Row("missing", list(map(number, missing)), inner=True)


def _category_rows(lines: list[ColumnLine], tested: tuple[str, str]) -> Iterator[Row]:
    yield Row(f"{lines[0].column}, n (%)", [""] * len({line.cluster for line in lines}), tested)
    for level, own in groupby(lines, lambda line: line.level):
        yield Row(level, [_count_and_share(line) for line in own], inner=True)


def _count_and_share(line: ColumnLine) -> str:
    return f"{line.n} ({percent(line.share)})" if isinstance(line.share, int | float) else number(line.n)


def _number_rows(lines: list[ColumnLine], tested: tuple[str, str]) -> Iterator[Row]:
    places = _decimals(*(line.sd for line in lines))
    means = [_with_detail(number(line.mean, places), f"({number(line.sd, places)})") for line in lines]
    yield Row(f"{lines[0].column}, mean (SD)", means, tested)
    if any(line.bin_width for line in lines):
        quartiles = [[number(each, places) for each in (line.median, line.q1, line.q3)] for line in lines]
        cells = [_with_detail(median, f"[{q1}, {q3}]") for median, q1, q3 in quartiles]
        yield Row("median [Q1, Q3]", cells, inner=True)


def outcome_test(tables: Tables) -> ComparisonLine | None:
    return tables.tests[-1] if tables.settings.outcome else None


def outcome_rows(tables: Tables) -> Iterator[Row]:
    yield Row("n", [number(line.n) for line in tables.outcome[: len(tables.sizes)]])
    ends = [(line.low, line.high) for line in tables.outcome]
    places = _decimals(*(b - a for a, b in ends if isinstance(a, float) and isinstance(b, float)))
    for level, lines in groupby(tables.outcome, lambda line: line.level):
        cells = []
        for line in lines:
            figures = line.estimate, line.low, line.high
            estimate, low, high = (percent(each) if level else number(each, places) for each in figures)
            cells.append(estimate if low in (HIDDEN, "-") else f"{estimate} ({low} to {high})")
        yield Row(f"{f'{level}, rate' if level else 'mean'} (95% CI)", cells)


def last_time(tables: Tables) -> float:
    """Where the last curve that is shown ends."""
    shown = [line.time for line in tables.survival if isinstance(line.survival, float) and line.at_risk != 0]
    return max(shown, default=0)


def risk_table(tables: Tables) -> tuple[list[str], list[list[str]]]:
    """A few times, and each cluster's rows that are still followed after them."""
    ends = sorted({line.time for line in tables.survival if line.time <= last_time(tables)})
    places = range(0, len(ends), RISK_STRIDE)
    curves = [list(lines) for _, lines in groupby(tables.survival, lambda line: line.cluster)]
    times = [f"{[0, *ends][place]:g}" for place in places]
    return times, [[number(curve[place].at_risk) for place in places] for curve in curves]


def methods_paragraph(tables: Tables) -> str:
    settings, software, test = tables.settings, versions(), outcome_test(tables)
    sentences = [
        f"{counted(len(tables.sizes), 'cluster')} at {counted(len(tables.sites), 'site')} were profiled with "
        f"fedsc {software['fedsc']}, from totals across the sites."
    ]
    if not tables.simulated:
        sentences.append(
            "Sites masked their sums pairwise (Bonawitz et al., CCS 2017), so that only totals could be read."
        )
    if settings.describe:
        sentences.append(
            "Numbers are given as mean (SD) and as median [quartiles], the latter from 1,000 bins a cluster, "
            "and were compared by one-way analysis of variance. Categories are given as n (% of those with a "
            "value), and were compared by Pearson's chi-square test. P values were adjusted across the "
            "columns by the Benjamini-Hochberg method. Missing values were left out, column by column."
        )
    if tables.survival:
        sentences.append(
            f"Survival was estimated by the Kaplan-Meier method, with {settings.time} rounded up to a "
            f"multiple of {tables.survival[0].time:g} and {settings.outcome} = {tables.event} as the event, "
            "and with 95% intervals from Greenwood's variance on the log-log scale."
        )
    elif tables.outcome:
        form = "rates with Wilson's" if tables.outcome[0].level else "means with Student's"
        sentences.append(f"The outcome, {settings.outcome}, is given as {form} 95% intervals.")
    if test:
        sentences.append(f"Clusters were compared in the outcome by {TESTS[test.test]}, stratified by site.")
    if settings.markers:
        values = "log-normalised counts" if tables.logged else "the features' values"
        sentences.append(
            f"For markers, each cluster was compared with the rest by Welch's t-test on {values}, with the "
            "Benjamini-Hochberg adjustment across features."
        )
    if settings.describe or settings.markers:
        sentences.append("P values for the features that were clustered are optimistic.")
    if settings.min_cell > 1:
        sentences.append(
            f"Counts from 1 to {settings.min_cell - 1} are hidden, as are counts that would give them away "
            "by subtraction."
        )
    sentences.append(f"Software: {', '.join(f'{name} {software[name]}' for name in ('numpy', 'scipy'))}.")
    return " ".join(sentences)
