"""What a process uses, as /proc shows it."""

import contextlib
import os
import re
import time
from pathlib import Path
from typing import Iterator

MIB = 1 << 20


def kilobytes(pid: int, key: str) -> int:
    found = re.search(rf"^{key}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    assert found
    return int(found[1])


@contextlib.contextmanager
def memory_growing_less_than(limit: int, pid: int) -> Iterator[None]:
    """AddressSanitizer holds back freed memory, so under it the limit is 512 MiB higher."""
    if "libasan" in Path(f"/proc/{pid}/maps").read_text():
        limit += 512 * MIB
    with contextlib.suppress(PermissionError):
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # the peak starts again from now
    before = kilobytes(pid, "VmHWM")
    yield
    growth = (kilobytes(pid, "VmHWM") - before) * 1024
    assert growth < limit, f"process {pid} grew by {growth // MIB} MiB"


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def proportional_kilobytes(pid: int) -> int:
    """Its resident memory, with each shared page divided among its users."""
    with contextlib.suppress(OSError):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        return sum(int(size) for size in re.findall(r"^Pss:\s*(\d+)", rollup, re.MULTILINE))
    return 0


def cpu_seconds(pid: int) -> float:
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return 0


def process_ms(pid: int) -> int:
    """By the kernel's CPU clock of that process, as clock_getcpuclockid(3) names it."""
    return time.clock_gettime_ns(~pid << 3 | 2) // 1_000_000


def readable_memory(pid: int) -> Iterator[bytes]:
    """Its writable mappings, in pieces that overlap, so that a search misses no short text."""
    piece, overlap = 16 * MIB, 256
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(part, 16) for part in line.split()[0].split("-"))
            for at in range(start, end, piece) if line.split()[1].startswith("rw") else ():
                yield os.pread(memory.fileno(), min(piece + overlap, end - at), at)
