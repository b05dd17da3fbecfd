"""Running a simulated training job with a progress bar, and telling how it went."""

from collections.abc import Mapping
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import Progress

from fedsc.fedcg.site import SiteData
from fedsc.fedcg.spec import TrainingSpec
from fedsc.fedcg.state import TrainingState
from fedsc.report.training import MODEL, write_outputs
from fedsc.words import counted, quoted
from fedsc_cli.offline.files import make_folder

_SITES_SHOWN = 20


def run_job(
    spec: TrainingSpec, sites: Mapping[str, SiteData], out: Path, *, choose_domains: bool = False
) -> TrainingState:
    from fedsc.fedcg.simulation import simulate

    make_folder(out)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(f"Training {spec.method}", total=spec.rounds)
        state = simulate(
            spec,
            sites,
            choose_domains=choose_domains,
            on_round=lambda state: progress.update(task, completed=len(state.history)),
        )
    write_outputs(state, out)
    return state


def show_result(state: TrainingState, out: Path) -> None:
    spec, scores = state.spec, state.scores or {}
    rounds = counted(spec.rounds, "round")
    domains = f" with {counted(spec.n_domains, 'domain')}" if spec.has_domains else ""
    typer.echo(f"Trained {spec.method}{domains} for {rounds} at {counted(len(scores), 'site')}.")
    for site, score in list(scores.items())[:_SITES_SHOWN]:
        if score.accuracy is not None:
            outcome = f"{score.accuracy:.1%} of {counted(score.held_out, 'held-out row')}"
        else:
            outcome = "no held-out rows" if score.training_rows else "too few rows to take part"
        typer.echo(f"  {quoted(site)[1:-1]}: {outcome}")
    if len(scores) > _SITES_SHOWN:
        typer.echo(f"  and {len(scores) - _SITES_SHOWN:,} more")
    if state.accuracy is not None:
        typer.echo(f"Held-out accuracy: {state.accuracy:.1%}")
    typer.echo(f"The model is {out / MODEL}. Open {out / 'report.html'}.")
