"""What an operator should know about a result that rests on noised summaries."""

from collections.abc import Iterable

import numpy as np

from fedsc.federated.values import SiteSummary

# Where a typical site has fewer rows than this many deviations of noise, accuracy falls steeply.
_LEAST_ROWS_PER_DEVIATION = 60

DROWNED = (
    "The sites are small for this epsilon, and noise may outweigh their clusters. "
    "Do not rely on these labels. Use more rows a site, or a larger epsilon."
)


def noise_warnings(summaries: Iterable[SiteSummary]) -> tuple[str, ...]:
    sizes = [
        summary.sizes.sum() / summary.noise for summary in summaries if summary.noise and summary.n_clusters
    ]
    return (DROWNED,) if sizes and np.median(sizes) < _LEAST_ROWS_PER_DEVIATION else ()
