"""A TCP proxy in front of the S3 server or another, which can be slow, count bytes and fail."""

import contextlib
import math
import os
import socket
import threading
import time
from urllib.parse import urlsplit

STEP = 1 << 20


class Proxy:
    def __init__(self, delay_s: float = 0.0, url: str = "") -> None:
        self.delay_s = delay_s
        self.bytes_per_s = math.inf  # for all answers together, as on one link
        self._link_free_at = 0.0
        self.down = False
        self.requests = self.refusals = self.bytes_fetched = 0
        target = urlsplit(url or os.environ["AWS_ENDPOINT_URL_S3"])
        self._target = (target.hostname, target.port or 80)
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self.env = {"AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{self.port}"}

    def __enter__(self) -> "Proxy":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.create_connection(self._target) as server:
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answered = threading.Event()
            answered.set()
            answers = threading.Thread(target=self._pass_answers, args=[server, client, answered])
            answers.daemon = True
            answers.start()
            with contextlib.suppress(OSError):
                self._pass_requests(client, server, answered)
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
            answers.join()

    def _pass_requests(
        self, client: socket.socket, server: socket.socket, answered: threading.Event
    ) -> None:
        """Nobody pipelines, so the first bytes after an answer start a request."""
        while data := client.recv(STEP):
            if answered.is_set():
                answered.clear()
                with self._lock:
                    self.requests += 1
                    self.refusals += self.down
                if self.down:
                    return
                time.sleep(self.delay_s)
            server.sendall(data)

    def _pass_answers(
        self, server: socket.socket, client: socket.socket, answered: threading.Event
    ) -> None:
        space = memoryview(bytearray(STEP))
        with contextlib.suppress(OSError):
            while count := server.recv_into(space):
                with self._lock:
                    self.bytes_fetched += count
                    now = time.monotonic()
                    self._link_free_at = max(self._link_free_at, now) + count / self.bytes_per_s
                    queued_s = self._link_free_at - now
                if queued_s:
                    time.sleep(queued_s)
                answered.set()
                client.sendall(space[:count])
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)
