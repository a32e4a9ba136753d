"""Requests to the daemon. They follow no redirect and use no proxy, so the token stays there."""

import contextlib
import http.client
import json
import ssl
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any
from urllib.parse import urlencode, urlsplit

from .errors import FirsthandError
from .types import Json

PIECE_BYTES = 1 << 16
Upload = bytes | IO[bytes] | Iterable[bytes]


def without_none(fields: Mapping[str, Any]) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def with_query(path: str, fields: Mapping[str, Any]) -> str:
    query = {name: json.dumps(value) if isinstance(value, bool) else value
             for name, value in without_none(fields).items()}
    return f"{path}?{urlencode(query, doseq=True)}"


def _refusal(response: http.client.HTTPResponse) -> FirsthandError:
    try:
        error = json.loads(response.read(PIECE_BYTES))["error"]
        return FirsthandError(response.status, error["code"], error["message"])
    except (KeyError, TypeError, ValueError):
        return FirsthandError(response.status, "unknown", f"status {response.status}")


class Connector:
    """Makes one connection for each request, so threads can share it."""

    def __init__(self, url: str, token: str, timeout: float) -> None:
        self._url, self._token, self._timeout = urlsplit(url), token, timeout
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError(f"{url!r} is not an http:// or https:// URL")

    def _connect(self) -> http.client.HTTPConnection:
        is_secure = self._url.scheme == "https"
        kind = http.client.HTTPSConnection if is_secure else http.client.HTTPConnection
        connection: http.client.HTTPConnection = kind(
            self._url.netloc, timeout=self._timeout, blocksize=PIECE_BYTES)
        connection.connect()
        return connection

    @contextlib.contextmanager
    def open(
        self, method: str, path: str, body: Json | None = None, upload: Upload | None = None
    ) -> Iterator[Iterator[bytes]]:
        """Gives the pieces of a successful answer. Leaving early ends the daemon's work on it."""
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json" if upload is None else "application/octet-stream",
        }
        content = upload if body is None else json.dumps(body).encode()
        with contextlib.closing(self._connect()) as connection:
            # A daemon that refuses an upload stops reading it, and its answer says why.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                connection.request(method, self._url.path + path, content, headers)
            with connection.getresponse() as response:
                if not 200 <= response.status < 300:
                    raise _refusal(response)
                yield _pieces(response)


def _pieces(response: http.client.HTTPResponse) -> Iterator[bytes]:
    cut_short = ConnectionError("the daemon's answer was cut short")
    try:
        while piece := response.read1(PIECE_BYTES):
            yield piece
    except http.client.IncompleteRead as cause:
        raise cut_short from cause
    if response.length:
        raise cut_short


def records(pieces: Iterable[bytes], terminator: bytes) -> Iterator[bytes]:
    """The bytes between one terminator and the next, but for the empty ones of keep-alives."""
    unfinished = b""
    for piece in pieces:
        *whole, unfinished = (unfinished + piece).split(terminator)
        yield from filter(None, whole)
    if unfinished:
        raise ConnectionError("the daemon's answer ends in the middle of a record")


def json_lines(pieces: Iterable[bytes]) -> Iterator[Json]:
    """A failure after the answer has begun is a line, and is raised here."""
    for record in records(pieces, b"\n"):
        line = json.loads(record)
        if line.get("stream") == "error":
            raise FirsthandError(200, line["data"]["code"], line["data"]["message"])
        yield line
