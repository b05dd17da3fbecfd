"""`fedsc train`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from fedsc.errors import InputError
from fedsc.fedcg.site import class_names, site_data
from fedsc.fedcg.spec import MAX_CLASSES, Method, Start, TrainingSpec
from fedsc.io import ReadOptions, Recipe, Table, read_feature_list
from fedsc.io.features import shared_order
from fedsc.io.federation import read_sites, site_files
from fedsc.io.table import quoted
from fedsc_cli.offline.files import protect, show_notes
from fedsc_cli.offline.options import FeatureList, with_reading_flags, with_recipe_flags
from fedsc_cli.training.running import OUTPUTS, run_job, show_result

_DEFAULT = {name: field.default for name, field in TrainingSpec.model_fields.items()}


def _option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Training")


@with_recipe_flags
@with_reading_flags
def train(
    files: Annotated[list[Path], typer.Argument(help="One file a site. The file's stem names the site.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the model and the report.")],
    method: Annotated[str, _option(f"One of {', '.join(get_args(Method))}.")] = _DEFAULT["method"],
    domains: Annotated[str, _option("How many domains; auto asks Fed-SC.", "D|auto")] = str(
        _DEFAULT["n_domains"]
    ),
    start: Annotated[
        str | None, _option("The first teacher (default: sites).", "|".join(get_args(Start)))
    ] = None,
    image_shape: Annotated[
        str | None, _option("Rows are images, for a CNN (default: as the files say).", "HxW[xC]|none")
    ] = None,
    rounds: Annotated[int, _option("Rounds of training.")] = _DEFAULT["rounds"],
    sites_per_round: Annotated[int, _option("Sites drawn for each round.")] = _DEFAULT["sites_per_round"],
    local_steps: Annotated[int, _option("The most batches at a site in a round.")] = _DEFAULT["local_steps"],
    batch_size: Annotated[int, _option("Rows in a batch.")] = _DEFAULT["batch_size"],
    learning_rate: Annotated[float, _option("The sites' first step size.")] = _DEFAULT["learning_rate"],
    width: Annotated[int, _option("Units in each dense layer.")] = _DEFAULT["width"],
    teacher_period: Annotated[int, _option("Rounds between new teachers.")] = _DEFAULT["teacher_period"],
    holdout: Annotated[float, _option("The share of each site's rows kept for scoring.")] = _DEFAULT[
        "holdout"
    ],
    seed: Annotated[int, _option("The seed of the job and of every site.")] = _DEFAULT["seed"],
    features: FeatureList = None,
    *,
    reading: ReadOptions,
    recipe: Recipe,
) -> None:
    """Train a classifier over labelled sites in one process (FedCG). --truth names the column of labels."""
    if reading.truth is None:
        raise InputError("Training needs labels. Pass --truth NAME, the column that holds each row's class.")
    if not re.fullmatch(r"auto|[0-9]{1,9}", domains):
        raise InputError(f"--domains takes a whole number or auto, not {quoted(domains)}.")
    options = {
        "method": method,
        "n_domains": _DEFAULT["n_domains"] if domains == "auto" else int(domains),
        "start": start or ("fedsc" if domains == "auto" else _DEFAULT["start"]),
        "rounds": rounds,
        "sites_per_round": sites_per_round,
        "local_steps": local_steps,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "width": width,
        "teacher_period": teacher_period,
        "holdout": holdout,
        "seed": seed,
        "recipe": recipe,
    }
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
        image_shape=first.image_shape if image_shape is None else _image_shape(image_shape),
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


def _image_shape(text: str) -> tuple[int, ...] | None:
    if not re.fullmatch(r"none|[0-9]{1,9}([x,][0-9]{1,9}){1,2}", text):
        raise InputError(f"--image-shape takes a form such as 28x28 or 32x32x3, or none; not {quoted(text)}.")
    return None if text == "none" else tuple(map(int, re.split("[x,]", text)))
