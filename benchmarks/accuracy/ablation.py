"""What each part of the default method earns. Parts are patched out: the product has no switches."""

from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from benchmarks import tables
from benchmarks.federations import REAL, SYNTHETIC, accuracy
from fedsc.federated import labelling, views
from fedsc.federated.default import central, joining, local
from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.federated.steps import cluster, relabel, site_rng, summarise
from fedsc.subspace import blocks

CASES = {name: recipe for name, recipe in REAL.items() if name != "coil100-paper"}
CASES |= {name: SYNTHETIC[name] for name in ("synthetic-5",)}

#: The patches that take out each part.
PARTS = {
    "nothing": [],
    "whole subspaces": [(local, "looks_mirrored", lambda gram: False)],
    "small local clusters (30 rows instead)": [(local, "_SIZE_MARGIN", 6)],
    "whitening the shared axes": [(views, "whitened_weight", lambda *conductances: 0.0)],
    "links by distance": [(views, "kernel_weight", lambda *conductances: 0.0)],
    "removing site offsets": [(central, "site_offsets", lambda *given: None)],
    "the sites' own links": [(joining, "_LINK_GAIN", 0.0)],
    "edges forced across sites": [(joining, "_ACROSS_SHARE", 0.0)],
    "cutting finer and merging": [(central, "_OVERCUTS", (1, 1, 1))],
    "moving single nodes": [(blocks, "_SWEEPS", 0)],
    "the site's class shares": [(labelling, "_LEAST_SHARE", 1e3)],
    "reassigning rows": [],
}
_CHANGE_THE_LOCAL_STEP = (
    "whole subspaces",
    "small local clusters (30 rows instead)",
    "whitening the shared axes",
)


def report(folder, seeds):
    scores = np.array(
        [
            [_scores(recipe(folder, np.random.default_rng(seed)), seed) for seed in range(seeds)]
            for recipe in CASES.values()
        ]
    ).mean(axis=1)
    real = np.array([name in REAL for name in CASES])
    tables.heading("Ablation", "Without", "Mean of real cases", "Change", "Largest loss", "Largest gain")
    for part, column in zip(PARTS, scores.T, strict=True):
        change = column - scores[:, 0]
        ends = [
            f"{change[i]:+.1f} {list(CASES)[i]}" if abs(change[i]) >= 0.1 else ""
            for i in (change.argmin(), change.argmax())
        ]
        tables.line(part, column[real].mean(), f"{change[real].mean():+.1f}", *ends)


def _scores(case, seed):
    sites = {str(site): case.rows[case.sites == site] for site in np.unique(case.sites)}

    def local_steps():
        return {name: summarise(rows, LocalSettings(), site_rng(seed, name)) for name, rows in sites.items()}

    usual, scores = local_steps(), []
    for part, patches in PARTS.items():
        with ExitStack() as stack:
            for module, name, value in patches:
                stack.enter_context(patch.object(module, name, value))
            found = local_steps() if part in _CHANGE_THE_LOCAL_STEP else usual
            settings = CentralSettings(n_clusters=case.classes, seed=seed)
            result = cluster({name: own.summary for name, own in found.items()}, settings)
            if part == "reassigning rows":
                result = replace(result, model=replace(result.model, reassign=False))
            labels = [
                relabel(sites[name], found[name], result.assignment_for(name))[0].labels for name in sites
            ]
        scores.append(accuracy(case.truth, np.concatenate(labels)))
    return scores
