"""What only Firecracker does. tests/kvm/run runs this with the real one, on a host with KVM."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import SMALL, Cli, Daemon, in_background, wait_until
from harness.commands import logs_of, send_input, text_of
from harness.drives import new_drive, writing
from harness.guest_state import hold_in_memory, recall
from harness.machines import (
    Footprint, guest_process, limit_of, replacing, shared_namespaces, status_of,
)
from harness.memory import MIB
from harness.small_internet import SmallInternet
from harness.stand_ins import build_with
from harness.storage import assert_clean

pytestmark = pytest.mark.runtime("vm")
PROGRAM = Path(shutil.which("firecracker") or "").resolve()


@pytest.fixture(scope="module")
def own(runtime):
    """A daemon that a test may kill, and leaves running."""
    with Daemon(runtime, pausable=True) as daemon:
        yield daemon
        print(daemon.log())


def test_doctor_starts_a_sandbox_with_it(runtime):
    report = Cli().json("doctor", "--vmm", "firecracker")
    assert report["ready"] and report["hardwareIsolation"]
    assert str(PROGRAM) in report["checks"][-1]["detail"]


def older_program():
    version = subprocess.check_output([PROGRAM, "--version"]).split()[1][1:]
    return PROGRAM.read_bytes().replace(version, b"1.15" + version[4:])


def test_an_old_version_or_a_host_without_kvm_or_root_is_refused_at_start(new_daemon, tmp_path):
    older = older_program()
    plain_cpu = Path("/proc/cpuinfo").read_bytes().replace(b" svm ", b" ").replace(b" vmx ", b" ")
    for options, cause in [
            ({"prefix": replacing(PROGRAM, older, tmp_path)}, r"version 1\.15.*too old.*releases"),
            ({"prefix": replacing("/proc/cpuinfo", plain_cpu, tmp_path)}, "Firecracker needs KVM"),
            ({"as_user": True}, "jail needs root")]:
        with pytest.raises(AssertionError, match=cause):
            new_daemon(**options)


@pytest.fixture
def programs():
    """A folder that only root can enter, in one that anyone can."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def test_each_start_follows_the_link_to_the_program_and_checks_it(new_daemon, programs):
    link = programs / "firecracker"
    link.symlink_to(PROGRAM)
    env = {"PATH": f"{programs}:{os.environ['PATH']}"}
    with pytest.raises(AssertionError, match="the daemon's user cannot run firecracker"):
        new_daemon(env=env)
    programs.chmod(0o755)
    daemon = new_daemon(env=env)

    def install(name, content, mode=0o755):
        (programs / name).write_bytes(content)
        (programs / name).chmod(mode)
        link.unlink()
        link.symlink_to(name)

    newer = PROGRAM.read_bytes() + b"newer"
    for content, mode, cause in (older_program(), 0o755, "too old"), (newer, 0o777, "to root"):
        install("unfit", content, mode)
        assert daemon.api.request("POST", "/v3/sandboxes", {}).status == 500
        assert cause in daemon.log()
    install("newer", newer)
    pid = guest_process(daemon, daemon.api.create())
    assert Path(f"/proc/{pid}/root/firecracker").read_bytes() == newer


def test_it_is_confined_as_by_its_own_jailer(daemon, sandbox):
    pid = guest_process(daemon, sandbox)
    process = Path(f"/proc/{pid}")
    status = status_of(pid)
    assert int(status["Uid"][0]) > 2**30 and status["Gid"] == status["Uid"]
    assert status["Groups"] == [] and int(status["CapPrm"][0], 16) == 0
    assert shared_namespaces(pid) == {"user"} and (process / "environ").read_bytes() == b""

    # Each of its threads has our two filters, and then its own.
    filters = {status["Name"][0]: status["Seccomp_filters"] for thread in
               os.listdir(process / "task") if (status := status_of(int(thread)))}
    assert [filters[name] for name in ("firecracker", "fc_api", "fc_vcpu")] == [["3"]] * 3

    root = process / "root"
    assert sorted(os.listdir(root)) == ["dev", "firecracker", "proc", "run"]
    assert os.statvfs(root).f_flag & os.ST_RDONLY
    assert (root / "firecracker").read_bytes() == PROGRAM.read_bytes()
    assert not (root / "firecracker").samefile(PROGRAM)
    room = os.statvfs(root / "run")
    assert room.f_blocks * room.f_frsize == (SMALL["memory"] + 16) * MIB and room.f_ffree == 0
    assert not any(link.is_dir() for link in (process / "fd").iterdir())

    limits = {line[:25].strip(): line[25:].split()[:2]
              for line in (process / "limits").read_text().splitlines()}
    assert limits["Max open files"] == ["512"] * 2 and limits["Max file size"] == [str(4 << 30)] * 2
    assert limit_of(pid, "memory", "memory.max") < (2 * SMALL["memory"] + 300) * MIB
    assert limit_of(pid, "cpu", "cpu.max") == SMALL["vcpus"] * 100_000
    # The saved VM, which its siblings share, is another user's, and nobody's to write.
    memory = (process / "fd/5").stat()
    assert memory.st_uid != int(status["Uid"][0]) and not memory.st_mode & 0o222

    block, entropy, balloon, vsock = "0x0002", "0x0004", "0x0005", "0x0013"
    devices = sandbox.sh("cat /sys/bus/virtio/devices/*/device").split()
    assert sorted(devices) == [block, entropy, balloon, vsock]
    assert not {"svm", "vmx"} & set(sandbox.sh("cat /proc/cpuinfo").split())
    assert sandbox.sh("ls /sys/class/tty | grep -c ttyS || :") == "0\n"


