"""SQLite databases that are private, versioned and durable."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from fedsc.errors import InputError
from fedsc.storage.faults import writing_to


class Database:
    """Each statement is a transaction of its own, and is on disk when it returns."""

    def __init__(self, path: Path, migrations: Sequence[str]) -> None:
        self._path = path
        self._db = open_database(path, migrations)

    def close(self) -> None:
        self._db.close()

    def _run(self, sql: str, *values: object) -> list[sqlite3.Row]:
        with writing_to(self._path), self._db:
            return self._db.execute(sql, values).fetchall()


def insertion(verb: str, table: str, **row: object) -> tuple[str, *tuple[object, ...]]:
    """A statement and its values. It names its columns, so a migration may add more."""
    return f"{verb} INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", *row.values()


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
