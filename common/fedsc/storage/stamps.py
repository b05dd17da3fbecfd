"""Telling that a file or folder has changed, without reading it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedsc.errors import InputError


class FileChanged(InputError):
    """What was read of a file no longer goes with the file."""


@dataclass(frozen=True)
class Stamp:
    digest: int
    #: When the latest change was made, by the file system's clock.
    changed: float


def stamp_of(top: Path) -> Stamp:
    """A copy can keep a file's size and time of modification, so its inode and status time count too."""
    marks = []
    with suppress(OSError):
        for path in (top, *(top.rglob("*") if top.is_dir() else ())):
            with suppress(OSError):
                status = path.stat()
                marks.append((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, path))
    return Stamp(hash(frozenset(marks)), max((mark[0] for mark in marks), default=0) / 1e9)


def require_unchanged(path: Path, stamp: Stamp | None) -> None:
    if stamp is not None and stamp != stamp_of(path):
        raise FileChanged(f"{path} has changed since it was opened. Try again once it is written.")
