"""What the tenant asks for. Each workload is a list of steps, and each step is one request."""

import base64
import contextlib
import http.client
import json
from dataclasses import dataclass
from typing import Callable
from urllib.parse import urlsplit

import websocket

from harness import SMALL, Api, tar_gz
from harness.api import TIMEOUT_MS
from harness.drives import writing

from .columns import TAGS

# Longer than any of the host's own timeouts, since the search waits for those to pass.
ANSWER_TIMEOUT_S = 900
# The guests have no network. Their curl runs the URL as a script.
FETCH = 'head -c 2000000 /dev/urandom | md5sum >fetched; tar -cf "$4" fetched'
WORK = "head -c 100000 /dev/urandom >>data; echo out; echo error >&2"
NEW_DRIVE = {"maxSizeBytes": 256 << 20}
INPUT = base64.b64encode(b"input").decode()


class Tenant(Api):
    """One project's client, and what it has learned from its earlier requests."""

    def __init__(self, locate, project, seed_text):
        super().__init__(locate, project)
        self.seed_text = seed_text
        self.envelope, self.snapshot_id, self.command_id = {}, None, None
        self.last_answer = None

    def _take_connection(self):
        connection = super()._take_connection()
        connection.sock.settimeout(ANSWER_TIMEOUT_S)
        return connection

    def ask(self, method, path, body=None, **options):
        """Returns whether the request succeeded."""
        try:
            response = self.request(method, path, body, **options)
            # The host's own stop can wait on a silent disk server for longer than a call queues.
            if response.code == "rate_limited" and "earlier calls" in response.message:
                response = self.request(method, path, body, **options)
        except http.client.IncompleteRead:  # The guest failed in the middle of a download.
            return False
        if response.status < 300 and "json" in response.headers.get("Content-Type", ""):
            self.learn(response.lines()[-1])
        self.last_answer = response
        return response.status < 300

    def last_status(self):
        return self.last_answer and f"{self.last_answer.status} {self.last_answer.body[:200]!r}"

    def found_session_stopped(self):
        return self.last_answer.code in ("sandbox_stopped", "sandbox_stopping")

    def learn(self, reply):
        if "sandbox" in reply and "session" in reply:
            self.envelope = reply
        self.snapshot_id = reply.get("snapshot", {}).get("id", self.snapshot_id)
        self.command_id = reply.get("command", {}).get("id", self.command_id)

    @property
    def sandbox_path(self):
        return f"/v2/sandboxes/{self.envelope['sandbox']['name']}"

    @property
    def session_path(self):
        return f"/v2/sandboxes/sessions/{self.envelope['session']['id']}"


@dataclass
class Step:
    name: str
    request: Callable[[Tenant], bool]
    # The rows of the boundary table whose differences are allowed if the request fails.
    on_failure: tuple[str, ...] = ()
    # The tenant goes on without an answer, and a later stop ends the wait.
    may_be_left: bool = False
    # No later step makes sense if this one has failed.
    is_needed: bool = False


def start(name, request, *rows):
    return Step(name, request, ("start.outcome", *rows), is_needed=True)


def create(seeded, *rows, **fields):
    """A sandbox that is named after the seed lies from its first frame."""
    return start("create", lambda tenant: tenant.ask("POST", "/v3/sandboxes", {
        "name": tenant.seed_text if seeded else "box", "resources": SMALL, "timeout": TIMEOUT_MS,
        "ports": [3000], "tags": TAGS, **fields}), *rows)


def call(route, body=None, method="POST", is_needed=False, **options):
    def request(tenant):
        path = f"{tenant.session_path}/{route.format(tenant.command_id)}"
        return tenant.ask(method, path, body, **options)

    return Step(route, request, may_be_left=True, is_needed=is_needed)


def script(text):
    return call("cmd", {"command": "sh", "args": ["-c", text], "wait": True, "logs": True})


def end(route, body=None):
    return Step(route, lambda tenant: tenant.ask("POST", f"{tenant.session_path}/{route}", body))


def delete(name):
    return Step("delete", lambda tenant: tenant.ask("DELETE", f"/v2/sandboxes/{name}"))


def drive(route, body):
    return Step(route, lambda tenant: tenant.ask("POST", f"/v1/drives/{route}", body))


def read_snapshot(route, **query):
    return Step(route, lambda tenant: tenant.ask(
        "GET", f"/v2/sandboxes/snapshots/{tenant.snapshot_id}/{route}", query=query))


def write_seed(tenant):
    """Every guest that later starts from this disk lies from its first frame."""
    return script(f"echo {tenant.seed_text} >seed; {WORK}").request(tenant)


