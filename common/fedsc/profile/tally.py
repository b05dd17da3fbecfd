"""The second sum: counts on the plan's bins, each site's terms of the stratified tests, and markers."""

from typing import Any

import numpy as np

from fedsc.arrays import Floats, Ints
from fedsc.errors import InputError
from fedsc.io.names import name_key
from fedsc.privacy.secure_sums import COUNT, EXACT, REAL, Format, Layout, Values
from fedsc.profile import markers, stratified
from fedsc.profile.cohort import Cohort, Column, NotANumber
from fedsc.profile.settings import ProfileSettings
from fedsc.profile.survey import N_BINS, ColumnPlan, Plan
from fedsc.words import quoted


def tally_layout(
    settings: ProfileSettings, plan: Plan, n_clusters: int, features: markers.Features
) -> Layout:
    fields: dict[str, tuple[Format, tuple[int, ...]]] = {}
    for place, column in enumerate(plan.columns):
        width = N_BINS + 2 if column.classes is None else len(column.classes)
        fields[f"counts {place}"] = COUNT, (n_clusters, width)
    if (outcome := settings.place(settings.outcome)) is not None:
        classes, size, form = plan.columns[outcome].classes, n_clusters, REAL
        if settings.time:
            fields |= dict.fromkeys(("events", "exits"), (COUNT, (n_clusters, len(plan.times) + 1)))
        elif classes is None:
            form = EXACT
            fields |= {"within": (EXACT, (1,)), "strata": (COUNT, (1,))}
        else:
            size *= max(len(classes) - 1, 0)
        fields |= {"score": (form, (size,)), "variance": (REAL, (size, size))}
    return Layout(fields | (markers.marker_fields(n_clusters, features) if settings.markers else {}))


def tally(settings: ProfileSettings, plan: Plan, n_clusters: int, cohort: Cohort) -> Values:
    """One site's terms of the sum."""
    found: dict[str, Any] = {}
    classes = []
    for place, (column, planned) in enumerate(zip(cohort.columns, plan.columns, strict=True)):
        if column.levels and planned.levels is None:
            name = quoted(settings.columns[place])
            raise NotANumber(
                f"{cohort.source}: the column {name} holds text, and at another site numbers. Write it as "
                f"the others do, or have the job pass --category {name}."
            )
        classes.append(_classes(column, planned, cohort.labels))
        width = N_BINS + 2 if planned.classes is None else len(planned.classes)
        found[f"counts {place}"] = _crossed(cohort.labels, classes[place], n_clusters, width)

    if (outcome := settings.place(settings.outcome)) is not None:
        if (time := settings.place(settings.time)) is not None:
            found |= _survival(
                plan, cohort.labels, classes[outcome], cohort.columns[time].numbers, n_clusters
            )
        elif plan.columns[outcome].classes is None:
            found |= stratified.anova_terms(cohort.columns[outcome].numbers, cohort.labels, n_clusters)
        else:
            found |= stratified.association_terms(found[f"counts {outcome}"])
    if settings.markers:
        found |= markers.terms(cohort.features, cohort.labels, n_clusters)
    return found


def _classes(column: Column, planned: ColumnPlan, labels: Ints) -> Ints:
    """Each row's level or bin; -1 for none."""
    if planned.levels is not None:
        places = {name_key(level): place for place, level in enumerate(planned.levels)}
        if not set(map(name_key, column.levels)) <= places.keys():
            raise InputError("The coordinator's list of levels lacks one of this site's. Tell the operator.")
        return np.array([*(places[name_key(level)] for level in column.levels), -1])[column.codes]
    known = ~np.isnan(column.numbers)
    if planned.binary:
        return np.where(known, column.numbers != 0, -1)
    found = np.full(len(labels), -1)
    for label, bins in planned.bins.items():
        own = known & (labels == label)
        found[own] = np.clip(np.rint(column.numbers[own] / 10.0**bins.exponent) - bins.first, -1, N_BINS) + 1
    return found


def _crossed(labels: Ints, classes: Ints, n_clusters: int, width: int) -> Ints:
    used = (labels >= 0) & (classes >= 0)
    cells = labels[used] * width + classes[used]
    return np.bincount(cells, minlength=n_clusters * width).reshape(n_clusters, width)


def _survival(plan: Plan, labels: Ints, outcome: Ints, time: Floats, n_clusters: int) -> Values:
    """A time counts as the end of its bin. One more bin holds those who outlast all, and has no events."""
    last = len(plan.times)
    bins = np.where((outcome >= 0) & ~np.isnan(time), np.searchsorted(plan.times, time), -1)
    exits = _crossed(labels, bins, n_clusters, last + 1)
    events = _crossed(
        labels, np.where((outcome == plan.event) & (bins < last), bins, -1), n_clusters, last + 1
    )
    return {"events": events, "exits": exits, **stratified.log_rank_terms(events, exits)}
