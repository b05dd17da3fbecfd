"""A training job in one process."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from fedsc.errors import InputError
from fedsc.fedcg.local import local_update
from fedsc.fedcg.messages import MIN_ROWS
from fedsc.fedcg.site import SiteData, split_rows
from fedsc.fedcg.spec import MAX_DOMAINS, TrainingSpec
from fedsc.fedcg.state import TrainingState
from fedsc.fedcg.steps import aggregate, choose_sites, global_weights, start_state


def simulate(
    spec: TrainingSpec,
    sites: Mapping[str, SiteData],
    *,
    choose_domains: bool = False,
    on_round: Callable[[TrainingState], None] | None = None,
) -> TrainingState:
    """Run every round, with each site seeded by the job's seed and its own name.

    `choose_domains` lets a start from Fed-SC replace `spec.n_domains`.
    """
    if choose_domains and spec.has_domains and spec.start != "fedsc":
        raise InputError("Only the start 'fedsc' can choose the number of domains. Use it, or give a number.")
    if all(
        len(split_rows(spec, len(data.classes), name, spec.seed)[0]) < MIN_ROWS
        for name, data in sites.items()
    ):
        raise InputError(f"No site has {MIN_ROWS} rows to train on. Give more rows, or hold out fewer.")
    if spec.has_domains and spec.start == "fedsc":
        spec, sites = _clustered(spec, sites, choose_domains)
    state = start_state(spec)
    while not state.done:
        state = run_round(state, sites)
        if on_round is not None:
            on_round(state)
    return state


def run_round(state: TrainingState, sites: Mapping[str, SiteData]) -> TrainingState:
    spec, weights = state.spec, global_weights(state)
    updates = {
        name: local_update(spec, weights, state.round, sites[name], site=name, seed=spec.seed)
        for name in choose_sites(state, sites)
    }
    return aggregate(state, updates)


def _clustered(
    spec: TrainingSpec, sites: Mapping[str, SiteData], choose_domains: bool
) -> tuple[TrainingSpec, dict[str, SiteData]]:
    """One round of Fed-SC on the training rows."""
    from fedsc.federated.settings import CentralSettings, LocalSettings
    from fedsc.federated.simulation import simulate as cluster_sites

    training = {name: split_rows(spec, len(data.classes), name, spec.seed)[0] for name, data in sites.items()}
    run = cluster_sites(
        {name: data.rows[training[name]] for name, data in sites.items()},
        LocalSettings(),
        CentralSettings(n_clusters=None if choose_domains else spec.n_domains, seed=spec.seed),
    )
    if choose_domains:
        # Labels are numbered by size, so the cap leaves out the smallest clusters.
        spec = spec.model_copy(update={"n_domains": min(run.result.n_clusters, MAX_DOMAINS)})
    clustered = {}
    for name, data in sites.items():
        clusters = np.full(len(data.classes), -1)
        clusters[training[name]] = run.sites[name].labelling.labels
        clustered[name] = replace(data, clusters=clusters)
    return spec, clustered
