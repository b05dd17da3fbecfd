"""`fedsc inspect`."""

import json
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from fedsc.arrays import dense
from fedsc.io import ReadOptions, feature_digest
from fedsc.io.formats.detection import detect_format
from fedsc.io.inspection import inspect_file
from fedsc.io.table import RowNumbers, Table
from fedsc.words import listed, quoted
from fedsc_cli.columns import columns
from fedsc_cli.offline.options import FeatureList, with_reading_flags

_CORNER = 5


@with_reading_flags
def inspect(
    file: Annotated[Path, typer.Argument(help="A table, or a folder of images or 10x files.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    features: FeatureList = None,
    *,
    reading: ReadOptions,
) -> None:
    """Show how a file is read, and what is suspect in it."""
    table, missing, doubts = inspect_file(file, reading, features)
    corner = dense(table.rows[:_CORNER, :_CORNER]).astype(float).tolist()
    kind = detect_format(file, reading).name
    layout = {False: "columns", True: "rows", None: "unknown"}[table.transposed]
    if as_json:
        facts = {
            "version": 1,
            "format": kind,
            "rows": table.n_rows,
            "features": table.n_features,
            "features_in": layout,
            "sparse": table.is_sparse,
            "missing_cells": missing,
            "feature_digest": feature_digest(table),
            "first_ids": list(table.ids[:_CORNER]),
            "first_features": table.features and table.features[:_CORNER],
            "first_values": [[value if value - value == 0 else None for value in row] for row in corner],
            "annotations": list(table.annotations),
            "notes": table.notes,
            "warnings": doubts,
        }
        typer.echo(json.dumps(facts, indent=2))
        return
    typer.echo(f"{file}: read as {kind}{', sparse' if table.is_sparse else ''}")
    ids = "numbered from 0" if isinstance(table.ids, RowNumbers) else _first(table.ids)
    names = _first(table.features) if table.features else "unnamed"
    typer.echo(f"  rows         {table.n_rows:,}: {ids}\n  features     {table.n_features:,}: {names}")
    if table.annotations:
        typer.echo(f"  annotations  {listed(table.annotations)}")
    typer.echo(f"  digest       {feature_digest(table)[:16]}\n\n{_corner_text(table, corner)}")
    for heading, lines in (("Notes", table.notes), ("Suspect", doubts)):
        if lines:
            typer.echo(f"\n{heading}\n" + "\n".join(f"  - {line}" for line in lines))


def _first(names: Sequence[str]) -> str:
    return listed(names[:3]) + ", ..." * (len(names) > 3)


def _corner_text(table: Table, corner: list[list[float]]) -> str:
    header = ["", *(quoted(name)[1:-1][:18] for name in table.column_names[:_CORNER])]
    lines = ([quoted(table.ids[at])[1:-1][:30], *map("{:.6g}".format, row)] for at, row in enumerate(corner))
    return indent(columns(header, lines, right=True), "  ")
