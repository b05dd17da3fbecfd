"""The entry point: gathers the commands, and turns errors into messages and exit statuses."""

import sys

import typer

from fedsc.errors import FedSCError, InputError
from fedsc_cli import offline, training

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """Cluster records that may not leave their sites."""


offline.register(app)
training.register(app)


def main() -> None:
    try:
        app()
    except FedSCError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
