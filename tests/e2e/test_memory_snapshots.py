"""A VM's processes go on after a pause, and in forks."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from harness import SMALL, Daemon, in_background, wait_until
from harness.commands import (
    await_end, await_output, commands_of, kill, logs_of, send_input, text_of,
)
from harness.drives import new_drive, writing
from harness.guest_state import hold_in_memory, recall
from harness.machines import private_bytes, replacing, vmms
from harness.storage import assert_clean

in_vm = pytest.mark.runtime("vm")
# With its real-time priority it runs ahead of the agent whenever it may run at all.
WATCH = """
import json, os, signal, time
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
seen, more = [], 20
print(flush=True)
while more:
    seen.append((os.uname().nodename, time.time(), os.urandom(8).hex()))
    more -= signal.SIGTERM in signal.sigpending()
    time.sleep(0.003)
print(json.dumps(seen))
"""
OWN_FACTS = "head -c 16 /dev/urandom | md5sum; cat /proc/sys/kernel/random/uuid; hostname"


@pytest.fixture(scope="module")
def crashing(runtime):
    with Daemon(runtime, local=True, pausable=True) as daemon:
        yield daemon


def refusal(sandbox, route, **body):
    response = sandbox.client.request("POST", f"{sandbox.session_path}/{route}", body)
    return response.status, response.code, response.message


@in_vm
def test_memory_and_files_go_through_pauses_together(api):
    sandbox = api.create(persistent=False, start="echo started >> starts; sleep 600")
    held = hold_in_memory(sandbox)
    wait_until(lambda: "starts" in sandbox.sh("ls"))
    for number in range(3):
        sandbox.sh(f"echo {number} >> log")
        snapshot = sandbox.pause()
        assert (sandbox.session["status"], sandbox.session["stopReason"]) == ("stopped", "paused")
        assert snapshot["processes"] and snapshot["memoryChecksum"] != snapshot["checksum"]
        assert sandbox.resume().session["processesRestored"]
        assert "filesDiscarded" not in sandbox.envelope or not sandbox.envelope["filesDiscarded"]
    assert recall(sandbox) == held
    assert sandbox.sh("cat log starts") == "0\n1\n2\nstarted\n"
    assert api.restore(snapshot["id"], processes=False).sh("cat log") == "0\n1\n2\n"


@in_vm
def test_a_pause_can_be_repeated_but_does_not_follow_a_stop(sandbox):
    snapshot = sandbox.pause()
    again = sandbox.client.post(f"{sandbox.session_path}/stop", {"processes": True})
    assert again["sandbox"]["currentSnapshotId"] == snapshot["id"]
    sandbox.resume().stop()
    assert refusal(sandbox, "stop", processes=True)[0] == 410
    assert "processesRestored" not in sandbox.resume().session


@in_vm
def test_running_commands_are_listed_followed_fed_and_signalled_again(sandbox):
    counter = sandbox.start("sh", "-c", "n=0; while :; do echo $((n += 1)); usleep 20000; done")
    reader = sandbox.start("md5sum", attachStdin=True)
    limited = sandbox.start("sleep", "600", timeout=3000)
    finished = sandbox.run("true").command
    send_input(sandbox, reader, b"before ").ok()
    await_output(sandbox, counter)
    sandbox.pause()
    before = text_of(logs_of(sandbox, counter))
    sandbox.resume()

    listed = commands_of(sandbox)
    assert finished["id"] not in listed
    for field in "name", "args", "cwd", "startedAt":
        assert listed[counter["id"]][field] == counter[field]
    assert listed[counter["id"]]["sessionId"] == sandbox.session_id
    assert send_input(sandbox, reader, b"before after", offset=0, close=True).ok()
    assert text_of(logs_of(sandbox, reader)) == sandbox.sh("printf 'before after' | md5sum")
    assert await_end(sandbox, limited)["terminatedBy"] == "timeout"
    await_output(sandbox, counter)
    kill(sandbox, counter, 15)
    numbers = (before + text_of(logs_of(sandbox, counter))).split()
    assert numbers == [str(n + 1) for n in range(len(numbers))]
    assert len(numbers) > len(before.split())


@in_vm
def test_a_flood_of_output_is_cut_at_one_byte_for_the_source_and_its_fork(sandbox):
    flood = sandbox.start("seq", "400000")
    await_output(sandbox, flood)
    with sandbox.client.stream("POST", f"{sandbox.session_path}/fs/read", {"path": "/dev/zero"}):
        fork = sandbox.fork(processes=True)
    whole = "".join(f"{n + 1}\n" for n in range(400000))
    assert text_of(logs_of(sandbox, flood)) == whole
    if flood["id"] in commands_of(fork):
        assert whole.endswith(text_of(logs_of(fork, flood)))
    assert fork.sh("echo served") == "served\n"


@in_vm
def test_input_that_arrives_during_snapshots_spoils_none(sandbox):
    sink = sandbox.start("md5sum", attachStdin=True)
    piece, sent, done = bytes(1 << 20), [], threading.Event()

    def feed():
        while not done.is_set():
            sent.append(send_input(sandbox, sink, piece).ok())

    feeding = in_background(feed)
    snapshots = [sandbox.snapshot(keep_running=True, processes=True) for _ in range(6)]
    done.set()
    feeding.result()
    send_input(sandbox, sink, close=True).ok()
    assert text_of(logs_of(sandbox, sink)).split()[0] == hashlib.md5(piece * len(sent)).hexdigest()
    for snapshot in snapshots:
        fork = sandbox.fork(snapshotId=snapshot["id"], persistent=False)
        assert fork.session["processesRestored"]
        written = send_input(fork, sink, b"\0", close=True).ok().json()["bytesWritten"]
        assert text_of(logs_of(fork, sink)).split()[0] == hashlib.md5(bytes(written)).hexdigest()
        fork.delete()


@in_vm
def test_a_command_whose_log_was_full_is_heard_again_in_its_new_one(daemon, api, sandbox):
    daemon.cli("project", "set", api.project_name, "--logs", "1M")
    try:
        talker = sandbox.start("sh", "-c", "head -c 2000000 /dev/zero; touch full; cat",
                               attachStdin=True)
        sandbox.sh("until [ -e full ]; do sleep .1; done")
    finally:
        daemon.cli("project", "set", api.project_name, "--logs", "default")
    sandbox.pause()
    send_input(sandbox.resume(), talker, b"heard", close=True).ok()
    assert text_of(logs_of(sandbox, talker)) == "heard"


@in_vm
def test_no_process_of_a_fork_runs_before_it_has_its_own_entropy_time_and_name(api, debian):
    sandbox = api.create(image=debian)
    watcher = sandbox.start("python3", "-S", "-c", WATCH, sudo=True)
    await_output(sandbox, watcher)
    snapshot = sandbox.snapshot(processes=True)
    time.sleep(2)

    inherited, drawn = set(), []
    for number in range(3):
        began = time.time()
        fork = sandbox.fork(name=f"{sandbox.name}-{number}", snapshotId=snapshot["id"])
        kill(fork, watcher, signal.SIGTERM)
        seen = json.loads(text_of(logs_of(fork, watcher)))
        own = [(at, value) for name, at, value in seen if name == fork.name]
        inherited.add(len(seen) - len(own))
        assert own and all(began - 0.5 < at < time.time() + 0.5 for at, _ in own)
        drawn += [value for _, value in own]
        assert fork.sh("cat /etc/hostname") == f"{fork.name}\n"
        assert fork.name in fork.sh("cat /etc/hosts")
    assert len(inherited) == 1, "some fork drew more than the others under the old name"
    assert len(set(drawn)) == len(drawn)


@in_vm
def test_forks_go_their_own_way_and_a_plain_fork_has_only_files(sandbox):
    held = hold_in_memory(sandbox)
    one, other = sandbox.fork(processes=True), sandbox.fork(processes=True)
    plain = sandbox.fork(live=True)
    changed = hold_in_memory(one)
    one.pause()
    assert [recall(box) for box in (sandbox, one.resume(), other)] == [held, changed, held]
    assert plain.sh("ls /dev/shm") == "" and "processesRestored" not in plain.session
    assert len({box.sh(OWN_FACTS) for box in (sandbox, one, other)}) == 3


@in_vm
def test_freed_memory_goes_back_to_the_host_and_spoils_no_snapshot(daemon, sandbox):
    """A page that the guest gives back reverts to its file's, which the last snapshot lacks."""
    sandbox.pause()
    earlier = set(vmms(daemon))
    sandbox.resume()
    (vmm,) = set(vmms(daemon)) - earlier
    sandbox.sh("dd if=/dev/urandom of=/dev/shm/freed bs=1M count=64")
    sandbox.snapshot(keep_running=True, processes=True)
    full = private_bytes(vmm)
    sandbox.sh("rm /dev/shm/freed")
    wait_until(lambda: private_bytes(vmm) < full - (32 << 20), "the VMM to shrink")

    held = hold_in_memory(sandbox, 8)
    sandbox.pause()
    assert recall(sandbox.resume()) == held


