"""How much of the host's memory a sandbox can hold, on a disk and on tmpfs."""

import os
import tempfile
from pathlib import Path

import pytest
from harness import Daemon, available_runtimes
from harness.machines import cgroup_of, limit_of, only_disk_server
from harness.memory import MIB

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root makes cgroups")
needs_containers = pytest.mark.skipif("container" not in available_runtimes(),
                                      reason="an emulated guest writes too slowly")

TINY = {"vcpus": 1, "memory": 128}
WRITE = "head -c 16m /dev/urandom > piece; cat $(yes piece | head -n 50) > big; sync"


@pytest.fixture
def in_memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="firsthand-test-") as name:
        Path(name).chmod(0o755)
        yield Path(name) / "data"


def write_and_restore(daemon):
    """Returns the memory that the disk server's cgroup then holds, in MiB."""
    daemon.import_busybox("roomy", "2G")
    sandbox = daemon.api.create(image="roomy", resources=TINY)
    server = only_disk_server(daemon)
    checksum = sandbox.sh(f"{WRITE}; md5sum big")
    snapshot = sandbox.snapshot(keep_running=True)
    held = limit_of(server, "memory", "memory.current", "memory.usage_in_bytes")
    assert cgroup_of(server, "memory").name.endswith("-disk")
    assert daemon.api.restore(snapshot["id"], resources=TINY).sh("md5sum big") == checksum
    return held / MIB


@needs_containers
def test_a_disk_servers_page_cache_is_bounded():
    with Daemon("container") as daemon:
        assert write_and_restore(daemon) <= 384 + 2048 / 256 + TINY["memory"] / 2 + 1


@needs_containers
def test_that_bound_refuses_no_write_to_a_data_directory_on_tmpfs(in_memory):
    with Daemon("container", data_dir=in_memory) as daemon:
        assert write_and_restore(daemon) > 800


@pytest.mark.runtime("vm")
def test_a_vm_resumed_from_tmpfs_can_use_its_memory(runtime, in_memory):
    with Daemon(runtime, data_dir=in_memory) as daemon:
        sandbox = daemon.api.create(resources={"vcpus": 1, "memory": 1024})
        sandbox.sh("dd if=/dev/zero of=/dev/null bs=800M count=1")
        assert "saved a VM" in daemon.log() and "cold" not in daemon.log()
