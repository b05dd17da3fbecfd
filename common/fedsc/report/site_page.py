"""A site's report. It names rows, so it is made at the site and stays there."""

from collections import Counter

import numpy as np

from fedsc.federated.values import GlobalModel, Labelling
from fedsc.io import Recipe, Table
from fedsc.report.figures import grey_image, map_figure
from fedsc.report.markers import centre_contrasts, markers, row_contrasts
from fedsc.report.pages import render
from fedsc.report.projection import project
from fedsc.scores import known_classes, score

_MARKERS = 6
_UNCERTAIN_ROWS = 12


def site_report(
    table: Table, labelling: Labelling, model: GlobalModel, recipe: Recipe, *, site: str, job: str
) -> str:
    labels, confidence, truth = labelling.labels, labelling.confidence, table.options.truth
    sizes = np.bincount(labels[labels >= 0], minlength=model.n_clusters)
    classes = None if truth is None else known_classes(table.column(truth))
    means, contrasts = row_contrasts(table.rows, labels, model.n_clusters)
    alone = np.count_nonzero(sizes) < 2
    if alone:
        contrasts = centre_contrasts(model.centres)

    def describe(label: int) -> dict[str, object]:
        own = labels == label
        known = Counter([] if classes is None else classes[own & (classes != "")].tolist())
        return {
            "label": label,
            "size": int(sizes[label]),
            "confidence": float(np.mean(confidence[own])),
            "markers": markers(contrasts[label], table.features, _MARKERS),
            "image": table.image_shape and grey_image(means[label], table.image_shape),
            # The commonest known class, and its share of the cluster.
            "known": next(((name, count / known.total()) for name, count in known.most_common(1)), None),
        }

    uncertain = np.argsort(confidence, kind="stable")[: min(_UNCERTAIN_ROWS, -(-table.n_rows // 5))].tolist()
    drawn, places, projection = project(table.rows)
    return render(
        "site.html",
        site=site,
        job=job,
        table=table,
        recipe=recipe,
        n_clusters=model.n_clusters,
        clusters=[describe(label) for label in np.flatnonzero(sizes).tolist()],
        absent=np.flatnonzero(sizes == 0).tolist(),
        unlabelled=int((labels < 0).sum()),
        confidence=float(np.mean(confidence)),
        alone=alone,
        map=map_figure(places, labels[drawn], np.flatnonzero(np.isin(drawn, uncertain)).tolist()),
        drawn=len(drawn),
        projection=projection,
        uncertain=[
            (
                table.ids[row],
                int(labels[row]),
                float(confidence[row]),
                None if classes is None else classes[row],
            )
            for row in uncertain
        ],
        truth=truth,
        scores=None if classes is None else score(classes, labels),
    )
