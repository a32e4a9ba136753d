"""An earlier version's records open whole on PostgreSQL, starting from that version's schema."""

import contextlib
import sqlite3
import subprocess

import pytest

from cluster.servers import Postgres, new_database, psql
from harness import Daemon, old_data


def copy_to_postgres(sqlite_path, url):
    """Copies the tables, indexes and rows as they are. No code of this build sees them first."""
    with contextlib.closing(sqlite3.connect(sqlite_path)) as db:
        script = "\n".join(db.iterdump())
    # The release gave both databases the same schema, except for this collation.
    script = script.replace(" TEXT NOT NULL", ' TEXT COLLATE "C" NOT NULL')
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", url], input=script, text=True,
                   check=True)


@pytest.mark.one_runtime
def test_the_first_releases_records_open_whole_on_postgres(runtime):
    with Postgres() as server:
        url = new_database(server.url, "released")
        daemon = Daemon(runtime, local=True, busybox=False, flags=["--database", url])
        old_data.unpack(old_data.ARCHIVES[0], daemon.data_dir)
        copy_to_postgres(daemon.data_dir / "records.db", url)
        for path in daemon.data_dir.glob("records.db*"):
            path.unlink()
        assert psql(url, "SELECT version FROM migrations") == [["1"]]

        with daemon:
            old_data.assert_whole(daemon)
            assert not (daemon.data_dir / "records.db").exists()
