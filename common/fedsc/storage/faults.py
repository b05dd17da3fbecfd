"""Failures of the file system, as messages."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedsc.errors import FedSCError, InputError


class WriteError(InputError):
    """A file or folder cannot be written. That may pass."""


def is_disk_full(error: BaseException | None) -> bool:
    while error is not None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return True
        if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE):
            return True
        error = error.__cause__ or error.__context__
    return False


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a failure of the file system into a message."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if is_disk_full(error):
            raise FedSCError(f"The disk that holds {path} is full. Free some space.") from error
        cause = getattr(error, "strerror", None) or error
        raise WriteError(f"Cannot use {path}: {cause}. Check the path and its permissions.") from error
