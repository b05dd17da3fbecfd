"""What each data set of a site has released, across jobs and restarts."""

from dataclasses import astuple, dataclass
from pathlib import Path

from fedsc.privacy.accounting import epsilon_of
from fedsc.storage.disk import open_database, writing_to

#: Append only: a database's version is how many of these it has had.
_MIGRATIONS = (
    """
    CREATE TABLE releases (
        dataset TEXT NOT NULL, key TEXT NOT NULL, rho REAL, PRIMARY KEY (dataset, key)
    )
    """,
)


@dataclass(frozen=True)
class Release:
    dataset: str
    #: Names what leaves, such as its digest. Whatever leaves again under the same key is free.
    key: str
    #: The privacy loss, or None for a release without noise.
    rho: float | None


@dataclass(frozen=True)
class Spent:
    releases: int = 0
    #: How many of them had no noise. With even one, the data set has no epsilon to speak of.
    without_noise: int = 0
    rho: float = 0.0

    def epsilon(self, delta: float) -> float:
        """Of all noised releases together."""
        return epsilon_of(self.rho, delta)

    def plus(self, rho: float | None) -> "Spent":
        return Spent(self.releases + 1, self.without_noise + (rho is None), self.rho + (rho or 0))


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._db = open_database(path, _MIGRATIONS)

    def close(self) -> None:
        self._db.close()

    def holds(self, dataset: str, key: str) -> bool:
        with writing_to(self._path):
            found = self._db.execute("SELECT 1 FROM releases WHERE dataset = ? AND key = ?", (dataset, key))
            return bool(found.fetchall())

    def charge(self, release: Release) -> None:
        """Call it before anything leaves. It returns once the entry is on disk."""
        with writing_to(self._path), self._db:
            self._db.execute("INSERT OR IGNORE INTO releases VALUES (?, ?, ?)", astuple(release))

    def spent(self) -> dict[str, Spent]:
        """For each data set that has released anything."""
        with writing_to(self._path):
            found = self._db.execute(
                "SELECT dataset, count(*), count(*) - count(rho), total(rho) FROM releases GROUP BY dataset"
            )
            return {dataset: Spent(*totals) for dataset, *totals in found.fetchall()}
