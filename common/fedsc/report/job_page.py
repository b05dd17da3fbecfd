"""The operator's report. It holds only what the coordinator knows."""

from fedsc.report.figures import affinity_figure, evidence_figure, grey_image
from fedsc.report.markers import centre_contrasts, markers
from fedsc.report.methods import methods_paragraph
from fedsc.report.pages import render
from fedsc.report.record import JobRecord

_MARKERS = 6


def job_report(record: JobRecord) -> str:
    """A self-contained HTML page."""
    result, found = record.result, record.result.diagnostics
    shape = record.image_shape or record.recipe.pixel_shape
    if shape and shape[0] * shape[1] != result.model.n_features:
        shape = None
    clusters = [
        {
            "label": label,
            "size": int(result.counts[:, label].sum()),
            "sites": int((result.counts[:, label] > 0).sum()),
            "stability": float(found.stability[label]),
            "markers": markers(contrast, record.features, _MARKERS),
            "image": shape and grey_image(result.model.centres[label], shape),
        }
        for label, contrast in enumerate(centre_contrasts(result.model.centres))
    ]
    return render(
        "job.html",
        job=record,
        warnings=(*found.warnings, *record.warnings),
        quality=found.quality,
        clusters=clusters,
        counts=dict(zip(result.labels, result.counts.tolist(), strict=True)),
        largest=max(int(result.counts.max(initial=0)), 1),
        affinity=affinity_figure(found.affinity),
        evidence=evidence_figure(found.evidence, result.n_clusters) if found.evidence else None,
        methods=methods_paragraph(record),
    )
