"""Restores from S3 with a cold cache: SeaweedFS, behind a proxy that adds 20 ms to each request."""

import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from cluster.proxy import Proxy
from cluster.servers import Bucket, s3_server
from harness import Api, Daemon, wait_until
from harness.memory import cpu_seconds
from harness.storage import sql

from .floors import seconds_to_decode
from .rig import Rig, cpu_ticks, quiesce, sandbox_with_copies, time_restore, timed
from .rows import US
from .scale import LARGE_COPIES

BLOCK_BYTES = 65536
DELAY_S = 0.02
DOWNLOADS_AT_ONCE = 16
GIGABIT = 125e6
# A prefetch list is stored when it has not grown between two looks, which are a second apart.
LISTS_STORED_S = 3


def empty_the_cache(daemon: Daemon) -> None:
    """A daemon starts with an empty one."""
    daemon.restart()
    quiesce()


def download_all(bucket: Bucket, keys: list[str]) -> None:
    with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as pool:
        list(pool.map(bucket.discard_download, keys))


def measure_restores(rig: Rig, proxy: Proxy, daemon: Daemon, api: Api, small: str) -> None:
    own_bytes = sum(Bucket("bench").sizes("projects/").values())
    large = None
    if rig.wants("remote-restore-large"):
        large = sandbox_with_copies(api, LARGE_COPIES).snapshot()["id"]
    for snapshot in filter(None, [small, large]):
        time_restore(api, snapshot)
    time.sleep(LISTS_STORED_S)
    for _ in rig.each_round("remote restores"):
        fetched_before = proxy.bytes_fetched
        empty_the_cache(daemon)
        rig.record("remote-restore-large", time_restore(api, small), "small case")
        rig.record("remote-fetched", (proxy.bytes_fetched - fetched_before) / own_bytes)
        if large:
            empty_the_cache(daemon)
            rig.record("remote-restore-large", time_restore(api, large))


def measure_prefetching(rig: Rig, daemon: Daemon, api: Api, snapshot: str) -> None:
    for _ in rig.each_round("prefetching"):
        sql(daemon, "DELETE FROM prefetch_lists")
        for subject in "without", US:
            empty_the_cache(daemon)
            rig.record("remote-restore", time_restore(api, snapshot), subject)
            wait_until(lambda: sql(daemon, "SELECT 1 FROM prefetch_lists"), "the list")


def cpu_seconds_outside(daemon: Daemon) -> float:
    idle, total = cpu_ticks()
    return (total - idle) / os.sysconf("SC_CLK_TCK") - cpu_seconds(daemon.pid)


def measure_reads(rig: Rig, proxy: Proxy, daemon: Daemon, api: Api, snapshot: str) -> None:
    """Verifying fetches, decrypts and hashes every block, and never uses the cache."""
    cli = daemon.cli_for(api)
    bucket = Bucket("bench", {**os.environ, **proxy.env})
    # A whole disk is the snapshot's own packs and its image's: so far, all that there is.
    sizes = bucket.sizes()
    plain_bytes = cli.json("snapshot", "verify", snapshot)["blocks"] * BLOCK_BYTES
    for _ in rig.each_round("remote reads"):
        for row, bytes_per_s in ("remote-read-link", GIGABIT), ("remote-read", math.inf):
            proxy.bytes_per_s = bytes_per_s
            if rig.wants(row):
                rig.record(row, timed(cli, "snapshot", "verify", snapshot))
                rig.record(row, timed(download_all, bucket, list(sizes)), "download")
        if rig.wants("remote-read-cpu", "remote-read-busy"):
            before = cpu_seconds_outside(daemon)
            seconds = timed(cli, "snapshot", "verify", snapshot)
            serving = (cpu_seconds_outside(daemon) - before) / len(os.sched_getaffinity(0))
            decoding = seconds_to_decode(rig, plain_bytes, sum(sizes.values()))
            rig.record("remote-read-cpu", seconds)
            rig.record("remote-read-cpu", decoding, "its decoding")
            rig.record("remote-read-busy", seconds)
            rig.record("remote-read-busy", decoding + serving, "that and the S3 server's work")


def measure(rig: Rig) -> None:
    with s3_server() as variables, mock.patch.dict(os.environ, variables), Proxy(DELAY_S) as proxy:
        with rig.daemon(["--store", Bucket("bench").url], proxy.env) as (daemon, api):
            small = sandbox_with_copies(api, 1).snapshot()["id"]
            quiesce()
            measure_reads(rig, proxy, daemon, api, small)
            if rig.wants("remote-restore"):
                measure_prefetching(rig, daemon, api, small)
            if rig.wants("remote-fetched", "remote-restore-large"):
                measure_restores(rig, proxy, daemon, api, small)
