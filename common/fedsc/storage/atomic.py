"""Writing a file so that a reader sees all of the old one or all of the new."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from fedsc.storage.faults import WriteError, writing_to


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """A draft beside `path`, which takes its place if the block ends well.

    A private file is state: only its owner can read it, and its new name too survives a power cut.
    """
    draft = path.parent / f".{secrets.token_hex(8)}.part"
    try:
        with writing_to(path) if private else nullcontext():
            path.parent.mkdir(parents=True, exist_ok=True)
            if private:
                draft.touch(mode=0o600, exist_ok=False)
            yield draft
            _sync(draft, os.O_RDWR)
            draft.replace(path)
            if private and sys.platform != "win32":
                _sync(path.parent, os.O_RDONLY)
    except OSError as error:
        raise WriteError(
            f"Cannot write {path}: {error.strerror or error}. Choose a folder that is writable and has room."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def write_private(path: Path, data: bytes) -> None:
    with replacing(path, private=True) as draft:
        draft.write_bytes(data)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
