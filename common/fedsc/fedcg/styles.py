"""Images in hidden styles, dealt unevenly over sites, for the demo and the benchmark."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from fedsc.fedcg.layout import Array

#: Each takes square images (count x side x side) with values from 0 to 1.
STYLES: dict[str, Callable[[Array, Generator], Array]] = {
    "plain": lambda images, _: images,
    "rotated": lambda images, _: np.rot90(images, axes=(1, 2)),
    "inverted": lambda images, _: 1 - images,
    "noisy": lambda images, rng: np.clip(images + rng.normal(0, 0.35, images.shape), 0, 1),
}
# Of the Dirichlet distribution. At 0.5, a site's main style has about three fifths of its rows.
_CONCENTRATION = 0.5


def deal_styles(images: Array, n_sites: int, rng: Generator) -> tuple[Array, Array, Array]:
    """Rows of restyled pixels, each row's site, and each row's place in STYLES."""
    sites = np.arange(len(images)) % n_sites
    mixes = rng.dirichlet([_CONCENTRATION] * len(STYLES), n_sites)
    styles = rng.multinomial(1, mixes[sites]).argmax(axis=1)
    styled = np.empty(images.shape, np.float32)
    for index, style in enumerate(STYLES.values()):
        styled[styles == index] = style(images[styles == index], rng)
    return styled.reshape(len(images), -1), sites, styles


def faded(images: Array) -> Array:
    """Rows in a fifth style, which no site has: blurred, on a grey ground."""
    blurred: Array = gaussian_filter(images, images.shape[1] / 28, axes=(1, 2))
    return (0.2 + 0.8 * blurred).reshape(len(images), -1).astype(np.float32)
