"""Plain tables, the same on a terminal and in a pipe."""

from collections.abc import Iterable, Sequence


def columns(header: Sequence[str], rows: Iterable[Sequence[object]], *, right: bool = False) -> str:
    lines = [[str(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(map(str.rjust if right else str.ljust, line, widths)).rstrip() for line in lines
    )