def test_it_can_attach_to_no_tap_but_its_guests(new_daemon, tmp_path):
    with SmallInternet(tmp_path) as internet:
        daemon = new_daemon(prefix=internet.host.prefix, network=True, by_socket=True)
        pid = guest_process(daemon, daemon.api.create())
        listing = subprocess.check_output(
            ["nsenter", f"--net=/proc/{pid}/ns/net",
             *"ip -json -details link show type tun".split()])
        owners = {tap["ifname"]: str(tap["linkinfo"]["info_data"].get("user", ""))
                  for tap in json.loads(listing)}
        assert owners.pop("guest") == status_of(pid)["Uid"][0]
        assert owners.pop("uplink") not in ("", status_of(pid)["Uid"][0]) and not owners


def test_a_killed_firecracker_is_noticed_and_its_sandbox_resumes(new_daemon):
    daemon = new_daemon()
    sandbox = daemon.api.create()
    # It catches the second of these, and exits with a status of its own.
    for number, cause in [(signal.SIGKILL, "was ended by signal 9"),
                          (signal.SIGBUS, "exited with status 149")]:
        sandbox.sh(f"echo {number:d} >> file; sync")
        os.kill(guest_process(daemon, sandbox), number)
        wait_until(lambda: sandbox.status() == "stopped", "the stop")
        assert f"Firecracker {cause}" in daemon.log()
        sandbox.resume()
    assert sandbox.sh("cat file") == "9\n7\n"
    assert_clean(daemon)
    footprint = Footprint(daemon)
    daemon.stop()
    footprint.assert_gone()


def test_a_disk_moves_between_the_vmms_and_memory_waits_for_its_own(new_daemon):
    daemon = new_daemon()
    paused = {}
    for vmm in "qemu", "firecracker":
        daemon.vmm = vmm
        sandbox = daemon.restart().api.create()
        sandbox.sh(f"echo {vmm} > file")
        paused[vmm] = hold_in_memory(sandbox), sandbox.pause()["id"]
    for vmm, other in ("firecracker", "qemu"), ("qemu", "firecracker"):
        daemon.vmm = vmm
        api = daemon.restart().api
        assert recall(api.restore(paused[vmm][1], persistent=False)) == paused[vmm][0]
        booted = api.restore(paused[other][1], persistent=False)
        assert f"the processes need {other} " in booted.session["bootReason"]
        assert booted.sh("cat file; ls /dev/shm") == f"{other}\n"


def test_a_reload_refuses_another_vmm(new_daemon, tmp_path):
    settings = tmp_path / "firsthand.conf"
    settings.write_text("vmm = firecracker\n")
    daemon = new_daemon(vmm="qemu", flags=["--config", str(settings)])
    sandbox = daemon.api.create()
    held = hold_in_memory(sandbox)
    daemon.reload()
    settings.write_text("vmm = qemu\n")
    with pytest.raises(AssertionError, match="a change of vmm needs a restart"):
        daemon.reload()
    assert recall(sandbox) == held and "is a Firecracker microVM" in daemon.log()


def test_a_transfer_goes_on_through_snapshots_that_end_its_connection(sandbox):
    expected = sandbox.sh("head -c 24000000 /dev/urandom | tee big | md5sum").split()[0]
    received = hashlib.md5()
    with sandbox.client.stream("POST", f"{sandbox.session_path}/fs/read", {"path": "big"}) as body:
        for _ in range(4):
            snapshot = in_background(sandbox.snapshot, keep_running=True, processes=True)
            received.update(body.read(5_000_000))
            snapshot.result()
        received.update(body.read())
    assert received.hexdigest() == expected


