"""The classifier and the domain classifier, as functions of the weights that `layout` names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from fedsc.fedcg.extra import needing_extra
from fedsc.fedcg.layout import DOMAIN_GRID, Array, Geometry, Weights, is_trained
from fedsc.fedcg.site import standardised
from fedsc.fedcg.spec import TrainingSpec
from fedsc.federated.values import Ints, Rows

with needing_extra():
    import torch
    from torch import Tensor
    from torch.nn import functional

Role = Literal["teacher", "student"]
_BLOCK_CELLS = 1 << 18


def graph_layer(adjacency: Tensor, values: Tensor, weight: Tensor) -> Tensor:
    """ReLU(A V W). V is domains x rows x columns, and W is shared by the rows."""
    return functional.relu(_mixed(adjacency, values) @ weight)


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
        for layer in range(last):
            x = self._layer(f"shared.{layer}", x)
            if mix is not None:
                own = (mix @ self.domain_values(layer).flatten(1)).view(len(x), 2, -1, *[1] * (x.ndim - 2))
                x = torch.addcmul(own[:, 1], x, 1 + own[:, 0])
            x = functional.relu(x)
        logits = self._layer(f"shared.{last}", x)
        if mix is None:
            return logits
        values = self.domain_values(last).flatten(0, 1)
        each = functional.linear(x, values[:, :-1], values[:, -1]).view(len(x), mix.shape[1], -1)
        return logits + (mix[:, :, None] * each).sum(1)

    def domain_values(self, layer: int) -> Tensor:
        """lambda V, with what the two graph layers add to V."""
        name = f"domain.{layer}"
        values = self.tensors[f"{name}.values"]
        if (adjacency := self.tensors.get(f"adjacency.{layer}")) is not None:
            neck = graph_layer(adjacency, values, self.tensors[f"{name}.down"])
            values = values + _mixed(adjacency, neck) @ self.tensors[f"{name}.up"]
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
    def probabilities(self, rows: Rows, places: Ints) -> tuple[Array, Array]:
        """Of the classes and of the domains. The student's soft choice serves domains that it never saw."""
        classes = [np.empty((0, len(self.spec.classes)), np.float32)]
        domains = [np.empty((0, self.spec.n_domains if self.spec.has_domains else 1), np.float32)]
        for x in self.in_blocks(rows, places):
            mix = None
            if self.spec.has_domains:
                mix = self.domain_logits("student", self.domain_features("student", x)).softmax(1)
            classes.append(self.class_logits(x, mix).softmax(1).cpu().numpy())
            domains.append(np.ones((len(x), 1), np.float32) if mix is None else mix.cpu().numpy())
        return np.concatenate(classes), np.concatenate(domains)

    def _layer(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]
        if self._image is not None and x.ndim == 4:
            if weight.ndim == 4:
                padding = self._image.padding(weight.shape[-1])
                return functional.conv2d(x, weight, bias, self._image.stride, padding)
            if x.shape[2:] != self._image.grid:
                x = functional.adaptive_avg_pool2d(x, self._image.grid)
        return functional.linear(x.flatten(1), weight, bias)


def _mixed(adjacency: Tensor, values: Tensor) -> Tensor:
    return (adjacency @ values.flatten(1)).view_as(values)
