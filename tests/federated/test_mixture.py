"""The Gaussian mixture that improves on the graph's cut."""

import numpy as np
from scipy import sparse

from benchmarks.accuracy.studies import ari
from benchmarks.federations import STUDIES, accuracy
from fedsc.federated.central.mixture import fit_mixture
from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.federated.simulation import simulate
from fedsc.federated.tuning import TUNING, Tuning
from tests.federated.made import by_site, clumps, fit, labels_of

TRUTH = np.repeat([0, 1], [160, 40])
NO_LINKS = sparse.csr_array((200, 200))


def large_and_small_class(apart):
    return np.random.default_rng(0).normal(size=(200, 2)) + np.outer(TRUTH, [apart, 0])


def test_a_border_that_halves_the_nodes_moves_to_the_gap():
    points = large_and_small_class(apart=8)
    halves = (points[:, 0] > np.median(points[:, 0])).astype(int)
    mixture = fit_mixture(points, NO_LINKS, halves, TUNING)
    assert accuracy(TRUTH, halves) == 70
    assert accuracy(TRUTH, mixture.labels) == 100
    assert mixture.least_kept == 0.4


def test_links_decide_where_classes_overlap():
    points = large_and_small_class(apart=2)
    same_class = TRUTH[:, None] == TRUTH
    links = sparse.csr_array(same_class / same_class.sum(axis=1, keepdims=True))
    start = (points[:, 0] > 1).astype(int)
    assert accuracy(TRUTH, fit_mixture(points, NO_LINKS, start, TUNING).labels) < 95
    assert accuracy(TRUTH, fit_mixture(points, links, start, TUNING).labels) == 100


def test_one_cluster_does_not_swallow_the_others_where_there_are_no_classes():
    labels = fit(clumps(classes=1, each=200, features=100), 4).labels_
    assert np.bincount(labels).max() < 0.8 * len(labels)


def test_blood_cells_are_grouped_better_with_it(shared):
    case = STUDIES["pbmc_3chem"][1](shared / "data", np.random.default_rng(0))
    rows = {site: np.log1p(1e4 * own / own.sum(axis=1, keepdims=True)) for site, own in by_site(case).items()}

    def scored(seed, tuning):
        settings = LocalSettings(recipe="counts"), CentralSettings(n_clusters=case.classes, seed=seed)
        labels = labels_of(case, simulate(rows, *settings, tuning=tuning))
        return np.array([accuracy(case.truth, labels), ari(case.truth, labels)])

    # The mixture helps on average, and can lose a few points at one seed.
    gains = [scored(seed, TUNING) - scored(seed, Tuning(mixture=False)) for seed in range(4)]
    assert np.all(np.mean(gains, axis=0) > 2), gains
