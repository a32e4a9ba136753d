"""Restores from S3 with a cold cache: SeaweedFS, behind a proxy that adds 20 ms to each request."""

import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from cluster.proxy import Proxy
from cluster.servers import Bucket, s3_server
from harness import Daemon

from .rig import Rig, quiesce, sandbox_with_copies, time_restore, timed
from .scale import LARGE_COPIES

DELAY_S = 0.02
DOWNLOADS_AT_ONCE = 16


def empty_the_cache(daemon: Daemon) -> None:
    """A daemon starts with an empty one."""
    daemon.restart()
    quiesce()


def download_all(bucket: Bucket, keys: list[str]) -> None:
    with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as pool:
        list(pool.map(bucket.discard_download, keys))


def measure_through(rig: Rig, proxy: Proxy) -> None:
    bucket = Bucket("bench", {**os.environ, **proxy.env})
    with rig.daemon(["--store", bucket.url], proxy.env) as (daemon, api):
        small = sandbox_with_copies(api, 1).snapshot()["id"]
        # A whole disk is the snapshot's own packs and its image's: so far, all that there is.
        keys, own_bytes = list(bucket.sizes()), sum(bucket.sizes("projects/").values())
        large = sandbox_with_copies(api, LARGE_COPIES).snapshot()["id"]
        proxy.delay_s = DELAY_S
        for _ in rig.each_round("remote"):
            fetched_before = proxy.bytes_fetched
            empty_the_cache(daemon)
            rig.record("remote-restore-large", time_restore(api, small), "small case")
            rig.record("remote-fetched", (proxy.bytes_fetched - fetched_before) / own_bytes)
            empty_the_cache(daemon)
            rig.record("remote-restore-large", time_restore(api, large))
            # Verifying fetches, decrypts and hashes every block, and never uses the cache.
            rig.record("remote-read", timed(daemon.cli_for(api), "snapshot", "verify", small))
            rig.record("remote-read", timed(download_all, bucket, keys), "download")


def measure(rig: Rig) -> None:
    with s3_server() as variables, mock.patch.dict(os.environ, variables), Proxy() as proxy:
        measure_through(rig, proxy)
