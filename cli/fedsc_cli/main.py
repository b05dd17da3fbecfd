"""The entry point: gathers the commands, and turns errors into messages and exit statuses."""

import atexit
import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from fedsc.errors import FedSCError, InputError
from fedsc_cli import audit, config, demo, logs, network, offline

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"fedsc {version('fedsc')}")
        raise typer.Exit


@app.callback()
def _root(
    # `main` takes --config out of the arguments, wherever it stands. It is declared here for --help.
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of flags.")] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the release.")
    ] = False,
) -> None:
    """Cluster records that may not leave their sites."""


demo.register(app)
offline.register(app)
network.register(app)
app.add_typer(audit.app, name="audit")


def main() -> None:
    # Python would otherwise search all loaded libraries for garbage as it exits, which delays every command.
    atexit.register(gc.freeze)
    # gRPC's own log lines repeat, less clearly, what our errors say.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A redirected stream on Windows is in a code page, which may lack the letters of a user's names.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command = typer.main.get_command(app)
        arguments, path = config.take_path(sys.argv[1:], os.environ)
        command(arguments, prog_name="fedsc", default_map=config.defaults(command, path, os.environ))
    except FedSCError as error:
        logs.last_words(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        logs.last_words("The machine has run out of memory. Use a part of the rows, or a machine with more.")
        sys.exit(1)
