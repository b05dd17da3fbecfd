"""`fedsc demo`: a whole consortium on one machine, and the pieces that let a compose file do the same."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from fedsc.errors import InputError

_app = typer.Typer()


def register(app: typer.Typer) -> None:
    """Add these commands to `fedsc`."""
    app.add_typer(_app, name="demo")


@_app.callback(invoke_without_command=True)
def demo(
    context: typer.Context,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to keep its files. Default: a new temporary folder."),
    ] = None,
    fedcg: Annotated[
        bool, typer.Option("--fedcg", help="Train a classifier instead. It needs the fedcg extra.")
    ] = False,
    rounds: Annotated[int, typer.Option(help="With --fedcg: rounds of training.")] = 100,
) -> None:
    """Cluster handwritten digits with a real coordinator and real agents, over mutual TLS."""
    if context.invoked_subcommand is not None:
        return
    folder = out or Path(tempfile.mkdtemp(prefix="fedsc-demo-"))
    if fedcg:
        from fedsc_cli.demo import training

        training.run_demo(folder, rounds)
    else:
        from fedsc_cli.demo import clustering

        clustering.run_demo(folder)


@_app.command()
def files(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write SITE.csv.")],
    site: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this site's. Repeatable.")
    ] = None,
) -> None:
    """Write the data of the demo's sites, site-1 to site-5."""
    from fedsc_cli.demo import digits

    if unknown := set(site or ()) - set(digits.SITES):
        raise InputError(f"The demo has no site {min(unknown)!r}. It has {', '.join(digits.SITES)}.")
    for name in site or digits.SITES:
        digits.write_site(name, path := out / f"{name}.csv")
        typer.echo(f"Wrote {path}.")


@_app.command()
def score(
    labels: Annotated[list[Path], typer.Argument(help="The labels files of the demo's sites.")],
) -> None:
    """Print the accuracy of the demo's labels, beside that of k-FED on the same sites."""
    from fedsc_cli.demo import digits

    typer.echo(digits.scoreboard(labels))