@in_vm
def test_settings_that_do_not_fit_boot_from_the_disk_and_say_why(api, cli):
    sandbox = api.create(resources={"vcpus": 1, "memory": 320})
    sandbox.sh("echo kept > file")
    snapshot = sandbox.pause()
    fitting = api.restore(snapshot["id"], resources=None)
    assert (fitting.session["memory"], fitting.session["processesRestored"]) == (320, True)

    for fields, reason in [({"resources": SMALL}, "need 1 vCPUs and 320 MiB"),
                           ({"resources": SMALL, "processes": False}, "disk alone"),
                           ({"resources": {"vcpus": 1, "memory": 320}, "noSudo": True}, "sudo")]:
        booted = api.restore(snapshot["id"], **fields)
        assert booted.session["processesRestored"] is False
        assert reason in booted.session["bootReason"] and booted.read("file") == b"kept\n"
    sandbox.update(resources=SMALL)
    assert "without its processes: the processes need" in cli("resume", sandbox.name).stderr


@in_vm
@pytest.mark.local_backends
@pytest.mark.skipif(os.geteuid() != 0, reason="it mounts over the host's files in a namespace")
def test_another_vmm_or_processor_boots_from_the_disk_and_says_so(new_daemon):
    daemon = new_daemon(local=True)
    sandbox = daemon.api.create()
    sandbox.sh("echo kept > file")
    held = hold_in_memory(sandbox)
    snapshot = sandbox.pause()
    qemu = Path(shutil.which("qemu-system-x86_64")).resolve()
    version = subprocess.check_output([qemu, "--version"]).split()[3]
    other_qemu = qemu.read_bytes().replace(b"emulator version " + version,
                                           b"emulator version " + b"9" * len(version))
    other_cpu = Path("/proc/cpuinfo").read_bytes().replace(b"model name\t:", b"model name\t: other")

    for path, content, reason in [(qemu, other_qemu, f"need qemu {version.decode()}"),
                                  ("/proc/cpuinfo", other_cpu, "another processor")]:
        daemon.prefix = replacing(path, content, daemon.scratch)
        booted = daemon.restart().api.restore(snapshot["id"], persistent=False)
        assert reason in booted.session["bootReason"]
        assert booted.sh("cat file; ls /dev/shm") == "kept\n"
    daemon.prefix = []
    daemon.restart()
    assert recall(sandbox.resume()) == held


