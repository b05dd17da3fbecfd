"""The coordinator's steps. The estimator, the simulator and the network all run these.

state = start_state(spec)
while not state.done:
    weights = global_weights(state)
    updates = {site: local_update(spec, weights, state.round, ...) for site in choose_sites(state, names)}
    state = aggregate(state, updates)
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fedsc.errors import FedSCError
from fedsc.fedcg.first_teacher import first_teacher
from fedsc.fedcg.graph import adjacency
from fedsc.fedcg.guard import Shares, pushed, revive_starved
from fedsc.fedcg.layout import Array, Weights, first_weights, is_trained, weight_type
from fedsc.fedcg.messages import MIN_ROWS, Update, check_update, encode_weights
from fedsc.fedcg.spec import DOMAIN_ROUND, SCALE_ROUND, TrainingSpec
from fedsc.fedcg.state import RoundRecord, SiteScore, TrainingState


def start_state(spec: TrainingSpec) -> TrainingState:
    return TrainingState(spec, SCALE_ROUND, first_weights(spec))


def choose_sites(state: TrainingState, names: Iterable[str]) -> list[str]:
    """A draw for a training round, and all sites for the others. A site's luck depends on no other site."""
    spec = state.spec
    if not 1 <= state.round <= spec.rounds:
        return sorted(names)

    def lot(name: str) -> bytes:
        return hashlib.sha256(f"{spec.seed}/{state.round}/{name}".encode(errors="replace")).digest()

    return sorted(sorted(names, key=lot)[: spec.sites_per_round])


def global_weights(state: TrainingState) -> bytes:
    """All that comes down to a site in a round."""
    return encode_weights(state.round, state.weights)


def aggregate(state: TrainingState, updates: Mapping[str, bytes]) -> TrainingState:
    """End the round with the updates that came in, by site. A training round with none changes no weight."""
    spec, number = state.spec, state.round
    if state.done:
        raise FedSCError("The job is done, and takes no more updates. Create another to train on.")
    checked = {name: check_update(spec, number, updates[name]) for name in sorted(updates)}
    usable = [update for update in checked.values() if update.header.rows]
    if number == spec.scoring_round:
        state = replace(state, scores={name: _site_score(update) for name, update in checked.items()})
    elif number > DOMAIN_ROUND:
        state = _trained(state, usable) if usable else state
    elif not usable:
        raise FedSCError(f"No site answered that has {MIN_ROWS} rows to train on. Bring in a larger site.")
    elif number == SCALE_ROUND:
        state = replace(state, weights=_with(state.weights, _input_scaling(spec, usable)))
    else:
        first = first_teacher(spec, usable)
        state = replace(
            state, weights=_with(state.weights, first.weights), shares=Shares.starting_at(first.shares)
        )
    return replace(state, round=spec.round_after(number))


def _trained(state: TrainingState, updates: Sequence[Update]) -> TrainingState:
    spec, number, shares = state.spec, state.round, state.shares
    weights = _with(state.weights, {name: _mean(updates, name) for name in state.weights if is_trained(name)})
    record = RoundRecord(
        round=number,
        sites=len(updates),
        loss=float(np.average([u.header.loss for u in updates], weights=[u.header.rows for u in updates])),
        held_out=sum(update.header.held_out for update in updates),
        correct=sum(update.header.correct for update in updates),
    )
    if shares is not None:
        counts, sums = (
            np.sum([u.arrays[name] for u in updates], axis=0) for name in ("sum.rows", "sum.hidden")
        )
        shares = shares.after(counts)
        record = record.model_copy(update={"domain_shares": tuple((counts / max(counts.sum(), 1)).tolist())})
        if spec.renews_teacher(number) and number < spec.rounds:
            weights = _with(weights, pushed(weights, shares, spec.teacher_period))
            rng = np.random.default_rng([spec.seed, number])
            revival = revive_starved(weights, shares, counts, sums, rng)
            weights, shares = _with(revival.weights, _student_as_teacher(revival.weights)), revival.shares
            record = record.model_copy(update={"revived": revival.domains})
        weights = _with(weights, _adjacencies(weights))
    return replace(state, weights=weights, shares=shares, history=(*state.history, record))


def _student_as_teacher(weights: Weights) -> Weights:
    return {name: weights[name.replace("teacher.", "student.")] for name in weights if "teacher." in name}


def _adjacencies(weights: Weights) -> Weights:
    layers = (name.removeprefix("adjacency.") for name in weights if name.startswith("adjacency."))
    return {f"adjacency.{layer}": adjacency(weights[f"domain.{layer}.values"]) for layer in layers}


def _input_scaling(spec: TrainingSpec, updates: Sequence[Update]) -> Weights:
    mean = _mean(updates, "input.mean")
    spreads = [u.arrays["input.variance"] + (u.arrays["input.mean"] - mean) ** 2 for u in updates]
    variance = np.average(spreads, axis=0, weights=[update.header.rows for update in updates])
    if spec.image_shape is not None:  # one scale for all pixels, since a convolution treats them alike
        mean, variance = np.full_like(mean, mean.mean()), np.full_like(mean, variance.mean() + mean.var())
    deviation = np.sqrt(variance)
    # The deviation of a constant feature is rounding error, which must not be scaled up.
    varies = deviation > 1e-12 * np.abs(mean)
    return {"input.shift": mean, "input.gain": varies / np.where(varies, deviation, 1)}


def _mean(updates: Sequence[Update], name: str) -> Array:
    total = np.zeros(updates[0].arrays[name].shape)
    for update in updates:
        total += update.arrays[name] * np.float64(update.header.rows)
    return total / sum(update.header.rows for update in updates)


def _with(weights: Weights, changes: Weights) -> Weights:
    return {**weights, **{name: array.astype(weight_type(name)) for name, array in changes.items()}}


def _site_score(update: Update) -> SiteScore:
    header = update.header
    return SiteScore(training_rows=header.rows, held_out=header.held_out, correct=header.correct)
