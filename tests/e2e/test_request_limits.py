"""A request costs the daemon little more than its size, and nothing much before it is admitted."""

import contextlib
import http.client
import json
import resource
import select

import pytest

from harness import wait_until
from harness.memory import MIB, memory_growing_less_than

pytestmark = pytest.mark.one_runtime

JSON_LIMIT = 2 * MIB
MANY_OBJECTS = b'{"__x":[' + b"{}," * 699_000 + b"{}]}"
MANY_STRINGS = json.dumps({"__x": [""] * 99_000}).encode()


def head(method, path, token, length):
    return (f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
            f"Content-Length: {length}\r\n\r\n").encode()


def read_answer(connection):
    with contextlib.closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        response.read()
        return response


def is_readable(connection, seconds=0.0):
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(seconds * 1000))


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


@pytest.mark.parametrize("data, status, cause", [
    (MANY_OBJECTS, 413, "699003 objects and lists; the limit is 10000"),
    (json.dumps({"__x": [0] * 99_998}).encode(), 413,
     "100001 values and keys; the limit is 100000"),
    (b'{"__x":' + b"[" * 32 + b"]" * 32 + b"}", 400, "depth limit of 32"),
    (b"{}" + b" " * JSON_LIMIT, 413, "limit of 2.0 MiB"),
], ids=["containers", "values", "depth", "size"])
def test_a_body_past_a_limit_is_refused_by_name(api, data, status, cause):
    for sent in (data, iter([data])):  # with a length, and in chunks
        response = api.request("POST", "/v3/sandboxes", data=sent)
        assert response.status == status and cause in response.message


@pytest.mark.parametrize("extra", [
    [{}] * 9998,
    [0] * 99_995,
    json.loads("[" * 31 + "]" * 31),
    '\\"[{,:' * 200_000,
], ids=["containers", "values", "depth", "punctuation in a string"])
def test_a_body_at_the_limits_is_taken(shared_sandbox, extra):
    data = json.dumps({"__x": extra, "duration": 1}).encode()
    for sent in (data, iter([data[:100], data[100:]])):
        path = f"{shared_sandbox.session_path}/extend-timeout"
        shared_sandbox.client.request("POST", path, data=sent).ok()


def test_a_body_is_not_parsed_where_none_is_taken(daemon, api):
    for data in (b"not JSON", MANY_OBJECTS):
        assert daemon.anonymous.request("GET", "/health", data=data).status == 200
        assert daemon.anonymous.request("POST", "/v3/sandboxes", data=data).status == 401
        assert api.request("GET", "/v2/sandboxes", data=data).status == 200
        assert api.request("DELETE", "/v2/sandboxes/missing", data=data).status == 404
        assert api.request("POST", "/v2/sandboxes/snapshots/none/verify", data=data).status == 404


def test_an_open_stream_does_not_hold_its_body(daemon, sandbox, stack):
    body = {"command": "sleep", "args": ["1000"], "wait": True, **json.loads(MANY_STRINGS)}
    with memory_growing_less_than(50 * MIB, daemon.pid):
        for _ in range(10):
            response = stack.enter_context(
                sandbox.client.stream("POST", f"{sandbox.session_path}/cmd", body))
            assert response.status == 200


def test_large_bodies_wait_for_their_own_project_alone(daemon, api, stack):
    hoarder = daemon.new_project()
    path = "/v2/sandboxes/missing/fork"
    stalled = [stack.enter_context(hoarder.connect()) for _ in range(12)]
    for connection in stalled:
        connection.sendall(head("POST", path, hoarder.token, JSON_LIMIT) + b"{")
    body = b"{}" + b" " * 70_000

    def send_one_that_waits():
        connection = stack.enter_context(hoarder.connect())
        connection.sendall(head("POST", path, hoarder.token, len(body)) + body)
        return None if is_readable(connection, 1) else connection

    waiting = wait_until(send_one_that_waits, "the project's memory for bodies to be full")
    assert api.request("POST", path, data=body).status == 404
    assert hoarder.request("POST", path, {}).status == 404
    assert not is_readable(waiting)
    stalled[0].close()
    assert read_answer(waiting).status == 404


def test_a_fifth_export_waits_for_one_of_the_first_four(api, sandbox, stack):
    sandbox.sh("yes | head -c 32000000 > file")  # more than the sockets' buffers hold
    path = f"/v2/sandboxes/snapshots/{sandbox.snapshot()['id']}"
    unread = [stack.enter_context(api.connect()) for _ in range(4)]
    for connection in unread:
        connection.sendall(head("GET", f"{path}/export", api.token, 0))
        assert connection.recv(12) == b"HTTP/1.1 200"
    fifth = stack.enter_context(api.connect())
    fifth.sendall(head("GET", f"{path}/export", api.token, 0))
    assert api.request("GET", path).status == 200
    assert not is_readable(fifth, 1)
    unread[0].close()
    assert fifth.recv(12) == b"HTTP/1.1 200"


def test_a_long_cursor_is_not_parsed(api):
    response = api.request("GET", "/v2/sandboxes", query={"cursor": "e30s" * 20_000})
    assert response.status == 400 and "limit of 1024 bytes" in response.message


def test_idle_connections_give_way_to_new_ones(new_daemon, stack):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    daemon = new_daemon(busybox=False)
    in_use = stack.enter_context(daemon.api.connect())
    in_use.sendall(head("POST", "/v2/sandboxes/missing/fork", daemon.api.token, 2)[:-2]
                   + b"Expect: 100-continue\r\n\r\n")
    assert in_use.recv(100).startswith(b"HTTP/1.1 100")
    assert daemon.anonymous.request("GET", "/health").headers["Connection"] != "close"

    idle = [stack.enter_context(daemon.anonymous.connect()) for _ in range(2050)]
    assert idle[0].recv(1) == b"" and not is_readable(idle[10])
    assert daemon.api.request("GET", "/v2/sandboxes").ok().headers["Connection"] == "close"
    in_use.sendall(b"{}")
    assert read_answer(in_use).status == 404


def test_a_loop_of_anonymous_requests_does_not_fill_the_log(new_daemon):
    daemon = new_daemon(busybox=False)
    for _ in range(700):
        assert daemon.anonymous.request("GET", "/v2/sandboxes").status == 401
    admitted = daemon.api.request("GET", "/v2/sandboxes").headers["X-Request-Id"]
    log = daemon.log()
    assert log.count("status=401") == 600 and log.count("no more are logged") == 1
    assert admitted in log


def test_head_gives_the_headers_of_a_get_and_no_body(daemon, api):
    for client, path in [(daemon.anonymous, "/health"), (daemon.anonymous, "/ready"),
                         (daemon.anonymous, "/v1/keys"), (api, "/v2/sandboxes")]:
        response = client.request("HEAD", path)
        assert (response.status, response.body) == (200, b"")
        assert int(response.headers["Content-Length"]) == len(client.request("GET", path).body)
    assert daemon.anonymous.request("HEAD", "/v2/sandboxes").status == 401
    assert api.request("HEAD", "/v2/sandboxes/snapshots/any/export").status == 405
    assert api.request("HEAD", "/v2/sandboxes?resume=true").status == 400
