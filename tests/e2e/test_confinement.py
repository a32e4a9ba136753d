"""What holds a container and QEMU in, as the host sees it, and that nothing of them is left."""

import os
import signal
from pathlib import Path

import pytest

from harness import NO_TAKEOVER, Cli, in_background, wait_until
from harness.api import SMALL
from harness.machines import (
    Footprint, cgroup_of, guest_process, is_running, limit_of, shared_namespaces, status_of,
    supervisors,
)

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can confine this far")

MIB = 2**20
CAP_NET_ADMIN, CAP_SYS_MODULE, CAP_SYS_ADMIN, CAP_MKNOD = 12, 16, 21, 27


def memory_limit(pid):
    return limit_of(pid, "memory", "memory.max", "memory.limit_in_bytes")


def cpu_limit(pid):
    return limit_of(pid, "cpu", "cpu.max", "cpu.cfs_quota_us") / 100_000


@pytest.mark.runtime("container")
def test_a_container_has_its_own_namespaces_uids_and_limits(daemon, api):
    first, second = (guest_process(daemon, api.create()) for _ in range(2))
    assert shared_namespaces(first) == set()
    uids = [int(status_of(pid)["Uid"][0]) for pid in (first, second)]
    assert min(uids) > 2**30 and abs(uids[0] - uids[1]) >= 65536
    assert memory_limit(first) == SMALL["memory"] * MIB
    assert cpu_limit(first) == SMALL["vcpus"]
    assert limit_of(first, "pids", "pids.max") == 4096


@pytest.mark.runtime("container")
def test_root_in_a_container_has_lost_what_booting_took(daemon, sandbox):
    for thread in Path(f"/proc/{guest_process(daemon, sandbox)}/task").iterdir():
        status = status_of(int(thread.name))
        assert status["Seccomp"] == ["2"]
        for capability in CAP_NET_ADMIN, CAP_SYS_MODULE, CAP_SYS_ADMIN, CAP_MKNOD:
            held = int(status["CapBnd"][0], 16) | int(status["CapPrm"][0], 16)
            assert not held >> capability & 1
    for script in ("mount -t tmpfs none /tmp", "umount /etc/hosts", "unshare -U true",
                   "mknod /tmp/null c 1 3", "ip link set lo down", "hostname other"):
        result = sandbox.run("sh", "-c", script, sudo=True)
        assert result.exit_code != 0 and result.stderr.strip().endswith(
            ("not permitted", "(are you root?)")), script
    assert "nodev" in sandbox.sh("grep ' / ' /proc/mounts")


@pytest.mark.runtime("container")
def test_a_container_sees_its_own_limit_and_nothing_of_the_host(daemon, sandbox):
    limit = sandbox.sh("cd /sys/fs/cgroup; cat memory.max || cat memory/memory.limit_in_bytes")
    assert int(limit) == SMALL["memory"] * MIB
    assert sandbox.sh("cat /proc/cmdline /proc/diskstats; ls /sys/fs/ext4", sudo=True) == ""
    assert str(daemon.data_dir) not in sandbox.sh("cat /proc/mounts; ls -l /proc/1/fd", sudo=True)


@pytest.mark.runtime("container")
def test_sudo_works_for_the_default_user(api, debian):
    assert api.create(image=debian).sh("id -un; sudo id -un") == "sandbox\nroot\n"


@needs_root
@pytest.mark.runtime("vm")
def test_qemu_is_confined(daemon, sandbox):
    qemu = guest_process(daemon, sandbox)
    status = status_of(qemu)
    assert int(status["Uid"][0]) > 2**30 and status["Groups"] == []
    assert int(status["CapPrm"][0], 16) == 0 and status["NoNewPrivs"] == ["1"]
    assert status["Seccomp_filters"] == ["3"]
    assert shared_namespaces(qemu) == {"user"}
    assert set(os.listdir(f"/proc/{qemu}/root")) <= {"dev", "lib", "lib64", "proc", "usr"}
    assert not any(link.is_dir() for link in Path(f"/proc/{qemu}/fd").iterdir())
    assert SMALL["memory"] < memory_limit(qemu) / MIB < SMALL["memory"] + 512
    assert cpu_limit(qemu) == SMALL["vcpus"]

    # The saved VM, which its siblings share, is open only for reading.
    (flags,) = (line.split()[1] for line in Path(f"/proc/{qemu}/fdinfo/0").read_text().splitlines()
                if line.startswith("flags:"))
    assert int(flags, 8) & os.O_ACCMODE == os.O_RDONLY
    assert Path(f"/proc/{qemu}/fd/0").stat().st_size == SMALL["memory"] * MIB

    block, console, entropy, balloon = "0x0002", "0x0003", "0x0004", "0x0005"
    devices = sandbox.sh("cat /sys/bus/virtio/devices/*/device").split()
    assert sorted(devices) == [block, console, entropy, balloon]


