"""The layout of a table for a job with noise, from its header, the flags and the job alone.

Noise covers what one row adds. It does not cover a row that changes how all the others are read, as it could
if the cells had a say. So a cell may get the file refused, and nothing more.
"""

from collections.abc import Collection, Iterator
from itertools import chain

from fedsc.errors import InputError
from fedsc.io.layout import vocabulary
from fedsc.io.layout.body import Layout, Record, is_comment
from fedsc.io.layout.grid import Grid
from fedsc.io.layout.numbers import NUMBER_LIKE
from fedsc.io.missing import missing_spellings
from fedsc.io.names import match_names, overlap
from fedsc.io.options import ReadOptions

WHY = "With --epsilon, the rows have no say in how the file is read"


def find_layout(records: Iterator[Record], source: object, options: ReadOptions) -> Layout:
    """The header is the line that --header-line names, or else the first that is no comment."""
    wanted = options.header_line
    found = (r for r in records if (r[0] >= wanted if wanted else not is_comment(r[1], marked_only=True)))
    if (first := next(found, None)) is None:
        raise InputError(f"{source} is empty. Check that it was copied or saved whole, and --header-line.")
    line, cells = first[0], [cell.strip() for cell in first[1]]
    if wanted == 0:
        return Layout(None, len(cells), chain([first], records), source, options)
    if wanted and line != wanted:
        raise InputError(f"{source}, line {wanted} is empty. Check --header-line.")
    gaps = missing_spellings(options) - {""}
    values = any(cell in gaps or NUMBER_LIKE.fullmatch(cell) for cell in cells)
    if not wanted and ((values and not vocabulary.names_lines(cells[0])) or 2 * cells.count("") > len(cells)):
        raise InputError(
            f"{source}, line {line} may not be a header. {WHY}, so pass --header-line {line} if it is, "
            "the header's line if it is a title, or --header-line 0 if there is no header."
        )
    # R gives the row names no heading.
    if options.id_column == "1" and cells[0] and "1" not in cells:
        cells = ["", *(cells if cells[-1] else cells[:-1])]
    return Layout(cells, len(cells), records, source, options)


def annotations(grid: Grid, insisted: Collection[int], options: ReadOptions) -> dict[int, str]:
    """The columns to leave out. Text may decide only for a column that the job's list leaves out anyway."""
    if grid.header is None:
        return {}
    columns = [column for column in grid.columns if column not in insisted]
    found = {c: "named" for c in columns if not grid.header[c] or vocabulary.names_no_feature(grid.header[c])}
    if options.listed and options.feature_names is None and options.features_in != "rows":
        listed = set(match_names(grid.header, options.listed))
        if listed != {-1}:
            worded = (column for column in columns if grid.words[column] and column not in listed)
            found = {c: "text" for c in worded if not overlap(options.listed, [grid.name(c)])} | found
    return found


def id_column(grid: Grid, left_out: dict[int, str], free: list[int]) -> int | None:
    if grid.header and 0 in free and not grid.heading(0):
        return 0
    return next((column for column in free if vocabulary.names_lines(grid.heading(column))), None)


def is_transposed(grid: Grid, ids: int | None, left_out: dict[int, str], options: ReadOptions) -> bool | None:
    """Never true: where the columns are people, the header itself is theirs to change."""
    if grid.header is None:
        return False
    if options.listed and options.feature_names is None:
        return False if set(match_names(grid.header, options.listed)) != {-1} else None
    if vocabulary.are_samples(grid.header) or any(map(vocabulary.names_features, grid.header)):
        return None
    corner = "id" if ids is None else grid.header[ids]
    return False if corner or vocabulary.are_features(grid.header) else None
