"""A sandbox's disk server is limited and counted with it, but does not share its fate."""

import os
from pathlib import Path

import pytest

from harness import in_background, wait_until
from harness.api import SMALL
from harness.machines import cgroup_of, guest_process, limit_of, only_disk_server
from harness.memory import MIB

pytestmark = pytest.mark.runtime("container")


def cpu_quota(pid):
    """In processors, or None if there is no limit."""
    cgroup = cgroup_of(pid, "cpu")
    (path,) = (path for name in ("cpu.max", "cpu.cfs_quota_us") if (path := cgroup / name).exists())
    quota = path.read_text().split()[0]
    return None if quota in ("max", "-1") else int(quota) / 100_000


def process_cpu_ms(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK")


def cgroup_cpu_ms(pid):
    cgroup = cgroup_of(pid, "cpuacct")
    if (cgroup / "cpuacct.usage").exists():
        return int((cgroup / "cpuacct.usage").read_text()) / 1e6
    return int((cgroup / "cpu.stat").read_text().split()[1]) / 1e3


def test_a_disk_server_has_the_sandboxs_processors_except_for_a_snapshot(new_daemon):
    daemon = new_daemon(pausable=True)
    sandbox = daemon.api.create()
    server = only_disk_server(daemon)
    cgroup = cgroup_of(server, "memory")
    assert cgroup.parent == cgroup_of(guest_process(daemon, sandbox), "memory").parent
    assert 384 < limit_of(server, "memory", "memory.high", "memory.limit_in_bytes") / MIB < 1024

    for keep_running in True, False:
        assert cpu_quota(server) == SMALL["vcpus"]
        with daemon.pause("snapshot-before-cut") as pause:
            snapshot = in_background(sandbox.snapshot, keep_running=keep_running)
            pause.wait()
            assert cpu_quota(server) is None
        snapshot.result()
    wait_until(lambda: not cgroup.exists(), "the server's cgroup to be removed")


def test_a_disk_servers_cpu_time_is_in_the_sandboxs_usage(new_daemon):
    daemon = new_daemon()
    sandbox = daemon.api.create(persistent=False)
    server, guest = only_disk_server(daemon), guest_process(daemon, sandbox)
    while process_cpu_ms(server) < 200:
        sandbox.sh("dd if=/dev/zero of=file bs=4k count=1000 oflag=direct")
    used = cgroup_cpu_ms(guest) + process_cpu_ms(server)
    assert sandbox.stop()["session"]["activeCpuDurationMs"] >= used - 2  # each part is rounded down
