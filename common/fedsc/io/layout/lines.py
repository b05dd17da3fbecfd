"""Finding the header of a table among the first lines of a file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, pairwise, takewhile

from fedsc.errors import InputError
from fedsc.io.layout import by_header
from fedsc.io.layout.body import Layout, Record, filled, is_comment, named_lines
from fedsc.io.layout.numbers import NUMBER_LIKE
from fedsc.io.layout.vocabulary import names_lines
from fedsc.io.missing import missing_spellings
from fedsc.io.names import name_key
from fedsc.io.options import ReadOptions
from fedsc.words import quoted

# The layout is judged from this many lines and columns.
_HEAD_LINES, _HEAD_CELLS, _SAMPLE_LINES, _SAMPLE_COLUMNS = 300, 1_000_000, 40, 300


def find_layout(records: Iterable[Record], source: object, options: ReadOptions) -> Layout:
    rest = (record for record in records if any(map(str.strip, record[1])))
    if options.noised:
        return by_header.find_layout(rest, source, options)
    head: list[Record] = []
    for record in rest:
        head.append((record[0], [cell.strip() for cell in record[1]]))
        enough = len(head) >= _HEAD_LINES or (len(head) > 8 and len(head) * len(record[1]) > _HEAD_CELLS)
        if enough and record[0] > (options.header_line or 0):
            break
    if not head:
        raise InputError(f"{source} is empty. Check that it was copied or saved whole.")
    stated = _stated_header(head) if options.header_line is None else None
    shape = _Shape(head[stated[0] :] if stated else head, options)
    at, start = stated or shape.find_header(source, options.header_line)
    header = None if at is None else shape.fitted(head[at][1], head[start:], options.id_column)
    layout = Layout(
        header, shape.width if header is None else len(header), chain(head[start:], rest), source, options
    )
    if skipped := [line for place, (line, _) in enumerate(head[:start]) if place != at]:
        lines = (
            f"line {skipped[0]}" if len(skipped) == 1 else f"{len(skipped)} lines up to line {skipped[-1]}"
        )
        layout.notes.append(f"Skipped {lines}, above the table's first row.")
    if header and at is not None and head[at][1][0] and header[:2] == ["", head[at][1][0]]:
        layout.notes.append("The header is one name short, as R writes it, so the first column holds names.")
    if header is None and options.header_line is None:
        line = head[start][0]
        layout.notes.append(f"Found no header. If line {line} is one, pass --header-line {line}.")
    return layout


def _stated_header(head: list[Record]) -> tuple[int, int] | None:
    """The places of the header and of the first row, where the file marks its other header lines."""
    # Qualtrics has the names, the questions, and then a line of these.
    if len(head) > 3 and head[2][1][0].startswith('{"ImportId"'):
        return 0, 3
    # cBioPortal describes each column on lines that start with #, and then names it.
    at = len(list(takewhile(lambda record: record[1][0].startswith("#"), head)))
    if not 1 < at < len(head) - 1 or any(map(NUMBER_LIKE.fullmatch, head[at][1])):
        return None
    names, described = head[at][1], head[at - 2][1]
    return (at, at + 1) if len(described) == len(names) and filled(names) >= filled(described) > 1 else None


class _Shape:
    """What the table's rows look like, judged from the last lines of its head."""

    def __init__(self, head: list[Record], options: ReadOptions) -> None:
        missing = missing_spellings(options)
        self.head, self.missing, self.named = head, missing, named_lines(options)
        full = [cells for _, cells in head if filled(cells) > 1 and not is_comment(cells)]
        sample = (full or [cells for _, cells in head])[-_SAMPLE_LINES:]
        self.width = Counter(map(len, sample[1:] or sample)).most_common(1)[0][0]
        sample = [cells for cells in sample if len(cells) == self.width]
        self.most_filled = max(map(filled, sample))
        self.numeric = []
        for column in range(min(self.width, _SAMPLE_COLUMNS)):
            cells = [row[column] for row in sample[1:] or sample if row[column] not in missing]
            if cells and 2 * sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in cells) >= len(cells):
                self.numeric.append(column)

    def find_header(self, source: object, header_line: int | None) -> tuple[int | None, int]:
        """The places in the head of the header, if there is one, and of the first row."""
        head = self.head
        if header_line:
            at = next((place for place, (line, _) in enumerate(head) if line == header_line), None)
            if at is None:
                raise InputError(f"{source}, line {header_line} is empty. Check --header-line.")
            start = at + 1
            while start < len(head) - 1 and self._is_wordy(head[start][1], after_header=True):
                start += 1
            return at, start
        wordy: list[int] = []
        start = 0
        for start, (_, cells) in enumerate(head):
            if header_line is None and self._is_wordy(cells, after_header=bool(wordy)):
                wordy.append(start)
            elif not (is_comment(cells) or _is_rule(cells) or (not wordy and self._is_title(cells))):
                break
        else:
            return (wordy[0] if wordy else 0), (wordy[0] if wordy else 0) + 1
        if header_line == 0:
            return None, start
        # A line of group names above the header is sparser than it; a comment gives way to a plain line.
        rank = {place: (not head[place][1][0].startswith("#"), filled(head[place][1])) for place in wordy}
        rivals = [place for place in wordy[:-1] if rank[place] >= rank[wordy[-1]] and rank[place][0]]
        if wordy and filled(head[wordy[-1]][1]) < self.most_filled - 1 and self._is_lone_series(start):
            rivals, wordy = wordy, [start]  # Group names, perhaps, above years or wavelengths.
        if rivals:
            choices = " or ".join(
                f"--header-line {head[place][0]} ({quoted(next(filter(None, head[place][1])))}, ...)"
                for place in (*rivals[:4], wordy[-1])
            )
            raise InputError(
                f"{source}: several lines look like headers. Pass {choices} for the one that names the "
                "columns; the others are then skipped."
            )
        if wordy:
            return wordy[-1], start
        return (start, start + 1) if self._is_numeric_header(start) else (None, start)

    def fitted(self, header: list[str], rows: list[Record], id_column: str | None) -> list[str]:
        """The header with one name a column."""
        if header[0] == "#" and len(header) > self.width:
            header = header[1:]
        header = [header[0].removeprefix("#").strip() or header[0], *header[1:]]
        while len(header) > self.width and not header[-1]:
            header.pop()
        sample = [cells for _, cells in rows[:_SAMPLE_LINES] if filled(cells) > 1 and not is_comment(cells)]
        # R's write.table gives the row names no heading, so a column of values lies past the last name.
        past = max((column + 1 for column, name in enumerate(header) if name), default=0)
        if not (header[0] and sample and any(any(cells[past : past + 1]) for cells in sample)):
            return header
        if id_column == "1" and "1" not in header and past < len(header):
            return ["", *header[:-1]]
        if all(len(cells) == len(header) + 1 for cells in sample):
            firsts = [cells[0] for cells in sample]
            if not all(NUMBER_LIKE.fullmatch(cell) for cell in firsts) or (
                all(map(str.isdigit, firsts)) and len(set(firsts)) == len(firsts)
            ):
                return ["", *header]
        return header

    def _is_value(self, cell: str) -> bool:
        return cell in self.missing or bool(NUMBER_LIKE.fullmatch(cell))

    def _words(self, cells: list[str]) -> int:
        chosen = (cells[column] for column in self.numeric if column < len(cells))
        return sum(not self._is_value(cell) for cell in chosen)

    def _is_wordy(self, cells: list[str], *, after_header: bool) -> bool:
        if after_header and name_key(cells[0]) in self.named:
            return False
        if _is_rule(cells) or len(cells) < self.most_filled - 1:
            return False
        if cells[0] == "#" and len(cells) not in (self.width, self.width + 1):
            return False
        if self.width > 1 and filled(cells) == 1 and cells[0]:
            return False
        words = self._words(cells)
        if 2 * words > len(self.numeric):
            return True
        return words > 0 and not any(map(self._is_value, filter(None, cells)))

    def _is_title(self, cells: list[str]) -> bool:
        sparse = 2 * filled(cells) <= self.most_filled or len(cells) < self.most_filled - 1
        return sparse and not self._is_value(next(filter(None, cells)))

    def _is_numeric_header(self, place: int) -> bool:
        """Years, wavelengths and pandas' 0, 1, 2 are names, though they look like values."""
        cells, below = self.head[place][1], [cells for _, cells in self.head[place + 1 : place + 6]]
        if not self.numeric:
            return True
        if not below:
            return False
        if names_lines(cells[0]):
            return True
        if not cells[0] and all(row[0] for row in below) and (0 not in self.numeric or below[0][0] in "01"):
            return all(cells[1 : self.most_filled])
        if 0 not in self.numeric and all(len(row) == len(cells) + 1 and row[-1] for row in below):
            return True
        numbers = [cell for cell in cells if NUMBER_LIKE.fullmatch(cell)]
        if (
            self._words(cells)
            and cells[0] not in numbers
            and all(map(str.isdigit, numbers))
            and len(set(numbers)) == len(numbers)
        ):
            return True
        return self._is_lone_series(place)

    def _is_lone_series(self, place: int) -> bool:
        first, *below = (_is_series(cells) for _, cells in self.head[place : place + 6])
        return first and not any(below)


def _is_rule(cells: list[str]) -> bool:
    return not "".join(cells).strip("-=:_")


def _is_series(cells: list[str]) -> bool:
    numbers = [float(cell) for cell in cells[:_SAMPLE_COLUMNS] if re.fullmatch(r"\d+(\.\d+)?", cell)]
    steps = [after - before for before, after in pairwise(numbers)]
    if len(steps) < 2 or len(numbers) < min(len(cells), _SAMPLE_COLUMNS) - 3:
        return False
    if set(steps) == {1} and (numbers[0] == 0 or 1800 < numbers[0] < 2200 or len(steps) > 4):
        return True
    return len(steps) > 10 and (min(steps) > 0 or max(steps) < 0)
