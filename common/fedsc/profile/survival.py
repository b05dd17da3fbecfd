"""Kaplan-Meier curves from events and exits by bin, shown only where they single out no few people."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np

from fedsc.arrays import Floats, Ints, Mask
from fedsc.privacy.suppression import is_small
from fedsc.profile.columns import CONFIDENCE
from fedsc.profile.results import SurvivalLine, cell
from fedsc.profile.stratified import at_risk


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
    So each is shown only if these, and those still to come, are none or at least `least`.
    """

    def safe(*counts: int) -> bool:
        return not is_small(np.array(counts), least).any()

    shown, counted = np.zeros(len(events), bool), np.zeros(len(events), bool)
    died, to_die = 0, int(events.sum())
    censored_before = 0
    for place in range(len(events) - 1):
        # Rows that lack a time or an outcome count as censored from the start.
        censored = size - present[place] - events[:place].sum()
        to_censor = present[place] - to_die
        if (not place or shown[place - 1]) and safe(present[place], censored - censored_before, to_censor):
            counted[place], censored_before = True, censored
        died, to_die = died + events[place], to_die - events[place]
        if safe(died, to_die, present[place], present[place] - events[place]):
            shown[place], died = True, 0
    return shown, counted
