"""What each data set of a site has released, across jobs and restarts."""

from dataclasses import dataclass
from pathlib import Path

from fedsc.privacy.accounting import epsilon_of
from fedsc.storage.database import Database, insertion

#: Append only: a database's version is how many of these it has had.
_MIGRATIONS = (
    """
    CREATE TABLE releases (
        dataset TEXT NOT NULL, key TEXT NOT NULL, rho REAL, PRIMARY KEY (dataset, key)
    )
    """,
)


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


class Ledger(Database):
    def __init__(self, path: Path) -> None:
        super().__init__(path, _MIGRATIONS, "Remove it, and it is made again from the audit log.")

    def holds(self, dataset: str, key: str) -> bool:
        return bool(self._run("SELECT 1 FROM releases WHERE dataset = ? AND key = ?", dataset, key))

    def charge(self, dataset: str, key: str, rho: float | None) -> None:
        """Call it before anything leaves. What leaves again under the same key is free. No rho, no noise."""
        self._run(*insertion("INSERT OR IGNORE", "releases", dataset=dataset, key=key, rho=rho))

    def spent(self) -> dict[str, Spent]:
        """For each data set that has released anything."""
        sql = "SELECT dataset, count(*), count(*) - count(rho), total(rho) FROM releases GROUP BY dataset"
        return {dataset: Spent(*totals) for dataset, *totals in self._run(sql)}
