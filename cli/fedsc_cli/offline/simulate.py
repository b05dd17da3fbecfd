"""`fedsc simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from fedsc.errors import InputError
from fedsc.federated.settings import AFFINITIES, METHODS, CentralSettings, LocalSettings
from fedsc.io import ReadOptions, Recipe, Table, read_feature_list
from fedsc.io.federation import read_sites, site_files
from fedsc.io.limits import size_text
from fedsc.io.recipes.row_by_row import require_row_by_row
from fedsc.outputs import write_site_outputs
from fedsc.report import JobRecord, SiteRecord, export_result, job_report
from fedsc.resources import using
from fedsc.scores import known_classes, score
from fedsc.storage.atomic import write_text
from fedsc.words import counted, quoted
from fedsc_cli.offline.files import make_folder, protect, show_notes
from fedsc_cli.offline.options import FeatureList, with_reading_flags, with_recipe_flags
from fedsc_cli.offline.privacy import Delta, Epsilon, noise_terms
from fedsc_cli.offline.resources import Memory, Scheduler, Threads, resources_from

if TYPE_CHECKING:
    from fedsc.federated.simulation import Simulation

_JOB = "simulation"
_SITES_SHOWN = 20


@with_recipe_flags
@with_reading_flags
def simulate(
    files: Annotated[list[Path], typer.Argument(help="One file a site. The file's stem names the site.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for labels, models and reports.")],
    clusters: Annotated[str, typer.Option(metavar="K|auto", help="How many clusters to find.")] = "auto",
    method: Annotated[str, typer.Option(metavar="|".join(METHODS), help="How to cluster.")] = "default",
    seed: Annotated[int, typer.Option(help="The seed of the job and of every site.")] = 0,
    epsilon: Epsilon = None,
    delta: Delta = None,
    max_local_clusters: Annotated[
        int | None, typer.Option(help="The most classes at any one site, for the published methods.")
    ] = None,
    local_affinity: Annotated[
        str, typer.Option(metavar="|".join(AFFINITIES), help="How a site links rows.")
    ] = "ssc",
    reports: Annotated[bool, typer.Option(help="Write the HTML reports.")] = True,
    export: Annotated[
        bool, typer.Option("--export", help="Also write tables and figures to DIR/export.")
    ] = False,
    h5ad: Annotated[bool, typer.Option("--h5ad", help="Also write a labelled copy of each .h5ad.")] = False,
    features: FeatureList = None,
    threads: Threads = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    *,
    reading: ReadOptions,
    recipe: Recipe,
) -> None:
    """Run a whole job in one process, with the code that the network runs."""
    local = LocalSettings(
        method=method,
        max_local_clusters=max_local_clusters,
        affinity=local_affinity,
        **noise_terms(epsilon, delta),
    )
    if epsilon is not None:
        require_row_by_row(recipe, reading)
    central = CentralSettings(method=method, n_clusters=_cluster_count(clusters), seed=seed)
    paths = site_files(files)
    protect(files, (out / f"{site}.{ending}" for site in paths for ending in ("labels.csv", "labelled.h5ad")))
    with resources_from(threads, memory, scheduler) as resources, using(resources):
        tables = read_sites(paths, reading, read_feature_list(features) if features else None, recipe)
        for table in tables.values():
            show_notes(table)
        if h5ad:
            from fedsc.io.h5ad_labels import is_h5ad

            if not any(map(is_h5ad, files)):
                raise InputError("--h5ad copies the inputs, and none is an .h5ad of anndata 0.7 or later.")
        make_folder(out)
        from fedsc.federated import simulation

        run = simulation.simulate({site: table.rows for site, table in tables.items()}, local, central)
        for site, own in run.sites.items():
            write_site_outputs(
                out,
                site,
                tables[site],
                own.labelling,
                own.model,
                recipe,
                site=site,
                job=_JOB,
                report=reports,
                h5ad=h5ad,
            )
    record = _record(run, tables, local, central, recipe, reading.truth)
    if reports:
        write_text(out / "report.html", job_report(record))
    if export:
        export_result(out / "export", record)
    _show(record, run)
    typer.echo(f"Labels and models are in {out}." + (f" Open {out / 'report.html'}." if reports else ""))


def _cluster_count(text: str) -> int | None:
    if text != "auto" and not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InputError(f"--clusters takes a whole number or auto, not {quoted(text)}.")
    return None if text == "auto" else int(text)


def _record(
    run: "Simulation",
    tables: dict[str, Table],
    local: LocalSettings,
    central: CentralSettings,
    recipe: Recipe,
    truth: str | None,
) -> JobRecord:
    from fedsc.wire.clustering import encode_assignment, encode_summary

    classes = {site: known_classes(tables[site].column(truth)) for site in run.sites} if truth else {}
    sites = {
        site: SiteRecord(
            bytes_up=len(encode_summary(own.summary)),
            bytes_down=len(encode_assignment(run.result.assignment_for(site))),
            seconds=own.seconds,
            scores=score(classes[site], own.labelling.labels) if classes else None,
        )
        for site, own in run.sites.items()
    }
    labels = np.concatenate([own.labelling.labels for own in run.sites.values()])
    first = next(iter(tables.values()))
    return JobRecord(
        name=_JOB,
        result=run.result,
        local=local,
        central=central,
        recipe=recipe,
        features=first.features,
        image_shape=first.image_shape,
        sites=sites,
        central_seconds=run.central_seconds,
        scores=score(np.concatenate(list(classes.values())), labels) if classes else None,
        simulated=True,
    )


def _show(record: JobRecord, run: "Simulation") -> None:
    typer.echo(f"Found {counted(run.result.n_clusters, 'cluster')} at {counted(len(run.sites), 'site')}.")
    for site, own in list(run.sites.items())[:_SITES_SHOWN]:
        labels = own.labelling.labels
        typer.echo(
            f"  {quoted(site)[1:-1]}: {counted(len(labels), 'row')} in "
            f"{counted(len(np.unique(labels[labels >= 0])), 'cluster')}, "
            f"sent {size_text(record.sites[site].bytes_up or 0)}"
        )
    if len(run.sites) > _SITES_SHOWN:
        typer.echo(f"  and {len(run.sites) - _SITES_SHOWN:,} more")
    if record.local.epsilon is not None:
        typer.echo(
            f"Each upload was differentially private, at epsilon {record.local.epsilon:g} and delta "
            f"{record.local.delta:g}. The noise is fresh on each run, whatever the seed."
        )
    if record.scores:
        typer.echo(str(record.scores))
    for warning in run.result.diagnostics.warnings:
        typer.echo(f"warning: {warning}", err=True)
