"""A summary is made once and saved. Those same bytes are previewed, approved, audited and sent."""

import hashlib

import numpy as np

from fedsc.federated.settings import LocalSettings
from fedsc.jobs.spec import Task
from fedsc.wire.clustering import encode_local, encode_summary
from fedsc_client.datasets import Prepared
from fedsc_client.state import Saved, SiteState


def inputs_of(task: Task, data: Prepared, settings: LocalSettings, seeded: tuple[int, str] | None) -> str:
    """A digest of all that a summary is made from. `seeded` is a seed for tests, and the site's name."""
    # With noise, getting the same bytes twice must not tell that two recipes gave the same rows.
    asked = (task.dataset, task.features, data.recipe.model_dump_json()) if settings.epsilon else None
    return hashlib.sha256(repr((data.digest, settings, seeded, asked)).encode()).hexdigest()


def draft(
    state: SiteState, inputs: str, data: Prepared, settings: LocalSettings, seeded: tuple[int, str] | None
) -> Saved:
    from fedsc.federated.steps import site_rng, summarise

    if settings.epsilon is not None:
        rng = np.random.default_rng()  # With noise, not even the stream may depend on the rows.
    else:
        # Mixing in the inputs keeps two different releases from sharing their random draws.
        rng = site_rng(*seeded) if seeded else site_rng(state.secret_seed, inputs)
    local = summarise(data.table.rows, settings, rng, data.people)
    summary = encode_summary(local.summary)
    return state.save(
        Saved(inputs, data.digest, hashlib.sha256(summary).hexdigest(), summary, encode_local(local))
    )
