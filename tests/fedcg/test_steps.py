import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the fedcg extra")

import torch

from fedsc.errors import FedSCError, InputError
from fedsc.fedcg.graph import adjacency
from fedsc.fedcg.local import local_update
from fedsc.fedcg.messages import MIN_ROWS, Update, check_update, encode_update, largest_update
from fedsc.fedcg.simulation import run_round, simulate
from fedsc.fedcg.site import SiteData, split_rows
from fedsc.fedcg.state import decode_checkpoint, encode_checkpoint
from fedsc.fedcg.steps import aggregate, choose_sites, global_weights, start_state


def answer(state, sites, name="site-0", seed=0):
    return local_update(state.spec, global_weights(state), state.round, sites[name], site=name, seed=seed)


@pytest.mark.parametrize("method", ["fedcg", "fedcg-paper", "fedavg"])
def test_restarts_and_the_order_of_arrival_change_no_bit(job, method):
    spec, sites = job(method=method, image_shape=(3, 4))
    saved = encode_checkpoint(start_state(spec))
    while not (state := decode_checkpoint(saved)).done:
        updates = {name: answer(state, sites, name) for name in reversed(choose_sites(state, sites))}
        assert max(map(len, updates.values())) <= largest_update(spec)
        saved = encode_checkpoint(aggregate(state, updates))
    assert saved == encode_checkpoint(simulate(spec, sites))


def test_another_process_aggregates_to_the_same_bits_without_torch(job, state_at, tmp_path):
    spec, sites = job()
    states = {number: state_at(number, spec, sites) for number in (0, 2)}
    for number, state in states.items():
        (tmp_path / f"{number}.state").write_bytes(encode_checkpoint(state))
        for name in choose_sites(state, sites):
            (tmp_path / f"{name}.{number}").write_bytes(answer(state, sites, name))
    script = """
import sys, pathlib
from fedsc.fedcg import state
from fedsc.fedcg import steps
for path in pathlib.Path().glob("*.state"):
    updates = {update.stem: update.read_bytes() for update in pathlib.Path().glob(f"site-*.{path.stem}")}
    before = state.decode_checkpoint(path.read_bytes())
    path.write_bytes(state.encode_checkpoint(steps.aggregate(before, updates)))
assert "torch" not in sys.modules
"""
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": "2"}, check=True
    )
    for number, state in states.items():
        assert (tmp_path / f"{number}.state").read_bytes() == encode_checkpoint(run_round(state, sites))


def test_an_update_depends_on_the_sites_seed_and_leaves_torch_alone(job, state_at):
    spec, sites = job()
    state, before = state_at(1, spec, sites), (torch.get_num_threads(), torch.get_rng_state().tolist())
    assert answer(state, sites) == answer(state, sites) != answer(state, sites, seed=2**200)
    assert before == (torch.get_num_threads(), torch.get_rng_state().tolist())


def test_held_out_rows_change_no_array_that_leaves(job, state_at):
    spec, sites = job()
    data = sites["site-0"]
    rows = data.rows.copy()
    rows[split_rows(spec, len(rows), "site-0", 0)[1]] = 99
    for number in (-1, 0, 1):
        state = state_at(number, spec, sites)
        one, two = (
            check_update(spec, number, answer(state, {"site-0": own}))
            for own in (data, replace(data, rows=rows))
        )
        np.testing.assert_equal(one.arrays, two.arrays)


def test_no_sum_rests_on_a_few_rows(job, state_at):
    spec, sites = job(start="fedsc", holdout=0)
    clusters = np.repeat([0, 1, 2], [100 - 2 * MIN_ROWS + 1, MIN_ROWS, MIN_ROWS - 1])
    state, data = state_at(0, spec, sites), replace(sites["site-0"], clusters=clusters)
    sent = check_update(spec, 0, answer(state, {"site-0": data})).arrays
    assert sent["sum.rows"].tolist() == [91, MIN_ROWS, 0]
    moved = replace(data, rows=data.rows + (clusters == 2)[:, None])
    np.testing.assert_equal(check_update(spec, 0, answer(state, {"site-0": moved})).arrays, sent)


def test_a_tiny_site_sends_no_array(job, state_at):
    spec, sites = job()
    tiny = {"site-0": SiteData(sites["site-0"].rows[:4], sites["site-0"].classes[:4])}
    for number in (-1, 0, 1):
        assert check_update(spec, number, answer(state_at(number, spec, sites), tiny)).arrays == {}
    assert simulate(spec, sites | tiny).scores["site-0"].training_rows == 0


