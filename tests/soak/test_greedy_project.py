"""One project repeats every operation that it has, on sandboxes that stall every answer."""

import collections
import contextlib
import os
import random
import secrets
import threading
import time
from http.client import IncompleteRead
from pathlib import Path

from harness import SMALL, ApiError, Daemon, Sandbox, in_background, tar_gz, wait_until
from harness.clean_runs import copy_of, request_run
from harness.machines import guest_process, read_if_there
from harness.memory import MIB
from harness.stand_ins import build_with
from harness.storage import assert_clean, assert_nothing_is_kept, delete_everything, project_dir

SANDBOXES, STORED, OVERLAY, LOGS = 8, 64 * MIB, 96 * MIB, 8 * MIB
QUOTAS = ["--sandboxes", SANDBOXES, "--stored", STORED, "--overlay", OVERLAY, "--logs", LOGS]
SNAPSHOTS = "/v2/sandboxes/snapshots"
WRITE = "while :; do head -c {}m /dev/urandom >file$RANDOM; sync; sleep 1; done"


# The most that docs/quotas.md lets each place take. Readers can have 16 more disks.
ALLOWED = {
    "store": STORED + SANDBOXES * 4096 + 16 * MIB,
    "disks": OVERLAY + 4 * MIB + (SANDBOXES + 16) * (2 * MIB + (4 << 30) // 32768),
    "logs": LOGS + SANDBOXES * 16 * MIB,
}


def bytes_on_disk(directory):
    total = 0
    for parent, folders, files in os.walk(directory):
        for name in folders + files:
            with contextlib.suppress(FileNotFoundError):
                total += os.lstat(os.path.join(parent, name)).st_blocks * 512
    return total


def ends_within(pid, seconds):
    """A killed process can wait in the kernel for its disk, but by then it has no memory to run."""
    with contextlib.suppress(TimeoutError):
        return wait_until(lambda: not read_if_there(Path(f"/proc/{pid}/cmdline")), timeout=seconds)
    return False


class Greed:
    def __init__(self, daemon, seed, timeout_ms):
        self.daemon, self.timeout_ms = daemon, timeout_ms
        self.api = daemon.new_project(None, *map(str, QUOTAS))
        self.random = random.Random(seed)
        self.ended = threading.Event()
        self.answers = collections.Counter()
        self.overruns = []
        self.archive = tar_gz({"tmp/upload": os.urandom(2 * MIB)})
        self.targets = {}  # the latest sandbox of each of the clients that create them

    def call(self, verb, method, path, body=None, **options):
        answer = self.api.request(method, path, body, **options)
        self.answers[verb, answer.status] += 1
        return answer

    def some_snapshot(self):
        usable = [each for each in self.api.snapshots() if each["status"] == "created"]
        return self.random.choice(usable) if usable else {"id": "snap_none"}

    def operate(self, sandbox):
        session, snapshot = sandbox.session_path, self.some_snapshot()
        stored = f"{SNAPSHOTS}/{snapshot['id']}"
        brief = {"resources": SMALL, "timeout": 1000}
        operations = [
            ("fork", "POST", f"{sandbox.path}/fork", {"live": True, **brief}),
            ("restore", "POST", "/v3/sandboxes",
             {"source": {"type": "snapshot", "snapshotId": snapshot["id"]}, **brief}),
            ("command", "POST", f"{session}/cmd", {"command": "yes"}),
            ("download", "POST", f"{session}/fs/read", {"path": "/bin/busybox"}),
            ("telemetry", "GET", f"{session}/telemetry"),
            ("extend", "POST", f"{session}/extend-timeout", {"duration": 1}),
            ("policy", "POST", f"{session}/network-policy", {"mode": "deny-all"}),
            ("update", "PATCH", sandbox.path, {"tags": {"round": secrets.token_hex(4)}}),
            ("verify", "POST", f"{stored}/verify"),
            ("read", "GET", f"{stored}/file?path=/etc/passwd"),
            ("delete snapshot", "DELETE", stored),
        ]
        choice = self.random.randrange(len(operations) + 3)
        if choice < len(operations):
            self.call(*operations[choice])
        elif choice == len(operations):
            self.call("upload", "POST", f"{session}/fs/write", data=self.archive)
        elif choice == len(operations) + 1:
            self.call("import", "POST", f"{SNAPSHOTS}/import", data=self.archive)
        else:
            answer = request_run(self.api, "yes | head -c 9m", copyFrom=[copy_of(snapshot, "/tmp")])
            self.answers["clean run", answer.status] += 1

    def take_live_snapshot(self, sandbox):
        path = f"{sandbox.session_path}/snapshot"
        self.call("live snapshot", "POST", path, {"keepRunning": True})

    def repeat(self, operation):
        while not self.ended.wait(0.1):
            if self.targets:
                # A download is cut off when its sandbox ends.
                with contextlib.suppress(IncompleteRead):
                    operation(self.random.choice(list(self.targets.values())))

    def keep_discarding(self):
        """Its sandboxes answer, and have time to store blocks for a snapshot that never comes."""
        while not self.ended.wait(0.1):
            with contextlib.suppress(ApiError):
                sandbox = self.targets["answering"] = self.api.create(timeout=60_000)
                try:
                    megabytes = self.random.choice([10, 30, 300])
                    sandbox.start("sh", "-c", f"head -c {megabytes}m /dev/urandom >file; sync")
                    sandbox.start("yes")
                    self.ended.wait(self.timeout_ms / 1000)
                finally:
                    self.call("delete", "DELETE", sandbox.path)

    def find_guest(self, sandbox):
        """Each client's VMs have an amount of memory that no others have."""
        if self.daemon.runtime == "container":
            return guest_process(self.daemon, sandbox)
        wanted = f"size={sandbox.session['memory']}M"
        return max(pid for pid, line in self.daemon.descendants().items() if wanted in line)

    def stall(self, sandbox):
        """Returns its guest's process, which from now on answers nothing."""
        guest = self.find_guest(sandbox)
        with contextlib.suppress(ApiError):
            sandbox.start("sh", "-c", WRITE.format(self.random.choice([4, 40, 400])))
            sandbox.start("sh", "-c", "while :; do :; done")
            sandbox.start("misreport", "silence", "x")
        return guest

    def outlive_timeout(self, sandbox):
        try:
            guest = self.stall(sandbox)
        except (ApiError, AssertionError, OSError, ValueError):
            return  # It timed out first, or its disk is full.
        self.targets[sandbox.session["memory"]] = sandbox
        last_call = self.random.choice([None, "stop", "snapshot"])
        if last_call and not ends_within(guest, self.timeout_ms / 1000 * 0.7):
            in_background(self.call, last_call, "POST", f"{sandbox.session_path}/{last_call}")
        assert ends_within(guest, 120), "a guest has outlived its timeout"
        died_at = time.time() * 1000
        session = self.api.get(sandbox.session_path)["session"]
        self.overruns.append(died_at - session["startedAt"] - session["timeout"])

    def keep_creating(self, memory):
        while not self.ended.is_set():
            body = {"resources": {"vcpus": 1, "memory": memory}, "timeout": self.timeout_ms}
            answer = self.call("create", "POST", "/v3/sandboxes", body)
            while answer.status == 200:
                sandbox = Sandbox(self.api, answer.json())
                self.outlive_timeout(sandbox)
                if self.ended.is_set() or self.random.random() < 0.5:
                    break
                answer = self.call("resume", "GET", sandbox.path, query={"resume": True})
            for record in self.api.sandboxes():
                if record["status"] == "stopped" and self.random.random() < 0.7:
                    self.call("delete", "DELETE", f"/v2/sandboxes/{record['name']}")
            time.sleep(0.1)

    def watch_disk(self):
        data_dir, peaks = self.daemon.data_dir, dict.fromkeys(ALLOWED, 0)
        places = {"store": project_dir(self.daemon, self.api), "disks": data_dir / "disks",
                  "logs": data_dir / "claims"}
        while not self.ended.wait(0.1):
            peaks = {name: max(peaks[name], bytes_on_disk(places[name])) for name in places}
        return peaks


def test_a_greedy_project_passes_neither_its_timeouts_nor_its_quotas(
    runtime, tmp_path, seed, size, figure
):
    build = build_with({"firsthand-agent": "misreporting-agent"}, tmp_path)
    with Daemon(runtime, build=build, local=True) as daemon:
        greed = Greed(daemon, seed, timeout_ms=3000 if runtime == "container" else 12_000)
        disk = in_background(greed.watch_disk)
        clients = [in_background(greed.keep_creating, memory) for memory in (272, 288)]
        clients += [in_background(greed.repeat, greed.operate) for _ in range(10)]
        clients += [in_background(greed.repeat, greed.take_live_snapshot) for _ in range(4)]
        clients.append(in_background(greed.keep_discarding))
        try:
            time.sleep(size(100, 15))
            wait_until(lambda: len(greed.overruns) >= 2, "two sessions to have been timed")
        finally:
            greed.ended.set()
        for client in clients:
            client.result()

        peaks = disk.result()
        figure(f"{sum(greed.answers.values())} calls; {len(greed.overruns)} sessions, of which the "
               f"latest ended {max(greed.overruns):.0f} ms after its timeout")
        figure("; ".join(f"{name} at most {peaks[name] / MIB:.1f} MiB of {most / MIB:.1f} allowed"
                         for name, most in ALLOWED.items()))
        print(*sorted(greed.answers.items()), sep="\n")
        print(*[line for line in daemon.log().splitlines() if "level=error" in line][:20], sep="\n")
        assert max(greed.overruns) < 2000
        assert all(peaks[name] <= most for name, most in ALLOWED.items())
        assert not [key for key in greed.answers if key[1] >= 500]
        delete_everything(greed.api)
        assert_nothing_is_kept(daemon, greed.api)
        assert_clean(daemon)
