"""A context: a kernel, and the thread that gives it cells in the order of their arrival."""

import collections
import os
import select
import signal
import threading
import time
import uuid
from typing import Optional

from . import limits
from .cell import Cell, Json, error
from .kernel import BEGUN, DONE, Kernel, KernelDied
from .pipe_kernels import BashKernel, JavaScriptKernel, TypeScriptKernel

LANGUAGES = ("python", "javascript", "typescript", "bash")
LOOK_SECONDS = 0.1  # between two looks at whether a running cell is still wanted


def make_kernel(language: str) -> Kernel:
    if language == "python":
        # Jupyter's libraries are slow to load, and the server should listen before that.
        from .python_kernel import PythonKernel
        return PythonKernel()
    if language == "bash":
        return BashKernel()
    return TypeScriptKernel() if language == "typescript" else JavaScriptKernel()


class Wake:
    """A flag that can be polled together with a kernel's descriptors."""

    def __init__(self) -> None:
        self.fd, self._writing_fd = os.pipe()
        self._is_set = False

    def set(self) -> None:
        if not self._is_set:
            self._is_set = bool(os.write(self._writing_fd, b"."))

    def clear(self) -> None:
        if self._is_set:
            self._is_set = not os.read(self.fd, 1)

    def wait(self) -> None:
        poll = select.poll()
        poll.register(self.fd, select.POLLIN)
        poll.poll()

    def close(self) -> None:
        os.close(self.fd)
        os.close(self._writing_fd)


class Context:
    """Its kernel starts when it is needed, so also after a restart or a death."""

    def __init__(self, language: str, cwd: str) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self._lock = threading.Lock()  # It guards the next four.
        self._cells: collections.deque[Cell] = collections.deque()
        self._wake = Wake()
        self._must_restart = False
        self._is_closed = False
        self._kernel: Optional[Kernel] = None
        self._count = 0
        self._unreported_death = ""
        threading.Thread(target=self._serve, daemon=True).start()

    def describe(self) -> Json:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    def submit(self, cell: Cell) -> bool:
        """Returns False if the context has just been deleted."""
        with self._lock:
            if not self._is_closed:
                self._cells.append(cell)
                self._wake.set()
            return not self._is_closed

    def warm_up(self) -> None:
        self.submit(Cell("", {}))

    def restart(self, then_close: bool = False) -> None:
        with self._lock:
            if not self._is_closed:
                self._must_restart, self._is_closed = True, then_close
                self._wake.set()

    def _serve(self) -> None:
        while True:
            with self._lock:
                self._wake.clear()
                must_restart, self._must_restart = self._must_restart, False
                if self._is_closed:
                    break
                cell = self._cells.popleft() if self._cells else None
            if must_restart:
                self._drop_kernel()
                self._unreported_death = ""
            if not cell:
                self._idle()
            elif not cell.is_unwanted:
                self._run(cell)
        self._drop_kernel()
        self._wake.close()
        for cell in self._cells:
            cell.report(error("DeadKernelError", "the context was deleted"))
            cell.finish()

    def _drop_kernel(self) -> None:
        if self._kernel:
            self._kernel.close()
        self._kernel, self._count = None, 0

    def _idle(self) -> None:
        """Discards what programs in the background write, so that they do not block."""
        if not self._kernel:
            self._wake.wait()
            return
        try:
            self._kernel.read(self._wake.fd, None)
        except Exception as reason:
            self._unreported_death = str(reason)
            self._drop_kernel()

    def _run(self, cell: Cell) -> None:
        try:
            if death := self._unreported_death:
                raise KernelDied(f"this cell has not run, since {death}")
            kernel = self._ready_kernel()
            if cell.code.strip() and not cell.is_unwanted:
                kernel.send(cell)
                self._follow(kernel, cell)
        except Exception as reason:  # A cell can make its kernel send anything at all.
            cell.report(error("DeadKernelError", f"{reason}; the context has lost its state"))
            self._unreported_death = str(reason) if cell.is_unwanted else ""
            self._drop_kernel()
        cell.finish()

    def _read(self, kernel: Kernel) -> list[Json]:
        with self._lock:
            if self._must_restart:
                raise KernelDied(f"the context was {'deleted' if self._is_closed else 'restarted'}")
            self._wake.clear()
        return kernel.read(self._wake.fd, LOOK_SECONDS)

    def _ready_kernel(self) -> Kernel:
        if not self._kernel:
            self._kernel = make_kernel(self.language)
            self._kernel.start(self.cwd)
        deadline = time.monotonic() + limits.KERNEL_START_SECONDS
        while not self._kernel.is_ready:
            if time.monotonic() > deadline:
                raise KernelDied(f"the kernel did not start in {limits.KERNEL_START_SECONDS} s")
            self._read(self._kernel)
        return self._kernel

    def _follow(self, kernel: Kernel, cell: Cell) -> None:
        has_begun, deadline, next_signal = False, float("inf"), 0.0
        while True:
            for event in self._read(kernel):
                if event == DONE:
                    return
                if event == BEGUN:
                    has_begun, self._count = True, self._count + 1
                    event = {"type": "number_of_executions", "execution_count": self._count}
                cell.report(event)
            now = time.monotonic()
            if cell.is_unwanted:
                deadline = min(deadline, now + limits.INTERRUPT_SECONDS)
            if now > deadline:
                raise KernelDied("the kernel was killed, because a cell ignored an interrupt")
            if cell.is_unwanted and has_begun and now >= next_signal:
                kernel.send_signal(signal.SIGINT)
                next_signal = now + limits.INTERRUPT_AGAIN_SECONDS