def test_features_are_standardised_over_all_sites(job, state_at, shifted):
    weights = state_at(1, *job(holdout=0)).weights
    np.testing.assert_allclose(weights["input.shift"], shifted[0].mean(axis=0))
    np.testing.assert_allclose(weights["input.gain"], 1 / shifted[0].std(axis=0))


def test_weights_are_averaged_by_rows(job, state_at):
    spec, sites = job()
    state = state_at(1, spec, sites)
    model = check_update(spec, 1, answer(state, sites))

    def update(rows, value):
        arrays = model.arrays | {"shared.0.bias": np.full(16, value, "f4")}
        return encode_update(Update(model.header.model_copy(update={"rows": rows}), arrays))

    assert set(aggregate(state, {"a": update(100, 1), "b": update(300, 5)}).weights["shared.0.bias"]) == {4}


def test_the_teacher_is_renewed_each_period_and_the_graph_each_round(job, state_at):
    spec, sites = job(start="random")
    first, second, third = (state_at(number, spec, sites).weights for number in (1, 2, 3))
    np.testing.assert_array_equal(first["adjacency.0"], np.eye(3))
    np.testing.assert_allclose(second["adjacency.0"], adjacency(second["domain.0.values"]), rtol=1e-6)
    for layer in ("0.weight", "head.weight"):
        np.testing.assert_array_equal(second[f"teacher.{layer}"], first[f"student.{layer}"])
        np.testing.assert_array_equal(third[f"teacher.{layer}"], third[f"student.{layer}"])
        assert (third[f"teacher.{layer}"] != first[f"teacher.{layer}"]).any()


def test_sites_are_drawn_evenly_and_a_missing_site_moves_no_other(job):
    spec, sites = job(rounds=300)
    states = [replace(start_state(spec), round=number) for number in range(1, 301)]
    draws = [choose_sites(state, sites) for state in states]
    assert {len(draw) for draw in draws} == {3}
    assert all(120 < count < 180 for count in np.unique(draws, return_counts=True)[1])
    for state, draw in zip(states, draws, strict=True):
        assert set(draw) - {"site-0"} <= set(choose_sites(state, list(sites)[1:]))
    assert choose_sites(replace(states[0], round=spec.scoring_round), sites) == sorted(sites)


def test_a_job_ends_when_its_sites_vanish(job, state_at):
    spec, sites = job()
    state = before = state_at(2, spec, sites)
    while not state.done:
        state = aggregate(state, {})
    np.testing.assert_equal(state.weights, before.weights)
    assert (len(state.history), state.scores, state.accuracy) == (1, {}, None)
    with pytest.raises(FedSCError, match="No site answered"):
        aggregate(start_state(spec), {})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shared.0.bias": np.full(16, np.nan, "f4")}, "not finite"),
        ({"shared.0.bias": np.full(16, np.inf, "f4")}, "not finite"),
        ({"shared.0.bias": np.full(16, 1e30, "f4")}, "far too large"),
        ({"shared.0.bias": np.zeros(15, "f4")}, r"shape \(15,\)"),
        ({"shared.0.bias": np.zeros(16, "f8")}, "float64"),
        ({"shared.0.bias": np.zeros(16, "i4")}, "not a whole"),
        ({"shared.0.bias": None}, "lacks 'shared.0.bias'"),
        ({"teacher.0.bias": np.zeros(64, "f4")}, "adds 'teacher.0.bias'"),
        ({"sum.rows": np.array([-5.0, 5, 5])}, "impossible"),
        ({"sum.rows": np.array([1e6, 5, 5])}, "impossible"),
    ],
)
def test_a_faulty_update_is_refused(job, state_at, change, message):
    spec, sites = job()
    state = state_at(1, spec, sites)
    good = check_update(spec, 1, answer(state, sites))
    arrays = {name: array for name, array in (good.arrays | change).items() if array is not None}
    with pytest.raises(InputError, match=message):
        aggregate(state, {"site-0": encode_update(Update(good.header, arrays))})


def test_stale_cut_and_newer_bytes_are_refused(job, state_at):
    spec, sites = job()
    state = state_at(1, spec, sites)
    good = answer(state, sites)
    with pytest.raises(InputError, match="for round 1, not 2"):
        check_update(spec, 2, good)
    with pytest.raises(InputError, match="for round 1, not 2"):
        local_update(spec, global_weights(state), 2, sites["site-0"], site="site-0", seed=0)
    for data in (b"", good[:-1], good[:40], global_weights(state)):
        with pytest.raises(InputError, match="not a whole FedCG update"):
            check_update(spec, 1, data)
    version = json.dumps('"version": ')[1:-1].encode()
    with pytest.raises(InputError, match="format version 2"):
        check_update(spec, 1, good.replace(version + b"1", version + b"2"))
