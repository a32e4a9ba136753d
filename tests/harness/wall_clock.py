"""Moves the clocks that one daemon reads, through tests/preload/clock.c."""

import json
import mmap
import shutil
import struct

from .daemon import Daemon

MINUTE, HOUR, DAY = 60, 3600, 86400


class WallClock:
    """Make it before the daemon starts. Times are in seconds."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._wall = self._boot = 0
        path = daemon.scratch / "clock"
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self._shared = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        library = shutil.copy(daemon.build / "preload_clock.so", daemon.scratch)
        daemon.env["LD_PRELOAD"] = f"{library} {daemon.env.get('LD_PRELOAD', '')}".strip()
        daemon.env["FIRSTHAND_TEST_CLOCK"] = str(path)

    def _shift(self, wall: int, boot: int) -> None:
        self._wall += wall
        self._boot += boot
        [self._shared[0]] = struct.unpack("q", struct.pack("ii", self._wall, self._boot))

    def jump(self, seconds: int) -> None:
        """Steps the wall clock alone."""
        self._shift(seconds, 0)

    def pass_time(self, seconds: int) -> None:
        """As when the machine sleeps: that much time really goes by."""
        self._shift(seconds, seconds)

    def reboot(self) -> None:
        """Makes a stopped daemon's note of the time look like one from an earlier boot."""
        path = self._daemon.data_dir / "clock"
        path.write_text(json.dumps({**json.loads(path.read_text()), "bootId": "earlier"}))
