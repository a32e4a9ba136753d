"""The host's processes, as /proc shows them."""

import contextlib
import os
import signal
from collections import defaultdict
from collections.abc import Iterable
import subprocess
from pathlib import Path


def descendants_of(ancestor: int) -> dict[int, str]:
    """Each live process beneath `ancestor`, with its command line."""
    children = defaultdict(list)
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # one may exit while we look
            parent = (entry / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(entry.name))

    found = {}
    waiting = children[ancestor]
    while waiting:
        pid = waiting.pop()
        waiting += children[pid]
        with contextlib.suppress(OSError):
            if words := Path(f"/proc/{pid}/cmdline").read_bytes():
                found[pid] = words.replace(b"\0", b" ").decode(errors="replace").strip()
    return found


def signal_all(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def kill_family(ancestor: int) -> None:
    """They are stopped first, so that none of them gets the chance to tidy up after another."""
    signal_all([ancestor], signal.SIGSTOP)
    family = list(descendants_of(ancestor))
    signal_all(family, signal.SIGSTOP)
    signal_all([*family, ancestor], signal.SIGKILL)


def children_named(parent: int, program: str) -> list[int]:
    """Its own children that run the program, without their forks."""
    found = []
    for pid, line in descendants_of(parent).items():
        with contextlib.suppress(OSError):
            is_child = f"PPid:\t{parent}\n" in Path(f"/proc/{pid}/status").read_text()
            if is_child and line.split()[0].endswith(program):
                found.append(pid)
    return sorted(found)


def listening_addresses(pid: int) -> list[str]:
    """Each HOST:PORT on which that process accepts TCP connections."""
    sockets = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    return [line.split()[3] for line in sockets if f"pid={pid}," in line]
