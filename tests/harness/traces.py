"""What the daemons on one data directory have held, over all their lives."""

import contextlib
import os
from pathlib import Path
from typing import Optional

from .daemon import Daemon
from .machines import LEASES, Footprint, read_if_there
from .processes import descendants_of
from .waiting import wait_until


def started_at(pid: int) -> Optional[bytes]:
    """Tells a process from a later one with its number. None once it has exited."""
    fields = (read_if_there(Path(f"/proc/{pid}/stat")) or b") Z").rpartition(b")")[2].split()
    return None if fields[0] == b"Z" else fields[19]


def processes_of(daemon: Daemon) -> dict[int, str]:
    """Like Daemon.descendants, but with the orphans of earlier daemons, which share its log."""
    found: dict[int, str] = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(entry.name) not in found and (entry / "fd/2").readlink() == daemon.log_path:
                words = (entry / "cmdline").read_bytes().replace(b"\0", b" ")
                found[int(entry.name)] = words.decode(errors="replace").strip()
                found |= descendants_of(int(entry.name))
    if daemon.process:
        found.pop(daemon.pid, None)
    return found


class Traces:
    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self.owner = Footprint(daemon).owner
        self.processes: dict[tuple[int, bytes], str] = {}
        self.loops: dict[Path, bytes] = {}

    def note(self) -> None:
        footprint = Footprint(self.daemon)
        self.loops |= footprint.loops
        self.processes |= {(pid, start): line for pid, line in footprint.processes.items()
                           if (start := started_at(pid))}

    def left(self) -> list[object]:
        """Processes, loop devices, slots, mounts and cgroups."""
        cgroups = (os.path.join(parent, name) for parent, names, _ in os.walk("/sys/fs/cgroup")
                   for name in names if name.startswith(f"firsthand-{self.owner}-"))
        return [
            *(line for (pid, start), line in self.processes.items() if started_at(pid) == start),
            *processes_of(self.daemon).values(),
            *(path for path, seen in self.loops.items() if read_if_there(path) == seen),
            *(path for path in LEASES.glob("*")
              if self.owner.encode() + b"\0" in (read_if_there(path) or b"")),
            *(line for line in Path("/proc/mounts").read_text().splitlines()
              if str(self.daemon.data_dir) in line),
            *cgroups,
        ]

    def assert_gone(self) -> None:
        """Call it once the daemon has stopped."""
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not self.left(), timeout=30)
        assert self.left() == []
