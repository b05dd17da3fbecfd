"""The files that a site offers, read and prepared as a job asks."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from fedsc.arrays import Ints, blocks
from fedsc.errors import InputError
from fedsc.io import ReadOptions, Recipe, Table, feature_digest
from fedsc.io.layout.by_names import ProtectedColumn
from fedsc.io.missing import find_gaps
from fedsc.io.names import overlap
from fedsc.io.recipes.preparation import for_noise, prepare_for_job, read_for
from fedsc.io.recipes.row_by_row import require_row_by_row
from fedsc.jobs import Task
from fedsc.storage.stamps import Stamp, require_unchanged, stamp_of
from fedsc.v1 import job_pb2
from fedsc.words import quoted
from fedsc_client.problems import JobProblem, unquoted
from fedsc_client.settling import Settling

log = logging.getLogger(__name__)

# Past this, a recipe could make cells overflow at a value of its choice, and the failure would tell on them.
_MOST_GAIN = 1e20
_NO_PERSON = ("", "na", "n/a", "nan", "none", "null", "<na>")


class Source(BaseModel, frozen=True):
    """All that it takes to read a data set as the agent does."""

    path: Path
    options: ReadOptions
    person_column: str | None


@dataclass(frozen=True, eq=False)
class Prepared:
    table: Table
    recipe: Recipe
    features: job_pb2.Features
    #: Tells whether the rows have changed. It stays at the site.
    digest: str
    #: The person of each row, as a number, if the policy names a person column.
    people: Ints | None = None
    #: Of the file that these rows came from.
    stamp: Stamp | None = None


class Datasets:
    def __init__(self, files: Mapping[str, Path], options: ReadOptions) -> None:
        self.files = files
        self.settling = Settling(files)
        #: The most rows that each file has been seen with.
        self.most_rows = dict.fromkeys(files, 0)
        self._options = options
        self._last: tuple[object, Prepared] | None = None

    def read(
        self,
        name: str,
        person_column: str | None = None,
        recipe: Recipe | None = None,
        options: ReadOptions | None = None,
    ) -> Table:
        """Until a job gives its recipe, missing cells are only noted: the recipe `table` takes them."""
        lenient = recipe is None
        recipe = recipe or Recipe(kind="table")
        options = options or self._options
        table = read_for(recipe, self.files[name], options)
        if person_column is not None:
            if overlap((*(table.features or ()), *table.categories), [person_column]):
                # It is no feature, and long ids are told apart only by their text.
                options = options.changed(drop=(*options.drop, person_column))
                table = read_for(recipe, self.files[name], options)
            _people(table, person_column)
        if lenient and (gaps := find_gaps(table)).message:
            if gaps.infinite:
                raise InputError(gaps.message)
            if self._options.impute is None:
                log.warning("%s", unquoted(gaps.message, "`fedsc site check`"), extra={"dataset": name})
                table = table.noting(gaps.message)
        self.most_rows[name] = max(self.most_rows[name], table.n_rows)
        return table

    def source(self, name: str, person_column: str | None) -> Source:
        names = self._options.feature_names
        options = self._options.changed(feature_names=names and names.absolute())
        return Source(path=self.files[name].absolute(), options=options, person_column=person_column)

    def stamp(self) -> object:
        """Changes when any of the files does."""
        return [stamp_of(path) for path in (*self.files.values(), self._options.feature_names) if path]

    def prepared(self, task: Task, person_column: str | None = None) -> Prepared:
        recipe = self._recipe(task)
        stamp, names = self.settling.settled(task.dataset), self._options.feature_names
        noised = task.kind.cost().epsilon is not None
        key = (
            task.dataset,
            task.features,
            task.recipe_json,
            noised,
            person_column,
            stamp,
            names and stamp_of(names),
        )
        if self._last is None or self._last[0] != key:
            self.forget()
            try:
                data = self._prepare(task, recipe, person_column)
            finally:
                # Neither the rows nor the faults of a file that changed meanwhile mean anything.
                require_unchanged(self.files[task.dataset], stamp)
            self._last = key, replace(data, stamp=stamp)
        assert self._last is not None
        return self._last[1]

    def forget(self) -> None:
        """An idle agent should hold no rows in memory."""
        self._last = None

    def _recipe(self, task: Task) -> Recipe:
        try:
            recipe = Recipe.model_validate_json(task.recipe_json)
        except ValidationError:
            text = "This release does not know the job's recipe. Upgrade fedsc."
            raise JobProblem(job_pb2.SITE_STATUS_UNSUPPORTED, text) from None
        if any(max(abs(mean), 1) > _MOST_GAIN * deviation for _, mean, deviation in recipe.standards or ()):
            text = "The job's --standards have a deviation that is next to 0. Tell the operator."
            raise JobProblem(job_pb2.SITE_STATUS_UNSUPPORTED, text)
        if task.kind.cost().epsilon is not None:
            try:
                require_row_by_row(recipe, self._options)
            except InputError as error:
                raise JobProblem(job_pb2.SITE_STATUS_BAD_DATA, str(error)) from None
        return recipe

    def _prepare(self, task: Task, recipe: Recipe, person_column: str | None) -> Prepared:
        table, options = None, self._options
        if noised := task.kind.cost().epsilon is not None:
            drop = options.drop if person_column is None else (*options.drop, person_column)
            options = for_noise(options.changed(drop=drop), task.features)
        try:
            table = self.read(task.dataset, person_column, recipe, options)
            table = prepare_for_job(table, task.features, recipe, noised=noised)
            people = None if person_column is None else _people(table, person_column)
        except ProtectedColumn as error:
            raise JobProblem(job_pb2.SITE_STATUS_POLICY_DATASET, str(error)) from None
        except InputError as error:
            lacking = table is not None and overlap(table.features, task.features) < len(task.features)
            status = job_pb2.SITE_STATUS_FEATURES_DIFFER if lacking else job_pb2.SITE_STATUS_BAD_DATA
            raise JobProblem(status, str(error)) from None
        for note in table.notes:
            log.info("%s", unquoted(note, "`fedsc site check`"), extra={"dataset": task.dataset})
        features = job_pb2.Features(
            count=table.n_features, digest="" if task.features else feature_digest(table)
        )
        return Prepared(table, recipe, features, _digest(table, people), people)


def _people(table: Table, column: str) -> Ints:
    try:
        names = np.char.strip(np.asarray(table.column(column)).astype(str))
    except InputError as error:
        raise InputError(f"{error} Correct person_column in the policy.") from None
    if len(unnamed := np.flatnonzero(np.isin(np.char.lower(names), _NO_PERSON))):
        raise InputError(
            f"{table.source}, row {unnamed[0] + 1}: the column {quoted(column)} names no person. "
            "Fill it in, or remove the row."
        )
    return np.unique(names, return_inverse=True)[1]


def _digest(table: Table, people: Ints | None) -> str:
    rows = table.rows
    digest = hashlib.sha256(f"{rows.shape} {rows.dtype} {table.is_sparse}".encode())
    parts = (
        (rows.indptr, rows.indices, rows.data) if table.is_sparse else (rows[block] for block in blocks(rows))
    )
    for part in parts:
        digest.update(np.ascontiguousarray(part).data)
    if people is not None:
        digest.update(people.tobytes())
    return digest.hexdigest()
