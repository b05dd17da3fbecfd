"""The wording of messages."""

from collections.abc import Iterable
from itertools import islice


def quoted(text: object) -> str:
    """A user's text for a message: short, and with nothing that a terminal would obey."""
    text = str(text)
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:60])
    return f'"{shown}..."' if len(text) > 60 else f'"{shown}"'


def listed(names: Iterable[object], most: int = 8) -> str:
    remaining = iter(names)
    text = ", ".join(map(quoted, islice(remaining, most)))
    more = sum(1 for _ in remaining)
    return f"{text} and {more:,} more" if more else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
