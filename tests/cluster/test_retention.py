"""Rows that are only history go when they are too old or too many, on either database."""

import time

import pytest

from cluster.hosts import node_id
from cluster.servers import psql
from harness import Daemon, wait_until
from harness.events import events
from harness.storage import sql

DAY_MS = 86_400_000


class Records:
    """A stopped host's database, with a sandbox that has had two sessions."""

    def __init__(self, host, postgres_url=None):
        self.host, self.postgres_url = host, postgres_url
        self.sandbox = host.api.create()
        self.first_session = self.sandbox.session_id
        self.sandbox.sh("echo kept > file")
        self.snapshot = self.sandbox.stop()["snapshot"]["id"]
        self.sandbox.resume().stop()
        host.stop()
        self.project = host.api.project_id

    def run(self, statement):
        if self.postgres_url:
            return psql(self.postgres_url, statement)
        return sql(self.host, statement)

    def number(self, query):
        return int(self.run(query)[0][0])

    def copy(self, table, row_id, count, **changes):
        """Adds copies of a row, whose ids start with "copy". In `changes`, n counts from 1."""
        listing = ("SELECT name FROM pragma_table_info('%s')" if not self.postgres_url else
                   "SELECT column_name FROM information_schema.columns WHERE table_name = '%s'"
                   " ORDER BY ordinal_position")
        changes = {"id": "'copy' || n", **changes}
        values = ", ".join(changes.get(name, name) for [name] in self.run(listing % table))
        self.run(f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies"
                 f" WHERE n < {count}) INSERT INTO {table} SELECT {values} FROM copies, {table}"
                 f" WHERE id = '{row_id}'")

    def wait_for_count(self, count, rows):
        def reached():
            time.sleep(0.5)
            return self.number(f"SELECT COUNT(*) FROM {rows}") <= count

        wait_until(reached, f"no more than {count} of {rows}")
        assert self.number(f"SELECT COUNT(*) FROM {rows}") == count


@pytest.fixture(params=["sqlite", "postgres"])
def records(request, cluster):
    if request.param == "sqlite":
        return Records(cluster.enter_context(Daemon(local=True)))
    return Records(cluster.add_host(), cluster.database)


def test_a_project_keeps_only_its_latest_history(records):
    later = f"{int(time.time() * 1000)} + n"
    earlier = f"{int(time.time() * 1000) - DAY_MS} - n"
    activity = f"activity WHERE project_id = '{records.project}'"
    [[entry]] = records.run(f"SELECT MIN(id) FROM {activity}")
    entries = records.number(f"SELECT COUNT(*) FROM {activity}")
    records.copy("sessions", records.first_session, 103_000, ended_at=later, has_logs="0")
    records.copy("snapshots", records.snapshot, 103_000, status="'deleted'", envelope="''",
                 updated_at=later)
    records.copy("activity", entry, 1_003_000, created_at=earlier)
    records.run(f"INSERT INTO sign_ins VALUES ('expired', '', 'admin', 1, 1, 2),"
                f" ('current', '', 'admin', 1, 1, {int(time.time() * 1000) + DAY_MS})")
    records.host.start()

    records.wait_for_count(100_000, "sessions WHERE id LIKE 'copy%'")
    records.wait_for_count(100_000, "snapshots WHERE id LIKE 'copy%'")
    records.wait_for_count(1_000_000 - entries, "activity WHERE id LIKE 'copy%'")
    for table, oldest in ("sessions", 3000), ("snapshots", 3000), ("activity", 1_003_000):
        assert records.number(f"SELECT COUNT(*) FROM {table} WHERE id = 'copy{oldest}'") == 0
    assert [name for [name] in records.run("SELECT id FROM sign_ins")] == ["current"]
    assert "limit of the activity log" in records.host.log()
    claims = records.host.data_dir / "claims" / records.project
    assert not (claims / records.first_session).exists()
    assert records.sandbox.resume().read("file") == b"kept\n"


def test_events_go_oldest_first_by_age_or_number_and_a_gap_is_refused(records):
    records.host.start()
    busy, idle = records.host.new_project(), records.host.api
    busy.create().delete()
    records.host.stop()
    of_busy, of_idle = (f"project_id = '{api.project_id}'" for api in (busy, idle))
    records.run(f"WITH RECURSIVE copies(n) AS (SELECT 6 UNION ALL SELECT n + 1 FROM copies"
                f" WHERE n < 103000) INSERT INTO events SELECT project_id, n, type, sandbox_name,"
                f" '', '', '', created_at FROM copies, events WHERE {of_busy} AND id = 1")
    records.run(f"UPDATE projects SET last_event = 103000 WHERE id = '{busy.project_id}'")
    # The fifth is from a host whose clock was wrong.
    records.run(f"UPDATE events SET created_at = created_at - {8 * DAY_MS}"
                f" WHERE {of_idle} AND id IN (1, 2, 5)")
    records.host.start()

    records.wait_for_count(100_000, f"events WHERE {of_busy}")
    records.wait_for_count(7, f"events WHERE {of_idle}")
    for api, purged, last in (busy, 3000, 103_000), (idle, 2, 9):
        assert [event["id"] for event in events(api, after=0)] == list(range(purged + 1, last + 1))
        answers = [api.request("GET", "/v1/events", query={"after": after, "sandbox": "none"})
                   for after in (purged - 1, purged)]
        assert [(each.status, each.code) for each in answers] == [(410, "events_gone"), (200, "")]


def test_ended_sessions_with_large_policies_are_kept_up_to_a_size(records):
    policy = '{"mode":"custom","domains":["' + "a" * (65536 - 32) + '"]}'
    records.copy("sessions", records.first_session, 1100, has_logs="0",
                 network_policy=f"'{policy}'", ended_at="ended_at + n")
    records.host.start()
    records.wait_for_count(1024, "sessions WHERE id LIKE 'copy%'")


def test_a_lost_hosts_rows_go_and_so_do_their_logs_when_it_returns(cluster):
    other, lost = cluster.add_host(), cluster.add_host()
    sandbox = cluster.api(lost).create()
    sandbox.sh("echo kept > file")
    old_logs = lost.data_dir / "claims" / other.api.project_id / sandbox.session_id
    sandbox.stop()
    sandbox.resume().stop()
    assert cluster.host_of(sandbox) is lost
    lost.stop()
    other.stop()
    psql(cluster.database, f"UPDATE sessions SET ended_at = ended_at - {31 * DAY_MS};"
         f"UPDATE nodes SET seen_at = seen_at - {31 * DAY_MS} WHERE id = '{node_id(lost)}'")

    other.start()
    wait_until(lambda: psql(cluster.database, "SELECT id FROM nodes") == [[node_id(other)]])
    assert psql(cluster.database, "SELECT id FROM sessions") == [[sandbox.session_id]]
    assert other.api.sandbox(sandbox.name).resume().read("file") == b"kept\n"

    assert old_logs.exists()
    lost.start()
    wait_until(lambda: not old_logs.exists(), "the logs that have no row to go")
