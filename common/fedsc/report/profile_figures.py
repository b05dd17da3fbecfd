"""A profile's pictures: survival curves and the marker dot plot."""

from itertools import groupby

import numpy as np

from fedsc.profile.markers import Markers
from fedsc.profile.results import Tables
from fedsc.report.figures import axes_of, colour, legible, svg
from fedsc.report.profile_text import last_time

#: Beyond it, intervals would cover each other.
_MOST_BANDS = 6
_MOST_DOT_COLUMNS = 60
#: The colours end at this log2 fold change.
_LARGEST_CHANGE = 4
_FULL_DOT = 150


def survival_figure(tables: Tables) -> bytes:
    with axes_of(9, 4.4) as axes:
        for label, lines in groupby(tables.survival, lambda line: line.cluster):
            shown = [
                (line.time, line.survival, line.low, line.high)
                for line in lines
                if isinstance(line.survival, float) and line.at_risk != 0
            ]
            times, survival, low, high = np.array([(0, 1, 1, 1), *shown], float).T
            name = legible(tables.title(label)) + ("" if shown else " (hidden)")
            # Straight lines, since the events between two points that are shown may lie in any bin.
            own = colour(tables.label(label))
            axes.plot(times, survival, ".-", color=own, label=f" {name}", linewidth=1.8)
            if len(tables.sizes) <= _MOST_BANDS:
                axes.fill_between(times, low, high, color=own, alpha=0.13, linewidth=0)
        axes.set(xlabel=legible(tables.settings.time or ""), ylabel="share without the event")
        axes.set(xlim=(0, 1.02 * last_time(tables) or 1), ylim=(0, 1.03))
        axes.figure.legend(loc="outside right upper", frameon=False, ncols=-(-len(tables.sizes) // 16))
        return svg(axes)


def dot_figure(tables: Tables, markers: Markers) -> bytes:
    """Each cluster's first markers, in all clusters."""
    n_clusters = min(len(tables.sizes), _MOST_DOT_COLUMNS)
    each = min(6, _MOST_DOT_COLUMNS // n_clusters)
    chosen = list(dict.fromkeys(place for label in range(n_clusters) for place in markers.first(label, each)))
    share, hidden = markers.share_in[:n_clusters, chosen], markers.hidden_in[:n_clusters, chosen]
    change = markers.log2_fold_change[:n_clusters, chosen]
    down, across = np.meshgrid(np.arange(n_clusters), np.arange(len(chosen)), indexing="ij")
    with axes_of(max(8, 3.5 + 0.24 * len(chosen)), 2.2 + 0.3 * n_clusters) as axes:
        style = {"cmap": "RdBu_r", "vmin": -_LARGEST_CHANGE, "vmax": _LARGEST_CHANGE, "edgecolors": "#5b667a"}
        style |= {"linewidths": 0.4, "plotnonfinite": True}
        sizes = _FULL_DOT * np.nan_to_num(share)
        dots = axes.scatter(across[~hidden], down[~hidden], sizes[~hidden], change[~hidden], **style)
        axes.scatter(across[hidden], down[hidden], _FULL_DOT / 3, change[hidden], marker="D", **style)
        axes.set_xticks(range(len(chosen)), [legible(markers.features[at]) for at in chosen], rotation=90)
        axes.set_yticks(range(n_clusters), [legible(tables.title(label)) for label in range(n_clusters)])
        axes.set(xlim=(-0.7, max(len(chosen), 1) - 0.3), ylim=(n_clusters - 0.4, -0.6))
        axes.figure.colorbar(dots, label="log2 fold change", pad=0.015).outline.set_visible(False)
        for part in (0.1, 0.5, 1):
            axes.scatter([], [], _FULL_DOT * part, "#a9b1bd", label=f"{part:.0%} non-zero")
        if hidden.any():
            axes.scatter([], [], _FULL_DOT / 3, "#a9b1bd", marker="D", label="share hidden")
        axes.figure.legend(loc="outside upper center", frameon=False, ncols=4)
        return svg(axes)
