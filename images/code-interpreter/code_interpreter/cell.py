"""A cell, and the lines of output that go from its context's thread to its caller's."""

import json
import queue
import time
from typing import Any, Optional

from . import limits

Json = dict[str, Any]
END = b'{"type":"end_of_execution"}\n'


def error(name: str, value: str, traceback: str = "") -> Json:
    return {"type": "error", "name": name, "value": value,
            "traceback": traceback or f"{name}: {value}"}


def output(stream: str, text: str) -> Json:
    return {"type": stream, "text": text, "timestamp": time.time_ns()}


class Cell:
    def __init__(self, code: str, variables: dict[str, str]) -> None:
        self.code = code
        self.variables = variables
        self.is_unwanted = False  # Its caller has hung up, or it has written too much.
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._room = limits.OUTPUT_BYTES
        self._has_failed = False

    def report(self, event: Json) -> None:
        """Never blocks, so that a slow caller cannot make a kernel drop messages."""
        if self.is_unwanted or (self._has_failed and event["type"] == "error"):
            return
        line = json.dumps(event).encode() + b"\n"
        self._room -= len(line)
        if self._room < 0:
            self.is_unwanted = True
            event = error("OutputLimitError",
                          f"the cell's output is over {limits.OUTPUT_BYTES} bytes")
            line = json.dumps(event).encode() + b"\n"
        self._has_failed |= event["type"] == "error"
        self._lines.put(line)

    def finish(self) -> None:
        self._lines.put(END)

    def next_line(self, timeout: float) -> Optional[bytes]:
        try:
            return self._lines.get(timeout=timeout)
        except queue.Empty:
            return None
