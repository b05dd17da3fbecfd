import sqlite3
from contextlib import closing

import pytest

from fedsc.errors import InputError
from fedsc.jobs.spec import JobSpec
from fedsc.storage.database import open_database
from fedsc.storage.folders import sole_use
from fedsc_client import state
from fedsc_server import store

FIRST = "CREATE TABLE t (a); INSERT INTO t VALUES (1)"


def test_both_sides_keep_their_contents_through_a_further_migration(tmp_path, monkeypatch):
    with closing(store.Store(tmp_path)) as jobs, closing(state.SiteState(tmp_path)) as site:
        job, seed = jobs.add_job(JobSpec(name="old", n_sites=1, min_sites=1), now=0), site.secret_seed
    monkeypatch.setattr(store, "MIGRATIONS", (*store.MIGRATIONS, "ALTER TABLE jobs ADD COLUMN later"))
    monkeypatch.setattr(state, "MIGRATIONS", (*state.MIGRATIONS, "ALTER TABLE secret ADD COLUMN later"))
    for _ in range(2):
        with closing(store.Store(tmp_path)) as jobs, closing(state.SiteState(tmp_path)) as site:
            assert (jobs.job_named("old"), site.secret_seed) == (job, seed)

    monkeypatch.undo()
    for older in (store.Store, state.SiteState):
        with pytest.raises(InputError, match="Upgrade fedsc"):
            older(tmp_path)


def test_a_migration_that_fails_changes_nothing(tmp_path):
    with pytest.raises(InputError):
        open_database(tmp_path / "db", [FIRST, "DELETE FROM t; DROP TABLE absent"])
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        assert database.execute("SELECT a, user_version FROM t, pragma_user_version").fetchall() == [(1, 1)]


def test_a_damaged_database_is_named(tmp_path):
    (tmp_path / "db").write_text("not a database" * 100)
    with pytest.raises(InputError, match="damaged"):
        open_database(tmp_path / "db", [FIRST])


def test_a_folder_has_one_owner_at_a_time(tmp_path):
    with (
        sole_use(tmp_path, "agent"),
        pytest.raises(InputError, match="Another agent"),
        sole_use(tmp_path, "agent"),
    ):
        pass
    with sole_use(tmp_path, "agent"):
        pass
