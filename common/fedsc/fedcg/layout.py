"""The names, shapes and first values of a job's weights.

input.shift, input.gain       standardise a row
shared.N.weight, .bias        layer N of the classifier
domain.N.values               V: each domain's parameters for layer N, or for the warp of an image
domain.N.lambda               how much of them is added
domain.N.down, .up            W: the two layers of the graph network
adjacency.N                   A: set by the coordinator
student.N.*, student.head.*   the domain classifier; teacher.* is an earlier copy
hidden.shift, hidden.gain     standardise what the domain classifier's head sees
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedsc.fedcg.spec import TrainingSpec

Array: TypeAlias = NDArray[Any]
Weights: TypeAlias = Mapping[str, Array]
Shapes: TypeAlias = dict[str, tuple[int, ...]]

#: The domain classifier pools to this grid. One cell cannot tell a turned image from an upright one.
DOMAIN_GRID = 3
_DOMAIN_CHANNELS = (8, 16)
_DOMAIN_UNITS = 64
_BOTTLENECK = 16
# The larger lambda starts, the faster the domains' parameters move beside the shared ones.
_FIRST_LAMBDA = 2.0


@dataclass(frozen=True)
class Geometry:
    """How the two convolutions walk over an image."""

    height: int
    width: int
    channels: int

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> "Geometry":
        return cls(shape[0], shape[1], math.prod(shape[2:]))

    @property
    def stride(self) -> int:
        return 2 if min(self.height, self.width) >= 20 else 1

    def padding(self, kernel: int) -> int:
        return kernel // 2 - (self.stride - 1)

    @property
    def grid(self) -> tuple[int, int]:
        """The map that the dense layer sees. Large images are pooled down to it."""

        def side(size: int) -> int:
            for kernel in (5, 3):
                size = (size + 2 * self.padding(kernel) - kernel) // self.stride + 1
            return min(size, 8)

        return side(self.height), side(self.width)


def is_trained(name: str) -> bool:
    return name.startswith(("shared.", "domain.", "student."))


def parameter_count(spec: TrainingSpec) -> int:
    """All that sites train: the classifier, the domains, the graph network and the student."""
    return _count(weight_shapes(spec))


def weight_shapes(spec: TrainingSpec) -> Shapes:
    return _shapes(spec, _equal_width(spec) if spec.method == "fedavg-wide" else spec.width)


def first_weights(spec: TrainingSpec) -> dict[str, Array]:
    """Each has a stream of its own, so that methods start alike in the weights that they share."""
    weights = {}
    for name, shape in weight_shapes(spec).items():
        rng = np.random.default_rng([spec.seed, *name.replace("teacher.", "student.").encode()])
        weights[name] = _first_value(name, shape, rng).astype(weight_type(name))
    last = max(name for name in weights if name.startswith("shared.") and name.endswith(".weight"))
    weights[last] *= 0.3  # so that the first predictions are nearly even
    return weights


def weight_type(name: str) -> type[np.floating[Any]]:
    # Raw features may be far outside the range of float32.
    return np.float64 if name.startswith("input.") else np.float32


def _first_value(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    if name.startswith("adjacency."):
        return np.eye(shape[0])
    match name.rpartition(".")[2]:
        case "weight":
            return rng.normal(0, math.sqrt(2 / math.prod(shape[1:])), shape)
        case "values":
            return rng.normal(0, 0.01 / math.sqrt(shape[-1]), shape)
        case "down" | "up":
            return rng.normal(0, 1 / math.sqrt(max(shape)), shape)
        case "lambda":
            return np.full(shape, _FIRST_LAMBDA)
        case "gain":
            return np.ones(shape)
    return np.zeros(shape)


def _shapes(spec: TrainingSpec, width: int) -> Shapes:
    layers: list[tuple[int, ...]]
    student: list[tuple[int, ...]]
    if spec.image_shape is None:
        layers = [(width, spec.n_features), (width, width)]
        student, hidden = [(_DOMAIN_UNITS, spec.n_features)], _DOMAIN_UNITS
    else:
        image, first, second = Geometry.of(spec.image_shape), round(width / 8), round(width / 4)
        layers = [
            (first, image.channels, 5, 5),
            (second, first, 3, 3),
            (width, second * math.prod(image.grid)),
        ]
        first, second = _DOMAIN_CHANNELS
        student, hidden = [(first, image.channels, 3, 3), (second, first, 3, 3)], second * DOMAIN_GRID**2
    layers.append((len(spec.classes), width))

    shapes: Shapes = dict.fromkeys(("input.shift", "input.gain"), (spec.n_features,))
    for index, shape in enumerate(layers):
        shapes |= _layer(f"shared.{index}", shape)
    if not spec.has_domains:
        return shapes

    own: dict[int | str, tuple[int, int]]
    if spec.method == "fedcg-paper":  # a whole last layer
        own = {len(layers) - 1: (len(spec.classes), width + 1)}
    else:  # a gain and a bias for each unit of every layer, and an affine map of the image
        own = {index: (2, shape[0]) for index, shape in enumerate(layers)}
        if spec.image_shape is not None:
            own["warp"] = (1, 6)
    for layer, (rows, columns) in own.items():
        shapes[f"domain.{layer}.values"] = (spec.n_domains, rows, columns)
        shapes[f"domain.{layer}.lambda"] = (1,)
        if spec.method != "fedcg-no-graph":
            neck = max(columns // _BOTTLENECK, 4)
            shapes[f"domain.{layer}.down"] = (columns, neck)
            shapes[f"domain.{layer}.up"] = (neck, columns)
            shapes[f"adjacency.{layer}"] = (spec.n_domains, spec.n_domains)
    for role in ("student", "teacher"):
        for index, shape in enumerate(student):
            shapes |= _layer(f"{role}.{index}", shape)
        shapes |= _layer(f"{role}.head", (spec.n_domains, hidden))
    return shapes | dict.fromkeys(("hidden.shift", "hidden.gain"), (hidden,))


def _layer(name: str, shape: tuple[int, ...]) -> Shapes:
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _count(shapes: Shapes) -> int:
    return sum(math.prod(shape) for name, shape in shapes.items() if is_trained(name))


@lru_cache(maxsize=8)
def _equal_width(spec: TrainingSpec) -> int:
    """The least width at which the plain network has as many parameters as FedCG."""
    target = parameter_count(spec.model_copy(update={"method": "fedcg"}))
    width = spec.width
    while _count(_shapes(spec, width)) < target:
        width += 1
    return width
