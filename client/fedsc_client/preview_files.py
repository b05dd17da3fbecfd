"""A preview as files: a page that loads and runs nothing, the vectors as a table, and the bytes."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fedsc.arrays import Floats
from fedsc.io.labels import write_csv
from fedsc.report.figures import grey_image
from fedsc.report.pages import render
from fedsc.storage.atomic import write_private
from fedsc.wire.names import printable
from fedsc_client.preview import Preview

#: So many of the closest vectors are drawn, and listed on paper.
_PICTURES = 24
# A profile shows the features on which the vectors differ most.
_PROFILE_FEATURES = 40
# The page lists the moments of so many features. The table of vectors has all.
_LISTED_FEATURES = 2000


def show(preview: Preview, folder: Path, name: str) -> str:
    """Write the files, for their owner alone. Gives the text that goes with them."""
    page, table, payload = (
        folder / f"{name}.{end}" for end in ("preview.html", "vectors.csv", "summary.bin")
    )
    write_private(page, _page(preview, name).encode(errors="replace"))
    with TemporaryDirectory(dir=folder) as private:
        write_csv(draft := Path(private, table.name), *_vectors_table(preview))
        write_private(table, draft.read_bytes())
    write_private(payload, preview.payload)
    said = (f"  {printable(sentence)}" for sentence in preview.sentences())
    return "\n".join([*said, f"Pictures: {page}", f"Vectors:  {table}", f"Bytes:    {payload}"])


def _vectors_table(preview: Preview) -> tuple[list[str], list[list[object]]]:
    summary = preview.summary
    lines: list[list[object]] = [
        [owner, *("" if np.isnan(value) else value for value in vector)]
        for owner, vector in zip(summary.owners, summary.vectors, strict=True)
    ]
    if (moments := summary.moments) is not None:
        lines += [["count", *moments.counts], ["mean", *moments.means], ["deviation", *moments.deviations]]
    return ["cluster", *_feature_names(preview)], lines


def _feature_names(preview: Preview) -> list[str]:
    names = preview.nearness and preview.nearness.table.features
    return list(names or map(str, range(preview.summary.n_features)))


def _page(preview: Preview, name: str) -> str:
    vectors = _vectors(preview)
    return render(
        "preview.html",
        package="fedsc_client",
        made=time.time(),
        printed=_PICTURES,
        title=name,
        preview=preview,
        vectors=vectors,
        pairs=[
            vector | _pair(preview, vector["number"]) for vector in vectors[:_PICTURES] if preview.nearness
        ],
        features=_features(preview),
        links=list(zip(preview.summary.links.tolist(), preview.summary.link_weights.tolist(), strict=True)),
    )


def _vectors(preview: Preview) -> list[dict[str, Any]]:
    """The closest to a row first."""
    summary, near = preview.summary, preview.nearness
    lengths = None if summary.log_lengths is None else np.exp(summary.log_lengths)[summary.owners]
    return [
        {
            "number": number,
            "cluster": summary.owners[number],
            "size": summary.sizes[summary.owners[number]] if len(summary.sizes) else None,
            "length": None if lengths is None else lengths[number],
            "blanks": int(np.isnan(summary.vectors[number]).sum()),
            "row": near.table.ids[int(near.rows[number])] if near else None,
            "cosine": 1 - near.distances[number] ** 2 / 2 if near else None,
            "share": near.distances[number] / near.spacing if near else None,
        }
        for number in (np.argsort(near.distances).tolist() if near else range(len(summary.vectors)))
    ]


def _features(preview: Preview) -> list[tuple[str, int, float, float, int]]:
    """The name, count, mean, deviation and blank means of each, where the summary has moments."""
    if (moments := preview.summary.moments) is None:
        return []
    columns = moments.counts, moments.means, moments.deviations, np.isnan(preview.summary.vectors).sum(axis=0)
    listed = (column[:_LISTED_FEATURES].tolist() for column in columns)
    return list(zip(_feature_names(preview)[:_LISTED_FEATURES], *listed, strict=True))


def _pair(preview: Preview, number: int) -> dict[str, Any]:
    assert preview.nearness is not None
    both = preview.nearness.pair(number)
    vectors = preview.nearness.vectors[:, : both.shape[1]]
    if shape := preview.nearness.table.image_shape:
        return {"images": [grey_image(one, shape) for one in both], "lines": []}
    shown = np.sort(np.argsort(-np.abs(vectors).var(axis=0), kind="stable")[:_PROFILE_FEATURES])
    return {"images": [], "lines": _lines(both[:, shown])}


def _lines(profiles: Floats) -> list[str]:
    """The points of SVG polylines, in a box of 200 x 70."""
    heights = 68 - 66 * (profiles - profiles.min()) / (np.ptp(profiles) or 1)
    across = np.linspace(2, 198, profiles.shape[1])
    return [" ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, line, strict=True)) for line in heights]
