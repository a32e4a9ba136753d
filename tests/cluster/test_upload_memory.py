"""Uploads to the bucket pass through the daemon without staying in its memory."""

from cluster.proxy import Proxy
from harness.memory import MIB, memory_growing_less_than


def test_parts_that_wait_for_a_slow_bucket_take_no_memory(cluster):
    proxy = cluster.enter_context(Proxy())
    host = cluster.add_host(env=proxy.env)
    sandbox = host.api.create()
    sandbox.snapshot(keep_running=True)
    proxy.delay_s = 1  # so that several parts of 8 MiB are on their way at once
    with memory_growing_less_than(8 * MIB, host.pid):
        sandbox.sh("head -c 48000000 /dev/urandom > file")
        snapshot = sandbox.snapshot(keep_running=True)
    assert snapshot["sizeBytes"] > 48_000_000
    proxy.delay_s = 0
