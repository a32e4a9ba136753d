"""Bad input gets a 4xx that names the cause, and changes nothing."""

import contextlib
import socket

import pytest

from harness import tar_gz

pytestmark = pytest.mark.one_runtime

JSON_LIMIT = 2 << 20


@pytest.fixture(autouse=True)
def nothing_changes(api, shared_sandbox):
    def state():
        snapshots = api.get("/v2/sandboxes/snapshots")
        return api.sandboxes(), snapshots, shared_sandbox.refresh().envelope

    before = state()
    yield
    assert state() == before


def assert_refused(response, status, cause):
    assert response.status == status, response.body
    assert cause.lower() in response.message.lower()


@pytest.mark.parametrize("data, cause", [
    (b'{"name": ', "malformed JSON"),
    (b'{"name": "a"} trailing', "malformed JSON"),
    (b'{"name": "a", "name": "b"}', "duplicate"),
    (b'{"name": "a\\u0000b"}', "NUL"),
    (b'{"name": "\xff"}', "malformed JSON"),
    (b'{"timeout": 1' + b"0" * 30 + b"}", "too big"),
    (b"[" * 100_000, "depth"),
    (b"[]", "object"),
    (b"null", "object"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_malformed_json(api, data, cause):
    assert_refused(api.request("POST", "/v3/sandboxes", data=data), 400, cause)


@pytest.mark.parametrize("field, values", {
    "name": [7, "", "a/b", "..", "two words", "é", "n" * 129, "sessions", "snapshots", "drives"],
    "timeout": ["5m", 0, -1, 1.5, 10**15, None],
    "persistent": ["yes", 1],
    "resources": [4, {"vcpus": 0}, {"vcpus": "2"}, {"memory": 1}, {"memory": 10**9}, {"gpus": 1}],
    "ports": [80, ["80"], [0], [65536], [80, 80], list(range(1, 1000))],
    "env": [[], {"A": 1}, {"A=B": "c"}, {"": "c"}, {"A": "x" * 300_000}],
    "tags": ["a", {"a": None}, {"a": "x" * 2000}, {str(n): "" for n in range(100)}],
    "source": ["git", {}, {"type": "snapshot"}, {"type": "floppy"}, {"type": "git", "url": 1}],
    "keepLastSnapshots": [3, {}, {"count": 0}],
    "image": [1, "", "no-such-image", "../default"],
    "storageUrl": ["firsthand://projects/prj_1/snapshots/snap_1"],
}.items(), ids=lambda value: value if isinstance(value, str) else "")
def test_wrong_values_in_a_create(api, field, values):
    for value in values:
        assert_refused(api.request("POST", "/v3/sandboxes", {field: value}), 400, field)


def test_an_update_with_one_bad_field_applies_none(api, shared_sandbox):
    body = {"tags": {"would": "change"}, "ports": [8080], "keepLastSnapshots": {"count": -1}}
    assert_refused(api.request("PATCH", shared_sandbox.path, body), 400, "keepLastSnapshots")
    body = {"tags": {"would": "change"}, "currentSnapshotId": "snap_" + "0" * 32}
    assert_refused(api.request("PATCH", shared_sandbox.path, body), 404, "snapshot")


@pytest.mark.parametrize("verb, body, cause", [
    ("snapshot", {"expiration": -1}, "expiration"),
    ("snapshot", {"keepRunning": "true"}, "keepRunning"),
    ("snapshot", {"checksum": "fsverity-sha256:00"}, "checksum"),
    ("extend-timeout", {}, "duration"),
    ("extend-timeout", {"duration": -5}, "duration"),
    ("network-policy", {"mode": "sometimes"}, "mode"),
    ("cmd", {}, "command"),
    ("cmd", {"command": "true", "args": "-x"}, "args"),
    ("fs/read", {"path": 1}, "path"),
])
def test_wrong_values_in_a_session_call(api, shared_sandbox, verb, body, cause):
    assert_refused(api.request("POST", f"{shared_sandbox.session_path}/{verb}", body), 400, cause)


@pytest.mark.parametrize("name", ["missing", "sbx_" + "0" * 32, "..", "%2e%2e", "%ff", "x" * 3000],
                         ids=lambda name: name[:10])
def test_unknown_ids(api, name):
    for method, path in [
        ("GET", name), ("DELETE", name), ("POST", f"{name}/fork"),
        ("POST", f"sessions/{name}/stop"), ("GET", f"snapshots/{name}"),
        ("DELETE", f"snapshots/{name}"),
    ]:
        response = api.request(method, f"/v2/sandboxes/{path}")
        assert response.status in (400, 404) and response.message, (method, path)


def test_an_escape_cannot_cut_or_split_a_path(api, shared_sandbox):
    assert api.request("DELETE", f"{shared_sandbox.path}%00ignored").status == 400
    assert api.request("GET", "/v2/sandboxes?namePrefix=a%00b&sortBy=name").status == 400
    assert api.request("POST", f"{shared_sandbox.session_path}%2Fstop").status in (400, 404, 405)


def test_unknown_routes_and_methods(api):
    assert_refused(api.request("GET", "/v9/nothing"), 404, "route")
    assert api.request("PUT", "/v3/sandboxes").status in (404, 405)
    assert_refused(api.request("GET", "/v2/sandboxes/any?resume=maybe"), 400, "resume")


def test_a_body_past_the_limit(api):
    body = b'{"name": "big"}' + b" " * JSON_LIMIT
    for data in (body, iter([body])):  # with a length, and in chunks
        assert api.request("POST", "/v3/sandboxes", data=data).status == 413


def test_a_cut_archive_writes_no_file(api, shared_sandbox):
    archive = tar_gz({"tmp/first": "small", "tmp/second": bytes(range(256)) * 4000})
    response = api.request("POST", f"{shared_sandbox.session_path}/fs/write",
                           data=archive[:len(archive) // 2], headers={"x-cwd": "/"})
    assert_refused(response, 400, "archive")
    assert shared_sandbox.sh("ls -A /tmp") == ""


@pytest.mark.parametrize("headers", [
    "Content-Length: 2\r\nContent-Length: 12",
    "Content-Length: 12\r\nTransfer-Encoding: chunked",
    "Content-Length: -2",
])
def test_conflicting_lengths(api, headers):
    request = (f"POST /v3/sandboxes HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n"
               f"Authorization: Bearer {api.token}\r\n\r\n2\r\n{{}}\r\n0\r\n\r\n")
    with contextlib.closing(api.connect()) as connection:
        connection.sendall(request.encode())
        assert connection.recv(12) in (b"HTTP/1.1 400", b"HTTP/1.1 413")


def test_a_request_that_is_cut_off_does_nothing(api):
    request = (f"POST /v3/sandboxes HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n"
               f"Authorization: Bearer {api.token}\r\n\r\n{{}}")
    with contextlib.closing(api.connect()) as connection:
        connection.sendall(request.encode())
        connection.shutdown(socket.SHUT_WR)
        assert not connection.recv(12).endswith(b"200")
