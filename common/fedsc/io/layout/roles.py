"""Telling a grid's ids, annotations and features apart."""

import re
from dataclasses import dataclass

import numpy as np

from fedsc.arrays import Floats
from fedsc.errors import InputError
from fedsc.io.layout import by_header, vocabulary
from fedsc.io.layout.blocks import blocks_of, in_block, require_one_block
from fedsc.io.layout.grid import Grid
from fedsc.io.layout.orientation import is_transposed
from fedsc.io.missing import missing_spellings
from fedsc.io.names import places_of
from fedsc.io.options import ReadOptions
from fedsc.words import listed, quoted

# A number that a spreadsheet or a person has dressed: 12%, $5, (3.1), <0.5, 45 kg, '7, ="7".
DRESSED = re.compile(
    r"""([-(<>~'\u2264\u2265$\u20ac\u00a3\u00a5]|=")* ?[-+]?\d[\d.,' \u00a0]*"""
    r"""([-%)*"$\u20ac\u00a3]+| [A-Za-z\u00b5\u00b0/]{1,6})?"""
)
_DATE = re.compile(r"\d{1,4}([./])\d\d?\1\d{1,4}|\d+(\.\d+){3}")


@dataclass
class Roles:
    #: The columns that hold no values, each with the reason.
    left_out: dict[int, str]
    #: The columns that --keep or the format makes features.
    insisted: set[int]
    id_column: int | None
    #: Whether the file has one feature a line. None if nothing tells.
    transposed: bool | None = None

    def used(self, grid: Grid) -> list[int]:
        return [column for column in range(len(grid.words)) if column not in self.left_out]


def find_roles(grid: Grid, options: ReadOptions) -> Roles:
    names = [grid.name(column) for column in range(len(grid.words))]
    id_column = _find(grid, names, options.id_column, "--id-column") if options.id_column else grid.id_column
    if options.truth and not places_of(list(grid.side_rows), [options.truth]):
        _find(grid, names, options.truth, "--truth")
    requested = places_of(names, (*options.drop, options.truth))
    insisted = places_of(names, (*grid.keep, *options.keep))
    if places_of(names, "x"):  # then "y" is a coordinate, not a label
        insisted |= {column for column in places_of(names, "y") if options.noised or not grid.words[column]}
    numbers = len(grid.values) - np.isnan(grid.values).sum(axis=0)

    left_out: dict[int, str] = {}
    for column in range(len(names)):
        if column == id_column or column in requested:
            left_out[column] = "request"
        elif column in grid.details and column not in insisted:
            left_out[column] = grid.details[column]
        elif options.noised:
            continue
        elif column in insisted:
            if grid.words[column] and _is_words(grid, column, numbers[column], options):
                left_out[column] = "text"  # --keep makes it a category
        elif reason := _reason_to_leave_out(grid, column, numbers[column], options):
            left_out[column] = reason
    roles = Roles(left_out, insisted, id_column)
    if options.noised:
        left_out |= by_header.annotations(grid, {*left_out, *insisted}, options)
    if id_column is None:
        free = [column for column in sorted(left_out) if column not in requested | insisted]
        roles.id_column = (
            by_header.id_column(grid, free) if options.noised else _choose_ids(grid, left_out, free)
        )
    if options.block:
        used = roles.used(grid)
        chosen = in_block([names[column] for column in used], options, grid.source)
        left_out |= {
            c: "block" for c, inside in zip(used, chosen, strict=True) if not inside and c not in insisted
        }

    roles.transposed = grid.transposed if options.features_in is None else options.features_in == "rows"
    if roles.transposed is None and options.noised:
        roles.transposed = by_header.is_transposed(grid, roles.id_column, options)
    elif roles.transposed is None:
        roles.transposed = _judge_orientation(grid, roles)
    if roles.transposed:
        doubtful = [column for column in roles.used(grid) if column not in insisted]
        left_out |= {column: "detail" for column in doubtful if vocabulary.names_gene_details(names[column])}
        if options.block is None:
            require_one_block([names[column] for column in doubtful if column not in left_out], grid.source)
    roles.left_out = dict(sorted(left_out.items()))
    return roles


