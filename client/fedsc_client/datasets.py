"""The files that a site offers, read and prepared as a job asks."""

import hashlib
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from fedsc.errors import InputError
from fedsc.io import ReadOptions, Recipe, Table, feature_digest, prepare, read_table
from fedsc.io.features import overlap
from fedsc.io.table import blocks
from fedsc.v1 import job_pb2
from fedsc.wire.jobs import Task
from fedsc_client.problems import JobProblem

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Prepared:
    table: Table
    recipe: Recipe
    features: job_pb2.Features
    #: Tells whether the rows have changed. It stays at the site.
    digest: str


class Datasets:
    def __init__(self, files: Mapping[str, Path], options: ReadOptions) -> None:
        self.files = files
        self._options = options
        self._last: tuple[object, Prepared] | None = None

    def read(self, name: str) -> Table:
        return read_table(self.files[name], self._options)

    def stamp(self) -> object:
        """Changes when any of the files does."""
        marks = []
        for top in self.files.values():
            for path in (top, *(top.rglob("*") if top.is_dir() else ())):
                with suppress(OSError):
                    status = path.stat()
                    marks.append((path, status.st_mtime_ns, status.st_size))
        return hash(tuple(marks))

    def prepared(self, task: Task) -> Prepared:
        key = (task.dataset, task.features, task.recipe_json, self.stamp())
        if self._last is None or self._last[0] != key:
            self.forget()
            self._last = key, self._prepare(task)
        assert self._last is not None
        return self._last[1]

    def forget(self) -> None:
        """An idle agent should hold no rows in memory."""
        self._last = None

    def _prepare(self, task: Task) -> Prepared:
        try:
            recipe = Recipe.model_validate_json(task.recipe_json)
        except ValidationError:
            text = "This release does not know the job's recipe. Upgrade fedsc."
            raise JobProblem(job_pb2.SITE_STATUS_UNSUPPORTED, text) from None
        table = None
        try:
            table = self.read(task.dataset)
            table = prepare(table, task.features or None, recipe)
        except InputError as error:
            lacking = table is not None and overlap(table.features, task.features) < len(task.features)
            status = job_pb2.SITE_STATUS_FEATURES_DIFFER if lacking else job_pb2.SITE_STATUS_BAD_DATA
            raise JobProblem(status, str(error)) from None
        for note in table.notes:
            log.info("%s", note, extra={"dataset": task.dataset})
        features = job_pb2.Features(
            count=table.n_features, digest="" if task.features else feature_digest(table)
        )
        return Prepared(table, recipe, features, _digest(table))


def _digest(table: Table) -> str:
    rows = table.rows
    digest = hashlib.sha256(f"{rows.shape} {rows.dtype} {table.is_sparse}".encode())
    parts = (
        (rows.indptr, rows.indices, rows.data) if table.is_sparse else (rows[block] for block in blocks(rows))
    )
    for part in parts:
        digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()