def visit_port(tenant):
    address = urlsplit(tenant.envelope["routes"][0]["url"])
    connection = http.client.HTTPConnection("127.0.0.1", address.port, timeout=ANSWER_TIMEOUT_S)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request("GET", "/data", headers={"Host": address.netloc})
        response = connection.getresponse()
        return bool(response.read()) and response.status == 200
    return False


def use_shell(tenant):
    grant = tenant.request("POST", f"{tenant.session_path}/interactive", {})
    if grant.status >= 300:
        return False
    url = "{url}?token={token}".format(**grant.json())
    shell = websocket.WebSocket()
    with contextlib.closing(shell), contextlib.suppress(OSError, websocket.WebSocketException):
        shell.connect(url, timeout=ANSWER_TIMEOUT_S, http_no_proxy=["127.0.0.1"])
        shell.send(json.dumps({"type": "start", "command": "echo", "args": ["hello"]}))
        while isinstance(message := shell.recv(), bytes):
            continue
        return "exit" in message
    return False


def clean_run(tenant):
    copy = {"snapshotId": tenant.snapshot_id, "path": "/home/sandbox/data", "target": "/tmp/data"}
    return tenant.ask("POST", "/v1/runs", {
        "snapshotId": tenant.snapshot_id, "copyFrom": [copy], "command": "md5sum",
        "args": ["/tmp/data", "-"], "stdin": INPUT, "timeout": 30_000, "resources": SMALL,
        "outputs": [{"path": "/tmp/data"}, {"path": "/etc"}], "digests": True})


def import_archive(tenant):
    return tenant.ask("POST", "/v2/sandboxes/snapshots/import", data=tar_gz({"imported": "bytes"}),
                      query={"snapshotId": tenant.snapshot_id})


def resume(tenant):
    return tenant.ask("GET", tenant.sandbox_path, query={"resume": True})


def resume_keeps_session(tenant):
    running = tenant.session_path
    return resume(tenant) and tenant.session_path == running


def fork(tenant):
    return tenant.ask("POST", f"{tenant.sandbox_path}/fork", {"name": "fork", "live": True})


def restore(tenant):
    return tenant.ask("POST", "/v3/sandboxes", {
        "name": "restored", "resources": SMALL, "timeout": TIMEOUT_MS,
        "source": {"type": "snapshot", "snapshotId": tenant.snapshot_id}})


SEEDED_DISK = [create(seeded=False), Step("write the seed", write_seed), end("snapshot")]
LIVE_SNAPSHOT = end("snapshot", {"keepRunning": True})

AGENT_WORKLOADS = {
    "transfers": [
        create(seeded=True), script(WORK), call("fs/write", data=tar_gz({"upload": "bytes"})),
        call("fs/read", {"path": "data"}), call("fs/mkdir", {"path": "folder"}), LIVE_SNAPSHOT,
        call("telemetry", method="GET"), end("stop")],
    "source": [
        create(seeded=True, source={"type": "tarball", "url": FETCH}), end("snapshot")],
    "start command": [
        create(True, "start.readiness", start=WORK, ready="test -s data", stopGracePeriod=2000,
               privatePorts=[3000]),
        call("fs/archive", {"path": "."}), end("stop")],
    "input": [
        create(seeded=True, persistent=False),
        call("cmd", {"command": "cat", "attachStdin": True}, is_needed=True),
        call("cmd/{}/stdin", {"data": INPUT}),
        call("cmd/{}/kill", {"signal": 9}), end("stop")],
    "visitors": [
        create(seeded=True), script(f"{WORK}; httpd -p 127.0.0.1:3000"),
        Step("visit", visit_port, may_be_left=True), Step("shell", use_shell, may_be_left=True),
        start("resume while it runs", resume_keeps_session, "channel.closed"), end("stop")],
    "resume": [
        *SEEDED_DISK, start("resume", resume), script(WORK), start("fork", fork), end("stop")],
    "clean run": [
        *SEEDED_DISK, read_snapshot("file", path="/home/sandbox/data"), read_snapshot("diff"),
        start("run", clean_run)],
    "import": [*SEEDED_DISK, start("import", import_archive, "import.unpacked")],
    "drive": [
        drive("work", NEW_DRIVE), create(seeded=True, persistent=False, mounts=writing("work")),
        script(f"cd /data; {WORK}"), end("stop"), drive("work/fork", {"name": "copy"})],
}

DISK_WORKLOADS = {
    "snapshots": [
        create(seeded=False), script(WORK), LIVE_SNAPSHOT, script(WORK), end("snapshot"),
        start("restore", restore), end("stop")],
    "stops": [
        create(seeded=False), script(WORK), end("stop"), start("resume", resume),
        start("fork", fork), end("stop")],
}
