import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

from fedsc.subspace.affinity import own_places, ssc_codes, strongest, tsc_codes
from fedsc.subspace.arrays import unit
from fedsc.subspace.lasso import lasso

problems = st.tuples(st.integers(0, 2**32), st.integers(2, 70), st.integers(2, 30), st.floats(0.02, 0.9))


def problem(seed, atoms, features, share):
    rng = np.random.default_rng(seed)
    dictionary = unit(rng.normal(size=(atoms, features)) + rng.choice([0, 1.5]))
    targets = unit(rng.normal(size=(4, features)) + rng.choice([0, 1.5]))
    return dictionary, targets, share * np.abs(targets @ dictionary.T).max(axis=1)


def solve(dictionary, targets, penalties, dtype=np.float64, **options):
    options = {"max_atoms": len(dictionary)} | options
    gram, correlations = (dictionary @ dictionary.T).astype(dtype), (targets @ dictionary.T).astype(dtype)
    return lasso(gram, correlations, penalties, **options).toarray()


def assert_optimal(dictionary, targets, codes, penalties, tolerance, positive=False):
    slopes = (targets - codes @ dictionary) @ dictionary.T
    assert ((slopes if positive else np.abs(slopes)) <= penalties[:, None] + tolerance).all()
    assert np.abs(slopes - penalties[:, None] * np.sign(codes))[codes != 0].max(initial=0) < tolerance


@given(problems, st.booleans())
def test_answers_meet_the_optimality_conditions(drawn, positive):
    dictionary, targets, penalties = problem(*drawn)
    codes = solve(dictionary, targets, penalties, positive=positive)
    assert_optimal(dictionary, targets, codes, penalties, 1e-8, positive)
    assert not positive or (codes >= 0).all()


@given(problems)
def test_float32_answers_are_optimal_to_its_precision(drawn):
    dictionary, targets, penalties = problem(*drawn)
    assert_optimal(dictionary, targets, solve(dictionary, targets, penalties, np.float32), penalties, 2e-3)


@given(problems.filter(lambda drawn: drawn[2] > 4), st.booleans())
def test_answers_agree_with_scikit_learn(drawn, positive):
    dictionary, targets, penalties = problem(*drawn)
    codes = solve(dictionary, targets, penalties, positive=positive)
    for target, penalty, code in zip(targets, penalties, codes, strict=True):
        peer = Lasso(penalty / len(target), fit_intercept=False, positive=positive, tol=1e-13, max_iter=10**6)
        np.testing.assert_allclose(code, peer.fit(dictionary.T, target).coef_, atol=1e-5)


@given(problems)
def test_a_capped_path_is_exact_for_a_larger_penalty(drawn):
    dictionary, targets, penalties = problem(*drawn)
    codes = solve(dictionary, targets, penalties, max_atoms=2)
    reached = np.abs((targets - codes @ dictionary) @ dictionary.T).max(axis=1)
    assert (np.count_nonzero(codes, axis=1) <= 2).all()
    assert (reached >= penalties - 1e-9).all()
    assert_optimal(dictionary, targets, codes, reached, 1e-8)


@given(problems)
def test_repeated_opposite_and_zero_atoms_do_no_harm(drawn):
    dictionary, targets, penalties = problem(*drawn)
    dictionary = np.vstack([dictionary, dictionary[:3], -dictionary[:3], np.zeros_like(dictionary[:1])])
    assert_optimal(dictionary, targets, solve(dictionary, targets, penalties), penalties, 1e-7)


def test_a_barred_range_is_as_good_as_absent():
    dictionary, targets, penalties = problem(0, 40, 10, 0.1)
    codes = solve(dictionary, targets, penalties, barred=np.tile([5, 25], (4, 1)))
    assert not codes[:, 5:25].any()
    others = np.r_[:5, 25:40]
    np.testing.assert_allclose(codes[:, others], solve(dictionary[others], targets, penalties), atol=1e-9)


def test_ssc_penalty_is_a_fiftieth_of_the_largest_correlation_with_another_point():
    points = problem(1, 30, 6, 0.1)[0]
    gram = points @ points.T
    codes = ssc_codes(gram, gram, own_places(30), max_atoms=30).toarray()
    slopes = np.abs(gram - codes @ gram) * (1 - np.eye(30))
    assert not np.diag(codes).any()
    np.testing.assert_allclose(slopes.max(axis=1), np.abs(gram - np.eye(30)).max(axis=1) / 50, atol=1e-9)


def test_tsc_keeps_the_largest_absolute_correlations():
    codes = tsc_codes(np.array([[1.0, -0.9, 0.2, 0.5]]), own_places(1), 2).toarray()
    np.testing.assert_allclose(codes, [[0, np.exp(-2 * np.arccos(0.9)), 0, np.exp(-2 * np.arccos(0.5))]])


def test_strongest_fills_with_zero_when_candidates_run_out():
    places, values = strongest(np.array([[0.3, -0.8, 0.6]]), np.zeros((1, 2), int), 3)
    assert (places[0, :2].tolist(), values[0].tolist()) == ([2, 0], [0.6, 0.3, 0])


def test_mismatched_shapes_are_refused_before_compiled_code_reads_them():
    with pytest.raises(ValueError, match="atoms x atoms"):
        lasso(np.eye(3), np.ones((2, 4)), np.ones(2), max_atoms=2)
