"""`fedsc counts`."""

from pathlib import Path
from typing import Annotated

import typer

from fedsc.io.labels import read_labels, write_site_counts
from fedsc_cli.offline.files import protect


def counts(
    labels: Annotated[Path, typer.Argument(help="A site's .labels.csv.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV to write.")],
    min_count: Annotated[int, typer.Option(min=1, help="Hide counts below this.")] = 5,
) -> None:
    """Write a site's final count of rows for each cluster, with small counts hidden."""
    protect([labels], [out])
    write_site_counts(out, read_labels(labels), min_count=min_count)
    typer.echo(f"Wrote {out}.")
