"""A keep-alive HTTP client, by TCP or by a Unix socket. Threads may share one."""

import contextlib
import http.client
import json
import os
import select
import socket
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Optional, Union
from urllib.parse import urlencode, urlsplit

from .waiting import SLOWNESS

Json = dict[str, Any]
Address = Union[str, Path]  # a URL, or a socket

TIMEOUT_S = 240 * SLOWNESS


@dataclass
class Response:
    status: int
    headers: Message
    body: bytes

    def json(self) -> Json:
        parsed: Json = json.loads(self.body or b"{}")
        return parsed

    def lines(self) -> list[Json]:
        """The records of an NDJSON stream."""
        return [json.loads(line) for line in self.body.split(b"\n") if line]

    @property
    def code(self) -> str:
        """An error's code; empty for a success."""
        return self._error("code")

    @property
    def message(self) -> str:
        return self._error("message")

    def _error(self, field: str) -> str:
        return str(self.json()["error"][field]) if self.status >= 400 else ""

    def ok(self) -> "Response":
        if self.status >= 300:
            raise ApiError(self)
        return self


class ApiError(Exception):
    def __init__(self, response: Response) -> None:
        super().__init__(f"{response.status} {response.body[:2000].decode(errors='replace')}")
        self.response = response
        self.status = response.status

    @property
    def code(self) -> str:
        return self.response.code

    @property
    def message(self) -> str:
        return self.response.message


def connect(address: Address) -> socket.socket:
    if isinstance(address, str):
        parts = urlsplit(address)
        stream = socket.create_connection((parts.hostname, parts.port or 80), TIMEOUT_S)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return stream
    handle = os.open(address, os.O_PATH)  # its own path may be too long for connect()
    stream = socket.socket(socket.AF_UNIX)
    try:
        stream.settimeout(TIMEOUT_S)
        stream.connect(f"/proc/self/fd/{handle}")
    except OSError:
        stream.close()
        raise
    finally:
        os.close(handle)
    return stream


def is_reusable(connection: http.client.HTTPConnection) -> bool:
    """An idle connection becomes readable only when the server has closed it."""
    if connection.sock is None:
        return False
    poller = select.poll()
    poller.register(connection.sock, select.POLLIN)
    return not poller.poll(0)


class Client:
    def __init__(self, locate: Callable[[], Address], token: Optional[str] = None) -> None:
        """`locate` is asked for each new connection, so a client outlives a daemon's restart."""
        self.locate = locate
        self.token = token
        self._idle: list[http.client.HTTPConnection] = []

    def with_token(self, token: Optional[str]) -> "Client":
        return Client(self.locate, token)

    def connect(self) -> socket.socket:
        """A bare connection, for requests that http.client would not send."""
        return connect(self.locate())

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take_connection(self) -> http.client.HTTPConnection:
        with contextlib.suppress(IndexError):
            while not is_reusable(connection := self._idle.pop()):
                connection.close()
            return connection
        address = self.locate()
        host = urlsplit(address).netloc if isinstance(address, str) else "localhost"
        connection = http.client.HTTPConnection(host, blocksize=1 << 18)
        connection.sock = connect(address)
        return connection

    @contextlib.contextmanager
    def stream(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        data: Any = None,
        query: Optional[Mapping[str, Any]] = None,
        headers: Optional[Mapping[str, str]] = None,
    ) -> Iterator[http.client.HTTPResponse]:
        """Yields the unread response; leaving before its end drops the connection.

        `body` is sent as JSON. `data` is sent as it is: bytes, or in chunks a file or an iterable.
        """
        all_headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        if body is not None:
            data = json.dumps(body).encode()
            all_headers["Content-Type"] = "application/json"
        if query:
            path += "?" + urlencode({
                key: str(value).lower() if isinstance(value, bool) else value
                for key, value in query.items() if value is not None
            })
        connection = self._take_connection()
        finished = False
        try:
            # A server may answer, and hang up, before it has read a body that it refuses.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, path, data, {**all_headers, **(headers or {})})
            with connection.getresponse() as response:
                yield response
                finished = response.isclosed()
        finally:
            if finished:
                self._idle.append(connection)
            else:
                connection.close()

    def request(self, method: str, path: str, body: Any = None, **options: Any) -> Response:
        """Takes the options of `stream`, and returns whatever the status."""
        with self.stream(method, path, body, **options) as response:
            return Response(response.status, response.headers, response.read())

    # These four raise ApiError unless the call succeeds. Keywords become the query.

    def get(self, path: str, **query: Any) -> Json:
        return self.request("GET", path, query=query).ok().json()

    def post(self, path: str, body: Any = None, **query: Any) -> Json:
        return self.request("POST", path, body, query=query).ok().json()

    def patch(self, path: str, body: Any = None, **query: Any) -> Json:
        return self.request("PATCH", path, body, query=query).ok().json()

    def delete(self, path: str, **query: Any) -> Json:
        return self.request("DELETE", path, query=query).ok().json()

    def all_pages(self, path: str, key: str, **query: Any) -> list[Json]:
        page = self.get(path, **query)
        items: list[Json] = page[key]
        while cursor := page["pagination"]["next"]:
            page = self.get(path, **query, cursor=cursor)
            items += page[key]
        return items
