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
# A file's start is often all that is wanted, so the first block is small.
_FIRST_BLOCK, _BLOCK = 1 << 18, 8 << 20
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
# A table has too few words to tell code pages apart: left free, chardet takes "µg" for Thai.
_USUAL = (*_UNICODE, "cp1252")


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


def _encoding_of(data: bytes, among: tuple[str, ...]) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=among, no_match_encoding="utf-8")
    return found["encoding"] or "utf-8"


def unicode_text(data: bytes, errors: str = "strict") -> str:
    """A small file that must be Unicode. Notepad and PowerShell write byte-order marks, and UTF-16."""
    return data.decode(_encoding_of(data, _UNICODE), errors)


class Text(Iterator[str]):
    """The lines of a file. It is refused as soon as its start shows that the whole will not fit."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.notes: list[str] = []
        #: How many lines have gone by.
        self.line = 0
        self._path, self._options = path, options
        self._blocks = self._whole_lines()
        self._block, self._at, self._offered = "", 0, False

    def __next__(self) -> str:
        if not self._has_more():
            raise StopIteration
        start, self._at = self._at, self._block.find("\n", self._at) + 1 or len(self._block)
        self.line += 1
        return self._block[start : self._at].lstrip("\ufeff")

    def ahead(self) -> str:
        """Many lines at once, which stay unread until `skip`. No line is offered twice."""
        if not self._has_more() or self._offered:
            return ""
        self._offered = True
        return self._block[self._at :]

    def skip(self, lines: int) -> None:
        self._at = len(self._block)
        self.line += lines

    def close(self) -> None:
        self._blocks.close()

    def _has_more(self) -> bool:
        if self._at == len(self._block):
            self._block, self._at, self._offered = next(self._blocks, ""), 0, False
        return bool(self._block)

    def _whole_lines(self) -> Generator[str, None, None]:
        rest, newlines = "", io.IncrementalNewlineDecoder(None, translate=True)
        for block in self._decoded():
            if "\0" in block:
                raise self._not_text()
            block = rest + newlines.decode(block)
            end = block.rfind("\n") + 1
            rest = block[end:]
            if len(rest) >= _MAX_LINE:
                raise InputError(
                    f"{self._path} has a line past the limit of 64 MiB. Check that it is a table."
                )
            if end:
                yield block[:end]
        if rest:
            yield rest + "\n"

    def _decoded(self) -> Iterator[str]:
        decoder = None
        for block in self._raw():
            if decoder is None and (self._options.encoding or not block.isascii()):
                encoding, decoder = self._decoder(block)
            try:
                yield decoder.decode(block, final=not block) if decoder else block.decode()
            except UnicodeError as error:
                if b"\0" in block and "16" not in encoding:
                    raise self._not_text() from None
                line = self.line + 1 + block.count(b"\n", 0, getattr(error, "start", 0))
                raise InputError(
                    f"{self._path}, line {line} is not {encoding} text. Save the file as UTF-8, or name its "
                    "encoding, such as --encoding cp1252 (Western Europe) or cp1250 (Central Europe)."
                ) from None

    def _decoder(self, block: bytes) -> tuple[str, codecs.IncrementalDecoder]:
        # Under noise, one row's bytes must not choose how the header is read.
        encoding = self._options.encoding or _encoding_of(block, _UNICODE if self._options.noised else _USUAL)
        try:
            "".encode(encoding)
        except LookupError:
            raise InputError(f"--encoding {encoding} is not known. Try utf-8 or cp1252.") from None
        if self._options.encoding or encoding.lower().startswith("utf"):
            return encoding, codecs.getincrementaldecoder(encoding)()
        self.notes.append(
            f"It is not Unicode, and was read as {encoding}. If letters look wrong, name its encoding, "
            "such as --encoding cp1250."
        )
        return encoding, codecs.getincrementaldecoder(encoding)("replace")

    def _raw(self) -> Iterator[bytes]:
        """The last block is empty."""
        size, needed = _FIRST_BLOCK, 0.0
        with unpacked(self._path) as (stream, share_read):
            while block := stream.read(size) + stream.readline(_BLOCK):
                some = block[: _FIRST_BLOCK // 4]
                as_text, as_cells = len(some) + 16 * some.count(b"\n"), 8 * sum(map(some.count, b",;\t"))
                needed += max(as_text, as_cells) * len(block) / len(some)
                if needed >= min(_BLOCK, allowed_bytes(self._options)):
                    require_room(needed / share_read(), self._path, self._options)
                yield block
                size = _BLOCK
        yield b""

    def _not_text(self) -> InputError:
        return InputError(
            f"{self._path} holds NUL bytes, so it is not text, nor is it another format that fedsc reads. "
            "Save it as CSV; if it is UTF-16 text, pass --encoding utf-16-le."
        )
