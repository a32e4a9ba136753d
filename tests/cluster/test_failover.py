"""The PostgreSQL primary goes silent, and its standby takes over.

FIRSTHAND_TEST_FAILOVERS sets how many times in a row.
"""

import os
import time
from urllib.parse import urlsplit

import pytest

from cluster.hosts import Cluster
from cluster.servers import Postgres, holding, psql
from harness import in_background, wait_until

FAILOVERS = int(os.environ.get("FIRSTHAND_TEST_FAILOVERS", "2"))
POOL_SIZE = 4
WRITERS_LOCK = int.from_bytes(b"1st-hand", "big")


def heartbeats(database):
    return dict(psql(database, "SELECT id, heartbeat FROM nodes"))


def guest_runs(host):
    return any(words.split() == ["sleep", "4321"] for words in host.descendants().values())


def wait_for_heartbeats(database, hosts):
    before = heartbeats(database)
    while not before.items().isdisjoint(heartbeats(database).items()):
        assert all(map(guest_runs, hosts)), "a guest has halted"
        time.sleep(0.5)


def start_guest(cluster, host):
    sandbox = cluster.api(host).create(timeout=3_600_000)
    sandbox.start("sleep", "4321")
    wait_until(lambda: guest_runs(host), "the guest's process to show")
    return sandbox


@pytest.mark.timeout(300 + 60 * FAILOVERS)
def test_failovers_in_a_row_halt_no_guest():
    with Postgres() as primary, Postgres() as standby, Cluster(primary.url) as cluster:
        name = cluster.database.rpartition("/")[2]
        both = ",".join(f"127.0.0.1:{urlsplit(server.url).port}" for server in (primary, standby))
        hosts = [cluster.add_host("--database", f"postgres://postgres@{both}/{name}")
                 for _ in range(2)]
        sandboxes = [start_guest(cluster, host) for host in hosts]

        for number in range(FAILOVERS):
            standby.follow(primary)
            primary.go_silent()
            began = time.monotonic()
            try:
                # Busy and idle hosts each meet both orders of the servers in the URL. A busy
                # one has every pooled connection waiting on the silent server.
                load = 2 * POOL_SIZE if number % 4 in (1, 2) else 0
                calls = [in_background(cluster.api(host).request, "GET", "/v2/sandboxes")
                         for host in hosts for _ in range(load)]
                assert psql(f"{standby.url}/{name}", "SELECT pg_promote()") == [["t"]]
                wait_for_heartbeats(f"{standby.url}/{name}", hosts)
                print(f"failover {number + 1}: all beat again in {time.monotonic() - began:.1f} s")
                assert {call.result(45).status for call in calls} <= {200, 503}
                for sandbox in sandboxes:
                    wait_until(lambda: sandbox.client.request("GET", sandbox.path).status == 200)
                    assert sandbox.sh(f"echo {number}") == f"{number}\n"
                assert all(map(guest_runs, hosts))
            finally:
                primary.crash()
            primary, standby = standby, primary
        assert "lost its lease" not in "".join(host.log() for host in hosts)


def test_requests_that_queue_for_the_database_give_up_and_leave_the_heartbeat_alone(cluster):
    """Each turn at a connection ends in 30 s, so without a deadline the last would take minutes."""
    host = cluster.add_host("--database-connections", str(POOL_SIZE))
    start_guest(cluster, host)
    with holding(cluster.database, "LOCK TABLE tokens"):
        calls = [in_background(cluster.api(host).request, "GET", "/v2/sandboxes")
                 for _ in range(8 * POOL_SIZE)]
        assert {call.result(100).status for call in calls} == {503}
    assert "every connection to the database was busy for 30 s" in host.log()
    assert guest_runs(host)


def test_writers_that_queue_for_their_turn_give_up(cluster):
    host = cluster.add_host()
    with holding(cluster.database, f"SELECT pg_advisory_xact_lock({WRITERS_LOCK})"):
        calls = [in_background(cluster.api(host).request, "DELETE", f"/v2/sandboxes/snapshots/{n}")
                 for n in range(8)]
        assert {call.result(100).status for call in calls} == {503}
    assert "other writers kept the database busy for 30 s" in host.log()
