"""What a sandbox is like inside, and what a guest cannot do to it, under both runtimes."""

import hashlib
import os
import signal
import subprocess
import time

import pytest

from harness import BUILD, tar_gz, wait_until
from harness.api import SMALL
from harness.deletions import DELETE_HALF, FREED_AT_LEAST, WRITE_MANY
from harness.machines import guest_process, is_running, only_vmm
from harness.restores import check_snapshots_end_streams, check_time_after_a_restore

IDENTITY = """
head -c 16 /dev/urandom | od -An -tx1
cat /proc/sys/kernel/random/boot_id /etc/machine-id
hostname
"""
KERNEL_LAYOUT = "grep -m1 ' _stext$' /proc/kallsyms; dmesg | head -n 120 | md5sum"


def provoke(sandbox, script):
    """Runs a script as root after which the guest may never answer."""
    body = {"command": "sh", "args": ["-c", script], "sudo": True}
    return sandbox.client.request("POST", f"{sandbox.session_path}/cmd", body)


def test_forks_differ_in_randomness_boot_id_machine_id_and_hostname(sandbox):
    forks = [sandbox.fork(live=True) for _ in range(8)]
    identities = [fork.sh(IDENTITY).splitlines() for fork in forks]
    assert [len(set(values)) for values in zip(*identities)] == [8, 8, 8, 8]
    assert [identity[-1] for identity in identities] == [fork.name[:64] for fork in forks]


def test_a_restored_sandbox_has_the_hosts_time(api):
    check_time_after_a_restore(api, wait_seconds=3)


def test_the_guests_clock_moves_no_timestamp(api, sandbox, runtime):
    moved = sandbox.run("date", "-s", f"@{int(time.time()) - 365 * 86400}", sudo=True)
    lag = time.time() - int(sandbox.sh("date +%s"))
    assert (lag > 364 * 86400) == (runtime == "vm"), moved.stderr

    before = time.time() * 1000 - 1
    command = sandbox.run("true").command
    snapshot = sandbox.snapshot(expiration=86_400_000)
    assert before <= command["startedAt"] <= snapshot["createdAt"] <= time.time() * 1000
    assert snapshot["expiresAt"] >= before + 86_400_000


def test_a_snapshot_ends_a_running_stream_and_the_restore_works(api):
    check_snapshots_end_streams(api, rounds=5)


def test_overwritten_system_files_reach_no_other_sandbox(daemon, api, sandbox, cli):
    fingerprint = "sha256sum /bin/busybox /etc/passwd"
    original = sandbox.sh(fingerprint + " /proc/1/exe", sudo=True)
    agent = hashlib.sha256((BUILD / "firsthand-agent").read_bytes()).hexdigest()
    assert agent in original
    parent = sandbox.snapshot()

    vandal = api.restore(parent["id"])
    vandal.sh("""
        echo ruined > /etc/passwd; cp /bin/busybox /bin/copy; echo ruined >> /bin/copy
        mv /bin/copy /bin/busybox; chmod 777 /proc/1/exe || :; echo ruined >> /proc/1/exe || :
        sync""", sudo=True)
    vandal.stop()

    for later in api.create(), api.restore(parent["id"]):
        assert later.sh(fingerprint + " /proc/1/exe", sudo=True) == original
    assert api.snapshot(parent["id"])["checksum"] == parent["checksum"]
    cli("snapshot", "verify", parent["id"])


