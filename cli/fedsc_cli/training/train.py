"""`fedsc train`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from fedsc.errors import InputError
from fedsc.fedcg.site import class_names, site_data
from fedsc.fedcg.spec import MAX_CLASSES, TrainingSpec
from fedsc.io import ReadOptions, Recipe, Table, read_feature_list
from fedsc.io.features import shared_order
from fedsc.io.federation import read_sites, site_files
from fedsc.report.training import OUTPUTS
from fedsc.words import quoted
from fedsc_cli.offline.files import protect, show_notes
from fedsc_cli.offline.options import FeatureList, with_reading_flags, with_recipe_flags
from fedsc_cli.training.options import parse_image_shape, with_training_flags
from fedsc_cli.training.running import run_job, show_result

_DOMAINS = TrainingSpec.model_fields["n_domains"].default


@with_recipe_flags
@with_reading_flags
@with_training_flags
def train(
    files: Annotated[list[Path], typer.Argument(help="One file a site. The file's stem names the site.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the model and the report.")],
    domains: Annotated[str, typer.Option(metavar="D|auto", help="How many domains; auto asks Fed-SC.")] = str(
        _DOMAINS
    ),
    image_shape: Annotated[
        str | None,
        typer.Option(metavar="HxW[xC]|none", help="Rows are images, for a CNN (default: as the files say)."),
    ] = None,
    features: FeatureList = None,
    *,
    training: dict[str, Any],
    reading: ReadOptions,
    recipe: Recipe,
) -> None:
    """Train a classifier over labelled sites in one process (FedCG). --truth names the column of labels."""
    if reading.truth is None:
        raise InputError("Training needs labels. Pass --truth NAME, the column that holds each row's class.")
    if not re.fullmatch(r"auto|[0-9]{1,9}", domains):
        raise InputError(f"--domains takes a whole number or auto, not {quoted(domains)}.")
    chosen: dict[str, Any] = {"start": "fedsc"} if domains == "auto" else {"n_domains": int(domains)}
    options = chosen | training | {"recipe": recipe}
    TrainingSpec.checked(classes=("0", "1"), n_features=1, **options)  # before any file is read
    protect(files, (out / name for name in OUTPUTS))

    tables = read_sites(site_files(files), reading, read_feature_list(features) if features else None, recipe)
    for table in tables.values():
        show_notes(table)
    first = next(iter(tables.values()))
    spec = TrainingSpec.checked(
        classes=_classes(tables, reading.truth),
        n_features=first.n_features,
        features=first.features,
        image_shape=first.image_shape if image_shape is None else parse_image_shape(image_shape),
        **options,
    )
    sites = {
        site: site_data(spec, table.rows, table.column(reading.truth), source=table.source)
        for site, table in tables.items()
    }
    show_result(run_job(spec, sites, out, choose_domains=domains == "auto"), out)


def _classes(tables: Mapping[str, Table], truth: str) -> list[str]:
    names = {name for table in tables.values() for name in class_names(table.column(truth), table.source)}
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(
            f"Training needs 2 to {MAX_CLASSES:,} classes, and column {quoted(truth)} has {len(names):,}. "
            "Give --truth a column of classes."
        )
    return shared_order(sorted(names))
