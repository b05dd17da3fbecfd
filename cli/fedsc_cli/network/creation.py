"""From the flags of `job create` and `job train` to a job at the coordinator."""

import csv
import math
from pathlib import Path
from typing import Any

import typer

from fedsc.errors import InputError
from fedsc.fedcg.spec import MAX_CLASSES, TrainingSpec
from fedsc.io import Recipe, read_feature_list
from fedsc.io.features import shared_order
from fedsc.io.recipes.mixed import NEEDS_LIST
from fedsc.jobs import Training, checked
from fedsc.jobs.kind import DEFAULT_DATASET, Kind
from fedsc.jobs.spec import JobSpec
from fedsc_cli.network.job_view import headline
from fedsc_cli.network.options import Connect
from fedsc_cli.offline.training_options import parse_image_shape


def create_job(connect: Connect, kind: Kind, features: Path | None, recipe: Recipe, **terms: Any) -> None:
    """`terms` are the data set and the fields of a `JobSpec`, as far as they were given."""
    if not terms.keys() & {"n_sites", "sites"}:
        raise InputError("Say who takes part: --sites N, or --site NAME for each site.")
    terms.setdefault("min_sites", terms.setdefault("n_sites", len(terms.get("sites", ()))))
    task = {
        "dataset": terms.pop("dataset", DEFAULT_DATASET),
        "features": read_feature_list(features) if features else (),
        "recipe_json": recipe.model_dump_json(),
        "kind": kind,
    }
    if recipe.kind == "table" and features is None:
        typer.echo(f"warning: a site that has categories will refuse this job. {NEEDS_LIST}", err=True)
    spec = checked(JobSpec, task=task, **terms)
    with connect() as admin:
        job = admin.create(spec.to_message())
    typer.echo(f"{headline(job)} Follow it with `fedsc job wait {spec.name}`.")


def training_of(classes: str, image_shape: str | None, recipe: Recipe, settings: dict[str, Any]) -> Training:
    names = [
        name.strip() for name in next(csv.reader([" ".join(classes.splitlines())], skipinitialspace=True))
    ]
    if not all(names) or not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(f"--classes takes 2 to {MAX_CLASSES:,} labels, as in --classes healthy,ill.")
    TrainingSpec.checked(classes=("0", "1"), n_features=1, recipe=recipe)
    shape = recipe.pixel_shape if image_shape is None else parse_image_shape(image_shape)
    return Training.of(
        TrainingSpec.checked(
            # In the simulator's order, so that the two give the same model.
            classes=shared_order(sorted(names)),
            n_features=max(1, math.prod(shape or ())),
            image_shape=shape,
            **settings,
        )
    )
