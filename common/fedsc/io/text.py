"""Opening a user's file: compression, encoding, and the errors of both."""

import bz2
import gzip
import io
import logging
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedsc.errors import FedSCError, InputError
from fedsc.io.limits import require_room
from fedsc.io.options import ReadOptions

_UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_MAX_LINE = 64 << 20
# How much is unpacked between two estimates of the whole, and how much a parser is offered at once.
_BLOCK = 8 << 20
_NAME_IT = (
    "Save the file as UTF-8, or name its encoding, such as --encoding cp1252 (Western Europe) or cp1250 "
    "(Central Europe)."
)

# It warns of lost characters in an empty file.
logging.getLogger("bs4.dammit").disabled = True


@contextmanager
def readable(path: Path, kind: str) -> Iterator[None]:
    """Libraries raise nearly any exception on a damaged file. Each becomes a message that names the file."""
    try:
        yield
    except FedSCError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} does not exist. Check the path.") from None
    except PermissionError:
        raise InputError(f"{path} may not be read by this user. Check its permissions.") from None
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Keep a part of it, or save it as .npy.") from None
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"{path} cannot be read as {kind} ({cause}). If it is damaged, copy or save it again."
        ) from error


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[Any, Callable[[], float]]]:
    """The file's bytes, and a function that gives the share of the file read so far."""
    with path.open("rb") as file:
        start = file.peek(8)
        unpack = next((opener for magic, opener in _UNPACKERS.items() if start.startswith(magic)), None)
        size = max(path.stat().st_size, 1)
        yield (unpack(file) if unpack else file), lambda: max(file.tell(), 1) / size


def decoded(data: bytes) -> tuple[str, str]:
    """The text and its encoding. Notepad and PowerShell write byte-order marks, and Excel a code page."""
    from bs4 import UnicodeDammit

    found = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
    return str(found.unicode_markup), str(found.original_encoding)


class Text(Iterator[str]):
    """The lines of a file. A copy reads on from the same place, and leaves this one where it is."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        text, encoding = _text_of(path, options)
        if (nul := text.find("\0")) >= 0:
            line = text.count("\n", 0, nul) + 1
            raise InputError(
                f"{path} holds NUL bytes, from line {line}, so it is not text, nor is it another format that "
                "fedsc reads. Save it as CSV; if it is UTF-16 text, pass --encoding utf-16-le."
            )
        self.notes: list[str] = []
        if not options.encoding and not encoding.startswith("utf"):
            if options.noised:
                raise InputError(f"{path} is not Unicode, and with --epsilon nothing is guessed. {_NAME_IT}")
            self.notes.append(
                f"It is not Unicode, and was read as {encoding}. If letters look wrong, name its encoding, "
                "such as --encoding cp1250."
            )
        #: How many lines have gone by.
        self.line = 0
        self._path, self._at, self._declined = path, 0, 0
        self._text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)

    def __next__(self) -> str:
        if self._at == len(self._text):
            raise StopIteration
        start, self._at = self._at, self._end_of_line(self._at)
        if self._at - start >= _MAX_LINE:
            raise InputError(f"{self._path} has a line past the limit of 64 MiB. Check that it is a table.")
        self.line += 1
        return _ended(self._text[start : self._at].lstrip("\ufeff"))

    def ahead(self) -> Iterator[str]:
        """Runs of many lines, which stay unread. Each in turn is then skipped, until one is declined."""
        start = self._at
        while self._declined <= start < len(self._text):
            end = self._end_of_line(start + _BLOCK)
            yield _ended(self._text[start:end])
            start = end

    def skip(self, lines: int) -> None:
        self._at = self._end_of_line(self._at + _BLOCK)
        self.line += lines

    def runs_left(self) -> float:
        return (len(self._text) - self._at) / _BLOCK

    def decline(self) -> None:
        """No line of the run is offered again."""
        self._declined = self._end_of_line(self._at + _BLOCK)

    def _end_of_line(self, start: int) -> int:
        return self._text.find("\n", start) + 1 or len(self._text)


def _ended(lines: str) -> str:
    return lines if lines.endswith("\n") else lines + "\n"


def _text_of(path: Path, options: ReadOptions) -> tuple[str, str]:
    data = _bytes_of(path, options)
    if not (encoding := options.encoding):
        return decoded(data)
    try:
        return data.decode(encoding), encoding
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known. Try utf-8 or cp1252.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line} is not {encoding} text. {_NAME_IT}") from None


def _bytes_of(path: Path, options: ReadOptions) -> bytes:
    """The file is refused as soon as its start shows that the whole will not fit."""
    whole, needed = io.BytesIO(), 0.0
    with unpacked(path) as (stream, share_read):
        while block := stream.read(_BLOCK):
            some = block[: 1 << 16]
            as_text, as_cells = len(some) + 16 * some.count(b"\n"), 8 * sum(map(some.count, b",;\t"))
            needed += max(as_text, as_cells) * len(block) / len(some)
            require_room(needed / share_read(), path, options)
            if isinstance(stream, io.BufferedReader):
                return path.read_bytes()  # It is not packed, so it cannot be larger than it looks.
            whole.write(block)
    return whole.getvalue()
