"""The coordinator's graph: which nodes belong together, by their vectors and by the sites' own links."""

from functools import cached_property

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Sparse
from fedsc.federated import views
from fedsc.federated.default import choice
from fedsc.subspace.affinity import symmetric
from fedsc.subspace.arrays import crosstab, row_shares
from fedsc.subspace.blocks import share_within
from fedsc.subspace.principal import principal_axes
from fedsc.subspace.spectral import spectrum

#: The whitened view brings this many of the strongest axes down to the strength of the next.
WHITENED_AXES = 50
_ATOMS = 6
# The sites' own links weigh this much for each unit of unevenness, up to a cap. Where sites hold few
# classes, links tie together the styles of one class. Where all hold all, they only tie a site to itself.
_LINK_GAIN = 10.0
_MOST_UNEVEN = 0.3
# Links add nothing to a graph whose edges stay within sites anyway: from this share of them, they fade out.
_INBRED_FROM = 0.2
# Where sites are alike, up to this share of a node's edges must lead to other sites.
_ACROSS_SHARE = 0.4
_ALIKE_BELOW = 0.15
# These bound the cost of two rough spectra.
_MOST_GUESSED = 50
_MOST_CLUMPS = 30


class Joining:
    """The views of one set of nodes. How much each counts depends on the number of clusters."""

    def __init__(self, points: Floats, sites: Ints, links: Sparse, rng: Generator) -> None:
        self._sites, self._links = sites, links
        points = points - points.mean(axis=0)
        leading = points @ principal_axes(points, points.shape[1], rng)[0].T
        gram = points @ points.T
        self._grams = gram, views.whitened(gram, leading, WHITENED_AXES)
        self._plain, self._whitened = self._expressed(None)
        self._kernel = views.nearness(points)

    def evidence(self, most: int, rng: Generator) -> Floats:
        """For each K up to `most`. Links by distance speak apart, since their gaps are of another kind."""
        nodes = len(self._sites)
        values = min(most, max(nodes // 3, min(4, nodes - 1))) + 1
        guess = choice.first_guess(spectrum(self._plain, min(values, _MOST_GUESSED), rng))
        graph = self.graph(guess, rng, by_distance=False)[0]
        by_distance = spectrum(self._kernel, min(values, _MOST_CLUMPS), rng)
        return choice.evidence(spectrum(graph, values, rng), by_distance)

    def graph(self, count: int, rng: Generator, *, by_distance: bool = True) -> tuple[Sparse, bool]:
        """The graph to cut into `count` clusters, and whether the whitened view prevails in it."""
        plain, whitened = (
            views.conductance(self._plain, count, rng),
            views.conductance(self._whitened, count, rng),
        )
        whitening, nearness = views.whitened_weight(plain, whitened), 0.0
        if by_distance:
            nearness = views.kernel_weight(min(plain, whitened), views.conductance(self._kernel, count, rng))
        codes = views.blend(self._plain, self._whitened, whitening)

        uneven = (1 - nearness) * _unevenness(spectrum(codes, count, rng).cut(count, rng), self._sites, rng)
        if uneven < _ALIKE_BELOW and self._sites.max() > 0 and nearness < 1:
            across = views.blend(*self._across, whitening)
            codes = views.blend(codes, across, _ACROSS_SHARE * (1 - uneven / _ALIKE_BELOW))
        fading = np.clip(2 - share_within(self._plain, self._sites) / _INBRED_FROM, 0, 1)
        linking = _LINK_GAIN * min(uneven, _MOST_UNEVEN) * fading
        return symmetric(views.blend(codes, self._kernel, nearness) + linking * self._links), whitening > 0.5

    @cached_property
    def _across(self) -> tuple[Sparse, Sparse]:
        ends = [np.searchsorted(self._sites, self._sites, side) for side in ("left", "right")]
        return self._expressed(np.column_stack(ends))

    def _expressed(self, barred: Ints | None) -> tuple[Sparse, Sparse]:
        plain, whitened = (row_shares(views.expression(gram, "ssc", _ATOMS, barred)) for gram in self._grams)
        return plain, whitened


def _unevenness(labels: Ints, sites: Ints, rng: Generator) -> float:
    """Roughly, the share of the clusters that a site lacks, beyond what chance would leave out."""

    def overlap(labels: Ints) -> float:
        joint = crosstab(labels, sites) / len(sites)
        return float(np.sqrt(joint * np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum() ** 2)

    return max(
        0.0, 1 - overlap(labels) / float(np.mean([overlap(rng.permutation(labels)) for _ in range(5)]))
    )
