"""Commands that work on files, with no coordinator."""

import typer


def register(app: typer.Typer) -> None:
    """Add these commands to `fedsc`."""
