"""A site's step: from the global weights to its update."""

import math

import numpy as np

from fedsc.errors import InputError
from fedsc.fedcg.extra import needing_extra
from fedsc.fedcg.layout import Array, Weights, is_trained
from fedsc.fedcg.messages import MIN_ROWS, Update, UpdateHeader, decode_weights, encode_update
from fedsc.fedcg.network import Network, one_thread
from fedsc.fedcg.site import SiteData, site_stream, split_rows
from fedsc.fedcg.spec import DOMAIN_ROUND, SCALE_ROUND, TrainingSpec
from fedsc.federated.values import Ints
from fedsc.io.table import as_dense, blocks

with needing_extra():
    import torch
    from torch import Tensor
    from torch.nn.functional import cross_entropy

_MOMENTUM = 0.9
_MAX_GRADIENT = 2.0
# As parts of the job's learning rate. A student that moves faster drifts off the domains that it has.
_RATES = {"shared.": 1.0, "domain.": 1.0, "student.head.": 0.1, "student.0.": 0.01, "student.1.": 0.01}
_MIX_ITERATIONS = 10


@one_thread()
def local_update(
    spec: TrainingSpec, weights: bytes, number: int, data: SiteData, *, site: str, seed: int
) -> bytes:
    """Answer round `number`. Equal arguments give equal bytes, and the site keeps nothing between rounds."""
    if not SCALE_ROUND <= number <= spec.scoring_round or (number == DOMAIN_ROUND and not spec.has_domains):
        raise InputError(f"This job has no round {number}. Check that the weights come from this job.")
    network = Network(spec, decode_weights(spec, number, weights))
    training, held_out = split_rows(spec, len(data.classes), site, seed)
    if len(training) < MIN_ROWS:
        return encode_update(Update(UpdateHeader(round=number, rows=0), {}))
    if number <= DOMAIN_ROUND:
        arrays = _moments(data, training) if number == SCALE_ROUND else _feature_sums(network, data, training)
        return encode_update(Update(UpdateHeader(round=number, rows=len(training)), arrays))

    rng = site_stream(seed, site, f"round {number}")
    loss, arrays, most = 0.0, {}, max(spec.local_steps * spec.batch_size, MIN_ROWS)
    if number <= spec.rounds:
        held_out = rng.permutation(held_out)[:most]  # enough for a curve, and no dearer than training
    correct = int((network.probabilities(data.rows, held_out)[0].argmax(1) == data.classes[held_out]).sum())
    if number <= spec.rounds:
        loss, arrays = _train(network, data, rng.permutation(training)[:most], number)
    header = UpdateHeader(
        round=number, rows=len(training), loss=loss, held_out=len(held_out), correct=correct
    )
    return encode_update(Update(header, arrays))


def site_mix(logits: Tensor) -> Tensor:
    """The log of each domain's share at this site, by expectation-maximisation. It stays at the site."""
    shares = torch.full_like(logits[0], 1 / logits.shape[1])
    for _ in range(_MIX_ITERATIONS):
        shares = ((logits + shares.log()).softmax(1).sum(0) + 1) / sum(logits.shape)
    return shares.log()


def _train(network: Network, data: SiteData, places: Ints, number: int) -> tuple[float, Weights]:
    spec = network.spec
    x = network.inputs(data.rows[places])
    y = torch.tensor(data.classes[places], dtype=torch.int64, device=network.device)
    if spec.has_domains:
        with torch.no_grad():
            teacher = network.domain_logits("teacher", network.domain_features("teacher", x))
        # A row that looks like either of two domains is likelier to be of the one that its site is full of.
        prior = site_mix(teacher)
        mix = (teacher + prior).softmax(1)

    rate = spec.learning_rate * min(1, 2 * (1 - (number - 1) / spec.rounds))  # falls in the second half
    groups = [{"params": _tensors(network, part), "lr": rate * share} for part, share in _RATES.items()]
    optimiser = torch.optim.SGD(
        [group for group in groups if group["params"]], momentum=_MOMENTUM, fused=True
    )
    parts = [_tensors(network, ("shared.", "domain.")), _tensors(network, "student.")]
    losses, features = [], []
    for batch in torch.arange(len(x), device=network.device).tensor_split(
        math.ceil(len(x) / spec.batch_size)
    ):
        rows = x[batch]
        loss = cross_entropy(network.class_logits(rows, mix[batch] if spec.has_domains else None), y[batch])
        losses.append(loss.item())
        if spec.has_domains:
            hidden = network.domain_features("student", rows)
            # With the prior added, the student learns what the row shows, and not what its site holds.
            loss = loss + cross_entropy(
                network.domain_logits("student", hidden) + prior, mix[batch].argmax(1)
            )
            features.append(hidden.detach())
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        for part in filter(None, parts):
            torch.nn.utils.clip_grad_norm_(part, _MAX_GRADIENT, foreach=True)
        optimiser.step()

    if not all(loss < 1e30 for loss in losses):
        raise InputError(f"Training diverged in round {number}. Lower the learning rate.")
    arrays = {
        name: value.detach().cpu().numpy() for name, value in network.tensors.items() if is_trained(name)
    }
    if spec.has_domains:
        arrays |= _released(*_group_sums(torch.cat(features), teacher.argmax(1), spec.n_domains))
    return float(np.mean(losses)), arrays


def _moments(data: SiteData, places: Ints) -> Weights:
    runs = [run for block in blocks(data.rows) if len(run := places[block])]
    mean = np.sum([as_dense(data.rows[run]).sum(0, dtype=np.float64) for run in runs], axis=0) / len(places)
    squares = np.sum([((as_dense(data.rows[run]) - mean) ** 2).sum(0) for run in runs], axis=0)
    return {"input.mean": mean, "input.variance": squares / len(places)}


@torch.no_grad()
def _feature_sums(network: Network, data: SiteData, places: Ints) -> Weights:
    spec = network.spec
    groups, count = np.zeros(len(places), np.int64), 1
    if spec.start == "fedsc":
        if data.clusters is None:
            raise InputError("The job starts from Fed-SC, and this site has no clusters. Run that job first.")
        groups, count = data.clusters[places].astype(np.int64), spec.n_domains
    hidden = torch.cat([network.domain_features("teacher", x) for x in network.in_blocks(data.rows, places)])
    hidden = hidden.double()
    sums = _released(*_group_sums(hidden, torch.tensor(groups, device=network.device), count))
    return sums | {"sum.all": hidden.sum(0).cpu().numpy(), "sum.products": (hidden.T @ hidden).cpu().numpy()}


def _group_sums(features: Tensor, groups: Tensor, count: int) -> tuple[Tensor, Tensor]:
    members = (groups == torch.arange(count, device=groups.device)[:, None]).double()
    return members.sum(1), members @ features.double()


def _released(counts: Tensor, sums: Tensor) -> dict[str, Array]:
    large = counts >= MIN_ROWS
    return {"sum.rows": (counts * large).cpu().numpy(), "sum.hidden": (sums * large[:, None]).cpu().numpy()}


def _tensors(network: Network, prefix: str | tuple[str, ...]) -> list[Tensor]:
    return [tensor for name, tensor in network.tensors.items() if name.startswith(prefix)]
