"""The federations that the methods are compared on. True domains are for scoring alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedsc.fedcg.layout import Array
from fedsc.fedcg.styles import deal_styles, faded

#: Each federation's file.
FILES = {
    "mnist": "mnist.npz",
    "mnist-shifted": "mnist.npz",
    "femnist": "femnist.npz",
    "har": "har.npz",
    "office_caltech10": "office_caltech10.npz",
}


@dataclass(frozen=True)
class Federation:
    X: Array
    y: Array
    sites: Array
    #: Which rows belong to sites that take no part in training.
    unseen: Array
    image_shape: tuple[int, ...] | None
    styles: Array | None = None
    #: Rows and labels in a style that no site has.
    new_style: tuple[Array, Array] | None = None


def build(name: str, folder: Path, seed: int) -> Federation:
    rng = np.random.default_rng(seed)
    data = np.load(folder / FILES[name])
    X, y = data["X"], data["y"]
    shape = tuple(data["shape"].tolist()) if "shape" in data else None
    if not name.startswith("mnist"):
        return Federation(X, y, data["site"], _unseen(data["site"], seed, rng), shape)
    chosen = rng.permutation(len(y))[:30_000]
    images, y = X[chosen].reshape(-1, 28, 28).astype(np.float32) / 255, y[chosen]
    rows, sites, styles = deal_styles(images[:25_000], 100, rng)
    unseen = _unseen(sites, seed, rng)
    if name == "mnist-shifted":
        # Each style adds its own number to the digit, so the domains disagree on what an image means.
        return Federation(rows, (y[:25_000] + styles) % 10, sites, unseen, shape, styles)
    return Federation(rows, y[:25_000], sites, unseen, shape, styles, (faded(images[25_000:]), y[25_000:]))


def _unseen(sites: Array, seed: int, rng: np.random.Generator) -> Array:
    """A fifth of the sites. Where there are under five, the seeds take them in turn."""
    names = np.unique(sites)
    return np.isin(
        sites, rng.permutation(names)[: len(names) // 5] if len(names) >= 5 else names[seed % len(names)]
    )
