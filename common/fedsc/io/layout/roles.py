"""Telling a grid's ids, annotations and features apart: by the flags, then by the format, then by a guess."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fedsc.errors import InputError
from fedsc.io.layout import by_cells, by_header, vocabulary
from fedsc.io.layout.blocks import in_block, require_one_block
from fedsc.io.layout.grid import Grid
from fedsc.io.names import places_of
from fedsc.io.options import ReadOptions
from fedsc.words import listed, quoted


@dataclass(frozen=True)
class Roles:
    #: The columns that hold values.
    used: list[int]
    #: The others, each with the reason.
    left_out: dict[int, str]
    #: The cells of the columns that the recipe `table` may read as categories.
    categories: dict[int, NDArray[Any]]
    id_column: int | None
    #: Whether the file has one feature a line. None if nothing tells.
    transposed: bool | None


def find_roles(grid: Grid, options: ReadOptions) -> Roles:
    guess = by_header if options.noised else by_cells
    names = [grid.name(column) for column in grid.columns]
    ids = _find(grid, names, options.id_column, "--id-column") if options.id_column else grid.id_column
    if options.truth and not places_of(list(grid.side_rows), [options.truth]):
        _find(grid, names, options.truth, "--truth")
    requested = places_of(names, (*options.drop, options.truth)) | (set() if ids is None else {ids})
    insisted = places_of(names, (*grid.keep, *options.keep))
    if places_of(names, "x"):  # then "y" is a coordinate, not a label
        insisted |= {column for column in places_of(names, "y") if options.noised or not grid.words[column]}

    left_out = guess.annotations(grid, insisted, options)
    left_out |= {column: reason for column, reason in grid.details.items() if column not in insisted}
    left_out |= dict.fromkeys(requested, "request")
    if ids is None:
        ids = guess.id_column(grid, left_out, sorted(left_out.keys() - requested - insisted))

    def used() -> list[int]:
        return [column for column in grid.columns if column not in left_out]

    if options.block:
        inside = in_block([names[column] for column in used()], options, grid.source)
        left_out |= {
            c: "block" for c, own in zip(used(), inside, strict=True) if not own and c not in insisted
        }
    transposed = grid.transposed if options.features_in is None else options.features_in == "rows"
    if transposed is None:
        transposed = guess.is_transposed(grid, ids, left_out, options)
    if transposed:
        left_out |= {
            c: "detail" for c in used() if c not in insisted and vocabulary.names_gene_details(names[c])
        }
        if options.block is None:
            require_one_block([names[column] for column in used() if column not in insisted], grid.source)
    categories = {} if transposed or options.noised else by_cells.categories(grid, ids, left_out, insisted)
    left_out |= {column: "category" for column in categories if left_out.get(column) in ("text", "detail")}
    return Roles(
        used=used(),
        left_out=dict(sorted(left_out.items())),
        categories=categories,
        id_column=ids,
        transposed=transposed,
    )


def _find(grid: Grid, names: list[str], name: str, flag: str) -> int:
    if not (places := places_of(names, [name])):
        known = listed(names[column] for column in sorted(grid.columns, key=lambda c: c not in grid.text))
        raise InputError(f"{grid.source} has no column {quoted(name)}, which {flag} names. It has {known}.")
    return min(places)
