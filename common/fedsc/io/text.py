"""Opening a user's file: compression, encoding, and the errors of both."""

import bz2
import codecs
import gzip
import io
import lzma
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedsc.errors import FedSCError, InputError
from fedsc.io.limits import allowed_bytes, require_room
from fedsc.io.options import ReadOptions

_UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_MAX_LINE = 64 << 20
# How much text passes between two estimates of the whole.
_STRIDE = 8 << 20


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


def text_lines(path: Path, options: ReadOptions) -> Generator[str, None, None]:
    """The lines of a file. It is refused as soon as its start shows that the whole will not fit."""
    with unpacked(path) as (stream, share_read):
        marked = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        try:
            encoding = "utf-16" if marked else options.encoding or "utf-8-sig"
            text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        except LookupError:
            raise InputError(f"--encoding {options.encoding} is not known. Try utf-8 or cp1252.") from None
        seen, due = 0, min(_STRIDE, allowed_bytes(options))
        while line := text.readline(_MAX_LINE):
            seen += len(line) + 16
            if seen >= due:
                growth = max(1, 8 * sum(map(line.count, ",;\t")) / (len(line) + 16))
                require_room(growth * seen / share_read(), path, options)
                due += _STRIDE
            if len(line) == _MAX_LINE:
                raise InputError(f"{path} has a line past the limit of 64 MiB. Check that it is a table.")
            if "\0" in line:
                raise InputError(
                    f"{path} holds NUL bytes, so it is not text, nor is it another format that fedsc reads. "
                    "Save it as CSV; if it is UTF-16 text, pass --encoding utf-16-le."
                )
            yield line if line.isascii() else _western(line).lstrip("\ufeff")


def _western(line: str) -> str:
    """A line that is not UTF-8 is taken as Windows-1252, which is what spreadsheets save in the West."""
    try:
        line.encode()
    except UnicodeEncodeError:
        return line.encode(errors="surrogateescape").decode("cp1252", "replace")
    return line
