"""A job's result as a folder of files that other programs can read."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fedsc.federated.values import SiteModel
from fedsc.io import SavedModel, save_model
from fedsc.io.labels import write_csv
from fedsc.report.figures import affinity_figure, counts_figure, evidence_figure
from fedsc.report.job_map import job_map, map_figure
from fedsc.report.job_page import job_report
from fedsc.report.manifest import Manifest
from fedsc.report.markers import centre_contrasts, markers
from fedsc.report.methods import methods_paragraph, versions
from fedsc.report.record import JobRecord, SiteRecord
from fedsc.storage.atomic import write_text

_VERSION = 1
_MARKERS = 50


def export_result(folder: Path | str, record: JobRecord) -> list[Path]:
    """Write the export and return its files."""
    manifest, result, found = Manifest(Path(folder)), record.result, record.result.diagnostics
    file, model, joint = manifest.file, result.model, job_map(result)

    def write_named(path: Path, header: Sequence[str], lines: Iterable[Sequence[Any]]) -> None:
        """Where clusters have names, each line ends in that of its cluster."""
        at = header.index("cluster")
        named = ((*line, *model.names[line[at] : line[at] + 1]) for line in lines)
        write_csv(path, (*header, *["name"] * bool(model.names)), named)

    anywhere = SiteModel(result.model, trust=result.trust)
    saved = SavedModel(anywhere, record.features, record.recipe, digest=record.feature_digest)
    save_model(file("global.model", "The global subspaces, for `fedsc predict`."), saved)
    write_text(file("report.html", "The operator's report."), job_report(record))
    write_text(file("methods.txt", "The methods paragraph."), methods_paragraph(record) + "\n")

    labels, before = model.clusters, f"{record.unit}, from before the sites' own reassignment"
    clusters = [f"cluster {label}" for label in labels]
    names = record.features or [f"feature {at + 1}" for at in range(result.model.n_features)]
    scale = "at unit length" if result.model.scaling is None else "on the scale that the method chose"
    size_column = f"{record.unit.replace(' ', '_')}_before_reassignment"
    write_named(
        file("clusters.csv", f"Each cluster's stability, whether many sites lack it, and its {before}."),
        ("cluster", size_column, "sites", "stability", "confined"),
        (
            (label, counts.sum(), (counts > 0).sum(), found.stability[label], int(label in found.confined))
            for label, counts in zip(labels, result.counts.T[labels], strict=True)
        ),
    )
    write_csv(
        file("counts-before-reassignment.csv", f"Sites by clusters: {before}."),
        ("site", *clusters),
        (
            (site, *counts)
            for site, counts in zip(result.labels, result.counts[:, labels].tolist(), strict=True)
        ),
    )
    write_named(
        file("markers.csv", "Each cluster's marker features: its typical row less the mean of the others."),
        ("cluster", "rank", "feature", "score"),
        (
            (label, rank, marker.feature, f"{marker.score:.6g}")
            for label, contrast in centre_contrasts(model).items()
            for rank, marker in enumerate(markers(contrast, names, _MARKERS), 1)
        ),
    )
    write_csv(
        file("centres.csv", f"Each cluster's typical row, {scale}."),
        ("feature", *clusters),
        ((name, *values) for name, values in zip(names, model.centres[labels].T, strict=True)),
    )
    write_csv(
        file("affinity.csv", "The share of each cluster's links that lead to each cluster."),
        ("from", *clusters),
        ((name, *shares[labels]) for name, shares in zip(clusters, found.affinity[labels], strict=True)),
    )
    write_csv(
        file("evidence.csv", "The evidence for each number of clusters."),
        ("clusters", "evidence"),
        found.evidence,
    )
    write_named(
        file("map.csv", "The joint map: each local cluster's place or, with no site, each cluster's centre."),
        ("site", "cluster", "x", "y"),
        joint.lines(),
    )
    sites = {name: record.sites.get(name, SiteRecord()) for name in (*result.labels, *record.sites)}
    write_csv(
        file("sites.csv", "What each site sent and received."),
        ("site", "local_clusters", "bytes_up", "bytes_down", "seconds"),
        ((n, len(result.labels.get(n, ())), s.bytes_up, s.bytes_down, s.seconds) for n, s in sites.items()),
    )
    asked = record.central.n_clusters or model.first.n_clusters
    for name, meaning, picture in (
        (
            "counts.svg",
            f"Sites by clusters: {before}.",
            counts_figure(result.counts, list(result.labels), labels, record.unit),
        ),
        ("affinity.svg", "The picture of affinity.csv.", affinity_figure(found.affinity, labels)),
        ("map.svg", "The joint map, by cluster.", map_figure(joint, model.names, by_site=False)),
        ("map-sites.svg", "The joint map, by site.", map_figure(joint, model.names, by_site=True)),
        ("evidence.svg", "The picture of evidence.csv.", evidence_figure(found.evidence, asked)),
    ):
        write_text(file(name, meaning), picture.decode())

    fields = {
        "format": "fedsc-export",
        "version": _VERSION,
        "job": record.name,
        "clusters": len(labels),
        "names": {label: name for label, name in enumerate(model.names) if name},
        "changes": list(map(str, model.changes)),
        "features": result.model.n_features,
        "sites": list(result.labels),
        "counts": before,
        "verdict": str(found.verdict),
        "choices": found.choices,
        "quality": float(found.quality),
        "warnings": [*found.warnings, *record.warnings],
        "scores": record.scores and asdict(record.scores),
        "settings": {
            "local": asdict(record.local),
            "central": asdict(record.central),
            "recipe": record.recipe.model_dump(mode="json"),
        },
        "software": versions(),
    }
    return manifest.write(fields)
