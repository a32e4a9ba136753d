"""What a daemon's machines consist of, as the host's /proc and /sys show it."""

import contextlib
import os
from pathlib import Path
from typing import Optional, Union

from .daemon import Daemon
from .processes import children_named, descendants_of
from .sandbox import Sandbox
from .waiting import wait_until

LEASES = Path("/run/firsthand/leases")


def status_of(pid: int) -> dict[str, list[str]]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def private_bytes(pid: int) -> int:
    return int(status_of(pid)["RssAnon"][0]) << 10


def shared_namespaces(pid: int) -> set[str]:
    kinds = ("cgroup", "ipc", "mnt", "net", "pid", "user", "uts")
    return {kind for kind in kinds
            if os.readlink(f"/proc/{pid}/ns/{kind}") == os.readlink(f"/proc/self/ns/{kind}")}


def replacing(path: Union[str, Path], content: bytes, scratch: Path) -> list[str]:
    """A daemon's prefix under which the file at `path` has that content."""
    stand_in = scratch / Path(path).name
    stand_in.write_bytes(content)
    stand_in.chmod(0o755)
    script = f'mount --bind "$0" {path}; exec "$@"'
    return ["unshare", "--mount", "sh", "-ec", script, str(stand_in)]


def is_running(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return status_of(pid)["State"][0] != "Z"
    return False


def supervisors(daemon: Daemon) -> list[int]:
    found = []
    for pid in daemon.descendants():
        with contextlib.suppress(OSError):
            if status_of(pid)["Name"] == ["firsthand-keep"]:
                found.append(pid)
    return found


def vmms(daemon: Daemon) -> list[int]:
    return [pid for pid, line in daemon.descendants().items()
            if "qemu-system" in line or line.startswith("/firecracker")]


def only_vmm(daemon: Daemon) -> Optional[int]:
    found = vmms(daemon)
    return found[0] if len(found) == 1 else None


def guest_process(daemon: Daemon, sandbox: Sandbox) -> int:
    """A container's process 1; or a VMM, of which the daemon must have only one."""
    if daemon.runtime == "vm":
        return wait_until(lambda: only_vmm(daemon), "other VMs to end")
    namespace = sandbox.sh("readlink /proc/self/ns/pid").strip()
    for pid in daemon.descendants():
        with contextlib.suppress(OSError):
            inside = str(Path(f"/proc/{pid}/ns/pid").readlink()) == namespace
            if inside and status_of(pid)["NSpid"][-1] == "1":
                return pid
    raise AssertionError(f"{sandbox.name} has no process")


def cgroup_of(pid: int, controller: str) -> Path:
    unified = Path("/sys/fs/cgroup/cgroup.procs").exists()
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if ("" if unified else controller) in controllers.split(","):
            return Path("/sys/fs/cgroup", controllers, path.lstrip("/"))
    raise AssertionError(f"process {pid} has no {controller} cgroup")


def limit_of(pid: int, controller: str, *names: str) -> int:
    """From whichever of the files this version of cgroups has."""
    (path,) = (path for name in names if (path := cgroup_of(pid, controller) / name).exists())
    return int(path.read_text().split()[0])


def only_disk_server(daemon: Daemon) -> int:
    """The daemon's one disk server, once the launcher has moved it into its cgroups."""
    (server,) = children_named(daemon.pid, "firsthand-disk")
    wait_until(lambda: cgroup_of(server, "pids").name.endswith("-disk"), "the server's limits")
    return server


def read_if_there(path: Path) -> Optional[bytes]:
    with contextlib.suppress(OSError):
        return path.read_bytes()
    return None


def open_files(pid: int) -> list[Path]:
    with contextlib.suppress(OSError):  # it may have exited
        return list(Path(f"/proc/{pid}/fd").iterdir())
    return []


class Footprint:
    """Takes note of everything that a daemon's machines hold now, to see later what is left."""

    def __init__(self, daemon: Daemon) -> None:
        directory = (daemon.data_dir / "runtime").stat()
        self.owner = f"{directory.st_dev:x}.{directory.st_ino:x}"
        self.processes = descendants_of(daemon.pid)
        self.loops = {}
        for supervisor in supervisors(daemon):
            for link in open_files(supervisor):
                with contextlib.suppress(OSError):
                    if (device := link.readlink()).match("/dev/loop[0-9]*"):
                        sequence = Path("/sys/block", device.name, "diskseq")
                        self.loops[sequence] = sequence.read_bytes()
        self.paths = [path for path in LEASES.glob("*")
                      if self.owner.encode() + b"\0" in (read_if_there(path) or b"")]
        self.paths += [cgroup for lease in self.paths for controller in ("memory", "cpu", "pids")
                       for cgroup in self._cgroups(daemon, controller, lease.name)]

    def _cgroups(self, daemon: Daemon, controller: str, slot: str) -> list[Path]:
        own = cgroup_of(daemon.pid, controller)
        places = (home / f"firsthand-{self.owner}-{slot}" for home in (own, *own.parents))
        places = (place.with_name(place.name + part) for place in places for part in ("", "-disk"))
        return [place for place in places if place.exists()]

    def left(self) -> list[str]:
        return [
            *(line for pid, line in self.processes.items() if is_running(pid)),
            *(str(path) for path, seen in self.loops.items() if read_if_there(path) == seen),
            *(str(path) for path in self.paths if path.exists()),
        ]

    def assert_gone(self) -> None:
        assert self.processes, "nothing was noted, so nothing can be seen to go"
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not self.left(), timeout=30)
        assert self.left() == []
