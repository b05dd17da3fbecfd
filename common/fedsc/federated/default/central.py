"""The default method at the coordinator."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Mask
from fedsc.federated.default import angles, choice, flats, misfits
from fedsc.federated.default.cuts import cut
from fedsc.federated.default.joining import WHITENED_AXES, Joiner
from fedsc.federated.default.layout import Layout, lay_out
from fedsc.federated.default.scales import has_categories, table_variance
from fedsc.federated.grouping import MOST_CLUSTERS, Grouping, chosen
from fedsc.federated.quality import structure
from fedsc.federated.uploads import Uploads
from fedsc.federated.values import Geometry

# When K is given, evidence is still gathered up to twice that, or this many.
_FEWEST_WEIGHED = 30
# Among this many nodes of one blob, any direction may be chance.
_CHANCE_NODES = 6
_LINKED = (
    "Each site holds few of the clusters, so the links between a site's own local clusters were followed."
)
_BY_MEANS = "The table has categories, so its clusters were cut by k-means, and not along a graph."
_WHITENED = "The strongest axes were whitened, since they vary more within clusters than between them."


@dataclass(frozen=True, eq=False)
class _Weighed:
    layout: Layout
    joiner: Joiner
    evidence: Floats


def group(uploads: Uploads, count: int | None, rng: Generator) -> Grouping:
    """Lay the local clusters out on one scale, join them in graphs, and cut those."""
    most = max(2 * count, _FEWEST_WEIGHED) if count else MOST_CLUSTERS
    if flats.prevail(uploads):
        return flats.group(uploads, count, rng)
    if uploads.geometry == Geometry.MEETING:
        return angles.group_meeting(uploads, count, most, rng)
    if uploads.geometry == Geometry.MIRRORED and (found := angles.group_mirrored(uploads, count, most, rng)):
        return found

    by_means = has_categories(uploads)
    weigh = partial(choice.evidence_by_means, table_variance(uploads)) if by_means else choice.evidence_for

    def weighed(heeded: Mask) -> _Weighed:
        layout = lay_out(uploads, heeded, count, rng)
        joiner = Joiner(layout.nodes, rng)
        return _Weighed(layout, joiner, weigh(joiner, choice.most_clusters(most, len(layout.sites)), rng))

    odd = misfits.in_other_units(uploads)
    odd &= np.count_nonzero(~odd[uploads.sites]) >= (count or 1)
    used = weighed(~odd)
    far = misfits.far_from_others(uploads, used.layout, rng)
    if far.any() and np.count_nonzero(~(odd | far)[uploads.sites]) >= (count or 1):
        # A site with classes of its own looks the same. It stays in if they make up the K that is wanted.
        without = weighed(~(odd | far))
        if count is not None and not chosen(without.evidence) < count == chosen(used.evidence):
            used = without
    found = _grouping(used, count or chosen(used.evidence), rng, by_means=by_means)
    return replace(found, misfits=tuple(np.flatnonzero(odd | far)))


def _grouping(weighed: _Weighed, count: int, rng: Generator, *, by_means: bool) -> Grouping:
    layout, joining = weighed.layout, weighed.joiner.joining(count, rng)
    found = cut(joining, count, rng, by_means=by_means)
    steps = {_WHITENED: joining.whitened, _LINKED: found.linked, _BY_MEANS: by_means}
    return Grouping(
        space=layout.space,
        nodes=layout.nodes.of_cluster,
        labels=found.labels,
        graph=found.graph,
        regroup=found.regroup,
        quality=structure(layout.nodes.points, count, rng, affine=True),
        evidence=weighed.evidence,
        scale=layout.scale,
        offsets=layout.offsets,
        whitened_axes=WHITENED_AXES if joining.whitened else None,
        chance=0 if found.linked else (_CHANCE_NODES * count / len(found.labels)) ** 2,
        choices=(*layout.words, *(words for words, taken in steps.items() if taken)),
    )
