"""A whole clustering job in one process: from the sites' tables to all that a real job leaves behind."""

import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fedsc.arrays import Ints
from fedsc.federated.joint_map import mapped
from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.federated.simulation import simulate
from fedsc.io import Recipe, Table
from fedsc.outputs import write_site_outputs, write_site_report
from fedsc.report import JobRecord, SiteRecord, job_report
from fedsc.scores import known_classes, score
from fedsc.storage.atomic import write_text
from fedsc.storage.stamps import Stamp
from fedsc.wire.clustering import encode_assignment, encode_summary

_JOB = "simulation"


def simulate_job(
    tables: Mapping[str, Table],
    local: LocalSettings,
    central: CentralSettings,
    recipe: Recipe,
    out: Path,
    *,
    reports: bool,
    h5ad: Mapping[str, Stamp],
) -> tuple[JobRecord, dict[str, Ints]]:
    """The job's record and each site's labels. `tables` come from `read_sites`, and files go to `out`.

    `h5ad` has the sites that want a labelled copy, each with its file's stamp from before it was read.
    """
    absent = {site: table.absent for site, table in tables.items()}
    run = simulate({site: table.rows for site, table in tables.items()}, local, central, absent)
    found = {site: (tables[site], own.labelling, own.model, recipe) for site, own in run.sites.items()}
    for site, kept in found.items():
        stamp = h5ad.get(site)
        write_site_outputs(
            out, site, *kept, site=site, job=_JOB, report=False, h5ad=site in h5ad, stamp=stamp
        )
    result = mapped(run.result, {site: own.summary for site, own in run.sites.items()}, central.seed)
    first = next(iter(tables.values()))
    truth = first.options.truth
    classes = {site: known_classes(tables[site].column(truth)) for site in run.sites} if truth else {}
    sites = {
        site: SiteRecord(
            bytes_up=len(encode_summary(own.summary)),
            bytes_down=len(encode_assignment(result.assignment_for(site))),
            seconds=own.seconds,
            n_unknown=own.labelling.n_unknown,
            scores=score(classes[site], own.labelling.labels) if classes else None,
        )
        for site, own in run.sites.items()
    }
    labels = {site: own.labelling.labels for site, own in run.sites.items()}
    pooled = np.concatenate(list(labels.values()))
    record = JobRecord(
        name=_JOB,
        result=result,
        local=local,
        central=central,
        recipe=recipe,
        features=first.features,
        image_shape=first.image_shape,
        sites=sites,
        central_seconds=run.central_seconds,
        finished=time.time(),
        scores=score(np.concatenate(list(classes.values())), pooled) if classes else None,
        simulated=True,
    )
    if reports:  # Only now that every site has its labels.
        write_text(out / "report.html", job_report(record))
        for site, kept in found.items():
            landmarks = result.assignment_for(site).landmarks(run.sites[site].summary)
            write_site_report(out, site, *kept, site=site, job=_JOB, landmarks=landmarks)
    return record, labels
