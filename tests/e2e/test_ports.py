"""Exposed ports. The test daemons give sandboxes no network, and these need none."""

import contextlib
import http.client
import os
import socket
from urllib.parse import urlsplit

import pytest

from harness import in_background, wait_until
from harness.waiting import TIMEOUT_S

ECHO_CGI = """#!/bin/sh
printf 'Content-Type: text/plain\\r\\n\\r\\n%s %s\\n' "$REQUEST_METHOD" "$QUERY_STRING"
head -c "$CONTENT_LENGTH"
"""
# Reads a head, answers with the file "reply", and then keeps or echoes whatever else comes.
SCRIPTED_SERVER = """#!/bin/sh
while read -r line && [ ${#line} -gt 1 ]; do echo "$line"; done >heard
cat reply
exec tee -a heard
"""


def address_of(sandbox, port):
    return urlsplit(next(r["url"] for r in sandbox.envelope["routes"] if r["port"] == port))


def connect(address):
    return socket.create_connection(("127.0.0.1", address.port), TIMEOUT_S)


def visit(address, path="/", body=None, host=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", address.port)) as connection:
        connection.request("POST" if body else "GET", path, body, {"Host": host or address.netloc})
        response = connection.getresponse()
        return response.status, response.read()


def await_listener(sandbox, port):
    sandbox.sh(f"until netstat -ltn | grep -q ':{port} '; do sleep .05; done", timeout=100_000)


def serve_files(sandbox, port, text, interface="127.0.0.1"):
    sandbox.write(f"{port}/index.html", text)
    sandbox.start("httpd", "-f", "-p", f"{interface}:{port}", "-h", str(port))
    await_listener(sandbox, port)


def read_until(connection, ending):
    received = b""
    while not received.endswith(ending):
        more = connection.recv(65536)
        assert more, f"the connection ended after {received[-200:]!r}"
        received += more
    return received


@pytest.fixture
def scripted(api):
    sandbox = api.create(ports=[3000])
    sandbox.write("server", SCRIPTED_SERVER, 0o755)
    sandbox.start("nc", "-ll", "-p", "3000", "-e", "./server")
    await_listener(sandbox, 3000)
    return sandbox


def test_each_subdomain_reaches_only_its_own_sandbox_and_port(api, daemon):
    first, second = api.create(ports=[3000, 4000]), api.create(ports=[3000])
    serve_files(first, 3000, "first 3000")
    serve_files(first, 4000, "first 4000", interface="0.0.0.0")
    serve_files(second, 3000, "second 3000")
    address = address_of(first, 3000)
    assert address.port != urlsplit(daemon.url).port
    assert visit(address) == (200, b"first 3000")
    assert visit(address_of(first, 4000)) == (200, b"first 4000")
    assert visit(address_of(second, 3000)) == (200, b"second 3000")

    subdomain = address.hostname.split(".")[0]
    for host in ("localhost", "unknown.localhost", f"{subdomain}.example", f"a.{address.netloc}"):
        assert visit(address, host=host)[0] == 404
    withdrawn = address_of(first, 4000)
    first.update(ports=[3000])
    assert (visit(withdrawn)[0], visit(address)[0]) == (404, 200)


def test_large_bodies_and_many_visitors_pass(api):
    sandbox, data = api.create(ports=[3000]), os.urandom(1 << 20)
    sandbox.write("3000/cgi-bin/echo", ECHO_CGI, 0o755)
    serve_files(sandbox, 3000, data)
    address = address_of(sandbox, 3000)
    visits = [in_background(visit, address) for _ in range(6)]
    assert visit(address, "/cgi-bin/echo?a=%00", data[:50_000]) == (
        200, b"POST a=%00\n" + data[:50_000])
    assert all(other.result() == (200, data) for other in visits)


@pytest.mark.one_runtime
def test_a_route_keeps_its_address_and_never_resumes_a_sandbox(api):
    sandbox = api.create(ports=[3000])
    address = address_of(sandbox, 3000)
    assert visit(address)[0] == 502
    sandbox.stop()
    assert visit(address)[0] == 410 and sandbox.status() == "stopped"
    serve_files(sandbox.resume(), 3000, "again")
    assert visit(address) == (200, b"again")


def test_a_websocket_passes_both_ways_until_the_sandbox_stops(scripted):
    address, data = address_of(scripted, 3000), os.urandom(400_000)
    scripted.write("reply", "HTTP/1.1 101 Switching Protocols\r\nSec-WebSocket-Accept: a\r\n\r\n")
    with connect(address) as connection:
        connection.sendall(f"GET /live HTTP/1.1\r\nHost: {address.netloc}\r\n"
                           "Connection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n\r\n".encode())
        head = read_until(connection, b"\r\n\r\n")
        assert b" 101 " in head and b"Upgrade: websocket" in head and b"Accept: a" in head
        in_background(connection.sendall, data)
        assert read_until(connection, data[-32:]) == data
        assert b"Connection: Upgrade\r\nUpgrade: websocket\r\n" in scripted.read("heard")
        scripted.stop()
        assert connection.recv(1) == b""


@pytest.mark.one_runtime
def test_a_guest_cannot_keep_a_connection_for_the_next_visitor(scripted):
    address = address_of(scripted, 3000)
    scripted.write("reply", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 4\r\n"
                   "Connection: keep-alive\r\nSet-Cookie: a=b; Domain=localhost\r\n\r\n")
    with connect(address) as connection:
        connection.sendall(f"POST / HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Length: 4\r\n\r\n"
                           "bodyGET /next HTTP/1.1\r\nHost: other.localhost\r\n\r\n".encode())
        assert read_until(connection, b"body") == (
            b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 4\r\n"
            b"Set-Cookie: a=b\r\nConnection: close\r\n\r\nbody")
        wait_until(lambda: b"body" in scripted.read("heard"))
    assert scripted.read("heard").endswith(b"Connection: close\r\nbody")


@pytest.mark.one_runtime
def test_what_is_not_http_is_refused_in_either_direction(scripted):
    address = address_of(scripted, 3000)
    for reply in ("SSH-2.0\r\n\r\n", "HTTP/1.1 101 Unasked\r\n\r\n", "x" * 100_000):
        scripted.write("reply", reply)
        assert visit(address)[0] == 502
    with connect(address) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 400 ")
