"""`fedsc features`: agreeing on a feature list."""

from pathlib import Path
from typing import Annotated

import typer

from fedsc.errors import InputError
from fedsc.io import ReadOptions, read_feature_list, read_table
from fedsc.io.feature_list import write_feature_list
from fedsc.io.features import common_features, dates_note, overlap
from fedsc.io.layout.by_names import oriented
from fedsc.words import counted, listed
from fedsc_cli.offline.files import protect, show_notes
from fedsc_cli.offline.options import with_reading_flags

app = typer.Typer(no_args_is_help=True, help="Agree on the features that all sites have.")
Out = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Where to write the list (default: the terminal).")
]


@app.command()
@with_reading_flags
def export(file: Path, out: Out = None, *, reading: ReadOptions) -> None:
    """Write a file's feature names, one a line. Look at the list before you send it."""
    protect([file], [out] if out else [])
    # Read the wrong way round, the list would be the patients' ids: an open question stops it here.
    table = oriented(read_table(file, reading, gaps=True), None)
    show_notes(table)
    if table.features is None:
        raise InputError(
            f"{file} does not name its features. Sites with such files need only agree on their order."
        )
    _write(common_features([table.features]), out)


@app.command()
def common(lists: Annotated[list[Path], typer.Argument(help="The sites' lists.")], out: Out = None) -> None:
    """Write the names that every list has, for `--features`."""
    protect(lists, [out] if out else [])
    named = {path: read_feature_list(path) for path in lists}
    shared = common_features(list(named.values()))
    if not shared:
        starts = " ".join(f"{path} starts {listed(names[:3])}." for path, names in named.items())
        raise InputError(f"No name is in every list. {starts} Have the sites name their features alike.")
    for path, names in named.items():
        lost = len(names) - overlap(names, shared)
        typer.echo(
            f"{path}: {counted(len(names), 'feature')}, {lost:,} not shared. {dates_note(names)}".strip(),
            err=True,
        )
    _write(shared, out)


def _write(names: list[str], out: Path | None) -> None:
    if out is None:
        typer.echo("\n".join("".join(filter(str.isprintable, name)) for name in names))
        return
    write_feature_list(out, names)
    typer.echo(f"Wrote {counted(len(names), 'feature')} to {out}: {listed(names, 3)}.")
