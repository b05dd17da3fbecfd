"""The lines under a header: which are rows, and which are comments, totals or footnotes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fedsc.errors import InputError
from fedsc.io.layout.numbers import NUMBER_LIKE
from fedsc.io.layout.vocabulary import HTSEQ_TALLIES
from fedsc.io.names import name_key
from fedsc.io.options import ReadOptions
from fedsc.words import counted, listed

#: A line's number in the file, and its cells.
Record = tuple[int, list[str]]

_SUMMARY = re.compile(
    rf"((grand |sub)?totals?|sum|summe|mean|average|median):?|__({'|'.join(HTSEQ_TALLIES)})", re.IGNORECASE
)
_PROSE = re.compile(r"[#*\u2020(]|\S+\s+\S+\s+\S|\D*:")
_MARKED_NOTE = re.compile(r"[*\u2020]+ ?\w+ |(?i:notes?|source):")
_SPECIAL_START = re.compile(rf"\n(?![-\d])([#`]|({_SUMMARY.pattern})\n)", re.IGNORECASE)


@dataclass
class Layout:
    header: list[str] | None
    width: int
    #: The lines under the header.
    records: Iterator[Record]
    source: object
    options: ReadOptions
    #: These two are complete once `rows` has run out.
    notes: list[str] = field(default_factory=list)
    #: Rows that --truth or --drop names, in a file that has one feature a line.
    side_rows: dict[str, list[str]] = field(default_factory=dict)

    def rows(self) -> Iterator[Record]:
        """Each has `width` cells."""
        width, header, noised = self.width, self.header, self.options.noised
        named = self._named()
        # Lines that are footnotes or totals if nothing follows them, and rows if something does.
        held: list[Record] = []
        comments = headers = 0
        for line, cells in self.records:
            first = cells[0].strip()
            if first.startswith(("#", "`")) and (
                is_comment(cells, marked_only=noised) or (len(cells) < width and " " in first)
            ):
                comments += 1
            elif header and first == header[0] and [cell.strip() for cell in cells[:width]] == header:
                headers += 1
            elif named and name_key(first) in named:
                self.side_rows[first] = self._fitted(line, cells)[1]
            elif _SUMMARY.fullmatch(first) or (not noised and _is_footnote(cells, width, bool(held))):
                held.append((line, cells))
            else:
                while held and not noised:
                    yield self._fitted(*held.pop(0))
                yield (line, cells) if len(cells) == width else self._fitted(line, cells)
        if comments:
            self.notes.append(f"Skipped {counted(comments, 'comment line')}.")
        if headers:
            self.notes.append(f"Skipped {counted(headers, 'repeat')} of the header.")
        if held:
            what = listed((next(filter(None, cells)) for _, cells in held), 3)
            self.notes.append(f"Skipped the totals or notes under the table, from line {held[0][0]}: {what}.")

    def are_rows(self, firsts: Sequence[str], last: list[str]) -> bool:
        """Whether `rows` would surely pass a run of full lines, judged by their first cells and the last."""
        named = self._named()
        return not (
            _SPECIAL_START.search("\n".join(["", *firsts, ""]))
            or (self.header and self.header[0] in firsts)
            or (named and not named.isdisjoint(map(name_key, firsts)))
            or (self.width > 1 and filled(last) <= 2)
        )

    def _named(self) -> set[str]:
        return named_lines(self.options) - set(map(name_key, self.header or ()))

    def _fitted(self, line: int, cells: list[str]) -> Record:
        # With no header, the width is that of one row, which must not hide a cell of the others.
        exact = self.options.noised and self.header is None
        if len(cells) < self.width or exact or any(map(str.strip, cells[self.width :])):
            cure = "--separator and --header-line may help."
            if self.options.noised and self.header and len(cells) == self.width + 1:
                cure += " If the first column has no heading, as R writes it, pass --id-column 1."
            raise InputError(
                f"{self.source}, line {line} has {counted(len(cells), 'cell')}, and "
                f"{'the header has' if self.header else 'other lines have'} {self.width:,}. Look for a lost "
                f"cell, a file cut short, or a separator in an unquoted cell; {cure}"
            )
        return line, cells[: self.width]


def named_lines(options: ReadOptions) -> set[str]:
    """The names that may start a line of annotation. A number is a column's, never a line's."""
    return {name_key(name) for name in (*options.drop, options.truth) if name and not name.isdigit()}


def filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def is_comment(cells: list[str], *, marked_only: bool = False) -> bool:
    """A row may have the id "#12". With `marked_only`, the first cell alone decides."""
    if cells[0] == "#" or cells[0].startswith(("# ", "##", "```")):
        return True
    error = cells[0].upper().startswith(("#N/A", "#DIV", "#VALUE", "#REF", "#NUM"))
    return cells[0].startswith("#") and not (error or marked_only) and filled(cells) == 1


def _is_footnote(cells: list[str], width: int, after_another: bool) -> bool:
    if width == 1 or filled(cells) > max(1, min(2, len(cells) // 3)):
        return False
    texts = [cell.strip() for cell in cells if cell]
    if len(texts) > 1:
        return any(map(_MARKED_NOTE.match, texts))
    return bool(_PROSE.match(texts[0])) or (after_another and not NUMBER_LIKE.fullmatch(texts[0]))
