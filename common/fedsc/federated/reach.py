"""Telling rows that fit no cluster, by how far a site's own rows lie from theirs."""

import numpy as np

from fedsc.arrays import Floats, Ints, Mask, Rows
from fedsc.federated.rows import product
from fedsc.federated.values import GlobalModel
from fedsc.subspace.arrays import members, squared_lengths

# A cluster reaches this many deviations past its typical row. More call fewer rows unknown, rightly or not.
_DEVIATIONS = 3.0
# A cluster's own rows count as much as all of the site's once there are this many.
_FEWEST_ROWS = 10


def remoteness(model: GlobalModel, points: Rows, left: Floats, labels: Ints) -> Floats:
    """Rows x 2: squared distances from the cluster's subspace and from its centre.

    The second covers all features. A new class often differs along axes that the job had no use for.
    """
    own = np.arange(len(labels)), labels
    along = product(points, model.centres.T)[own]
    if not model.means.any():
        along = np.abs(along)
    centre = squared_lengths(points) + squared_lengths(model.centres)[labels] - 2 * along
    return np.column_stack([left[own], centre]).clip(min=1e-6)


def reach_of(remote: Floats, labels: Ints, count: int) -> Floats | None:
    """Clusters x 2, from the remoteness of a site's rows. None if they are too few to tell."""
    if len(labels) < _FEWEST_ROWS:
        return None
    logs = np.log(remote)
    sizes = np.bincount(labels, minlength=count)[:, None]
    typical = np.array(
        [np.median(logs[own], axis=0) if len(own) else (0, 0) for own in members(labels, count)]
    )
    typical = (sizes * typical + np.median(logs, axis=0)) / (sizes + 1)
    # Only the far side matters, and it is the longer one.
    spread = np.quantile(logs - typical[labels], 0.84, axis=0)
    doubt = np.sqrt(1 + _FEWEST_ROWS / (sizes + 1))
    return np.asarray(np.exp(typical + _DEVIATIONS * spread * doubt + 1e-3), np.float32)


def misfit(remote: Floats, reach: Floats) -> Mask:
    return np.asarray((remote > reach).any(axis=1))
