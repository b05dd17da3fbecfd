"""The coordinator's graphs: which nodes belong together, by their vectors and by the sites' own links."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Sparse
from fedsc.federated import views
from fedsc.federated.default.nodes import Nodes
from fedsc.federated.grouping import AXES, LEADING_AXES
from fedsc.subspace.affinity import symmetric
from fedsc.subspace.arrays import crosstab, row_shares, unit
from fedsc.subspace.blocks import share_within
from fedsc.subspace.principal import principal_scores
from fedsc.subspace.spectral import spectrum

#: The whitened view brings this many of the strongest axes down to the strength of the next.
WHITENED_AXES = 50
# Where sites hold few classes, their links tie together the styles of one class, and weigh this much.
_LINK_WEIGHT = 3
# That is so if a site lacks this share of the clusters, and yet most edges lead to other sites.
_UNEVEN, _INBRED = 0.15, 0.3


@dataclass(frozen=True, eq=False)
class Joining:
    """Views of one set of nodes. Each graph is symmetric, and each node gives it one unit of weight."""

    #: Principal coordinates.
    leading: Floats
    #: Self-expression by any nodes, and by other sites' nodes alone.
    expression: Sparse
    across: Sparse
    #: Nearness in position, and in direction from the centre.
    position: Sparse
    direction: Sparse
    #: Self-expression plus the sites' links, where those are worth following.
    linked: Sparse | None
    whitened: bool

    @property
    def views(self) -> tuple[Sparse, ...]:
        return self.expression, self.across, self.position, self.direction


class Joiner:
    """Does the costly part once. Whether whitening helps depends on the number of clusters."""

    def __init__(self, nodes: Nodes, rng: Generator) -> None:
        points, self._nodes = principal_scores(nodes.points, AXES, rng), nodes
        self.leading = points[:, :LEADING_AXES]
        self._near = [symmetric(views.nearness(each)) for each in (self.leading, unit(self.leading))]
        self._points = points, views.whitened(points, WHITENED_AXES)
        self._codes = [row_shares(views.expression(each, "ssc")) for each in self._points]
        self._across: dict[bool, Sparse] = {}

    def _by_other_sites(self, whitened: bool) -> Sparse:
        sites = self._nodes.sites
        if sites[0] == sites[-1]:
            return self._codes[whitened]
        if whitened not in self._across:
            own = np.column_stack([np.searchsorted(sites, sites, side) for side in ("left", "right")])
            self._across[whitened] = row_shares(views.expression(self._points[whitened], "ssc", barred=own))
        return self._across[whitened]

    def joining(self, count: int, rng: Generator) -> Joining:
        whitened, sites = views.whitening_helps(self._codes[0], self._codes[1], count, rng), self._nodes.sites
        expression, across = symmetric(self._codes[whitened]), symmetric(self._by_other_sites(whitened))
        linked = None
        if share_within(expression, sites) < _INBRED:
            labels = spectrum(expression, count, rng).cut(count, rng)
            if _overlap(labels, sites) < (1 - _UNEVEN) * _overlap(rng.permutation(labels), sites):
                linked = expression + _LINK_WEIGHT * symmetric(self._nodes.links)
        return Joining(self.leading, expression, across, self._near[0], self._near[1], linked, whitened)


def _overlap(labels: Ints, sites: Ints) -> float:
    """Roughly, the share of the clusters that a site holds (Bhattacharyya's coefficient, squared)."""
    joint = crosstab(labels, sites) / len(sites)
    return float(np.sqrt(joint * np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum() ** 2)
