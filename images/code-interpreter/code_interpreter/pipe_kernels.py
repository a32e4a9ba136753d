"""JavaScript and bash, for which Debian has no kernel.

Each is a process whose output is the cell's. It takes requests on one pipe, and writes events as
lines of JSON to another.
"""

import codecs
import fcntl
import json
import os
import select
import shlex
import subprocess
from pathlib import Path
from typing import IO, Optional

from . import limits
from .cell import Cell, Json, error, output
from .kernel import BEGUN, DONE, Kernel, KernelDied


class PipeKernel(Kernel):
    def open_pipe(self) -> tuple[IO[bytes], IO[bytes]]:
        reading, writing = os.pipe()
        return (self.resources.enter_context(open(reading, "rb", buffering=0)),
                self.resources.enter_context(open(writing, "wb", buffering=0)))

    def open_pipes(self) -> None:
        """We keep both ends of each, so none ever reads as closed."""
        self.its_requests, self._requests = self.open_pipe()
        self._events, self.its_events = self.open_pipe()
        self._stdout, self.its_stdout = self.open_pipe()
        self._stderr, self.its_stderr = self.open_pipe()
        for pipe in (self._events, self._stdout, self._stderr):
            os.set_blocking(pipe.fileno(), False)
        decoder = codecs.getincrementaldecoder("utf-8")
        self._streams = [("stdout", self._stdout, decoder("replace")),
                         ("stderr", self._stderr, decoder("replace"))]
        self._partial = bytearray()
        self.is_ready = True

    def request(self, line: str) -> None:
        """A request is short, and names a file with the cell, so writing it cannot block."""
        self._requests.write(line.encode() + b"\n")

    def write_file(self, name: str, text: str) -> Path:
        path = self.directory / name
        path.write_text(text, encoding="utf-8", errors="replace")
        return path

    def translate(self, event: Json) -> list[Json]:
        return [event]

    def read(self, wake_fd: int, timeout: Optional[float]) -> list[Json]:
        poll = select.poll()
        for source in (self._events, self._stdout, self._stderr):
            poll.register(source, select.POLLIN)
        for fd in (wake_fd, self.exit_fd):
            poll.register(fd, select.POLLIN)
        has_ended = self.exit_fd in dict(poll.poll(None if timeout is None else timeout * 1000))
        # Events are read first and reported last, so that all output precedes a cell's end.
        reported = self._read_events()
        written = [output(name, text) for name, pipe, decoder in self._streams
                   if (text := decoder.decode(drain(pipe)))]
        if has_ended and not reported and not written:
            self.check_alive()
        return sorted(written + reported, key=lambda event: event != BEGUN)

    def _read_events(self) -> list[Json]:
        piece = drain(self._events)
        self._partial += piece
        if len(self._partial) > limits.OUTPUT_BYTES:
            raise KernelDied(f"the kernel gave a result of over {limits.OUTPUT_BYTES} bytes")
        if b"\n" not in piece:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [event for line in lines for event in self.translate(json.loads(line))]


def drain(pipe: IO[bytes]) -> bytes:
    return pipe.read(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)) or b""


class JavaScriptKernel(PipeKernel):
    language = "javascript"

    def start(self, cwd: str) -> None:
        self.open_pipes()
        fds = [self.its_requests.fileno(), self.its_events.fileno()]
        program = str(Path(__file__).with_name("javascript_kernel.mjs"))
        self.spawn(["node", "--disable-warning=ExperimentalWarning", program, *map(str, fds)], cwd,
                   stdin=subprocess.DEVNULL, stdout=self.its_stdout, stderr=self.its_stderr,
                   pass_fds=fds)

    def send(self, cell: Cell) -> None:
        request = {"code": cell.code, "variables": cell.variables, "language": self.language}
        self.request(str(self.write_file("cell.json", json.dumps(request))))


class TypeScriptKernel(JavaScriptKernel):
    language = "typescript"


class BashKernel(PipeKernel):
    """The shell is interactive, since only then does SIGINT end a command and not the shell."""

    def start(self, cwd: str) -> None:
        self.open_pipes()
        fd = self.its_events.fileno()
        # Its prompts and notices go nowhere. Each cell is given the real standard error.
        self.spawn(["bash", "--norc", "--noediting", "+H", "+o", "history", "-i"], cwd,
                   stdin=self.its_requests, stdout=self.its_stdout, stderr=subprocess.DEVNULL,
                   pass_fds=[fd, self.its_stderr.fileno()])
        self._is_running = False
        # Cells may use the low descriptors for themselves.
        self.request(f"exec {{_events}}>&{fd}- {{_stderr}}>&{self.its_stderr.fileno()}-")
        self.request("""PROMPT_COMMAND='builtin echo "{\\"status\\":$?}" >&$_events'""")

    def send(self, cell: Cell) -> None:
        code = self.write_file("cell", cell.code)
        variables = [f"{name}={shlex.quote(value)}" for name, value in cell.variables.items()]
        command = f"{' '.join(variables)} builtin source {shlex.quote(str(code))}"
        runner = self.write_file("run", f"{command} </dev/null 2>&$_stderr")
        self.request(f"builtin echo {{}} >&$_events; builtin source {shlex.quote(str(runner))}")

    def translate(self, event: Json) -> list[Json]:
        """A prompt also comes at the start, and after an interrupt that was too late."""
        was_running, self._is_running = self._is_running, not event
        if not event:
            return [BEGUN]
        if not was_running:
            return []
        if status := event["status"]:
            return [error("ExitStatus", str(status), f"exit status {status}"), DONE]
        return [DONE]