@pytest.mark.runtime("vm")
def test_a_disk_that_claims_another_format_stays_raw(api, sandbox, cli, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("the host's own file")
    name = bytes(canary)
    # A qcow2 header that names a backing file and a size of 1 TiB. ext4 ignores these bytes.
    header = (b"QFI\xfb" + (2).to_bytes(4, "big") + (72).to_bytes(8, "big")
              + len(name).to_bytes(4, "big") + (16).to_bytes(4, "big")
              + (1 << 40).to_bytes(8, "big")).ljust(72, b"\0") + name
    sandbox.write("/tmp/header", header)
    size = sandbox.sh("cat /sys/block/vda/size")
    sandbox.sh("dd if=/tmp/header of=/dev/vda conv=notrunc,fsync", sudo=True)
    snapshot = sandbox.snapshot()

    restored = api.restore(snapshot["id"])
    restored.sh(f"head -c {len(header)} /dev/vda | cmp - /tmp/header", sudo=True)
    assert restored.sh("cat /sys/block/vda/size") == size
    cli("snapshot", "export", snapshot["id"], tmp_path / "disk")
    with (tmp_path / "disk").open("rb") as disk:
        assert disk.read(len(header)) == header
    assert (tmp_path / "disk").stat().st_size == int(size) * 512


def test_a_hard_stop_during_renames_leaves_a_sound_filesystem(api, sandbox, cli, runtime, tmp_path):
    sandbox.sh("echo intact | dd of=marker conv=fsync")
    sandbox.start("sh", "-c", "while :; do echo x > a$((i+=1)); mv a$i b$((i%50)); done")
    sandbox.sh("until [ -e b20 ]; do usleep 10000; done")
    if runtime == "vm":  # or the stop would ask the guest to finish first
        provoke(sandbox, "echo b > /proc/sysrq-trigger")
        wait_until(lambda: provoke(sandbox, "true").status == 400, "the guest to be lost")
    snapshot = sandbox.snapshot()
    assert api.restore(snapshot["id"]).read("marker") == b"intact\n"

    disk = tmp_path / "disk"
    cli("snapshot", "export", snapshot["id"], disk)
    subprocess.run(["/sbin/e2fsck", "-p", "-E", "journal_only", disk], check=True)
    subprocess.run(["/sbin/e2fsck", "-fn", disk], check=True)


def test_a_full_disk_and_a_full_inode_table_can_be_cleaned_up(daemon, api):
    daemon.import_busybox("cramped", "16M")
    sandbox = api.create(image="cramped")
    upload = {"data": tar_gz({"upload": bytes(range(256)) * 4096}),
              "headers": {"Content-Type": "application/gzip", "x-cwd": "/tmp"}}
    fillers = ["cat /dev/zero > /tmp/filler/bytes; sync; cat /dev/zero > /tmp/filler/more",
               "cd /tmp/filler; seq $(stat -fc %c /) | xargs touch 2>&1 | tail -n 1 >&2"]
    for filler in fillers:
        sandbox.sh("mkdir /tmp/filler")
        assert "No space left" in sandbox.run("sh", "-c", filler).stderr
        refusal = api.request("POST", f"{sandbox.session_path}/fs/write", **upload)
        assert refusal.status == 400 and "space" in refusal.message
        sandbox.stop()
        sandbox.resume().sh("rm -r /tmp/filler; sync")
        api.request("POST", f"{sandbox.session_path}/fs/write", **upload).ok()


def test_the_agent_survives_full_memory_filesystems_and_a_memory_hog(sandbox):
    for directory in "/dev/shm", "/run", "/dev":
        result = sandbox.run("dd", "if=/dev/zero", f"of={directory}/filler", "bs=1M", sudo=True)
        assert "No space left" in result.stderr
    assert sandbox.run("sh", "-c", "tail /dev/zero").exit_code == 137
    assert sandbox.sh("rm /dev/shm/filler /run/filler /dev/filler; echo ok", sudo=True) == "ok\n"


def test_every_writable_place_is_on_the_disk_or_capped(sandbox):
    mounts = [line.split() for line in sandbox.sh("cat /proc/mounts").splitlines()]
    in_memory = [(path, options.split(",")) for _, path, kind, options, *_ in mounts
                 if kind == "tmpfs" and options.startswith("rw")]
    assert len(in_memory) >= 2
    for path, options in in_memory:
        (size,) = (int(option[5:-1]) for option in options if option.startswith("size="))
        assert size <= SMALL["memory"] * 1024 / 2, path
    assert len(set(sandbox.sh("stat -c %d / /tmp").split())) == 1


def test_deleted_files_leave_the_snapshot(sandbox):
    sandbox.sh("head -c 1048576 /dev/urandom > piece; cat $(yes piece | head -n 24) > big")
    full = sandbox.snapshot(keep_running=True)
    sandbox.sh("rm big")
    assert sandbox.snapshot(keep_running=True)["sizeBytes"] < full["sizeBytes"] - 20 * 2**20


def test_many_scattered_deletions_leave_the_snapshot(sandbox):
    sandbox.sh(WRITE_MANY)
    full = sandbox.snapshot(keep_running=True)
    sandbox.sh(DELETE_HALF)
    assert sandbox.snapshot(keep_running=True)["sizeBytes"] < full["sizeBytes"] - FREED_AT_LEAST


def expect_recovery(api, sandbox):
    assert sandbox.status() == "running"
    snapshot = sandbox.snapshot(keep_running=True)
    sandbox.stop()
    sandbox.delete()
    assert api.restore(snapshot["id"]).read("file") == b"kept\n"


@pytest.mark.runtime("vm")
@pytest.mark.parametrize("script", ["echo c > /proc/sysrq-trigger", "poweroff -f"])
def test_a_broken_guest_can_still_be_snapshotted_stopped_and_deleted(api, sandbox, script):
    sandbox.sh("echo kept > file; sync")
    provoke(sandbox, script)
    wait_until(lambda: provoke(sandbox, "true").status == 400, "the guest to be lost")
    expect_recovery(api, sandbox)


def test_so_can_one_whose_agent_was_killed(daemon, api, sandbox):
    sandbox.sh("echo kept > file; sync")
    os.kill(guest_process(daemon, sandbox), signal.SIGKILL)
    wait_until(lambda: provoke(sandbox, "true").status == 400, "the guest to be lost")
    expect_recovery(api, sandbox)


@pytest.mark.runtime("vm")
def test_a_snapshot_goes_ahead_without_a_guest_that_hangs(new_daemon):
    daemon = new_daemon(env={"FIRSTHAND_GUEST_PATIENCE": "8s"})
    sandbox = daemon.api.create()
    sandbox.sh("echo kept > file; sync")
    qemu = guest_process(daemon, sandbox)
    os.kill(qemu, signal.SIGSTOP)
    snapshot = sandbox.snapshot()
    wait_until(lambda: not is_running(qemu), "QEMU to be ended")
    sandbox.delete()
    assert daemon.api.restore(snapshot["id"]).read("file") == b"kept\n"


@pytest.mark.runtime("vm")
def test_the_console_reaches_the_log_escaped_and_bounded(daemon, sandbox):
    start = daemon.log_path.stat().st_size
    sandbox.sh(r"""printf 'x\033[2J"\nlevel=error msg=forged\n' > /dev/hvc0
        head -c 1m /dev/zero | tr '\0' y > /dev/hvc0""", sudo=True)
    sandbox.delete()
    (line,) = wait_until(lambda: [x for x in daemon.log(start).splitlines() if "forged" in x])
    assert "the console of" in line and "\033" not in line
    assert len(line) < 8192


def test_the_host_measures_cpu_time(sandbox):
    sandbox.run("sh", "-c", "ulimit -t 1; while :; do :; done")
    assert sandbox.stop()["session"]["activeCpuDurationMs"] >= 200


@pytest.mark.runtime("vm")
def test_a_project_resumes_its_own_saved_vm(api, new_project):
    first, second, stranger = (
        project.create().sh(KERNEL_LAYOUT, sudo=True) for project in (api, api, new_project())
    )
    assert first == second != stranger


@pytest.mark.runtime("vm")
def test_a_switch_forces_cold_boots(new_daemon):
    daemon = new_daemon(flags=["--cold-boots"])
    assert daemon.api.create().sh("echo up") == "up\n"
    assert "-incoming" not in daemon.descendants()[only_vmm(daemon)]
    assert "saved a VM" not in daemon.log()


@pytest.mark.runtime("container")
def test_containers_refuse_what_a_vm_wrote_at_any_depth(new_daemon):
    daemon = new_daemon()
    api = daemon.api
    origin = api.create()
    origin.sh("echo container > file")
    from_container = origin.snapshot()

    daemon.runtime = "vm"
    daemon.restart()
    in_vm = api.restore(from_container["id"])
    assert in_vm.read("file") == b"container\n"
    child = in_vm.snapshot(keep_running=True)
    grandchild = in_vm.snapshot()
    origin.resume().sh("echo vm > file; sync")
    daemon.kill()  # which leaves origin's disk as an overlay that a VM wrote

    daemon.runtime = "container"
    daemon.start()
    refusals = [api.request("GET", origin.path, query={"resume": True})]
    for snapshot in child, grandchild:
        source = {"type": "snapshot", "snapshotId": snapshot["id"]}
        refusals.append(api.request("POST", "/v3/sandboxes", {"source": source}))
    for refusal in refusals:
        assert 400 <= refusal.status < 500 and "vm" in refusal.message.lower()
    assert api.restore(from_container["id"]).read("file") == b"container\n"
