"""`fedsc predict`."""

from pathlib import Path
from typing import Annotated

import typer

from fedsc.errors import InputError
from fedsc.io import ReadOptions, load_model, read_table, write_labels
from fedsc.io.table import counted
from fedsc.report.scores import score
from fedsc.resources import using
from fedsc_cli.offline.files import protect, show_notes
from fedsc_cli.offline.options import with_reading_flags
from fedsc_cli.offline.resources import Memory, Scheduler, Threads, resources_from


@with_reading_flags
def predict(
    model: Annotated[Path, typer.Argument(help="A .model file from a job's output folder.")],
    file: Annotated[Path, typer.Argument(help="The new rows.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The labels file to write.")],
    h5ad: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a labelled copy of the .h5ad.")
    ] = None,
    threads: Threads = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    *,
    reading: ReadOptions,
) -> None:
    """Label new rows from a saved model, offline."""
    protect([model, file], [out, h5ad or out])
    if out.is_dir():
        raise InputError(
            f"{out} is a folder. Give --out the name of a file, such as {out / 'new.labels.csv'}."
        )
    saved, table = load_model(model), read_table(file, reading)
    if h5ad is not None:
        from fedsc.io.h5ad_labels import is_h5ad, write_labelled_h5ad

        if not is_h5ad(file):
            raise InputError(f"--h5ad copies the input, and {file} is not an .h5ad of anndata 0.7 or later.")
    with resources_from(threads, memory, scheduler) as resources, using(resources):
        from fedsc.federated import steps

        table = saved.prepare(table)
        show_notes(table)
        labelling = steps.predict(table.rows, saved.model)
    write_labels(out, table.ids, labelling)
    if h5ad is not None:
        write_labelled_h5ad(file, h5ad, labelling)
    typer.echo(f"Labelled {counted(table.n_rows, 'row')}: {out}")
    if reading.truth and (scores := score(table.column(reading.truth), labelling.labels)):
        typer.echo(str(scores))