def test_each_snapshot_has_the_pages_of_the_earlier_dumps_which_leave_the_hosts_memory(own):
    sandbox = own.api.create(persistent=False)
    dump = Path(f"/proc/{guest_process(own, sandbox)}/root/run/dump")
    held = hold_in_memory(sandbox, 8)
    sandbox.snapshot(keep_running=True, processes=True)
    assert dump.stat().st_size == SMALL["memory"] * MIB and dump.stat().st_blocks == 0
    # After each of these, the next snapshot cannot lie over the last one's memory.
    for forget in lambda: sandbox.snapshot(keep_running=True), lambda: (own.kill(), own.start()):
        forget()
        fork = sandbox.fork(processes=True, persistent=False)
        assert recall(fork) == held
        fork.delete()
    sandbox.delete()


@pytest.mark.parametrize("point", ["firecracker-paused", "firecracker-resumed"])
def test_a_daemon_that_dies_in_a_snapshot_leaves_a_guest_that_the_next_can_reach(own, point):
    sandbox = own.api.create(persistent=False)
    held = hold_in_memory(sandbox)
    reader = sandbox.start("cat", attachStdin=True)
    with own.pause(point) as pause:
        in_background(sandbox.snapshot, keep_running=True, processes=True)
        pause.wait()
        own.kill()
    own.start()
    send_input(sandbox, reader, b"heard", close=True).ok()
    assert text_of(logs_of(sandbox, reader)) == "heard"
    sandbox.pause()
    assert recall(sandbox.resume()) == held
    sandbox.delete()


def test_a_guest_goes_on_after_a_snapshot_that_failed_before_its_devices_were_saved(own):
    sandbox = own.api.create(persistent=False)
    held = hold_in_memory(sandbox)
    run = Path(f"/proc/{guest_process(own, sandbox)}/root/run")
    with own.pause("firecracker-resuming") as resuming:
        with own.pause("firecracker-paused") as paused:
            answer = in_background(own.api.request, "POST", f"{sandbox.session_path}/snapshot",
                                   {"processes": True, "keepRunning": True})
            paused.wait()
            (run / "api").rename(run / "away")
        resuming.wait()
        (run / "away").rename(run / "api")
    assert answer.result().status == 503 and recall(sandbox) == held
    sandbox.delete()


def test_memory_beyond_the_gap_for_devices_is_kept_with_several_vcpus(api):
    sandbox = api.create(resources={"vcpus": 2, "memory": 3584}, persistent=False)
    held = hold_in_memory(sandbox, 8)
    sandbox.pause()
    assert recall(sandbox.resume()) == held and sandbox.sh("nproc") == "2\n"


def test_each_of_four_drives_is_at_its_own_path(api):
    drives = {f"/mnt/{number}": new_drive(api) for number in range(4)}
    mounts = {path: writing(drive, path)[path] for path, drive in drives.items()}
    sandbox = api.create(mounts=mounts)
    sandbox.sh("for n in 0 1 2 3; do echo $n > /mnt/$n/number; done")
    sandbox.stop()
    for path, drive in drives.items():
        assert api.create(mounts=writing(drive, "/d")).read("/d/number").decode() == f"{path[-1]}\n"


def test_an_agent_that_breaks_a_hold_costs_only_its_own_sandbox(new_daemon, tmp_path):
    folder = build_with({"firsthand-agent": "misreporting-agent"}, tmp_path)
    daemon = new_daemon(build=folder, env={"FIRSTHAND_GUEST_PATIENCE": "30s"})
    bystander = daemon.api.create()

    def snapshot_of(how):
        sandbox = daemon.api.create()
        sandbox.sh("echo kept > file")
        path = sandbox.session_path
        daemon.api.request("POST", f"{path}/cmd", {"command": "misreport", "args": ["hold", how]})
        body = {"processes": True, "keepRunning": True}
        return sandbox, daemon.api.request("POST", f"{path}/snapshot", body)

    sandbox, answer = snapshot_of("fails")
    assert answer.status == 400 and "did not hold its processes" in answer.message
    assert sandbox.read("file") == b"kept\n"

    sandbox, answer = snapshot_of("stops-listening")
    assert "has lost its channel" in daemon.log()
    source = {"type": "snapshot", "snapshotId": answer.ok().json()["snapshot"]["id"]}
    refused = daemon.api.request("POST", "/v3/sandboxes", {"source": source})
    assert refused.status == 400 and "processes=false" in refused.message
    sandbox.stop()
    assert sandbox.resume().read("file") == b"kept\n"

    assert bystander.sh("echo well") == "well\n"
    assert_clean(daemon)