def _find(grid: Grid, names: list[str], name: str, flag: str) -> int:
    if not (places := places_of(names, [name])):
        known = listed(
            names[column] for column in sorted(range(len(names)), key=lambda c: c not in grid.text)
        )
        raise InputError(f"{grid.source} has no column {quoted(name)}, which {flag} names. It has {known}.")
    return min(places)


def _reason_to_leave_out(grid: Grid, column: int, numbers: int, options: ReadOptions) -> str | None:
    name, values = grid.name(column), grid.values[:, column]
    # pandas and R give the levels of an index no heading.
    index = grid.header is not None and not grid.header[column] and not any(grid.header[:column])
    titled = index or vocabulary.names_no_feature(name)
    if not grid.words[column]:
        if not numbers:
            return "empty"
        suspect = (titled and is_whole(values)) or (column == 0 and (index or _is_counter(values)))
        return "lookalike" if suspect or name.lower() == "id" else None
    if titled or (vocabulary.names_gene_details(name) and vocabulary.names_features(grid.name(0))):
        return "text"
    return "text" if _is_words(grid, column, numbers, options) else None


def _is_words(grid: Grid, column: int, numbers: int, options: ReadOptions) -> bool:
    if numbers >= grid.words[column] or column not in grid.text:
        return False
    values = grid.values[:, column]
    missing = missing_spellings(options)
    words = [cell for cell in grid.text[column][np.isnan(values)][:200] if cell not in missing]
    dressed = sum(bool(DRESSED.fullmatch(word)) and not _DATE.fullmatch(word) for word in words)
    # Measurements with a unit, or mostly below a detection limit, are refused rather than lost as text.
    measured = 2 * dressed > len(words) or (
        numbers and (len(set(words)) == 1 < len(words) or not is_whole(values))
    )
    return not measured


def is_whole(values: Floats) -> bool:
    known = values[np.isfinite(values)]
    return bool((known == np.round(known)).all())


def _is_counter(values: Floats) -> bool:
    return len(values) >= 8 and is_whole(values[:1]) and bool((np.diff(values) == 1).all())


def _is_distinct(grid: Grid, column: int) -> bool:
    return len(set(grid.strings(column))) >= 0.95 * len(grid.values)


def _choose_ids(grid: Grid, left_out: dict[int, str], free: list[int]) -> int | None:
    others = (vocabulary.names_labels, vocabulary.names_gene_details, vocabulary.names_contacts)
    candidates = [
        column
        for column in free
        if left_out[column] != "empty" and not any(is_other(grid.name(column)) for is_other in others)
    ]
    titled = [column for column in candidates if vocabulary.names_no_feature(grid.name(column))]
    first = [c for c in candidates[:1] if all(left_out.get(before) == "empty" for before in range(c))]
    if first and (first[0] in titled or (grid.header and not grid.header[first[0]])):
        # pandas writes its own counter in front of the real ids.
        better = titled if _is_counter(grid.values[:, first[0]]) else []
        return next((column for column in better if _is_distinct(grid, column)), first[0])
    return next((column for column in (*titled, *first, *candidates) if _is_distinct(grid, column)), None)


def _judge_orientation(grid: Grid, roles: Roles) -> bool | None:
    used = roles.used(grid)[:500]
    across = [grid.name(column) for column in used] if grid.header else []
    if roles.id_column is None:
        return vocabulary.are_samples(across)
    values = grid.values[:500, [c for c in used if not vocabulary.names_gene_details(grid.name(c))]]

    def judged_by(column: int) -> bool | None:
        corner = grid.header[column] if grid.header else ""
        if (vocabulary.names_features(corner) or corner == "Accession") and any(blocks_of(across)):
            return True
        return is_transposed(corner, across, grid.strings(column)[:500].tolist(), values)

    corner, found = grid.name(roles.id_column), judged_by(roles.id_column)
    if found is None and not vocabulary.names_features(corner):
        labelled = any(vocabulary.names_labels(grid.name(column)) for column in roles.left_out)
        bare = grid.header is None and not vocabulary.may_be_genes(
            grid.strings(roles.id_column)[:500].tolist()
        )
        return False if labelled or bare else None
    if found is False and not vocabulary.names_samples(corner):
        # The choice of a column of ids must not turn the table: another may name a gene on each line.
        texts = [column for column, reason in roles.left_out.items() if reason == "text"][:10]
        return None if any(judged_by(column) and _is_distinct(grid, column) for column in texts) else False
    return found
