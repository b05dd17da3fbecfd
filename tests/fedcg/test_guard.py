from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the fedcg extra")

from fedsc.fedcg.guard import Shares, pushed
from fedsc.fedcg.model import TrainedModel, predict
from fedsc.fedcg.simulation import run_round, simulate


def test_the_push_is_against_growth_and_bounded():
    shares = Shares(aim=(0.25, 0.25, 0.5), seen=(0.5, 0, 0.5))
    bias = pushed({"student.head.bias": np.zeros(3)}, shares, 5)["student.head.bias"]
    np.testing.assert_allclose(bias, [-np.log(2), 1, 0])


def test_training_recovers_from_all_rows_in_one_domain(job, state_at, shifted):
    spec, sites = job(rounds=30)
    state = state_at(1, spec, sites)
    bias = np.array([10_000, 0, 0], "f4")
    state = replace(state, weights=state.weights | {"teacher.head.bias": bias, "student.head.bias": bias})
    while not state.done:
        state = run_round(state, sites)
    assert state.history[0].domain_shares == (1, 0, 0)
    assert {domain for record in state.history for domain in record.revived} >= {1, 2}
    domains = predict(TrainedModel(spec, state.weights), shifted[0]).domains.argmax(axis=1)
    assert np.bincount(domains, minlength=3).min() > 60


def test_sound_domains_are_left_alone(job):
    assert not any(record.revived for record in simulate(*job(rounds=30)).history)
