#!/usr/bin/python3
"""Measures how many sessions a second one database carries, for docs/sizing.md. Needs root."""

import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

sys.path[:1] = [str(Path(__file__).resolve().parents[1] / folder) for folder in (".", "tests")]

from bench.results import markdown_table  # noqa: E402
from bench.rig import cpu_ticks, quiesce  # noqa: E402
from cluster.hosts import Cluster  # noqa: E402
from cluster.proxy import Proxy  # noqa: E402
from cluster.servers import Postgres, enter_private_network, s3_server  # noqa: E402
from harness import Api  # noqa: E402

CLIENTS, ROUNDS, ROUND_S, DELAY_S = 16, 3, 8, 0.002


def run_sessions(api: Api, until: float) -> int:
    count = 0
    while time.monotonic() < until:
        api.create(persistent=False).delete()
        count += 1
    return count


def measure(clients: list[Api]) -> tuple[float, float]:
    """Returns the sessions a second, and the share of the processors' time that was used."""
    quiesce()
    began, (idle, total) = time.monotonic(), cpu_ticks()
    with ThreadPoolExecutor(CLIENTS) as pool:
        count = sum(pool.map(run_sessions, clients, [began + ROUND_S] * CLIENTS))
    idle_after, total_after = cpu_ticks()
    return count / (time.monotonic() - began), 1 - (idle_after - idle) / (total_after - total)


def main() -> None:
    enter_private_network()
    with (Postgres() as postgres, s3_server() as variables, Proxy(DELAY_S, postgres.url) as proxy,
          mock.patch.dict(os.environ, variables),
          Cluster(f"postgres://postgres@127.0.0.1:{proxy.port}", checks_locks=False) as cluster):
        host = cluster.add_host()
        cases = {"One project, and so one lock": [cluster.api(host) for _ in range(CLIENTS)],
                 f"{CLIENTS} projects": [host.new_project() for _ in range(CLIENTS)]}
        rounds = [[measure(clients) for clients in cases.values()] for _ in range(ROUNDS)]
    lines = [[f"{CLIENTS} clients in", "sessions a second", "CPU in use"]]
    for name, samples in zip(cases, zip(*rounds)):
        rate, busy = map(statistics.median, zip(*samples))
        lines.append([name, f"{rate:.1f}", f"{busy:.0%}"])
    print(markdown_table(lines))


if __name__ == "__main__":
    main()
