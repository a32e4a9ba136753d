"""The host's processes, as /proc shows them."""

import contextlib
from collections import defaultdict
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
