"""Whether confidence, warnings and unknown rows tell the truth, on the real studies."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from benchmarks import tables
from benchmarks.accuracy.studies import ari
from benchmarks.federations import STUDIES, accuracy, misses
from fedsc import FedSC

_RERUNS = 3
_KEPT_SHARE = 0.8
_BINS = np.linspace(0, 1, 11)
#: Studies whose classes are distinct, so that one can be withheld and a site can be spoilt.
_DISTINCT = ("pancreas", "cellbench", "pendigits", "genomes1k", "office_googlenet", "tcga")


def _fit(case, recipe, seed, count=None):
    return case.fit(FedSC(count or case.classes, random_state=seed, recipe=recipe))


def signals(folder, seeds, path):
    tables.heading("Confidence", "Study", "ARI", "Confidence", "Kept in reruns", "Accuracy", "Runs that warn")
    runs, curves, gaps = [], [], []
    for name, (recipe, deal) in STUDIES.items():
        own = []
        for seed in range(seeds):
            case = deal(folder, np.random.default_rng(seed))
            model = _fit(case, recipe, seed)
            scores = ari(case.truth, model.labels_), accuracy(case.truth, model.labels_)
            own.append([*scores, 100 * model.confidence_.mean(), bool(model.diagnostics_.warnings)])
            if seed == 0:
                curves.append((model.confidence_, _kept(case, recipe, model.labels_)))
        runs += own
        score, right, confidence, warned = np.mean(own, axis=0)
        gaps.append(abs(confidence - right))
        tables.line(name, score, confidence, 100 * curves[-1][1].mean(), right, f"{warned * seeds:.0f}")
    score, warned = np.array(runs)[:, [0, 3]].T
    print(f"\nThe mean gap between confidence and accuracy is {np.mean(gaps):.1f} points.")
    for words, among in (("under 25", score < 25), ("above 70", score > 70)):
        print(f"Of {among.sum()} runs with an ARI {words}, {warned[among].sum():.0f} warn.")
    _plot(curves, path)


def _kept(case, recipe, labels):
    """For each row: the share of jobs, on resampled rows and other seeds, that leave it in its cluster."""
    stays = []
    for seed in range(1, _RERUNS + 1):
        model = _fit(case.where(np.random.default_rng(seed).random(len(labels)) < _KEPT_SHARE), recipe, seed)
        stays.append(~misses(labels, model.predict(case.rows, sites=case.sites)))
    return np.mean(stays, axis=0)


def _plot(curves, path):
    def binned(confidence, kept, weights):
        total, said, seen = (
            np.histogram(confidence, _BINS, weights=weights * v)[0] for v in (1, confidence, kept)
        )
        enough = total > 0.01 * total.sum()
        return said[enough] / total[enough], seen[enough] / total[enough]

    figure = Figure(figsize=(4.6, 4.2), layout="constrained")
    axes = figure.subplots()
    curves = [(confidence, kept, np.full(len(kept), 1 / len(kept))) for confidence, kept in curves]
    for place, curve in enumerate(curves):
        axes.plot(*binned(*curve), color="0.75", linewidth=0.8, label=None if place else "One study")
    together = binned(*map(np.concatenate, zip(*curves, strict=True)))
    axes.plot(*together, marker="o", label="All, weighted alike")
    axes.plot([0, 1], [0, 1], "k:", linewidth=1)
    axes.set(xlabel="Confidence", ylabel="Share of reruns that keep the row", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)
    print(
        f"Wrote {path}:", ", ".join(f"{said:.2f} -> {seen:.2f}" for said, seen in zip(*together, strict=True))
    )


def unknown(folder, _seeds):
    """Each class in turn is withheld from a job on four fifths of the rows."""
    tables.heading(
        "Unknown rows (%)", "Study", "Of the withheld class", "Least", "Of fresh rows of the others"
    )
    for name in _DISTINCT:
        recipe, deal = STUDIES[name]
        case, shares = deal(folder, rng := np.random.default_rng(0)), []
        fresh = rng.random(len(case.rows)) > _KEPT_SHARE
        for label in np.unique(case.truth):
            withheld = case.truth == label
            model = _fit(case.where(~fresh & ~withheld), recipe, 0)
            flagged = 100 * (model.predict(case.rows, sites=case.sites, unknown=True) < 0)
            shares.append([flagged[withheld].mean(), flagged[fresh & ~withheld].mean()])
        tables.line(name, np.mean(shares, axis=0)[0], np.min(shares, axis=0)[0], np.mean(shares, axis=0)[1])


def _in_another_unit(rows, _rng):
    return rows * np.where(np.arange(rows.shape[1]) == rows.mean(axis=0).argmax(), 1000, 1)


def odd_site(folder, seeds):
    """Rows are dealt to three sites at random, and the last is spoilt. ARI is of the other two."""
    faults = {
        "a column x 1000": _in_another_unit,
        "columns shuffled": lambda rows, rng: rng.permutation(rows, axis=1),
    }
    tables.heading(
        "One odd site", "Study", "No fault", *(f"{fault}{end}" for fault in faults for end in ("", ": named"))
    )
    for name in _DISTINCT:
        (recipe, deal), scores = STUDIES[name], []
        for seed in range(seeds):
            case = deal(folder, rng := np.random.default_rng(seed))
            case = replace(case, sites=rng.integers(3, size=len(case.rows)))
            sound = case.sites < 2
            scores.append([ari(case.truth[sound], _fit(case, recipe, seed).labels_[sound])])
            for fault in faults.values():
                rows = case.rows.copy()
                rows[~sound] = fault(rows[~sound], rng)
                model = _fit(replace(case, rows=rows), recipe, seed)
                named = any(text.startswith("Site 2 ") for text in model.diagnostics_.warnings)
                scores[-1] += [ari(case.truth[sound], model.labels_[sound]), named]
        cells = np.mean(scores, axis=0)
        tables.line(name, *(f"{seeds * v:.0f} of {seeds}" if i in (2, 4) else v for i, v in enumerate(cells)))
