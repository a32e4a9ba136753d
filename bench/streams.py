"""Whether uploads and downloads stream: peak memory with a large file, and with a small one."""

import os
import tarfile
import zlib
from pathlib import Path
from typing import Callable, Iterator

from harness import Daemon, Sandbox

from .rig import Rig, proc_bytes
from .rows import US

MIB = 2**20
SIZES = {"32 MiB": 32 * MIB, US: 1024 * MIB}


def archive_of(size: int) -> Iterator[bytes]:
    gzip = zlib.compressobj(level=0, wbits=31)
    entry, noise = tarfile.TarInfo("large"), os.urandom(MIB)
    entry.size = size
    for part in [entry.tobuf(), *[noise] * (size // MIB), bytes(2 * tarfile.BLOCKSIZE)]:
        if packed := gzip.compress(part):
            yield packed
    yield gzip.flush()


def download(sandbox: Sandbox, size: int) -> None:
    path = f"{sandbox.session_path}/fs/read"
    with sandbox.client.stream("POST", path, {"path": "/tmp/large"}) as response:
        if sum(map(len, iter(lambda: response.read(MIB), b""))) != size:
            raise RuntimeError("the download is not as long as the upload")


def peak_memory(daemon: Daemon, action: Callable[[], None]) -> int:
    """Of the daemon, and of the agents that run as the host's processes."""
    agents = [pid for pid, words in daemon.descendants().items() if "agent" in words.split()[0]]
    for pid in [daemon.pid, *agents]:
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    action()
    return sum(proc_bytes(pid, "status", "VmHWM") for pid in [daemon.pid, *agents])


def measure(rig: Rig) -> None:
    daemon, api = rig.shared
    for subject, size in SIZES.items():
        sandbox = api.create(persistent=False)
        uploading = peak_memory(daemon, lambda: sandbox.upload(archive_of(size), "/tmp"))
        rig.record("upload-memory", uploading, subject)
        rig.record("download-memory", peak_memory(daemon, lambda: download(sandbox, size)), subject)
        sandbox.delete()
