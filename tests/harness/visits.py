"""Visits to exposed ports, which reach the daemon's listener on loopback whatever the URL says."""

import contextlib
import http.client
from typing import Mapping, Optional
from urllib.parse import urlsplit

from .client import Json, Response
from .sandbox import Sandbox
from .waiting import TIMEOUT_S


def route_of(sandbox: Sandbox, port: int) -> Json:
    route: Json = next(route for route in sandbox.envelope["routes"] if route["port"] == port)
    return route


def visit(route: Json, path: str = "/", headers: Optional[Mapping[str, str]] = None,
          method: str = "GET") -> Response:
    address = urlsplit(route["url"])
    connection = http.client.HTTPConnection("127.0.0.1", address.port, timeout=3 * TIMEOUT_S)
    with contextlib.closing(connection):
        connection.request(method, path, headers={"Host": address.netloc, **(headers or {})})
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
