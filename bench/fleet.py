"""What it costs to measure, meter and watch many idle sandboxes."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness import Api, Daemon
from harness.memory import process_ms

from .rig import Rig

SANDBOXES = 200
# Each session is metered once a minute, and the console asks this often.
SECONDS, POLL_SECONDS = 60, 5


def share_of_a_core(daemon: Daemon, api: Api, watched: str) -> float:
    pids = [daemon.pid, *daemon.descendants()]
    began, before = time.monotonic(), sum(map(process_ms, pids))
    for _ in range(SECONDS // POLL_SECONDS):
        if watched:
            assert len(api.get("/v1/usage/live", limit=1000)["sessions"]) == SANDBOXES
            api.get(f"{watched}/usage")
        time.sleep(POLL_SECONDS)
    return float(sum(map(process_ms, pids)) - before) / 1000 / (time.monotonic() - began)


def measure(rig: Rig) -> None:
    with rig.daemon(["--max-memory", "1T"], debian=False) as (daemon, api):
        with ThreadPoolExecutor(4) as pool:
            sandboxes = list(pool.map(lambda _: api.create(timeout=3_600_000), range(SANDBOXES)))
        time.sleep(40)  # until ext4 has written back what their starts wrote
        for _round in rig.each_round("fleet"):
            rig.record("watching", share_of_a_core(daemon, api, ""), "unwatched")
            with api.stream("GET", "/v1/events", query={"follow": True}):
                rig.record("watching", share_of_a_core(daemon, api, sandboxes[0].session_path))
