"""A site's step: from the global weights to its update."""

import math

import numpy as np

from fedsc.arrays import Ints, blocks, dense
from fedsc.errors import InputError
from fedsc.fedcg.extra import needing_extra
from fedsc.fedcg.grouping import kmeans_labels
from fedsc.fedcg.layout import Array, Weights, is_trained
from fedsc.fedcg.messages import MIN_ROWS, Update, UpdateHeader, decode_weights, encode_update, update_shapes
from fedsc.fedcg.network import Network, one_thread, site_prior
from fedsc.fedcg.site import SiteData, site_stream, split_rows
from fedsc.fedcg.spec import DOMAIN_ROUND, SCALE_ROUND, TrainingSpec

with needing_extra():
    import torch
    from torch import Tensor
    from torch.nn.functional import cross_entropy, one_hot
    from torch.optim.sgd import sgd

_SURVEYED_ROWS = 4000
_MOMENTUM = 0.9
_MAX_GRADIENT = 2.0
# As parts of the job's learning rate. A student that moves faster drifts off the domains that it has.
_RATES = {"shared.": 1.0, "domain.": 1.0, "student.head.": 0.1, "student.0.": 0.01, "student.1.": 0.01}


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
    rng = site_stream(seed, site, f"round {number}")
    if number <= DOMAIN_ROUND:
        arrays = (
            _moments(data, training) if number == SCALE_ROUND else _feature_sums(network, data, training, rng)
        )
        return encode_update(Update(UpdateHeader(round=number, rows=len(training)), arrays))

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


class _Descent:
    """SGD with momentum. The class in torch.optim would load torch's compiler, for seconds of a round."""

    def __init__(self, tensors: list[Tensor], rate: float) -> None:
        self._tensors = tensors
        self._rate = rate
        self._momenta: list[Tensor | None] = []

    def step(self) -> None:
        gradients = {tensor: tensor.grad for tensor in self._tensors if tensor.grad is not None}
        self._momenta = self._momenta or [None] * len(gradients)
        with torch.no_grad():
            sgd(
                list(gradients),
                list(gradients.values()),
                self._momenta,
                fused=True,
                lr=self._rate,
                momentum=_MOMENTUM,
                weight_decay=0,
                dampening=0,
                nesterov=False,
                maximize=False,
            )
        for tensor in gradients:
            tensor.grad = None


def _train(network: Network, data: SiteData, places: Ints, number: int) -> tuple[float, Weights]:
    spec = network.spec
    x = network.inputs(data.rows[places])
    y = torch.tensor(data.classes[places], dtype=torch.int64, device=network.device)
    if spec.has_domains:
        with torch.no_grad():
            teacher = network.domain_logits("teacher", network.domain_features("teacher", x))
        if spec.method == "fedcg-paper":
            prior, mix = torch.zeros_like(teacher[0]), one_hot(teacher.argmax(1), spec.n_domains).float()
        else:
            prior = site_prior(teacher)
            mix = (teacher + prior).softmax(1)

    rate = spec.learning_rate * min(1, 2 * (1 - (number - 1) / spec.rounds))  # falls in the second half
    groups = [_Descent(_tensors(network, part), rate * share) for part, share in _RATES.items()]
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
        loss.backward()  # type: ignore[no-untyped-call]
        for part in filter(None, parts):
            torch.nn.utils.clip_grad_norm_(part, _MAX_GRADIENT, foreach=True)
        for group in groups:
            group.step()

    if not all(loss < 1e30 for loss in losses):
        raise InputError(f"Training diverged in round {number}. Lower the learning rate.")
    arrays = {
        name: value.detach().cpu().numpy() for name, value in network.tensors.items() if is_trained(name)
    }
    if spec.has_domains:
        arrays |= _group_sums(_large_groups(teacher.argmax(1), spec.n_domains), torch.cat(features))
    return float(np.mean(losses)), arrays


def _moments(data: SiteData, places: Ints) -> Weights:
    runs = [run for block in blocks(data.rows) if len(run := places[block])]
    mean = np.sum([dense(data.rows[run]).sum(0, dtype=np.float64) for run in runs], axis=0) / len(places)
    squares = np.sum([((dense(data.rows[run]) - mean) ** 2).sum(0) for run in runs], axis=0)
    return {"input.mean": mean, "input.variance": squares / len(places)}


@torch.no_grad()
def _feature_sums(network: Network, data: SiteData, places: Ints, rng: np.random.Generator) -> Weights:
    spec, places = network.spec, rng.permutation(places)[:_SURVEYED_ROWS]
    (count,) = update_shapes(spec, DOMAIN_ROUND)["sum.rows"]
    hidden = torch.cat([network.domain_features("teacher", x) for x in network.in_blocks(data.rows, places)])
    if spec.start != "fedsc":
        points = hidden.double().cpu().numpy()
        spread = points.std(axis=0)
        points = points / (spread + 0.1 * spread.mean() + 1e-4)
        most = max(1, min(count, len(places) // (2 * MIN_ROWS)))
        labels = kmeans_labels(points, most, int(rng.integers(2**32)), starts=1)
    elif data.clusters is None:
        raise InputError("The job starts from Fed-SC, and this site has no clusters. Run that job first.")
    else:
        labels = data.clusters[places]
    members = _large_groups(torch.tensor(labels, device=network.device), count)
    kept = hidden[members.any(0)].double()
    return _group_sums(members, hidden) | {"sum.products": (kept.T @ kept).cpu().numpy()}


def _large_groups(labels: Tensor, count: int) -> Tensor:
    """Groups x rows. A group too small to be told about is left empty."""
    members = labels == torch.arange(count, device=labels.device)[:, None]
    return members & (members.sum(1, keepdim=True) >= MIN_ROWS)


def _group_sums(members: Tensor, features: Tensor) -> dict[str, Array]:
    counts, sums = members.double().sum(1), members.double() @ features.double()
    return {"sum.rows": counts.cpu().numpy(), "sum.hidden": sums.cpu().numpy()}


def _tensors(network: Network, prefix: str | tuple[str, ...]) -> list[Tensor]:
    return [tensor for name, tensor in network.tensors.items() if name.startswith(prefix)]
