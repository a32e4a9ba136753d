"""A disk server that stops answering holds up only its own sandbox, and that not for long."""

import os
import signal

import pytest
from harness import Daemon, available_runtimes, in_background
from harness.storage import assert_clean, collect

pytestmark = pytest.mark.local_backends


@pytest.fixture(scope="module")
def daemon():
    with Daemon(available_runtimes()[0], local=True, pausable=True) as started:
        yield started


def disk_servers(daemon):
    return {pid for pid, words in daemon.descendants().items() if "firsthand-disk" in words}


def create_with_server(daemon):
    others = disk_servers(daemon)
    sandbox = daemon.api.create()
    (server,) = disk_servers(daemon) - others
    return sandbox, server


def test_a_delete_answers_while_the_disk_server_is_stopped_in_a_snapshot(daemon):
    sandbox, server = create_with_server(daemon)
    other = daemon.api.create()
    sandbox.write("unflushed", os.urandom(100_000))
    with daemon.pause("snapshot-before-commit") as pause:
        taking = in_background(sandbox.snapshot, keep_running=True)
        pause.wait()
        os.kill(server, signal.SIGSTOP)

    calls = [in_background(sandbox.delete), in_background(collect, daemon),
             in_background(other.snapshot)]

    for call in calls:
        call.result(60)  # less than any call's own deadline
    assert server not in disk_servers(daemon)
    assert len(daemon.api.restore(taking.result()["id"]).read("unflushed")) == 100_000
    assert "was stopped by a signal" in daemon.log()


def test_a_collection_keeps_the_parent_that_an_unsettled_server_reads_without_waiting(daemon):
    source, other = (daemon.api.create(persistent=False) for _ in range(2))
    source.write("file", os.urandom(1_000_000))
    parent = source.snapshot()
    sandbox = daemon.api.restore(parent["id"], persistent=False)
    daemon.api.delete(f"/v2/sandboxes/snapshots/{parent['id']}")
    sandbox.sh("dd if=/dev/zero of=file bs=1000000 count=1 conv=notrunc")
    collect(daemon)
    with daemon.pause("snapshot-before-settle") as pause:
        taking = in_background(sandbox.snapshot, keep_running=True)
        pause.wait()
        assert in_background(collect, daemon).result(60)["freedBytes"] == 0
        other.snapshot()
    taking.result()
    assert collect(daemon)["freedBytes"] > 900_000
    assert_clean(daemon)
