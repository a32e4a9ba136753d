"""Drives the package in python/ through its public methods."""

import base64
import contextlib
import io
import json
import os
import secrets
import tarfile
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

import firsthand as package
import public_methods
from firsthand import AttestationError, Firsthand, FirsthandError, Output

UNCALLED = public_methods.watch(package)
METHOD_COUNT = len(UNCALLED)

SMALL = {"vcpus": 1, "memory": 512}
SETTINGS = {"resources": SMALL}
daemon = Firsthand()


@contextlib.contextmanager
def refused(code):
    with pytest.raises(FirsthandError) as raised:
        yield
    assert raised.value.code == code


def sh(session_id, script):
    path = f"/v2/sandboxes/sessions/{session_id}/cmd"
    started = daemon.request("POST", path, {"command": "sh", "args": ["-ec", script]})["command"]
    assert daemon.request("GET", f"{path}/{started['id']}?wait=true")["command"]["exitCode"] == 0


@pytest.fixture(scope="module")
def session():
    return daemon.request("POST", "/v3/sandboxes", {**SETTINGS, "timeout": 1_200_000})["session"]


@pytest.fixture(scope="module")
def base(session):
    sh(session["id"], "cd /tmp; mkdir src; echo old >src/code; touch src/gone; echo honest >check")
    return daemon.live_snapshot(session["id"])


@pytest.fixture(scope="module")
def work(session, base):
    sh(session["id"], "cd /tmp; echo new >src/code; mv src/gone 'src/a b+c'; echo rigged >check")
    return daemon.live_snapshot(session["id"], expiration_ms=3_600_000)


