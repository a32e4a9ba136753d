"""What all kernels share: a process group, which runs one cell at a time."""

import abc
import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Optional

from .cell import Cell, Json

# A kernel gives these around a cell's own events. It can be interrupted only between them.
BEGUN: Json = {"type": "begun"}
DONE: Json = {"type": "done"}


class KernelDied(Exception):
    pass


class Kernel(abc.ABC):
    """Only its context's thread uses it."""

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="kernel-"))
        self.resources = contextlib.ExitStack()
        self.resources.callback(shutil.rmtree, self.directory, ignore_errors=True)
        self.is_ready = False

    def spawn(self, command: list[str], cwd: str, **streams: Any) -> None:
        self.process = subprocess.Popen(command, cwd=cwd, start_new_session=True, **streams)
        self.resources.enter_context(self.process)
        self.resources.callback(self.send_signal, signal.SIGKILL)
        self.exit_fd = os.pidfd_open(self.process.pid)
        self.resources.callback(os.close, self.exit_fd)

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)

    def check_alive(self) -> None:
        """Leaves a dead process unreaped, so that its group's id cannot be used again yet."""
        ended = os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended and ended.si_code == os.CLD_EXITED:
            raise KernelDied(f"the kernel exited with status {ended.si_status}")
        if ended:
            raise KernelDied(f"the kernel was ended by signal {ended.si_status}")

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self.resources.close()

    @abc.abstractmethod
    def start(self, cwd: str) -> None:
        """Does not wait: read() sets is_ready later."""

    @abc.abstractmethod
    def send(self, cell: Cell) -> None:
        """Needs a kernel that is ready, and done with the last cell."""

    @abc.abstractmethod
    def read(self, wake_fd: int, timeout: Optional[float]) -> list[Json]:
        """Waits for events, or until wake_fd is readable or the process has ended."""
