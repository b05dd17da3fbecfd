"""What an operator should know about a result that rests on noised summaries."""

from collections.abc import Iterable

import numpy as np

from fedsc.federated.values import SiteSummary

# Where a typical local cluster has fewer rows than this many deviations of noise, accuracy falls steeply.
_LEAST_ROWS_PER_DEVIATION = 5

DROWNED = (
    "The sites are too small for this epsilon: noise outweighs their local clusters. "
    "Do not rely on these labels. Use more rows a site, or a larger epsilon."
)


def noise_warnings(summaries: Iterable[SiteSummary]) -> tuple[str, ...]:
    sizes = [
        size / summary.noise for summary in summaries if summary.noise for size in summary.sizes.tolist()
    ]
    return (DROWNED,) if sizes and np.median(sizes) < _LEAST_ROWS_PER_DEVIATION else ()
