"""HTTP, by h11, with a thread for each connection."""

import contextlib
import json
import select
import socket
import socketserver
import threading
import time
from typing import Any, Optional

import h11

from . import limits, routes
from .cell import END, Cell
from .contexts import Contexts, Refusal

LOOK_SECONDS = 0.1  # between two looks at whether a quiet cell's caller has hung up
KEEPALIVE = b'{"type":"keepalive"}\n'
NO_HEADERS: list[tuple[str, str]] = []


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = limits.CONNECTIONS

    def __init__(self, address: tuple[str, int], contexts: Contexts) -> None:
        super().__init__(address, Connection)
        self.contexts = contexts
        self._places = threading.Semaphore(limits.CONNECTIONS)

    def process_request(self, request: Any, client_address: Any) -> None:
        self._places.acquire()
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        super().shutdown_request(request)
        self._places.release()


class Connection(socketserver.BaseRequestHandler):
    server: Server
    request: socket.socket

    def handle(self) -> None:
        self.request.settimeout(limits.PEER_SECONDS)
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._http = h11.Connection(h11.SERVER, limits.HEAD_BYTES)
        with contextlib.suppress(OSError, h11.LocalProtocolError):
            while self._serve_request():
                self._http.start_next_cycle()

    def _serve_request(self) -> bool:
        """Returns whether another may follow."""
        try:
            if not (request := self._read_request()):
                return False
            answer = routes.answer(self.server.contexts, *request)
        except Refusal as refusal:
            self._reply(refusal.status, "text/plain; charset=utf-8", str(refusal))
        except h11.RemoteProtocolError as fault:
            self._reply(fault.error_status_hint, "text/plain; charset=utf-8", str(fault))
        else:
            if isinstance(answer, Cell):
                self._stream(answer)
            else:
                self._reply(200, "application/json", json.dumps(answer))
        return self._http.our_state is h11.DONE and self._http.their_state is h11.DONE

    def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            if self._http.they_are_waiting_for_100_continue:
                self._send(h11.InformationalResponse(status_code=100, headers=NO_HEADERS))
            self._http.receive_data(self.request.recv(1 << 16))
        return event

    def _read_request(self) -> Optional[tuple[str, str, bytes]]:
        head = self._next_event()
        if not isinstance(head, h11.Request):
            return None
        body, length = bytearray(), 0
        # What is over the limit is read too, or the caller would get a reset and not the refusal.
        while isinstance(event := self._next_event(), h11.Data):
            length += len(event.data)
            if length <= limits.BODY_BYTES:
                body += event.data
        if length > limits.BODY_BYTES:
            raise Refusal(413, f"the body is over {limits.BODY_BYTES} bytes")
        return head.method.decode(), head.target.decode().partition("?")[0], bytes(body)

    def _send(self, *events: h11.Event) -> None:
        self.request.sendall(b"".join(self._http.send(event) or b"" for event in events))

    def _reply(self, status: int, content_type: str, text: str) -> None:
        body = text.encode(errors="replace")
        headers = [("Content-Type", content_type), ("Content-Length", str(len(body)))]
        self._send(h11.Response(status_code=status, headers=headers), h11.Data(data=body),
                   h11.EndOfMessage())

    def _stream(self, cell: Cell) -> None:
        try:
            headers = [("Content-Type", "application/x-ndjson")]
            self._send(h11.Response(status_code=200, headers=headers))
            while (line := self._next_line(cell)) != END:
                self._send(h11.Data(data=line))
            self._send(h11.Data(data=END), h11.EndOfMessage())
        except OSError:
            cell.is_unwanted = True
            raise

    def _next_line(self, cell: Cell) -> bytes:
        hang_up = select.poll()
        hang_up.register(self.request, select.POLLRDHUP)
        deadline = time.monotonic() + limits.KEEPALIVE_SECONDS
        while not (line := cell.next_line(LOOK_SECONDS)):
            if hang_up.poll(0):
                raise ConnectionResetError
            if time.monotonic() >= deadline:
                return KEEPALIVE
        return line
