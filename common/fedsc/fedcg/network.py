"""The classifier and the domain classifier, as functions of the weights that `layout` names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from fedsc.arrays import Ints, Rows
from fedsc.fedcg.extra import needing_extra
from fedsc.fedcg.layout import DOMAIN_GRID, Array, Geometry, Weights, is_trained
from fedsc.fedcg.site import standardised
from fedsc.fedcg.spec import TrainingSpec

with needing_extra():
    import torch
    from torch import Tensor
    from torch.nn import functional

Role = Literal["teacher", "student"]
_BLOCK_CELLS = 1 << 18
# A small change of the warp moves every pixel, so it learns more slowly than the layers.
_WARP_SCALE = 0.15
_MIX_ITERATIONS = 10


def graph_layer(adjacency: Tensor, values: Tensor, weight: Tensor) -> Tensor:
    """ReLU(A V W). V is domains x rows x columns, and W is shared by the rows."""
    return functional.relu(_mixed(adjacency, values) @ weight)


def site_prior(logits: Tensor) -> Tensor:
    """The log of each domain's share among one site's rows, by expectation-maximisation.

    A row that looks like either of two domains is likelier to be of the one that its site is full of.
    """
    shares = torch.full_like(logits[0], 1 / logits.shape[1])
    for _ in range(_MIX_ITERATIONS):
        shares = ((logits + shares.log()).softmax(1).sum(0) + 1) / sum(logits.shape)
    return shares.log()


@contextmanager
def one_thread() -> Iterator[None]:
    """The number of threads would change the last bits, and networks this small gain nothing from more."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Network:
    """A private copy of the weights, on the GPU if there is one."""

    def __init__(self, spec: TrainingSpec, weights: Weights) -> None:
        self.spec = spec
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.tensors = {
            name: torch.tensor(array, device=self.device, requires_grad=is_trained(name))
            for name, array in sorted(weights.items())
            if not name.startswith("input.")
        }
        self._weights = weights
        self._image = None if spec.image_shape is None else Geometry.of(spec.image_shape)

    def inputs(self, rows: Rows) -> Tensor:
        x = torch.tensor(standardised(rows, self._weights), device=self.device)
        if self._image is None:
            return x
        return x.reshape(-1, self._image.height, self._image.width, self._image.channels).permute(0, 3, 1, 2)

    def in_blocks(self, rows: Rows, places: Ints) -> Iterator[Tensor]:
        size = max(1, _BLOCK_CELLS // self.spec.n_features)
        return (self.inputs(rows[places[start : start + size]]) for start in range(0, len(places), size))

    def class_logits(self, x: Tensor, mix: Tensor | None) -> Tensor:
        """Each layer is f_shared(z) + lambda * sum_d mix_d f_d(z). `mix` is rows x domains."""
        last = 2 if self._image is None else 3
        if mix is not None and "domain.warp.values" in self.tensors:
            x = self._warped(x, mix)
        for layer in range(last):
            x = functional.relu(self._residual_layer(layer, x, mix))
        return self._residual_layer(last, x, mix)

    def domain_values(self, layer: int | str) -> Tensor:
        """lambda V, after the two graph layers. The paper puts their output in place of V; we add it to V."""
        name = f"domain.{layer}"
        values = self.tensors[f"{name}.values"]
        if (adjacency := self.tensors.get(f"adjacency.{layer}")) is not None:
            neck, up = (
                graph_layer(adjacency, values, self.tensors[f"{name}.down"]),
                self.tensors[f"{name}.up"],
            )
            if self.spec.method == "fedcg-paper":
                values = graph_layer(adjacency, neck, up)
            else:
                values = values + _mixed(adjacency, neck) @ up
        return self.tensors[f"{name}.lambda"] * values

    def domain_features(self, role: Role, x: Tensor) -> Tensor:
        x = functional.relu(self._layer(f"{role}.0", x))
        if self._image is not None:
            x = functional.relu(self._layer(f"{role}.1", x))
            x = functional.adaptive_avg_pool2d(x, DOMAIN_GRID).flatten(1)
        return (x - self.tensors["hidden.shift"]) * self.tensors["hidden.gain"]

    def domain_logits(self, role: Role, features: Tensor) -> Tensor:
        return self._layer(f"{role}.head", features)

    @torch.no_grad()
    def probabilities(self, rows: Rows, places: Ints, *, one_site: bool = False) -> tuple[Array, Array]:
        """Of the classes and of the domains. The student's soft choice serves domains that it never saw."""
        if not len(places):
            return np.empty((0, len(self.spec.classes))), np.empty((0, self.spec.n_domains))
        if not self.spec.has_domains:
            logits = [self.class_logits(x, None) for x in self.in_blocks(rows, places)]
            return _softmax(torch.cat(logits)), np.ones((len(places), 1))
        features = (self.domain_features("student", x) for x in self.in_blocks(rows, places))
        parts = [self.domain_logits("student", block) for block in features]
        prior = site_prior(torch.cat(parts)) if one_site else 0
        pairs = zip(self.in_blocks(rows, places), parts, strict=True)
        logits = [self.class_logits(x, (part + prior).softmax(1)) for x, part in pairs]
        return _softmax(torch.cat(logits)), _softmax(torch.cat(parts) + prior)

    def _warped(self, x: Tensor, mix: Tensor) -> Tensor:
        change = _WARP_SCALE * (mix @ self.domain_values("warp").flatten(1)).view(-1, 2, 3)
        maps = torch.eye(2, 3, device=self.device) + change
        grid = functional.affine_grid(maps, list(x.shape), align_corners=False)
        return functional.grid_sample(x, grid, padding_mode="border", align_corners=False)

    def _residual_layer(self, layer: int, x: Tensor, mix: Tensor | None) -> Tensor:
        shared = self._layer(f"shared.{layer}", x)
        if mix is None or f"domain.{layer}.values" not in self.tensors:
            return shared
        values = self.domain_values(layer)
        if self.spec.method == "fedcg-paper":
            each = x @ values[:, :, :-1].mT + values[:, None, :, -1]
            return shared + (mix.T[:, :, None] * each).sum(0)
        gain, bias = (mix @ values.flatten(1)).view(len(x), 2, -1, *[1] * (shared.ndim - 2)).unbind(1)
        return torch.addcmul(bias, shared, 1 + gain)

    def _layer(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]
        if self._image is not None and x.ndim == 4:
            if weight.ndim == 4:
                padding = self._image.padding(weight.shape[-1])
                return functional.conv2d(x, weight, bias, self._image.stride, padding)
            if x.shape[2:] != self._image.grid:
                x = functional.adaptive_avg_pool2d(x, self._image.grid)
        return functional.linear(x.flatten(1), weight, bias)


def _softmax(logits: Tensor) -> Array:
    return logits.double().softmax(1).cpu().numpy()


def _mixed(adjacency: Tensor, values: Tensor) -> Tensor:
    return (adjacency @ values.flatten(1)).view_as(values)
