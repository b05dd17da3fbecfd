"""Accuracy against the number of sites, and against the classes that a site holds."""

from functools import partial

from matplotlib.figure import Figure

from benchmarks.accuracy.runs import FEDERATED, mean_runs
from benchmarks.federations import dealt

_SITES = (3, 5, 10, 20, 50, 100)
_CLASSES = (2, 4, 6, 8, 10)


def plot(folder, seeds, path):
    mnist = partial(dealt, name="mnist", each=50)
    panels = [
        (
            "Sites (4 to 6 digits each)",
            _SITES,
            [partial(mnist, sites=count, span=(4, 6)) for count in _SITES],
        ),
        ("Digits at each of 20 sites", _CLASSES, [partial(mnist, sites=20, span=(n, n)) for n in _CLASSES]),
    ]
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for axes, (label, values, recipes) in zip((left, right), panels, strict=True):
        scores = [mean_runs(FEDERATED, recipe, folder, seeds) for recipe in recipes]
        for method in FEDERATED:
            axes.plot(values, [score[method][0] for score in scores], marker="o", label=method)
        axes.set(xlabel=label, xscale="log" if axes is left else "linear")
        axes.set_xticks(values, labels=map(str, values))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    left.set(ylabel="Accuracy on MNIST (%)", ylim=(30, 100))
    figure.legend(*left.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)
    print(f"\nWrote {path}")
