"""What `fedsc predict` does with a model for which `fedsc.fedcg.model.is_model` holds."""

from pathlib import Path

import numpy as np
import typer

from fedsc.fedcg.model import load_model, predict, write_predictions
from fedsc.fedcg.site import class_names
from fedsc.io import ReadOptions, prepare, read_table
from fedsc.words import counted
from fedsc_cli.offline.files import protect, show_notes


def predict_classes(
    model: Path, file: Path, out: Path, reading: ReadOptions, *, one_site: bool = False
) -> None:
    """Write `id,label,confidence,domain`. `one_site` says that the file's rows come from one site."""
    protect([model, file], [out])
    trained = load_model(model)
    table = read_table(file, reading, image_size=trained.spec.recipe.image_side)
    table = prepare(table, trained.spec.features, trained.spec.recipe)
    show_notes(table)
    truth = class_names(table.column(reading.truth), table.source) if reading.truth else None
    found = predict(trained, table.rows, one_site=one_site, source=table.source)
    write_predictions(out, table.ids, trained, found)
    typer.echo(f"Labelled {counted(table.n_rows, 'row')}: {out}")
    if truth is not None:
        labels = np.array(trained.spec.classes)[found.classes.argmax(axis=1)]
        typer.echo(f"Accuracy: {np.mean(labels == truth):.1%}")
