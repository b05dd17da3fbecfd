"""Which counts to hide: the small ones, and complements, so that known totals do not give them back."""

import numpy as np

from fedsc.arrays import Ints, Mask


def is_small(counts: Ints, least: int) -> Mask:
    """A count of zero describes nobody, and is shown."""
    return (counts > 0) & (counts < least)


def hidden_in_lines(counts: Ints, hidden: Mask, least: int) -> Mask:
    """Hide more, until no line has one hidden count alone, or hidden counts that sum to a small one.

    The smallest counts go first. A zero goes only if a count would otherwise be hidden alone.
    """
    hidden, lines = hidden.copy(), np.arange(len(counts))
    while len(lines):
        own, covered = counts[lines], hidden[lines]
        alone, little = covered.sum(axis=1) == 1, is_small((own * covered).sum(axis=1), least)
        usable = ~covered & ((alone[:, None]) | (little[:, None] & (own > 0)))
        cost = np.where(usable, np.where(own > 0, own, np.finfo(float).max), np.inf)
        going = usable.any(axis=1)
        lines = lines[going]
        hidden[lines, cost[going].argmin(axis=1)] = True
    return hidden


def hidden_in_table(counts: Ints, hidden: Mask, least: int) -> Mask:
    """Hide the small counts too, and enough others that the totals of rows and columns solve none.

    A hidden cell can vary exactly if it lies on a cycle of hidden cells, in the graph that has rows and
    columns as nodes and cells as edges. Each is given the cheapest cycle (Cox, JASA 1995).
    """
    hidden = hidden | is_small(counts, least)
    while True:
        before = hidden.copy()
        for row, column in np.argwhere(before).tolist():
            _close_cycle(counts, hidden, row, column)
        hidden = hidden_in_lines(counts, hidden, least)
        hidden = hidden_in_lines(counts.T, hidden.T, least).T
        if (hidden == before).all():
            return hidden


def _close_cycle(counts: Ints, hidden: Mask, row: int, column: int) -> None:
    from scipy.sparse.csgraph import dijkstra

    height, width = counts.shape
    # A hidden cell is next to free, and a small count cheaper than a large. A zero can only grow, and
    # so protects less: it is the last resort.
    cost = np.where(hidden, 1e-9, np.where(counts > 0, 1 + counts / max(1, counts.sum()), 2 * counts.size))
    cost[row, column] = 0
    graph = np.zeros((height + width,) * 2)
    graph[:height, height:] = cost * 1e6
    _, previous = dijkstra(graph, directed=False, indices=row, return_predecessors=True)
    node = height + column
    while previous[node] >= 0:
        ends = sorted((node, int(previous[node])))
        hidden[ends[0], ends[1] - height] = True
        node = int(previous[node])
