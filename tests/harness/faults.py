"""Makes a daemon's file operations go wrong, through tests/preload/faults.c."""

import contextlib
import enum
import mmap
import shutil
import struct
from collections.abc import Iterator

from .daemon import Daemon


class Fault(enum.IntEnum):
    FAIL_ONCE = 1
    SHORT_ONCE = 2
    FULL_FROM_NOW = 3
    DIE = 4
    STUTTER = 5  # from then on, every write is short or interrupted
    HANG = 6  # until the block ends; only the calls of disk servers count


class Call(enum.IntFlag):
    WRITE = 1
    SYNC = 2
    RENAME = 4
    REMOVE = 8
    ANY = WRITE | SYNC | RENAME | REMOVE


class Faults:
    """Make it before the daemon starts."""

    def __init__(self, daemon: Daemon) -> None:
        path = daemon.scratch / "faults"
        path.write_bytes(bytes(20))
        path.chmod(0o666)
        with path.open("r+b") as file:
            self._plan = mmap.mmap(file.fileno(), 0)
        library = shutil.copy(daemon.build / "preload_faults.so", daemon.scratch)
        daemon.env["LD_PRELOAD"] = f"{library} {daemon.env.get('LD_PRELOAD', '')}".strip()
        daemon.env["FIRSTHAND_TEST_FAULTS"] = str(path)

    @contextlib.contextmanager
    def at(self, number: int, fault: Fault, kinds: Call = Call.ANY) -> Iterator[None]:
        """Inside the block, the call of those kinds with that number (from 1) meets the fault."""
        struct.pack_into("iiii", self._plan, 4, kinds, number, 0, 0)
        struct.pack_into("i", self._plan, 0, fault)
        try:
            yield
        finally:
            struct.pack_into("i", self._plan, 0, 0)

    @property
    def fired(self) -> int:
        count: int = struct.unpack_from("i", self._plan, 12)[0]
        return count

    @property
    def victim(self) -> int:
        """The process in which it last fired."""
        pid: int = struct.unpack_from("i", self._plan, 16)[0]
        return pid
