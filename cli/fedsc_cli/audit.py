"""`fedsc audit ...`, for a site's log and for the coordinator's."""

import json
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(no_args_is_help=True, help="Read and verify the audit log of a site or a coordinator.")

Log = Annotated[Path, typer.Argument(metavar="PATH", help="A state folder, or the log's file.")]


@app.command()
def verify(
    path: Log,
    head: Annotated[
        str | None,
        typer.Option(metavar="SHA256", help="A head from an earlier check, which must still be there."),
    ] = None,
) -> None:
    """Check that no entry was changed, moved or removed."""
    from fedsc.storage import audit

    found = audit.verify(_file(path), head)
    typer.echo(
        f"The log is whole. Entries: {found.entries:,}. Head: {found.sha256}\n"
        "Keep the head on another machine, and pass it as --head next time."
    )


@app.command()
def show(path: Log) -> None:
    """Print the entries, and stop at the first that breaks the chain."""
    from fedsc.storage import audit

    for entry in audit.entries(_file(path)):
        details = " ".join(f"{key}={json.dumps(value)}" for key, value in entry["details"].items())
        typer.echo(f"{entry['number']:>4}  {entry['time']}  {entry['event']}  {details}")
    audit.verify(_file(path))


def _file(path: Path) -> Path:
    from fedsc.storage.audit import FILE_NAME

    return path / FILE_NAME if path.is_dir() else path
