import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from fedsc.subspace.arrays import group_means
from fedsc.subspace.blocks import cut_and_merge, cut_tree, likelihood, merged
from fedsc.subspace.kmeans import kmeans
from fedsc.subspace.principal import principal_axes
from fedsc.subspace.spectral import spectrum


def planted(sizes, rng, across=0.0):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    chance = np.where(truth[:, None] == truth, np.minimum(8 / np.array(sizes), 1)[truth], across)
    edges = (rng.random(chance.shape) < chance) * (1 - np.eye(len(truth)))
    return sparse.csr_array(edges + edges.T), truth


@given(st.integers(0, 2**32), st.sampled_from([8, 60, 150]), st.integers(1, 6))
def test_eigenvalues_are_those_of_the_dense_matrix(seed, size, count):
    rng = np.random.default_rng(seed)
    codes = planted([size] * count, rng, across=0.002)[0]
    codes.data *= rng.normal(size=codes.nnz)
    weights = np.abs(codes.toarray()) + np.abs(codes.toarray()).T
    degrees = np.maximum(weights.sum(axis=1), 1e-12)
    exact = np.linalg.eigvalsh(weights / np.sqrt(np.outer(degrees, degrees)))[::-1]
    found = spectrum(codes, count + 1, rng).values
    np.testing.assert_allclose(found[:count], exact[:count], atol=1e-2)
    # The next one lies among many close ones, of which the solver need find only a mixture.
    assert found[count] == pytest.approx(exact[count], abs=4e-2)


@pytest.mark.parametrize("sizes", [[5, 5, 6], [300, 20, 150, 40], [30] * 40])
def test_components_are_all_found(sizes):
    rng = np.random.default_rng(0)
    graph, truth = planted(sizes, rng)
    found = spectrum(graph, len(sizes) + 2, rng)
    assert found.gaps().argmax() + 1 == len(sizes)
    assert adjusted_rand_score(truth, found.cut(len(sizes), rng)) == 1


@pytest.mark.parametrize("size", [1, 10, 200])
def test_a_graph_with_no_edges_still_gets_labels(size):
    rng = np.random.default_rng(0)
    found = spectrum(sparse.csr_array((size, size)), 3, rng)
    assert np.isfinite(found.vectors).all()
    assert len(found.cut(3, rng)) == size


def test_a_lone_node_does_not_disturb_the_others():
    rng = np.random.default_rng(0)
    graph, truth = planted([80, 80], rng)
    labels = spectrum(sparse.csr_array(sparse.block_diag([graph, [[0]]])), 2, rng).cut(2, rng)
    assert adjusted_rand_score(truth, labels[:-1]) == 1


def test_kmeans_is_as_tight_as_scikit_learns():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(600, 5)) + 3 * rng.normal(size=(12, 5))[rng.integers(12, size=600)]
    labels = kmeans(points, 12, rng, starts=10)
    cost = np.sum((points - group_means(points, labels)[labels]) ** 2)
    assert cost < 1.02 * KMeans(12, n_init=10, random_state=0).fit(points).inertia_


def test_kmeans_gives_fewer_groups_than_asked_for_when_points_repeat():
    labels = kmeans(np.repeat(np.eye(2), 5, axis=0), 4, np.random.default_rng(0))
    assert sorted(np.bincount(labels)) == [5, 5]


def test_pieces_merge_back_into_their_blocks():
    rng = np.random.default_rng(0)
    graph, truth = planted([60, 120, 90], rng, across=0.003)
    assert adjusted_rand_score(truth, merged(graph, 3 * truth + rng.integers(3, size=270), 3)) == 1
    assert adjusted_rand_score(truth, cut_and_merge(graph, spectrum(graph, 6, rng), 6, 3, rng)) > 0.97
    assert likelihood(graph, truth) > likelihood(graph, np.roll(truth, 10)) > 0


def test_a_tree_with_ties_is_cut_into_exactly_as_many_groups_as_asked():
    tree = linkage(np.eye(6), "average")
    assert [len(set(cut_tree(tree, count))) for count in range(1, 8)] == [1, 2, 3, 4, 5, 6, 6]


@pytest.mark.parametrize("shape", [(300, 200), (12, 200), (200, 12)])
def test_principal_axes_match_the_svd(shape):
    rng = np.random.default_rng(0)
    points = (rng.normal(size=shape) * 0.7 ** np.arange(shape[1])).astype(np.float32)
    axes, squares = principal_axes(points, 5, rng)
    _, values, exact = np.linalg.svd(points)
    np.testing.assert_allclose(squares, values[:5] ** 2, rtol=1e-3)
    np.testing.assert_allclose(np.abs(axes @ exact[:5].T), np.eye(5), atol=1e-2)


def test_the_eigensolver_says_when_it_runs_out_of_passes(monkeypatch, caplog):
    graph = sparse.random_array((400, 400), density=0.02, format="csr", rng=np.random.default_rng(0))
    spectrum(graph, 4, np.random.default_rng(0))
    assert not caplog.text
    monkeypatch.setattr("fedsc.subspace.spectral._MAX_PASSES", 1)
    spectrum(graph, 4, np.random.default_rng(0))
    assert "did not converge" in caplog.text


def test_kmeans_finds_many_clusters_in_many_features():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    points = np.eye(60)[truth] + 0.01 * rng.normal(size=(len(truth), 60))
    assert adjusted_rand_score(truth, kmeans(points, 60, rng, starts=1)) == 1
