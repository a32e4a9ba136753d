"""Run by tests/kvm/run, as root on a host that has KVM and only cgroup v2."""

import os
from pathlib import Path

import pytest

from harness import Cli, wait_until
from harness.api import SMALL
from harness.machines import Footprint, cgroup_of, guest_process, limit_of, only_disk_server

CGROUPS = Path("/sys/fs/cgroup")


def in_cgroup(directory):
    """A command prefix, as a service manager with Delegate=yes would start the daemon."""
    directory.mkdir()
    return ["sh", "-ec", 'echo $$ > "$0/cgroup.procs"; exec "$@"', str(directory)]


def snapshot_and_restore(api):
    sandbox = api.create()
    sandbox.sh("echo kept > file")
    restored = api.restore(sandbox.snapshot()["id"])
    assert restored.sh("cat file") == "kept\n"
    return restored


def stop_and_expect_nothing_left(daemon):
    footprint = Footprint(daemon)
    assert any(CGROUPS in path.parents for path in footprint.paths)
    daemon.stop()
    wait_until(lambda: not footprint.left(), "everything to be gone")


def test_serve_would_pick_kvm():
    report = Cli().json("doctor")
    assert report["ready"] and report["runtime"] == "vm" and report["hardwareIsolation"]


@pytest.mark.runtime("vm")
def test_sandboxes_run_on_kvm_beneath_a_delegated_cgroup(new_daemon):
    service = CGROUPS / "vm-service"
    daemon = new_daemon(prefix=in_cgroup(service))
    restored = snapshot_and_restore(daemon.api)
    assert "Hypervisor detected: KVM" in restored.sh("dmesg", sudo=True)
    assert "saved a VM" in daemon.log() and "cold" not in daemon.log()

    qemu = guest_process(daemon, restored)
    assert "anon_inode:kvm-vcpu:0" in map(os.readlink, Path(f"/proc/{qemu}/fd").iterdir())
    assert cgroup_of(qemu, "memory").parent == service
    assert limit_of(qemu, "cpu", "cpu.max") == SMALL["vcpus"] * 100_000
    stop_and_expect_nothing_left(daemon)


@pytest.mark.runtime("container")
@pytest.mark.parametrize("program, delegated", [("", True), ("runc", True), ("crun", False)])
def test_containers_are_limited_by_cgroup_v2(new_daemon, program, delegated):
    home = CGROUPS / (f"container-service{program}" if delegated else "user")
    daemon = new_daemon(prefix=in_cgroup(home) if delegated else [],
                        env={"FIRSTHAND_OCI_RUNTIME": program} if program else {})
    restored = snapshot_and_restore(daemon.api)
    assert cgroup_of(guest_process(daemon, restored), "memory").parent == home
    assert ("Delegate=yes" in daemon.log()) != delegated
    limits = restored.sh("cd /sys/fs/cgroup; cat memory.max pids.max cpu.max").split()
    assert limits == [str(SMALL["memory"] * 2**20), "4096", "100000", "100000"]
    assert restored.sh("nproc; grep -c ^processor /proc/cpuinfo").split() == ["1", "1"]
    sizes = restored.sh("awk '/^Mem(Total|Free)/ { print $2 }' /proc/meminfo")
    total, free = map(int, sizes.split())
    assert 0 < free < total == SMALL["memory"] * 1024
    server = only_disk_server(daemon)
    assert cgroup_of(server, "memory").parent == home
    assert limit_of(server, "cpu", "cpu.max") == SMALL["vcpus"] * 100_000
    assert limit_of(server, "memory", "memory.high") < 2**30
    assert (cgroup_of(server, "memory") / "memory.max").read_text() == "max\n"
    assert restored.run("tail", "/dev/zero").exit_code == 137
    assert restored.stop()["session"]["activeCpuDurationMs"] > 0
    restored.resume()
    stop_and_expect_nothing_left(daemon)
