#!/usr/bin/python3
"""Counts what each operation asks of PostgreSQL and S3, for docs/sizing.md. Needs root."""

import os
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Callable, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from cluster.hosts import Cluster  # noqa: E402
from cluster.proxy import Proxy  # noqa: E402
from cluster.servers import Postgres, enter_private_network, psql, s3_server  # noqa: E402
from harness import Sandbox  # noqa: E402

ROUNDS = 7
IDLE_S = 30
FLEET_HOSTS, SANDBOXES_PER_HOST = 1000, 100
STATEMENT = re.compile(r"^(\d+) LOG:  (?:statement|execute \S+): (.*)", re.MULTILINE)


class Cost(NamedTuple):
    statements: float
    turns_at_lock: float
    under_lock: float  # round trips made while holding the project's lock
    s3_requests: float
    database_cpu_ms: float


class Meter:
    def __init__(self, postgres: Postgres, proxy: Proxy) -> None:
        self.postgres, self.proxy = postgres, proxy
        self.samples: dict[str, list[Cost]] = {}

    def __call__(self, name: str, operation: Callable[[], object]) -> None:
        logged, requests = self.postgres.log_path.stat().st_size, self.proxy.requests
        cpu_before = self.postgres.cpu_ms()
        operation()
        cpu = sum(ms - cpu_before.get(pid, 0) for pid, ms in self.postgres.cpu_ms().items())
        statements = STATEMENT.findall(self.postgres.log_path.read_bytes()[logged:].decode())
        writers: set[str] = set()
        under_lock = 0
        for backend, text in statements:
            under_lock += backend in writers
            if "pg_advisory_xact_lock" in text:
                writers.add(backend)
            elif text in ("COMMIT", "ROLLBACK"):
                writers.discard(backend)
        self.samples.setdefault(name, []).append(Cost(
            len(statements), sum("pg_advisory" in text for _, text in statements), under_lock,
            self.proxy.requests - requests, round(cpu, 1)))

    def table(self) -> str:
        """Medians, which leave out the background work that falls into some samples."""
        lines = ["| operation | statements | turns at the lock | round trips under it "
                 "| S3 requests | database CPU (ms) |", "|---|---|---|---|---|---|"]
        for name, costs in self.samples.items():
            cells = (f"{statistics.median(column):g}" for column in zip(*costs))
            lines.append(f"| {' | '.join([name, *cells])} |")
        return "\n".join(lines)


def live_one_life(meter: Meter, cluster: Cluster) -> None:
    here, elsewhere = (cluster.api(host) for host in cluster.hosts)
    made: list[Sandbox] = []
    meter("create", lambda: made.append(here.create()))
    [sandbox] = made
    meter("run a command", lambda: sandbox.sh("echo one > file"))
    meter("the same, forwarded", lambda: Sandbox(elsewhere, sandbox.envelope).sh("echo two > file"))
    meter("snapshot while running", lambda: sandbox.snapshot(keep_running=True))
    sandbox.sh("echo three > file")
    meter("stop, with a snapshot", sandbox.stop)
    meter("resume", sandbox.resume)
    meter("delete while running", sandbox.delete)


def imagine_a_fleet(cluster: Cluster) -> None:
    """Rows only. These hosts are fuller than the real ones, so nothing is sent to them."""
    psql(cluster.database, f"""
        INSERT INTO nodes SELECT copy.*
        FROM (SELECT nodes AS model FROM nodes LIMIT 1) one, generate_series(1, {FLEET_HOSTS}) i,
             jsonb_populate_record(model, jsonb_build_object(
                 'id', 'z' || i, 'address', '', 'lease', 1e9, 'max_memory_mb', 1e9)) copy;
        INSERT INTO sessions SELECT copy.*
        FROM (SELECT sessions AS model FROM sessions WHERE ended_at = 0 LIMIT 1) one,
             generate_series(1, {FLEET_HOSTS * SANDBOXES_PER_HOST}) i,
             jsonb_populate_record(model, jsonb_build_object(
                 'id', 's' || i, 'sandbox_id', 's' || i, 'project_id', 'p' || i / 10,
                 'node_id', 'z' || i % {FLEET_HOSTS} + 1)) copy;
        ANALYZE""")
    psql(cluster.database, "VACUUM")


def create_in_a_fleet(meter: Meter, cluster: Cluster, how: str) -> None:
    api = cluster.api(cluster.hosts[1])
    for _ in range(ROUNDS):
        meter(f"create among {FLEET_HOSTS:,} hosts, {how}", api.create)
        for sandbox in api.sandboxes():
            api.delete(f"/v2/sandboxes/{sandbox['name']}")


def idle() -> None:
    time.sleep(IDLE_S)


def main() -> None:
    enter_private_network()
    with Postgres("log_statement=all", "log_line_prefix=%p ") as postgres, s3_server() as variables:
        os.environ.update(variables)
        with Proxy() as proxy, Cluster(postgres.url, checks_locks=False) as cluster:
            meter = Meter(postgres, proxy)
            host = cluster.add_host(env=proxy.env)
            host.api.create()
            meter(f"a host with one sandbox, idle for {IDLE_S} s", idle)
            cluster.add_host(env=proxy.env)
            for _ in range(ROUNDS):
                live_one_life(meter, cluster)
            imagine_a_fleet(cluster)
            meter(f"two hosts among {FLEET_HOSTS:,}, idle for {IDLE_S} s", idle)
            create_in_a_fleet(meter, cluster, "on the one that was asked")
            cluster.hosts[1].cli("node", "drain")
            create_in_a_fleet(meter, cluster, "on another")
    print(meter.table())


if __name__ == "__main__":
    main()