@in_vm
@pytest.mark.local_backends
@pytest.mark.parametrize("point", ["snapshot-before-cut", "snapshot-before-memory-store",
                                   "snapshot-before-commit"])
def test_a_guest_that_is_held_for_a_pause_goes_on_after_the_daemons_crash(crashing, point):
    sandbox = crashing.api.create()
    sandbox.pause()
    held = hold_in_memory(sandbox.resume())
    reader = sandbox.start("cat", attachStdin=True)
    with crashing.pause(point) as pause:
        in_background(sandbox.pause)
        pause.wait()
        crashing.kill()
    crashing.start()

    send_input(sandbox, reader, b"heard", close=True).ok()
    assert text_of(logs_of(sandbox, reader)) == "heard"
    sandbox.pause()
    assert recall(sandbox.resume()) == held
    assert_clean(crashing)
    sandbox.delete()


@in_vm
def test_what_cannot_be_kept_is_refused_and_the_sandbox_goes_on(api):
    with_drive = api.create(mounts=writing(new_drive(api)))
    assert refusal(with_drive, "stop", processes=True)[:2] == (400, "unsupported")
    assert "`processes`" in refusal(with_drive, "stop", processes="yes")[2]
    assert with_drive.sh("echo running") == "running\n"

    wordy = api.create()
    commands = [wordy.start("sh", "-c", "sleep 600", *["x" * 100_000] * 6) for _ in range(2)]
    assert "1 MiB" in refusal(wordy, "stop", processes=True)[2]
    kill(wordy, commands[0], 9)
    await_end(wordy, commands[0])
    wordy.pause()
    assert commands_of(wordy.resume())[commands[1]["id"]]["args"] == commands[1]["args"]


@pytest.mark.runtime("container")
def test_a_container_refuses_to_keep_processes(sandbox, cli):
    for route in "stop", "snapshot":
        assert refusal(sandbox, route, processes=True)[:2] == (400, "unsupported")
    assert "microVM" in cli("fork", "--processes", sandbox.name, status=1).stderr
    assert "microVM" in cli("pause", sandbox.name, status=1).stderr
    assert sandbox.client.request("POST", f"{sandbox.session_path}/stop", data=b"any").status == 200


@in_vm
def test_the_command_line_pauses_snapshots_and_forks(api, cli, sandbox):
    held = hold_in_memory(sandbox)
    snapshot = cli.json("snapshot", "create", "--processes", sandbox.name)
    assert snapshot["memoryChecksum"] in cli("snapshot", "show", snapshot["id"]).stdout
    copies = cli("fork", "--processes", "--count", "2", sandbox.name).stdout.split()
    assert [recall(api.sandbox(name)) for name in copies] == [held] * 2

    assert cli("pause", sandbox.name).stdout == f"{sandbox.name}\n"
    assert cli.json("snapshot", "create", sandbox.name)["processes"]
    for words in (["fork", sandbox.name], ["create", "--snapshot", snapshot["id"], "--from-disk",
                                           "--vcpus", "1", "--memory", "256M"]):
        made = cli(*words)
        assert "warning" not in made.stderr
        assert api.sandbox(made.stdout.strip()).sh("ls /dev/shm") == ""
    assert "held" in cli("exec", sandbox.name, "--", "ls", "/dev/shm").stdout
    cli("pause", sandbox.name)
    assert not cli.json("resume", "--from-disk", sandbox.name)[0]["session"]["processesRestored"]
