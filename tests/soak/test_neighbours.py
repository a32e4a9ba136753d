"""While one tenant does its worst inside its own sandbox, another is served."""

import contextlib
import resource
import statistics
import time

import pytest
from harness import Daemon, available_runtimes, wait_until
from harness.machines import cgroup_of, guest_process, limit_of
from harness.memory import MIB, kilobytes

LOG_QUOTA = 64 * MIB


@pytest.fixture(scope="module")
def daemon():
    with Daemon(available_runtimes()[0]) as started:
        yield started


@pytest.fixture
def hostile(daemon):
    api = daemon.new_project(None, "--logs", str(LOG_QUOTA))
    yield api.create(persistent=False)
    daemon.operator.delete(f"/operator/projects/{api.project_id}")


@pytest.fixture
def assert_neighbour_is_served(daemon, size, figure):
    def one_visit():
        daemon.api.close()  # a new connection has to get in, too
        began = time.monotonic()
        sandbox = daemon.api.create()
        sandbox.write("file", "served")
        restored = daemon.api.restore(sandbox.snapshot()["id"])
        assert restored.sh("cat file") == "served"
        restored.delete()
        sandbox.delete()
        return 1000 * (time.monotonic() - began)

    def visits():
        times = [one_visit() for _ in range(size(20, 2))]
        return f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms"

    undisturbed = visits()
    return lambda: figure(f"a neighbour's visit: {visits()}; beforehand {undisturbed}")


def counter_of(pid, controller, *names):
    """An event count of its cgroup: each name is a file and the word that starts its line."""
    for file, word in names:
        with contextlib.suppress(FileNotFoundError):
            lines = (cgroup_of(pid, controller) / file).read_text().splitlines()
            return int(dict(line.split() for line in lines)[word])
    raise AssertionError(f"the cgroup has none of {names}")


needs_container = pytest.mark.skipif(available_runtimes()[0] != "container",
                                     reason="it reads a container's cgroup")


@needs_container
def test_a_fork_bomb(daemon, hostile, assert_neighbour_is_served):
    init = guest_process(daemon, hostile)
    assert limit_of(init, "pids", "pids.max") <= 4096, "the bomb would reach the host"
    # BusyBox's shell exits when a fork fails, so the bomb is set off again and again.
    hostile.start("sh", "-c", "f() { f | f & sleep 1; }; while :; do (f); done >/dev/null 2>&1")
    wait_until(lambda: counter_of(init, "pids", ("pids.events", "max")) or kills_for_memory(init),
               "the bomb to reach a limit")
    assert_neighbour_is_served()
    hostile.stop()


def kills_for_memory(pid):
    return counter_of(pid, "memory", ("memory.events", "oom_kill"),
                      ("memory.oom_control", "oom_kill"))


@needs_container
def test_a_memory_hog(daemon, hostile, assert_neighbour_is_served):
    init = guest_process(daemon, hostile)
    assert limit_of(init, "memory", "memory.max", "memory.limit_in_bytes") <= 512 * MIB
    hostile.start("sh", "-c", "while :; do tail /dev/zero; done")
    wait_until(lambda: kills_for_memory(init), "the hog to reach its limit")
    assert_neighbour_is_served()
    hostile.stop()


def test_an_output_flood(daemon, hostile, assert_neighbour_is_served, figure):
    for _ in range(4):
        hostile.start("yes")
    wait_until(lambda: hostile.client.get("/v1/project")["usage"]["logBytes"] > LOG_QUOTA - 4096,
               "the logs to leave no room for another block")
    assert_neighbour_is_served()
    logs = sum(path.stat().st_size for path in (daemon.data_dir / "claims").rglob("*"))
    figure(f"logs {logs // MIB} MiB, daemon {kilobytes(daemon.pid, 'RssAnon') // 1024} MiB")
    assert logs < LOG_QUOTA + 17 * MIB
    hostile.stop()


def test_stalled_connections(daemon, hostile, assert_neighbour_is_served, figure):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    command = hostile.start("sh", "-c", "yes | head -c 1000000; sleep 1000")
    head = f"HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {hostile.client.token}\r\n"
    stalls = [
        "",
        "GET /health HTTP/1.1\r\nHo",
        f"POST /v3/sandboxes {head}Content-Length: 100\r\n\r\n{{",
        f"GET {hostile.session_path}/cmd/{command['id']}/logs {head}\r\n",  # and never reads
    ]
    with contextlib.ExitStack() as connections:
        for number in range(1000):
            connection = connections.enter_context(hostile.client.connect())
            connection.sendall(stalls[number % len(stalls)].encode())
        wait_until(lambda: kilobytes(daemon.pid, "Threads") > 1000, "all of them to be accepted")
        assert_neighbour_is_served()
        figure(f"daemon {kilobytes(daemon.pid, 'RssAnon') // 1024} MiB")
    hostile.stop()
    wait_until(lambda: kilobytes(daemon.pid, "Threads") < 100, "their threads to end")
