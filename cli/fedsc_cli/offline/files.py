"""What every command does with the files that it is given."""

from collections.abc import Iterable
from pathlib import Path

import typer

from fedsc.errors import InputError
from fedsc.io import Table


def show_notes(table: Table) -> None:
    for note in table.notes:
        typer.echo(f"{table.source}: {note}", err=True)


def protect(inputs: Iterable[Path | None], outputs: Iterable[Path]) -> None:
    """Refuse, before any work, to write over an input."""
    read = {path.resolve() for path in inputs if path is not None}
    for path in outputs:
        if path.resolve() in read:
            raise InputError(f"{path} is an input, and would be written over. Choose another --out.")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {folder}: {error.strerror}. Choose another --out."
        ) from None
