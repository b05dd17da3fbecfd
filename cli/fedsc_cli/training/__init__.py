"""Commands that train a FedCG classifier."""

import typer


def register(app: typer.Typer) -> None:
    """Add these commands to `fedsc`."""
    from fedsc_cli.training import train

    app.command("train")(train.train)