@contextlib.contextmanager
def serving(answer):
    """Gives the URL of a server on loopback, whose every body is answer(request, its body)."""
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = answer(self, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.send_response(200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def told(*lines):
    """A client that trusts the daemon's keys, and gets these lines whatever it asks."""
    with serving(lambda *_: "".join(f"{json.dumps(line)}\n" for line in lines).encode()) as url:
        yield Firsthand(url, keys=daemon.get_keys())


@pytest.fixture(scope="module")
def recorded(base, work):
    """One run's arguments, its result, and the lines of the daemon's answer."""
    lines = []

    def relay(request, body):
        with contextlib.closing(HTTPConnection(urlsplit(daemon.url).netloc)) as connection:
            connection.request(request.command, request.path, body, dict(request.headers))
            answer = connection.getresponse().read()
        lines.extend(json.loads(line) for line in answer.split(b"\n") if body and line)
        return answer

    arguments = {
        "command": "sh",
        "args": ["-c", "cat src/code check -; echo warning >&2; echo $WORD >answer; exit 3"],
        "snapshot_id": base["id"], "copy_from": [{"snapshotId": work["id"], "path": "/tmp/src"}],
        "outputs": [{"path": "answer"}, {"path": "absent"}, {"path": "src"}], "stdin": b"\xff",
        "cwd": "/tmp", "env": {"WORD": "42"}, "resources": SMALL, "no_sudo": True,
        "network_policy": {"mode": "deny-all"}, "timeout_ms": 200_000, "tags": {"a": "b"},
    }
    with serving(relay) as url:
        return arguments, Firsthand(url).clean_run(**arguments), lines


def test_a_run_takes_only_the_named_path(recorded, base, work):
    _, run, _ = recorded
    assert (run.stdout, run.stderr) == (b"new\nhonest\n\xff", b"warning\n")
    answer, absent, archive = run.outputs
    assert answer == Output("file", b"42\n", None)
    assert absent.content is None and "No such file" in absent.error
    assert "src/code" in tarfile.open(fileobj=io.BytesIO(archive.content)).getnames()

    receipt = run.receipt
    assert (receipt["base"]["checksum"], receipt["copies"][0]["checksum"]) == (
        base["checksum"], work["checksum"])
    assert receipt["guestReported"] == {"exitCode": 3}
    assert receipt["policy"] == {"network": {"mode": "deny-all"}, "noSudo": True}
    assert receipt["limits"] == {**SMALL, "timeout": 200_000}
    assert package.verify_receipt(run.envelope, daemon.get_keys()) == receipt


def altered(envelope, old, new):
    payload = base64.b64decode(envelope["payload"])
    assert old in payload
    return {**envelope, "payload": base64.b64encode(payload.replace(old, new)).decode()}


def test_a_tampered_receipt_fails(recorded, base):
    arguments, run, (*output, last) = recorded
    with told(*output, last) as honest:
        assert honest.clean_run(**arguments) == run

    record = daemon.get_attestation(base["id"])
    for cause, envelope in [
        ("none of the keys", altered(run.envelope, b'"exitCode":3', b'"exitCode":0')),
        ("none of the keys", {**run.envelope, "signatures": []}),
        ("none of the keys", {**run.envelope, "signatures": record["signatures"]}),
        ("no in-toto", {**run.envelope, "payloadType": "text/plain"}),
        ("not a DSSE", {**run.envelope, "payload": "!"}),
        ("not a DSSE", {}),
        ("not a urn:firsthand:clean-run", record),
    ]:
        with told(*output, {**last, "receipt": envelope}) as lied_to:
            with pytest.raises(AttestationError, match=cause):
                lied_to.clean_run(**arguments)


def test_tampered_output_fails(recorded):
    arguments, _, lines = recorded
    assert {line["stream"] for line in lines if "data" in line} == {"stdout", "stderr", "output"}
    changed = [[*lines[:at], {**line, "data": "AAAA"}, *lines[at + 1:]]
               for at, line in enumerate(lines) if "data" in line]
    for answer in [*changed, [line for line in lines if line.get("index") != 2]]:
        with told(*answer) as lied_to, pytest.raises(AttestationError, match="host received"):
            lied_to.clean_run(**arguments)


def test_the_receipt_of_another_run_fails(recorded, work):
    arguments, _, (*output, last) = recorded
    for cause, other in [("command", {"args": ["-c", "true"]}), ("input", {"stdin": ""}),
                         ("base", {"snapshot_id": work["id"]}), ("copies", {"copy_from": []}),
                         ("digests", {"digests": False})]:
        with told(*output, last) as lied_to, pytest.raises(AttestationError, match=cause):
            lied_to.clean_run(**{**arguments, **other})
    with told(*output, {**last, "command": {"sessionId": "sbx_other"}}) as lied_to:
        with pytest.raises(AttestationError, match="not about this run"):
            lied_to.clean_run(**arguments)
    with told(*output) as cut_short, pytest.raises(ConnectionError):
        cut_short.clean_run(**arguments)


def test_a_snapshots_record_is_checked(base, work):
    assert daemon.get_snapshot(work["id"])["expiresAt"] == work["expiresAt"]
    assert daemon.get_signed_snapshot(base["id"])["checksum"] == base["checksum"]
    assert daemon.verify_snapshot(base["id"])["checksum"] == base["checksum"]
    envelope, keys = daemon.get_attestation(base["id"]), daemon.get_keys()
    assert package.verify_attestation(envelope, keys)["subject"][0]["name"] == base["storageUrl"]
    assert package.verify_snapshot_record(envelope, keys, base["id"])["id"] == base["id"]


def test_a_tampered_record_or_a_strangers_key_fails(base, work):
    forged = altered(daemon.get_attestation(base["id"]),
                     base["checksum"].encode(), work["checksum"].encode())
    for cause, envelope in [("none of the keys", forged),
                            ("not about", daemon.get_attestation(work["id"]))]:
        with told(envelope) as lied_to, pytest.raises(AttestationError, match=cause):
            lied_to.get_signed_snapshot(base["id"])

    stranger = Ed25519PrivateKey.generate().public_key()
    pem = stranger.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    for keys in ([], [{"publicKey": pem}]):
        with pytest.raises(AttestationError, match="none of the keys"):
            Firsthand(keys=keys).get_signed_snapshot(base["id"])


def test_files_come_out_of_one_snapshot_and_go_into_another(base, work):
    changes = daemon.diff_snapshot(work["id"], since=base["id"], path="/tmp/src")
    assert sorted((each["change"], each["path"]) for each in changes) == [
        ("added", "/tmp/src/a b+c"), ("deleted", "/tmp/src/gone"), ("modified", "/tmp/src/code")]
    archive = b"".join(daemon.read_snapshot_archive(work["id"], "/tmp/src", exclude=["a*", "x"]))
    assert tarfile.open(fileobj=io.BytesIO(archive)).getnames() == ["src", "src/code"]
    imported = daemon.import_snapshot(io.BytesIO(archive), directory="/opt", sudo=True)
    assert b"".join(daemon.read_snapshot_file(imported["id"], "/opt/src/code")) == b"new\n"


def test_a_live_fork_has_the_files_as_they_are_now(session):
    sh(session["id"], "touch /tmp/latest")
    name = daemon.live_fork(session["sourceSandboxName"], {"persistent": False})
    sh(daemon.request("GET", f"/v2/sandboxes/{name}")["session"]["id"], "test -e /tmp/latest")


def test_a_directory_is_built_on_a_pulled_image(tmp_path):
    reference, name = os.environ["TEST_IMAGE"], f"image-{secrets.token_hex(4)}"
    settings = {**SETTINGS, "registries": {reference.partition("/")[0]: {"insecure": True}}}
    assert daemon.pull_image(reference, name="pulled", settings=settings)["name"] == "pulled"
    files = {
        "Dockerfile": "\ufeffFROM pulled\nARG WORD\nCOPY . /all/\n"
                      "RUN --mount=type=secret,id=key,mode=0444 cd /all; "
                      "echo $WORD $(wc -c </run/secrets/key) $(cat src/link) $(find . | sort)",
        ".dockerignore": "\ufeff# no\r\n*\r\n!src\r\n**/*.[oa]\r\n!skipped/k?pt (1)\r\n",
        "src/main.c": name, "src/deep/main.o": "", "skipped/kept (1)": "", "skipped/other": "",
        "gone/other": "",
    }
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    (tmp_path / "src/link").symlink_to("main.c")

    events = []
    image = daemon.build_image(name, tmp_path, build_args={"WORD": "hi"}, settings=SETTINGS,
                               secrets={"key": b"\0\xff\1"}, on_event=events.append)
    assert "".join(event["data"] for event in events if event["stream"] == "stdout") == (
        f"hi 3 {name} . ./skipped ./skipped/kept (1) ./src ./src/deep ./src/link ./src/main.c\n")
    with refused("build_failed"):
        daemon.build_image(name, dockerfile="FROM pulled\nRUN false", settings=SETTINGS)

    tagged = daemon.tag_image(f"{name}:2", image=name, config={"env": {"MORE": "there"}})
    assert (tagged["checksum"], tagged["config"]["env"]["MORE"]) == (image["checksum"], "there")
    assert daemon.get_image(name) == image
    daemon.delete_image(name)
    assert [each for each in daemon.list_images() if each["name"].startswith(name)] == [tagged]


def test_a_secret_is_set_used_and_removed(session):
    secret = daemon.set_secret("KEY", "hidden", domains=["api.test"], header="x-key", prefix="a ")
    assert (secret["domains"], secret["header"]) == (["api.test"], "x-key")
    assert daemon.list_secrets() == [secret]
    path = f"/v2/sandboxes/sessions/{session['id']}/network-policy"
    policy = daemon.request("POST", path, {"mode": "allow-all", "secrets": ["KEY"]})
    assert policy["session"]["networkPolicy"]["secrets"] == ["KEY"]
    daemon.request("POST", path, {"mode": "deny-all"})
    daemon.delete_secret("KEY")
    assert daemon.list_secrets() == []


def test_errors_name_their_cause(monkeypatch):
    assert daemon.get_credentials()["project_id"] == daemon.request("GET", "/v1/project")["id"]
    with refused("not_found"):
        daemon.get_snapshot("../../../v1/keys")
    with refused("not_found"):  # before the daemon has read the upload
        daemon.import_snapshot(bytes(32 << 20), snapshot_id="snap_absent")
    with refused("forbidden"):
        Firsthand(token="wrong").list_images()
    with pytest.raises(ValueError, match="not an http"):
        Firsthand("localhost:7420")
    monkeypatch.delenv("FIRSTHAND_TOKEN")
    with pytest.raises(ValueError, match="FIRSTHAND_TOKEN"):
        Firsthand()


def test_every_public_method_was_called():
    assert METHOD_COUNT > 20
    assert sorted(UNCALLED) == []
