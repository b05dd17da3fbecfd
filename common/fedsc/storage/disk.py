"""State on disk: private, whole or absent, versioned, and with one owner at a time."""

import errno
import os
import sqlite3
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from fedsc.errors import FedSCError, InputError


def lasting_folder() -> Path:
    """Where state lives if --state is not given."""
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_STATE_HOME")
    return Path(base or Path.home() / ".local" / "state") / "fedsc"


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
        raise InputError(f"Cannot use {path}: {cause}. Check the path and its permissions.") from error


def check_writable(folder: Path) -> None:
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def write_private(path: Path, data: bytes) -> None:
    """Replace a file in one step that survives a power cut. Only its owner can read it."""
    with writing_to(path):
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
        if sys.platform != "win32":
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


@contextmanager
def sole_use(folder: Path, owner: str) -> Iterator[None]:
    """Make a private folder and hold it. The system lets go when the process dies, however it dies."""
    with writing_to(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite's file lock works on every platform.
        lock = sqlite3.connect(folder / "lock", timeout=0, isolation_level=None)
    with closing(lock):
        with writing_to(folder):
            try:
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                raise InputError(
                    f"Another {owner} is using {folder}. Stop it first, or choose another --state."
                ) from None
        yield


def open_database(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    """Open a database and bring it up to date. Its version is the number of migrations that it has had."""
    with writing_to(path):
        if not path.exists():
            path.touch(mode=0o600)
        database = sqlite3.connect(path, timeout=30, check_same_thread=False)
        try:
            _migrate(database, path, migrations)
        except BaseException:
            database.close()
            raise
    database.row_factory = sqlite3.Row
    return database


def _migrate(database: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> None:
    try:
        (version,) = database.execute("PRAGMA user_version").fetchone()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
        raise InputError(f"{path} is damaged. Restore it from a backup.") from None
    if version > len(migrations):
        raise InputError(
            f"{path} has version {version}, and this fedsc knows up to {len(migrations)}. Upgrade fedsc."
        )
    for pragma in (
        "auto_vacuum = FULL",  # Deleting a job gives its space back.
        "journal_mode = WAL",
        "synchronous = FULL",  # What was acknowledged survives a power cut.
        "secure_delete = ON",
        "foreign_keys = ON",
    ):
        database.execute(f"PRAGMA {pragma}")
    for number, script in enumerate(migrations[version:], start=version + 1):
        database.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")
