"""Choosing where the nodes lie: on which scale, and with which site effects removed."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints, Mask
from fedsc.federated.default.nodes import Nodes, gather
from fedsc.federated.default.offsets import candidate_offsets, mismatch
from fedsc.federated.default.scales import scales
from fedsc.federated.grouping import Scale, Space, space_of
from fedsc.federated.uploads import Uploads

# A correction counts if it leaves this share of the sites' mismatch. Any correction lowers it a little.
_WORTHWHILE = 0.89


@dataclass(frozen=True, eq=False)
class Layout:
    scale: Scale
    space: Space
    nodes: Nodes
    #: Sites x axes. They have been taken off the nodes' points.
    offsets: Floats | None = None

    @property
    def sites(self) -> Ints:
        """The site of each node, numbered with no gap."""
        return np.unique(self.nodes.sites, return_inverse=True)[1]

    @property
    def words(self) -> tuple[str, ...]:
        if self.offsets is not None:
            return (
                self.scale.words,
                "Each site's offset was removed, which brought the sites' clusters together.",
            )
        if self.scale.site_scales or not self.sites.any():
            return (self.scale.words,)
        return (
            self.scale.words,
            "No site effect was removed, since that brought the sites' clusters no closer.",
        )


def lay_out(uploads: Uploads, heeded: Mask, count: int | None, rng: Generator) -> Layout:
    """The plainest layout, unless another brings the `heeded` sites clearly closer together."""
    plain, *others = (_on_scale(uploads, scale, heeded, count or 1, rng) for scale in scales(uploads, heeded))
    if not plain.sites.any():
        return plain
    for shifts in candidate_offsets(plain.nodes.points, plain.sites, rng):
        offsets = np.zeros((len(uploads.names), shifts.shape[1]), np.float32)
        offsets[np.unique(plain.nodes.sites)] = shifts
        nodes = replace(plain.nodes, points=plain.nodes.points - shifts[plain.sites])
        others.append(replace(plain, nodes=nodes, offsets=offsets))
    before, *after = (mismatch(each.nodes.points, each.sites, rng) for each in (plain, *others))
    return others[int(np.argmin(after))] if min(after) < _WORTHWHILE * before else plain


def _on_scale(uploads: Uploads, scale: Scale, heeded: Mask, count: int, rng: Generator) -> Layout:
    vectors = scale.vectors if heeded.all() else scale.vectors[heeded[uploads.sites]]
    space = space_of(vectors, rng, affine=True, weights=scale.weights)
    return Layout(scale, space, gather(uploads, space.coordinates(scale.vectors), heeded, count, rng))
