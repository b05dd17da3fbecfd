"""Finding damage in the coordinator's database. SQLite checks its pages, and not the bytes in them."""

import hashlib
import sqlite3
import zlib

from fedsc.storage.database import is_damage, is_sound

#: A job's name, its stored bytes, and their digest or checksum. Release 0.1 stored no checksums.
_STORED = (
    "SELECT name, data, sha256 FROM summaries JOIN parts USING (sha256) JOIN jobs ON id = job",
    "SELECT name, data, sha256 FROM updates JOIN jobs ON id = job WHERE data IS NOT NULL",
    *(
        f"SELECT name, data, crc FROM {table} JOIN jobs ON id = job"
        for table in ("results", "checkpoints", "downloads")
    ),
)


def is_intact(data: bytes, seal: str | int | None) -> bool:
    """`seal` is the SHA-256 or the CRC that was stored with the bytes."""
    if isinstance(seal, str):
        return hashlib.sha256(data).hexdigest() == seal
    return seal is None or zlib.crc32(data) == seal


def damaged_jobs(database: sqlite3.Connection) -> list[str] | None:
    """The jobs whose stored bytes have changed. None if the database itself is damaged."""
    try:
        if not is_sound(database):
            return None
        (version,) = database.execute("PRAGMA user_version").fetchone()
        queries = _STORED if version > 1 else _STORED[:2]
        found = (row for sql in queries for row in database.execute(sql))
        return sorted({name for name, data, seal in found if not is_intact(data, seal)})
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        return None