@pytest.mark.runtime("vm")
def test_everything_works_without_root(new_daemon):
    daemon = new_daemon(flags=NO_TAKEOVER, as_user=True)
    sandbox = daemon.api.create()
    sandbox.sh("echo mine > file")
    restored = daemon.api.restore(sandbox.snapshot()["id"])
    assert restored.read("file") == b"mine\n"
    assert all(status_of(pid)["Uid"][1] != "0" for pid in daemon.descendants())
    assert status_of(guest_process(daemon, restored))["Seccomp_filters"] == ["3"]
    assert str(daemon.data_dir) not in Path(f"/proc/{daemon.pid}/mounts").read_text()
    assert all(path.is_socket() for path in (daemon.data_dir / "runtime").iterdir())
    assert "cold" not in daemon.log()

    processes = daemon.descendants()
    daemon.kill()
    wait_until(lambda: not any(map(is_running, processes)), "its processes to end with it")


@needs_root
def test_a_stopped_daemon_leaves_nothing(new_daemon, runtime):
    daemon = new_daemon()
    sandbox = daemon.api.create()
    sandbox.sh("setsid sleep 1000 > /dev/null 2>&1 &")
    guest = guest_process(daemon, sandbox)
    assert cgroup_of(guest, "memory").name.startswith("firsthand-")
    footprint = Footprint(daemon)
    assert footprint.paths and len(footprint.loops) == (runtime == "container")
    daemon.stop()
    wait_until(lambda: not footprint.left(), "everything to be gone", timeout=30)


@pytest.mark.runtime("container")
def test_the_next_start_clears_a_frozen_disk_and_only_its_own(new_daemon, sandbox):
    daemon = new_daemon(pausable=True)
    victim = daemon.api.create()
    victim.sh("echo kept > file; sync")
    victim.start("sh", "-c", "while :; do echo x > busy; done")
    with daemon.pause("filesystem-frozen") as pause:
        in_background(victim.snapshot, keep_running=True)
        pause.wait()
        footprint = Footprint(daemon)
        ours = [pid for pid, line in footprint.processes.items() if "firsthand-launcher" in line]
        for signal_number in signal.SIGSTOP, signal.SIGKILL:  # so that none clears up after another
            for pid in ours:
                os.kill(pid, signal_number)
        daemon.kill()
    left = footprint.left()
    assert any("/sys/block/loop" in item for item in left) and any("cgroup" in x for x in left)

    daemon.start()
    wait_until(lambda: not footprint.left(), "the leftovers to be gone", timeout=30)
    assert victim.resume().read("file") == b"kept\n"
    assert sandbox.sh("echo unharmed") == "unharmed\n"


@pytest.mark.runtime("container")
def test_a_killed_keeper_takes_its_machine_along_and_no_other(new_daemon):
    daemon = new_daemon()
    victim, neighbour = daemon.api.create(), daemon.api.create()
    agent = guest_process(daemon, victim)
    cgroup = cgroup_of(agent, "memory")
    supervisor = int(status_of(agent)["PPid"][0])
    assert supervisor in supervisors(daemon)
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not is_running(agent), "the container to end")
    victim.delete()
    wait_until(lambda: not cgroup.exists(), "its cgroup to be removed")
    assert neighbour.sh("echo unharmed") == "unharmed\n"


def test_links_in_place_of_mount_points_reach_nothing_on_the_host(api, sandbox, tmp_path):
    canary = tmp_path / "canary"
    canary.mkdir()
    (canary / "hosts").write_text("the host's own")
    before = canary.stat(), (canary / "hosts").stat()
    sandbox.sh(f"""
        mv /etc /old-etc; cp -a /old-etc /etc
        ln -sf {canary}/hosts /etc/hosts; ln -sf {canary}/new /etc/machine-id""", sudo=True)
    sandbox.stop()
    assert "localhost" in sandbox.resume().sh("cat /etc/hosts")
    sandbox.delete()
    assert (canary.stat(), (canary / "hosts").stat()) == before
    assert str(canary) not in Path("/proc/self/mounts").read_text()


@pytest.mark.one_runtime
def test_a_link_in_place_of_the_runtime_directory_is_refused(new_daemon, tmp_path):
    daemon = new_daemon(busybox=False)
    daemon.stop()
    before = tmp_path.stat()
    (daemon.data_dir / "runtime").rmdir()
    (daemon.data_dir / "runtime").symlink_to(tmp_path)
    with pytest.raises(AssertionError, match="opening directory runtime"):
        daemon.start()
    assert tmp_path.stat() == before


def test_doctor_passes_a_runtime_that_works(daemon, runtime):
    report = daemon.cli.json("doctor", "--runtime", runtime)
    assert report["ready"] and report["runtime"] == runtime
    assert report["explanation"] in daemon.log().replace('\\"', '"')


def test_doctor_names_what_is_missing_and_what_to_do(tmp_path):
    env = {"FIRSTHAND_KERNEL_DIR": str(tmp_path)}
    report = Cli().json("doctor", "--runtime", "vm", env=env, status=1)
    (missing,) = (check for check in report["checks"] if check["status"] == "missing")
    assert "firsthand vm prepare" in missing["detail"] and not report["ready"]
    assert "firsthand vm prepare" in Cli()("doctor", "--runtime", "vm", env=env, status=1).stdout
    assert "vm or container" in Cli()("doctor", "--runtime", "jail", status=2).stderr
