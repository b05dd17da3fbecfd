"""Kaplan-Meier curves from events and exits by bin, shown only where they single out no few people."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np

from fedsc.arrays import Floats, Ints, Mask
from fedsc.privacy.suppression import is_small
from fedsc.profile.columns import CONFIDENCE
from fedsc.profile.results import SurvivalLine, cell
from fedsc.profile.stratified import at_risk

#: The report prints the numbers at risk after every so many bins.
RISK_STRIDE = 5


def curve(
    label: int, times: Sequence[float], events: Ints, exits: Ints, size: int, least: int, *, counts: bool
) -> Iterator[SurvivalLine]:
    """Of a cluster of `size` rows. Without `counts`, the numbers at risk and of events are all hidden."""
    present = at_risk(exits[None])[0]
    survival, low, high = _estimate(events, present)
    shown, counted = _shown(events, present, size, least)
    for place, time in enumerate(times):
        alone = counted[place] and shown[place]
        yield SurvivalLine(
            cluster=label,
            time=time,
            at_risk=cell(present[place], not (counts and counted[place])),
            events=cell(events[place], not (counts and alone)),
            survival=cell(survival[place], not shown[place]),
            low=cell(low[place], not shown[place]),
            high=cell(high[place], not shown[place]),
        )


def _estimate(events: Ints, present: Ints) -> tuple[Floats, Floats, Floats]:
    """With Greenwood's variance, on the log-log scale."""
    with np.errstate(divide="ignore", invalid="ignore"):
        survival = np.cumprod(1 - events / np.maximum(present, 1)) * (1 if present[0] else np.nan)
        greenwood = np.cumsum(np.where(events > 0, events / (present * (present - events)), 0))
        z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
        factor = np.exp(z * np.sqrt(greenwood) / -np.log(survival))
        inner = (survival > 0) & (survival < 1)
        low, high = (np.where(inner, survival**power, survival) for power in (factor, 1 / factor))
    return survival, low, high


def _shown(events: Ints, present: Ints, size: int, least: int) -> tuple[Mask, Mask]:
    """The bins whose survival is shown, and those whose number at risk is.

    Two points of a curve differ by the events between them, and two numbers at risk by the censored too.
    So each is shown only if it differs from all others that are, and from the totals, by none or at least
    `least`. The bins of the printed table of numbers at risk choose first.
    """

    def is_safe(*counts: int) -> bool:
        return not is_small(np.abs(counts), least).any()

    died = np.cumsum([0, *events])
    # Rows that lack a time or an outcome count as censored from the start.
    censored = size - present - died[:-1]
    # Where a curve ends among few people, its end is one person's time.
    thin = np.logical_or.accumulate(is_small(present, least))
    deaths_known, censored_known = [0, died[-1]], [0, size - died[-1]]
    shown, counted = np.zeros(len(events), bool), np.zeros(len(events), bool)
    for start in sorted(range(len(events)), key=lambda start: start % RISK_STRIDE > 0):
        if start:
            last = start - 1
            if thin[last] or not is_safe(present[last] - events[last], *(died[start] - deaths_known)):
                continue
            shown[last] = True
            deaths_known.append(died[start])
        if not thin[start] and is_safe(*(censored[start] - censored_known)):
            counted[start] = True
            censored_known.append(censored[start])
    return shown, counted
