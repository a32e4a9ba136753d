"""A start from S3 fetches at once what earlier starts of its project have read first."""

import os
import re

import pytest

from cluster.proxy import Proxy
from cluster.servers import psql
from harness import wait_until
from harness.guest_state import hold_in_memory, recall
from harness.machines import only_disk_server
from harness.memory import MIB

FIRST_BLOCKS = 13


@pytest.fixture
def proxy():
    with Proxy() as made:
        yield made


def lists_of(cluster, api):
    rows = psql(cluster.database, "SELECT subject, blocks FROM prefetch_lists"
                f" WHERE project_id = '{api.project_id}'")
    return {subject: [int(word) for word in blocks.split()] for subject, blocks in rows}


def snapshot_with_file(api):
    sandbox = api.create(persistent=False)
    digest = sandbox.sh(f"head -c {8 * MIB} /dev/urandom > file; md5sum file")
    snapshot = sandbox.snapshot()["id"]
    sandbox.delete()
    return snapshot, digest


def test_a_cold_host_fetches_what_was_read_before_anything_asks_for_it(cluster, proxy):
    host = cluster.add_host(env=proxy.env)
    api = host.api
    snapshot, digest = snapshot_with_file(api)
    api.restore(snapshot, persistent=False, start="md5sum file").sh("md5sum file")
    wait_until(lambda: any(subject.startswith("box_") and len(blocks) > 128
                           for subject, blocks in lists_of(cluster, api).items()), "its list")
    host.restart()
    before = proxy.bytes_fetched
    sandbox = api.restore(snapshot, persistent=False)
    wait_until(lambda: proxy.bytes_fetched - before > 8 * MIB, "the file to be fetched unasked")
    assert sandbox.sh("md5sum file") == digest


def test_filling_the_block_caches_downloads_nothing_again(cluster, proxy):
    def cached_bytes():
        metrics = host.operator.request("GET", "/metrics").ok().body.decode()
        return float(re.search(r'block_cache_bytes{of="projects"} (\S+)', metrics)[1])

    host = cluster.add_host(env=proxy.env)
    snapshot, digest = snapshot_with_file(host.api)
    before = proxy.bytes_fetched
    assert host.api.restore(snapshot, persistent=False).sh("md5sum file") == digest
    wait_until(lambda: cached_bytes() >= 8 * MIB, "the file to be cached")
    assert proxy.bytes_fetched - before < 3 * MIB


def test_any_list_is_harmless_and_reaches_only_its_own_project(cluster):
    host = cluster.add_host()
    liar, other = host.new_project(), host.new_project()
    wild = [2**32 - 1, 2**31, 0, 0, 1, *range(65000, 65763)]
    sandbox = liar.create(persistent=False)
    with open(f"/proc/{only_disk_server(host)}/fd/{FIRST_BLOCKS}", "r+b") as shared:
        forged = b"".join(number.to_bytes(4, "little") for number in [2**32 - 1, *wild])
        os.pwrite(shared.fileno(), forged, len(forged))
    wait_until(lambda: wild in lists_of(cluster, liar).values(), "the list to be stored")
    sandbox.delete()

    for api, expected in (liar, 768), (other, 0):
        sandbox = api.create(persistent=False)
        with open(f"/proc/{only_disk_server(host)}/fd/{FIRST_BLOCKS}", "rb") as shared:
            assert int.from_bytes(shared.read(4), "little") == expected
        assert sandbox.sh("echo well") == "well\n"
        sandbox.delete()
    host.cli("project", "rm", liar.project_name, "--yes")
    assert not lists_of(cluster, liar)


def test_memory_has_a_list_of_its_own(cluster):
    host = cluster.add_host(runtime="vm")
    sandbox = host.api.create()
    held = hold_in_memory(sandbox)
    for _ in range(2):
        sandbox.pause()
        host.restart()
        assert recall(sandbox.resume()) == held
        wait_until(lambda: any(subject.endswith("/memory")
                               for subject in lists_of(cluster, host.api)), "its list")
