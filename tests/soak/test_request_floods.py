"""Hundreds of costly requests at once leave the daemon small, and another project served."""

import base64
import collections
import contextlib
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from harness import Client
from harness.memory import MIB, kilobytes

pytestmark = pytest.mark.one_runtime

AT_ONCE = 200
MOST_BYTES = 200_000_000
ADMIN_TOKEN = "0123456789abcdef" * 2

MANY_OBJECTS = b'{"__x":[' + b"{}," * 699_000 + b"{}]}"
# As costly to parse as the limits allow.
COSTLIEST = {"__x": [{}] * 9990, "__y": ["x" * 18] * 89_000}


@pytest.fixture
def daemon(new_daemon, tmp_path):
    (tmp_path / "token").write_text(ADMIN_TOKEN)
    return new_daemon(flags=["--admin-listen", "127.0.0.1:0",
                             "--admin-token-file", str(tmp_path / "token")])


@pytest.fixture
def flood(daemon, figure):
    """Sends one request many times at once, and holds every answer open until the last has come."""
    neighbour = daemon.new_project().create()

    def send(what, client, method, path, data):
        all_answered = threading.Barrier(AT_ONCE)

        def send_one(_):
            with contextlib.ExitStack() as stack:
                try:
                    return stack.enter_context(client.stream(method, path, data=data)).status
                finally:
                    all_answered.wait()

        with ThreadPoolExecutor(AT_ONCE) as pool:
            answers = [pool.submit(send_one, number) for number in range(AT_ONCE)]
            served = 0
            while not served or wait(answers, timeout=0.2).not_done:
                assert neighbour.sh("echo served") == "served\n"
                served += 1
        peak = kilobytes(daemon.pid, "VmHWM") * 1024
        figure(f"{what}: peak so far {peak // MIB} MiB; a neighbour ran {served} commands")
        if "libasan" not in Path(f"/proc/{daemon.pid}/maps").read_text():
            assert peak < MOST_BYTES
        return collections.Counter(answer.result() for answer in answers)

    return send


def assert_served_in_turn(statuses):
    """On a slow machine, the last in line are refused when they have waited for a minute."""
    assert statuses.keys() <= {200, 429} and statuses[200] >= 10


def test_bodies_of_many_small_objects(daemon, flood):
    url = re.search(r"admin API is at (http://[\d.:]+)", daemon.log())[1]
    sandbox = daemon.api.create()
    logs = f"{sandbox.session_path}/cmd/{sandbox.start('sleep', '1000')['id']}/logs"
    for what, client, method, path, status in [
        ("no token, health", daemon.anonymous, "GET", "/health", 200),
        ("no token, create", daemon.anonymous, "POST", "/v3/sandboxes", 401),
        ("token, health", daemon.api, "GET", "/health", 200),
        ("token, log stream", daemon.api, "GET", logs, 200),
        ("token, create", daemon.api, "POST", "/v3/sandboxes", 413),
        ("no admin token", Client(lambda: url), "POST", "/operator/projects", 401),
        ("admin token", Client(lambda: url, ADMIN_TOKEN), "POST", "/operator/projects", 413),
    ]:
        assert flood(what, client, method, path, MANY_OBJECTS) == {status: AT_ONCE}, what


def test_the_costliest_bodies_that_are_taken(daemon, flood):
    sandbox = daemon.api.create()
    body = json.dumps({"command": "sleep", "args": ["1000"], "wait": True, **COSTLIEST}).encode()
    path = f"{sandbox.session_path}/cmd"
    assert_served_in_turn(flood("commands that stream", daemon.api, "POST", path, body))


def test_long_cursors(daemon, flood):
    cursor = base64.urlsafe_b64encode(b"[" + b"{}," * 14_999 + b"{} ] ").decode().rstrip("=")
    path = f"/v2/sandboxes?cursor={cursor}"
    assert flood("cursors", daemon.api, "GET", path, None) == {400: AT_ONCE}


def test_lists_of_large_rows(daemon, flood):
    env = {f"V{number}": "x" * 240 for number in range(1000)}
    for _ in range(20):
        daemon.api.create(env=env, persistent=False).stop()
    assert_served_in_turn(flood("lists", daemon.api, "GET", "/v2/sandboxes?limit=1000", None))


def test_a_page_of_large_rows_ends_early_and_loses_none(daemon):
    api = daemon.api
    env = {f"V{number}": "\x01" * 60_000 for number in range(4)}  # six bytes each, as JSON
    names = []
    for _ in range(27):
        sandbox = api.create(persistent=False)
        sandbox.stop()
        names.append(sandbox.name)
    for key in ("sandboxes", "sessions"):
        path = "/v2/sandboxes" + "/sessions" * (key == "sessions")
        assert api.get(path, limit=1000)[key] == api.all_pages(path, key, limit=10)
    assert len(api.get("/v2/sandboxes", limit=26)["sandboxes"]) == 26
    for name in names[:6]:
        api.patch(f"/v2/sandboxes/{name}", {"env": env})
    query = {"limit": 1000, "sortOrder": "asc"}
    assert len(api.get("/v2/sandboxes", **query)["sandboxes"]) < 27
    assert [record["name"] for record in api.sandboxes(**query)] == names
