"""A summary is made once and saved. Those same bytes are previewed, approved, audited and sent."""

import hashlib
import secrets
from dataclasses import fields

import numpy as np

from fedsc.federated.settings import LocalSettings
from fedsc.jobs import Task
from fedsc.wire.clustering import encode_local, encode_summary
from fedsc_client.datasets import Prepared
from fedsc_client.state import Saved, SiteState

# Keys that sites have saved spell out these fields, in this order. Never change them: a key that no longer
# matches costs its site a release. Any later field enters a key only when it is not at its default.
_SETTINGS = (
    *("method", "max_local_clusters", "affinity"),
    *("min_cluster_rows", "rows_per_vector", "min_distance", "epsilon", "delta"),
)
_RECIPE = {"version", "kind", "library_size", "standards", "image_size", "scattering", "centre"}


def inputs_of(task: Task, data: Prepared, settings: LocalSettings, seeded: tuple[int, str] | None) -> str:
    """A digest of all that a summary is made from. `seeded` is a seed for tests, and the site's name."""
    changed = {field.name for field in fields(settings) if getattr(settings, field.name) != field.default}
    if settings.recipe != "table":
        changed.discard("recipe")  # The other recipes show in the rows' digest.
    names = (*_SETTINGS, *sorted(changed.difference(_SETTINGS)))
    terms = ", ".join(f"{name}={getattr(settings, name)!r}" for name in names)
    recipe = data.recipe.model_dump_json(include=_RECIPE | set(data.recipe.model_dump(exclude_defaults=True)))
    # With noise, getting the same bytes twice must not tell that two recipes gave the same rows.
    asked = (task.dataset, task.features, recipe) if settings.epsilon else None
    return hashlib.sha256(
        f"({data.digest!r}, LocalSettings({terms}), {seeded}, {asked})".encode()
    ).hexdigest()


def draft(
    state: SiteState, inputs: str, data: Prepared, settings: LocalSettings, seeded: tuple[int, str] | None
) -> Saved:
    from fedsc.federated.steps import site_rng, summarise

    if settings.epsilon is not None:
        rng = np.random.default_rng()  # With noise, not even the stream may depend on the rows.
    else:
        # Mixing in the inputs keeps two different releases from sharing their random draws.
        rng = site_rng(*seeded) if seeded else site_rng(state.secret_seed, inputs)
    local = summarise(data.table.rows, settings, rng, data.people, data.table.absent)
    summary = encode_summary(local.summary)
    digest, run = hashlib.sha256(summary).hexdigest(), secrets.token_hex(32)
    return state.save(
        Saved(inputs, data.digest, digest, summary, encode_local(local), run, data.table.n_rows)
    )
