"""Shows that a process streams: its peak memory does not follow the size of the data."""

import contextlib
import re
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
