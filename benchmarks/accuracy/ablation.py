"""What each part of the default method earns. Parts are patched out: the product has no switches."""

from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from benchmarks import tables
from benchmarks.accuracy.studies import ari
from benchmarks.federations import REAL, STUDIES, SYNTHETIC
from fedsc.federated import labelling, stability, views
from fedsc.federated.default import central, cuts, layout, local, scales, small_clusters
from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.federated.steps import cluster, relabel, site_rng, summarise
from fedsc.io.in_memory import count_rows

CASES = STUDIES | {
    name: ("none", REAL[name]) for name in ("mnist-silo", "coil20-silo", "yaleb-silo", "har-silo")
}
CASES["synthetic-5"] = "none", SYNTHETIC["synthetic-5"]


def _no_offsets(points, sites, _rng):
    return [np.zeros((sites.max() + 1, points.shape[1]), np.float32)]


def _even(moments):
    return np.ones(len(moments.means), np.float32)


#: The patches that take out each part: first those that change what a site sends.
LOCAL_PARTS = {
    "whole subspaces": [(local, "looks_mirrored", lambda gram: False)],
    "subspaces that meet": [(local.meeting, "may_meet", lambda squares: False)],
    "weights for counts": [(local, "count_weights", _even), (scales, "count_weights", _even)],
    "denoising at the site": [
        (small_clusters, "denoised", lambda points, *_: points),
        (small_clusters, "_SMOOTHING", 0),
    ],
    "whitening": [(views, "whitening_helps", lambda *_: False)],
}
CENTRAL_PARTS = {
    "site offsets": [(layout, "candidate_offsets", _no_offsets)],
    "each site's own scales": [(layout, "scales", lambda *given: scales.scales(*given)[:1])],
    "the sites' links": [(cuts, "along_links", lambda *_: None)],
    "cutting finer and merging": [(cuts, "_OVERCUTS", (1,))],
    "allowing for few nodes": [
        (cuts, "_SURE_NODES", 0),
        (cuts, "_CHANCE_LEAD", 0),
        (central, "_CHANCE_NODES", 0),
    ],
    "the site's class shares": [(labelling, "_LEAST_SHARE", 1e3)],
    "reassigning rows": [],
}
PARTS = {"nothing": []} | LOCAL_PARTS | CENTRAL_PARTS


def report(folder, seeds):
    scores = [
        [_scores(deal(folder, np.random.default_rng(seed)), recipe, seed) for seed in range(seeds)]
        for recipe, deal in CASES.values()
    ]
    scores = np.mean(scores, axis=1)
    tables.heading("Ablation", "Without", "Mean ARI", "Change", "Largest loss", "Largest gain")
    for part, column in zip(PARTS, scores.T, strict=True):
        change = column - scores[:, 0]
        ends = [
            f"{change[i]:+.1f} {list(CASES)[i]}" if abs(change[i]) >= 0.1 else ""
            for i in (change.argmin(), change.argmax())
        ]
        tables.line(part, column.mean(), f"{change.mean():+.1f}", *ends)


def _scores(case, recipe, seed):
    rows = count_rows(case.rows) if recipe == "counts" else case.rows
    places = {str(site): case.sites == site for site in np.unique(case.sites)}

    def local_steps():
        settings = LocalSettings(recipe=recipe)
        return {name: summarise(rows[own], settings, site_rng(seed, name)) for name, own in places.items()}

    usual, scores, labels = local_steps(), [], np.zeros(len(rows), int)
    for part, patches in PARTS.items():
        with ExitStack() as stack:
            # Reruns judge the labels, and do not change them.
            for module, name, value in [*patches, (stability, "_TRIALS", 1)]:
                stack.enter_context(patch.object(module, name, value))
            found = local_steps() if part in LOCAL_PARTS else usual
            settings = CentralSettings(n_clusters=case.classes, seed=seed)
            result = cluster({name: own.summary for name, own in found.items()}, settings)
            if part == "reassigning rows":
                result = replace(result, model=replace(result.model, reassign=False))
            for name, own in places.items():
                labels[own] = relabel(rows[own], found[name], result.assignment_for(name))[0].labels
        scores.append(ari(case.truth, labels))
    return scores
