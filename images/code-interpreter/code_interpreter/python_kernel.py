"""Python: Jupyter's own kernel, and the translation of its messages."""

import re
import subprocess
import sys
from typing import Optional

import zmq
from jupyter_client.connect import write_connection_file
from jupyter_client.session import Session

from .cell import Cell, Json, error, output
from .kernel import BEGUN, DONE, Kernel

FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "application/vnd.firsthand.columns+json": "data",
}
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
ASK_AGAIN_SECONDS = 0.2


def result(bundle: Json, is_main: bool) -> Json:
    event = {FORMATS[kind]: value for kind, value in bundle.items() if kind in FORMATS}
    text = event.get("text")
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        event["text"] = text[1:-1]
    if extra := {kind: value for kind, value in bundle.items() if kind not in FORMATS}:
        event["extra"] = extra
    return {"type": "result", "is_main_result": is_main, **event}


def translate(kind: str, content: Json) -> list[Json]:
    match kind:
        case "execute_input":
            return [BEGUN]
        case "stream":
            return [output(content["name"], content["text"])]
        case "execute_result" | "display_data":
            return [result(content["data"], kind == "execute_result")]
        case "error":
            traceback = COLOUR.sub("", "\n".join(content["traceback"]))
            return [error(content["ename"], content["evalue"], traceback)]
        case "status" if content["execution_state"] == "idle":
            return [DONE]
    return []


class PythonKernel(Kernel):
    def start(self, cwd: str) -> None:
        path, ports = write_connection_file(
            str(self.directory / "connection.json"), transport="ipc",
            ip=str(self.directory / "socket"), key=b"")  # Only this user can open the directory.
        self.spawn(
            [sys.executable, "-P", "-m", "ipykernel_launcher", "-f", path,
             "--HistoryManager.enabled=False", f"--ext={__package__}.ipython_extension"],
            cwd, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._session = Session(key=b"")
        self._requests = self._connect(zmq.DEALER, ports["shell_port"])
        self._messages = self._connect(zmq.SUB, ports["iopub_port"])
        self._messages.subscribe(b"")
        self._request_id = ""

    def _connect(self, kind: int, port: int) -> "zmq.Socket":
        socket = zmq.Context.instance().socket(kind)
        self.resources.callback(socket.close, linger=0)
        socket.rcvhwm = 0  # The kernel would drop what does not fit, even the end of a cell.
        socket.immediate = 1
        socket.connect(f"ipc://{self.directory}/socket-{port}")
        return socket

    def send(self, cell: Cell) -> None:
        content = {"code": cell.code, "silent": False, "allow_stdin": False, "stop_on_error": False}
        request = self._session.msg("execute_request", content,
                                    metadata={"variables": cell.variables})
        self._request_id = request["header"]["msg_id"]
        self._send(request)

    def _send(self, request: Json) -> None:
        try:
            self._requests.send_multipart(self._session.serialize(request), zmq.DONTWAIT)
        except zmq.Again:
            pass  # The kernel is not listening yet, or has died, which check_alive() reports.

    def read(self, wake_fd: int, timeout: Optional[float]) -> list[Json]:
        if not self.is_ready:
            # A subscription misses what came before it, so ask until an answer arrives there.
            self._send(self._session.msg("kernel_info_request"))
            timeout = ASK_AGAIN_SECONDS
        sources = [self._messages, self._requests, wake_fd, self.exit_fd]
        readable, _, _ = zmq.select(sources, [], [], timeout)
        if self._requests in readable:
            self._requests.recv_multipart()  # A reply says nothing that the messages do not.
        if self._messages not in readable:
            self.check_alive()
            return []
        _, parts = self._session.feed_identities(self._messages.recv_multipart())
        message = self._session.deserialize(parts)
        parent = message["parent_header"]
        self.is_ready |= parent.get("msg_type") == "kernel_info_request"
        if parent.get("msg_id") != self._request_id:
            return []
        return translate(message["msg_type"], message["content"])
