"""The test's own reading of what the kernel has charged to each session.

A session's cgroup is removed when the session ends, so the meter samples it while requests are in
progress. The last sample is a lower bound. For an upper bound, it adds all that the session could
have used since. Without root there are no cgroups, and only that second part is left.
"""

import contextlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

from harness.memory import process_ms

CGROUPS = Path("/sys/fs/cgroup")
OVERLAY_FD = 5  # of a disk server: its folder under disks/
CPUS = len(os.sched_getaffinity(0))
# The kernel adds a running thread's time at the next tick.
TICK_MS = 10 * CPUS
ROUNDING_MS = 2


def now_ms():
    return time.time_ns() // 1_000_000


def disk_server_of(folder):
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if (os.readlink(f"/proc/{pid}/fd/{OVERLAY_FD}") == str(folder)
                    and Path(f"/proc/{pid}/comm").read_text() == "firsthand-disk\n"):
                return int(pid)
    return None


def cgroup_of(pid):
    """The one that accounts for CPU time, under cgroup v1 or v2."""
    lines = [line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()]
    for _, controllers, path in lines:
        if "cpuacct" in controllers.split(","):
            return CGROUPS / controllers / path.lstrip("/")
    return CGROUPS / lines[-1][2].lstrip("/")


def charged_ms(cgroup):
    if (cgroup / "cpuacct.usage").exists():
        return int((cgroup / "cpuacct.usage").read_text()) // 1_000_000
    return int((cgroup / "cpu.stat").read_text().split()[1]) // 1000


def cgroups_ms(daemon, sandbox):
    """What the cgroups of a running sandbox and of its one disk server have been charged."""
    [folder] = (daemon.data_dir / "disks").glob(f"{sandbox.session_id}*")
    of_disk = cgroup_of(disk_server_of(folder))
    return charged_ms(of_disk) + charged_ms(of_disk.with_name(of_disk.name.removesuffix("-disk")))


@dataclass
class Sample:
    at: int
    guest_ms: int = 0
    disk_server_ms: int = 0
    # A disk server outlives the final figure, so only what it used before the stop must be in it.
    disk_server_before_stop_ms: int = 0


class CpuMeter:
    def __init__(self, daemon):
        self.disks = daemon.data_dir / "disks"
        self.parts, self.samples = {}, {}

    def find(self, session):
        """A disk server's cgroup is named after its guest's."""
        pids = [disk_server_of(self.disks / disk) for disk in session["disk_ids"].split(",")]
        if all(pids) and (cgroup := cgroup_of(pids[0])).name.endswith("-disk"):
            self.parts[session["id"]] = pids, cgroup.with_name(cgroup.name.removesuffix("-disk"))

    def sample_one(self, session):
        pids, cgroup = self.parts[session["id"]]
        last = self.samples.get(session["id"], Sample(0))
        is_running = session["status"] == "running"
        self.samples[session["id"]] = Sample(
            now_ms(), charged_ms(cgroup), sum(map(process_ms, pids)),
            last.disk_server_ms if is_running else last.disk_server_before_stop_ms)

    def sample(self, sessions):
        for session in sessions:
            with contextlib.suppress(OSError):  # It may end while we look.
                if session["id"] not in self.parts:
                    self.find(session)
                if session["id"] in self.parts:
                    self.sample_one(session)

    def bounds(self, session, requested_at, seen_at):
        """`seen_at` is a time by which the row had the figure that it has now."""
        last = self.samples.get(session["id"], Sample(requested_at))
        most = last.guest_ms + last.disk_server_ms + CPUS * max(0, seen_at - last.at) + TICK_MS
        if not session["ended_at"]:  # A running session's figure is noted only now and then.
            return 0, most
        return max(1, last.guest_ms + last.disk_server_before_stop_ms - ROUNDING_MS), most
