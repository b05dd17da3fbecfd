"""A preview as files: a page that loads and runs nothing, the vectors as a table, and the bytes."""

import base64
import csv
import io
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from fedsc.arrays import Floats
from fedsc.io.limits import size_text
from fedsc.report.figures import grey_image
from fedsc.storage.atomic import write_private
from fedsc_client.preview import Preview

_PICTURES = 24
# A profile shows the features on which the vectors differ most.
_PROFILE_FEATURES = 40


def show(preview: Preview, folder: Path, name: str) -> str:
    """Write the files, for their owner alone. Gives the text that goes with them."""
    lines = [f"  {sentence}" for sentence in preview.sentences()]
    for label, ending, data in (
        ("Pictures:", "preview.html", _page(preview, name).encode(errors="replace")),
        ("Vectors:", "vectors.csv", _vectors_table(preview)),
        ("Bytes:", "summary.bin", preview.payload),
    ):
        write_private(path := folder / f"{name}.{ending}", data)
        lines.append(f"{label:<10}{path}")
    return "\n".join(lines)


def _vectors_table(preview: Preview) -> bytes:
    summary, text = preview.summary, io.StringIO()
    names = preview.nearness and preview.nearness.table.features
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["cluster", *(names or range(summary.n_features))])
    for owner, vector in zip(summary.owners, summary.vectors, strict=True):
        writer.writerow([owner, *("" if np.isnan(value) else value for value in vector)])
    if (moments := summary.moments) is not None:
        figures = moments.counts, moments.means, moments.deviations
        writer.writerows(
            [name, *row] for name, row in zip(("count", "mean", "deviation"), figures, strict=True)
        )
    return text.getvalue().encode(errors="replace")


def _page(preview: Preview, name: str) -> str:
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader("fedsc_client"), jinja2.PackageLoader("fedsc.report")])
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    vectors = _vectors(preview)
    return environment.get_template("preview.html").render(
        version=version("fedsc"),
        title=name,
        preview=preview,
        size=size_text(len(preview.payload)),
        vectors=vectors,
        pairs=[
            vector | _pair(preview, vector["number"]) for vector in vectors[:_PICTURES] if preview.nearness
        ],
        links=zip(preview.summary.links.tolist(), preview.summary.link_weights.tolist(), strict=True),
    )


def _vectors(preview: Preview) -> list[dict[str, Any]]:
    """The closest to a row first."""
    summary, near = preview.summary, preview.nearness
    return [
        {
            "number": number,
            "cluster": summary.owners[number],
            "size": summary.sizes[summary.owners[number]] if len(summary.sizes) else None,
            "length": None if summary.log_lengths is None else np.exp(summary.log_lengths[number]),
            "row": near.table.ids[int(near.rows[number])] if near else None,
            "cosine": 1 - near.distances[number] ** 2 / 2 if near else None,
            "share": near.distances[number] / near.spacing if near else None,
        }
        for number in (np.argsort(near.distances).tolist() if near else range(len(summary.vectors)))
    ]


def _pair(preview: Preview, number: int) -> dict[str, Any]:
    assert preview.nearness is not None
    both = preview.nearness.pair(number)
    vectors = preview.nearness.vectors[:, : both.shape[1]]
    if shape := preview.nearness.table.image_shape:
        return {"images": [base64.b64encode(grey_image(one, shape)).decode() for one in both], "lines": []}
    shown = np.sort(np.argsort(-np.abs(vectors).var(axis=0), kind="stable")[:_PROFILE_FEATURES])
    return {"images": [], "lines": _lines(both[:, shown])}


def _lines(profiles: Floats) -> list[str]:
    """The points of SVG polylines, in a box of 200 x 70."""
    heights = 68 - 66 * (profiles - profiles.min()) / (np.ptp(profiles) or 1)
    across = np.linspace(2, 198, profiles.shape[1])
    return [" ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, line, strict=True)) for line in heights]
