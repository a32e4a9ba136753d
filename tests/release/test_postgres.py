"""An earlier version's records open whole on PostgreSQL, starting from that version's schema."""

import contextlib
import sqlite3
import subprocess

import pytest

from cluster.servers import Postgres, new_database, psql
from harness import Daemon, old_data
from release import schema_1

pytestmark = pytest.mark.one_runtime


def copy_to_postgres(sqlite_path, url):
    """Copies the tables, indexes and rows as they are. No code of this build sees them first."""
    with contextlib.closing(sqlite3.connect(sqlite_path)) as db:
        script = "\n".join(db.iterdump())
    # The release gave both databases the same schema, except for this collation.
    script = script.replace(" TEXT NOT NULL", ' TEXT COLLATE "C" NOT NULL')
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", url], input=script, text=True,
                   check=True)


@pytest.fixture(scope="module")
def server():
    with Postgres() as running:
        yield running


@contextlib.contextmanager
def on_postgres(runtime, archive, url):
    """Yields a daemon that has not started, with the archive's files and rows."""
    daemon = Daemon(runtime, local=True, busybox=False, flags=["--database", url])
    with contextlib.closing(daemon):
        old_data.unpack(archive, daemon.data_dir)
        copy_to_postgres(daemon.data_dir / "records.db", url)
        for path in daemon.data_dir.glob("records.db*"):
            path.unlink()
        assert psql(url, "SELECT version FROM migrations") == [["1"]]
        yield daemon
        assert not (daemon.data_dir / "records.db").exists()


def test_the_first_releases_records_open_whole_on_postgres(runtime, server):
    with on_postgres(runtime, old_data.ARCHIVES[0], new_database(server.url, "released")) as daemon:
        schema_1.rewind(daemon)
        old_data.assert_whole(daemon.start())


def test_settings_and_disks_of_schema_1_are_migrated_on_postgres(runtime, server):
    with on_postgres(runtime, schema_1.ARCHIVE, new_database(server.url, "settings")) as daemon:
        schema_1.assert_migrates(daemon)


def test_a_migration_that_fails_changes_nothing_on_postgres(runtime, server):
    url = new_database(server.url, "damaged")

    def dump():
        lines = subprocess.check_output(["pg_dump", url], text=True).splitlines()
        return [line for line in lines if "restrict " not in line]  # those hold a random key

    with on_postgres(runtime, schema_1.ARCHIVE, url) as daemon:
        schema_1.assert_failure_changes_nothing(daemon, lambda text: psql(url, text), dump)


def test_no_migration_runs_while_a_host_of_the_earlier_version_does(runtime, server):
    url = new_database(server.url, "in_use")
    with on_postgres(runtime, schema_1.ARCHIVE, url) as daemon:
        psql(url, "UPDATE nodes SET gone = 0, lease = 8000")
        beats = subprocess.Popen(["psql", "-Xq", url], stdin=subprocess.PIPE, text=True,
                                 stdout=subprocess.DEVNULL)
        try:
            print(r"UPDATE nodes SET heartbeat = heartbeat + 1 \watch 0.05", file=beats.stdin,
                  flush=True)
            with pytest.raises(AssertionError, match="stop every host first"):
                daemon.start()
        finally:
            beats.kill()
            beats.communicate()
        assert psql(url, "SELECT version FROM migrations") == [["1"]]
