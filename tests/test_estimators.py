from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.federations import accuracy
from fedsc import FedSC, SparseSubspaceClustering
from fedsc.errors import InputError
from tests.federated.made import clumps, digits, fit, flats


@pytest.mark.filterwarnings("ignore:FedSC ignores its second argument")
@parametrize_with_checks([SparseSubspaceClustering(), FedSC()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_one_machine_finds_subspaces_and_digits():
    case = flats(sites=1, classes=6, span=(6, 6))
    model = SparseSubspaceClustering(random_state=0).fit(case.rows)
    assert (model.n_clusters_, accuracy(case.truth, model.labels_)) == (6, 100)
    case = digits()
    assert accuracy(case.truth, SparseSubspaceClustering(10, random_state=0).fit_predict(case.rows)) > 80


def test_predict_labels_new_rows_as_fit_labelled_the_old():
    case = clumps(each=200, offset=0.8)
    old = np.arange(800) % 4 > 0
    model = FedSC(4, random_state=0).fit(case.rows[old], sites=case.sites[old])
    labels = model.predict(case.rows, sites=case.sites)
    assert labels[old].tolist() == model.labels_.tolist()
    assert accuracy(case.truth, labels) > 99
    np.testing.assert_allclose(
        model.predict_confidence(case.rows, sites=case.sites)[old], model.confidence_, atol=1e-3
    )


def test_rows_of_a_site_need_not_lie_together():
    case = clumps()
    mixed = np.argsort(np.arange(480) % 120, kind="stable")
    names = np.array(["0", "1", "2", "3"], object)[case.sites]
    shuffled = fit(replace(case, rows=case.rows[mixed], sites=names[mixed]))
    assert shuffled.labels_.tolist() == fit(case).labels_[mixed].tolist()


def test_a_frames_text_columns_are_left_out_with_a_warning():
    case = clumps()
    frame = pd.DataFrame(case.rows).add_prefix("gene").assign(ward="north")
    with pytest.warns(UserWarning, match="ward"):
        model = fit(replace(case, rows=frame))
    assert model.labels_.tolist() == fit(case).labels_.tolist()
    assert model.feature_names_in_.tolist() == frame.columns[:-1].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": "many"}, '"auto"'),
        ({"n_clusters": 0}, "at least 1"),
        ({"n_clusters": 2.5}, "whole number"),
        ({"n_clusters": None}, '"auto"'),
        ({"method": "ssc"}, "paper-ssc"),
        ({"max_local_clusters": 0}, "max_local_clusters"),
        ({"random_state": -1}, "seed"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        FedSC(**options).fit(clumps().rows)


def test_sites_must_match_the_rows():
    with pytest.raises(InputError, match="one site for each row"):
        FedSC().fit(clumps().rows, sites=[0, 1])
