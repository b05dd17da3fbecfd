import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the fedcg extra")

import torch

from fedsc.fedcg.graph import adjacency
from fedsc.fedcg.layout import first_weights, parameter_count
from fedsc.fedcg.network import Network, graph_layer, site_prior
from fedsc.fedcg.spec import TrainingSpec


def spec_of(image_shape=None, **options):
    size = 6 if image_shape is None else int(np.prod(image_shape))
    return TrainingSpec(classes=("a", "b", "c"), n_features=size, image_shape=image_shape, **options)


def test_adjacency_of_a_3_4_5_triangle():
    # Row 0 has nearness 1/3 and 1/4, which share out its half as 4 : 3.
    expected = [[1 / 2, 4 / 14, 3 / 14], [5 / 16, 1 / 2, 3 / 16], [5 / 18, 4 / 18, 1 / 2]]
    np.testing.assert_allclose(adjacency(np.array([[0, 0], [3, 0], [0, 4]])), expected)


def test_adjacency_of_twins_and_of_a_lone_domain():
    twins = adjacency(np.array([[1.0], [1.0], [5.0]]))
    np.testing.assert_allclose(twins, [[0.5, 0.5, 0], [0.5, 0.5, 0], [0.25, 0.25, 0.5]], atol=1e-9)
    assert adjacency(np.ones((1, 3))).tolist() == [[1]]


def test_graph_layer_by_hand():
    A = torch.tensor([[0.5, 0.5], [0.25, 0.75]])
    V = torch.tensor([[[2.0, 0.0]], [[-2.0, 4.0]]])
    W = torch.tensor([[1.0, 3.0], [-1.0, 2.0]])
    # A V = [[0, 2], [-1, 3]], and A V W = [[-2, 4], [-4, 3]].
    assert graph_layer(A, V, W).tolist() == [[[0, 4]], [[0, 3]]]


@pytest.mark.parametrize("method", ["fedcg", "fedcg-paper"])
def test_the_last_layer_adds_lambda_times_the_mix_of_the_domains(method):
    spec, rng = spec_of(method=method, n_domains=2, width=8), np.random.default_rng(0)
    w = first_weights(spec)
    for name in w:
        if name.endswith(".values"):
            w[name] = np.float32(name == "domain.2.values") * rng.normal(size=w[name].shape).astype("f4")
    A = w["adjacency.2"] = np.array([[0.5, 0.5], [0.2, 0.8]], "f4")
    x, mix = rng.normal(size=6).astype("f4"), np.array([0.3, 0.7], "f4")

    z = np.maximum(w["shared.1.weight"] @ np.maximum(w["shared.0.weight"] @ x, 0), 0)
    shared, V = w["shared.2.weight"] @ z, w["domain.2.values"]
    neck = np.maximum(np.tensordot(A, V, 1) @ w["domain.2.down"], 0)
    graph = np.tensordot(A, neck, 1) @ w["domain.2.up"]
    if method == "fedcg":
        each = [gain * shared + bias for gain, bias in V + graph]
    else:
        each = np.maximum(graph, 0) @ np.append(z, 1)
    found = Network(spec, w).class_logits(torch.tensor(x[None]), torch.tensor(mix[None]))
    np.testing.assert_allclose(found.detach()[0], shared + w["domain.2.lambda"] * (mix @ each), atol=1e-5)


@pytest.mark.parametrize("image_shape", [None, (20, 20)])
@pytest.mark.parametrize("method", ["fedcg", "fedcg-no-graph", "fedcg-paper"])
def test_gradients_reach_lambda_w_and_every_domain(method, image_shape):
    spec = spec_of(image_shape, method=method)
    network = Network(spec, first_weights(spec))
    x = network.inputs(np.random.default_rng(0).normal(size=(8, spec.n_features)))
    logits = network.class_logits(x, torch.eye(4).repeat(2, 1))
    torch.nn.functional.cross_entropy(logits, torch.arange(8) % 3).backward()
    own = {name: tensor.grad for name, tensor in network.tensors.items() if name.startswith("domain.")}
    kinds = {"values", "lambda"} | (set() if method == "fedcg-no-graph" else {"down", "up"})
    assert {name.split(".")[2] for name in own} == kinds
    for name, gradient in own.items():
        assert all(part.any() for part in (gradient if name.endswith("values") else [gradient])), name


def test_only_the_graph_lets_a_row_teach_another_domain():
    reached = {}
    for method in ("fedcg", "fedcg-no-graph"):
        spec = spec_of(method=method, n_domains=2)
        weights = first_weights(spec)
        weights |= {name: np.full((2, 2), 0.5, "f4") for name in weights if name.startswith("adjacency.")}
        network = Network(spec, weights)
        network.class_logits(torch.ones(1, 6), torch.tensor([[1.0, 0.0]])).square().sum().backward()
        reached[method] = bool(network.tensors["domain.1.values"].grad[1].any())
    assert reached == {"fedcg": True, "fedcg-no-graph": False}


@pytest.mark.parametrize("image_shape", [(1, 1), (8, 8), (3, 40), (20, 21), (64, 48, 3)])
def test_images_of_any_shape(image_shape):
    spec = spec_of(image_shape, width=8)
    classes, domains = Network(spec, first_weights(spec)).probabilities(
        np.ones((2, spec.n_features)), np.arange(2)
    )
    assert (classes.shape, domains.shape) == ((2, 3), (2, 4))
    np.testing.assert_allclose(classes.sum(axis=1), 1)


@pytest.mark.parametrize("image_shape", [None, (28, 28)])
def test_the_wide_baseline_has_as_many_parameters_as_fedcg(image_shape):
    plain, fedcg, wide = (
        parameter_count(spec_of(image_shape, method=m)) for m in ("fedavg", "fedcg", "fedavg-wide")
    )
    assert plain < fedcg <= wide < 1.06 * fedcg


def test_a_sites_prior_is_its_mix_of_domains():
    logits = torch.tensor([[20.0, 0.0]] * 89 + [[0.0, 20.0]] * 9)
    np.testing.assert_allclose(site_prior(logits).exp(), [0.9, 0.1], rtol=1e-4)
