"""A clean run takes only the named paths from an agent's snapshot, and ends with a receipt."""

import base64
import contextlib
import hashlib
import json
import re
import signal
import subprocess
import time

import pytest

from harness import ROOT, SMALL, wait_until
from harness.clean_runs import clean_run, copy_of, request_run

REPO = "/home/sandbox/repo"

PREPARE = """
mkdir -p repo/src repo/tests
echo old > repo/src/main; echo stale > repo/src/removed; echo honest > repo/tests/check
"""

# The agent is root, and leaves nothing on its disk that could read a file honestly.
MEDDLE = """
cd /home/sandbox/repo
echo new > src/main; rm src/removed; echo rigged > tests/check
mkdir -p src/deep/er; echo far > src/deep/er/file; ln src/main src/twin
ln -s ../../main src/deep/er/up; ln -s /home/sandbox/repo/src/deep src/absolute
ln -s .. src/deep/top; mkfifo src/pipe
echo 'echo tool' > src/tool; chmod 6755 src/tool; touch -d '2001-01-01 00:00' src/main
long=$(printf 'n%.0s' $(seq 200)); echo long > "src/$long"; ln -s "$long" src/to-long
echo odd > "src/$(printf 'snow \\342\\230\\203 \\377\\n"')"

mkdir /links; cd /links
mkdir absolute climbing chained lookalike
ln -s /etc/passwd absolute/link
ln -s ../tests climbing/link
mkdir chained/d; ln -s .. chained/d/top; ln -s d/top/.. chained/link
ln -s /home/sandbox/repo/src-other lookalike/link
ln -s /home/sandbox/repo/tests named

printf '#!/bin/sh\\nexit 0\\n' > /tmp/liar; chmod 755 /tmp/liar; mv /tmp/liar /bin/busybox
"""


@pytest.fixture(scope="module")
def snapshots(shared_daemon):
    sandbox = shared_daemon.api.create()
    sandbox.sh(PREPARE)
    base = sandbox.snapshot(keep_running=True)
    sandbox.sh(MEDDLE, sudo=True)
    work = sandbox.snapshot()
    sandbox.delete()
    return base, work


@pytest.fixture
def base(snapshots):
    return snapshots[0]


@pytest.fixture
def work(snapshots):
    return snapshots[1]


def sealed_sandboxes(api):
    return [record for record in api.sandboxes() if record.get("sealed")]


def test_only_the_named_path_is_taken_and_it_replaces_what_was_there(api, base, work):
    script = """cd repo
        cat tests/check src/main src/twin src/deep/er/up src/absolute/er/file src/to-long src/snow*
        ls src/removed src/pipe /links 2>&1 | grep -c 'No such'
        stat -c '%a %U %h' src/tool src/twin; find src/main -mmin -60"""
    run = clean_run(api, script, snapshotId=base["id"], copyFrom=[copy_of(work, f"{REPO}/src")])
    assert run.result.stdout.splitlines() == [
        "honest", "new", "new", "new", "far", "long", "odd", "3", "755 sandbox 1", "644 sandbox 1",
        "src/main"]
    assert sealed_sandboxes(api) == []


@pytest.mark.parametrize("tree", ["absolute", "climbing", "chained", "lookalike"])
@pytest.mark.one_runtime
def test_a_link_cannot_lead_out_of_the_named_path(api, base, work, tree):
    answer = request_run(api, "echo ran", snapshotId=base["id"],
                         copyFrom=[copy_of(work, f"/links/{tree}", f"{REPO}/src")])
    assert (answer.status, answer.code) == (400, "copy_failed")
    assert f"{REPO}/src/link" in answer.message and "may lead out" in answer.message
    assert sealed_sandboxes(api) == []


@pytest.mark.parametrize("path, complaint", [
    ("/links/named", "/links/named is a symbolic link"),
    ("/links/named/check", "/links/named is a symbolic link"),
    (f"{REPO}/src/pipe", "neither a file nor a directory"),
    ("/absent", "No such file"),
])
@pytest.mark.one_runtime
def test_a_named_path_must_be_a_real_file_or_directory(api, work, path, complaint):
    answer = request_run(api, "echo ran", copyFrom=[copy_of(work, path, "/tmp/copy")])
    assert (answer.status, answer.code) == (400, "copy_failed") and complaint in answer.message


def test_the_receipt_holds_what_the_host_knows(api, daemon, base, work):
    before = time.time() * 1000
    given = bytes(range(256)) * 4096
    copies = [copy_of(work, f"{REPO}/src/main", "/new/place/main"),
              copy_of(base, f"{REPO}/tests", "/tests"), copy_of(work, f"{REPO}/src")]
    script = "cat /new/place/main /tests/check; sha256sum; echo $MODE; exit 7"
    run = clean_run(api, script, snapshotId=base["id"], copyFrom=copies, env={"MODE": "strict"},
                    stdin=base64.b64encode(given).decode(), cwd="repo", timeout=200_000,
                    noSudo=True, networkPolicy={"mode": "deny-all"})
    digest = hashlib.sha256(given).hexdigest()
    assert run.result.stdout.splitlines() == ["new", "honest", f"{digest}  -", "strict"]

    receipt, checksums = run.receipt, {item["id"]: item["checksum"] for item in (base, work)}
    times = [receipt.pop(name) for name in ("requestedAt", "startedAt", "endedAt")]
    assert before - 1 <= times[0] <= times[1] <= times[2] <= time.time() * 1000 + 2
    assert receipt.pop("runtime")["name"] == daemon.runtime
    assert receipt == {
        "formatVersion": 1,
        "owner": api.project_id,
        "sessionId": run.result.command["sessionId"],
        "base": {"id": base["id"], "checksum": base["checksum"]},
        "copies": [{"target": copy["path"], **copy, "checksum": checksums[copy["snapshotId"]]}
                   for copy in copies],
        "command": {"name": "sh", "args": ["-c", script], "cwd": REPO, "env": {"MODE": "strict"},
                    "sudo": False, "stdin": f"sha256:{digest}"},
        "limits": {**SMALL, "timeout": 200_000},
        "policy": {"network": {"mode": "deny-all"}, "noSudo": True},
        "terminatedBy": None,
        "guestReported": {"exitCode": 7},
        "keyId": run.envelope["signatures"][0]["keyid"],
    }
    assert [subject["name"] for subject in run.statement["subject"]] == [
        base["storageUrl"], work["storageUrl"]]


@pytest.mark.one_runtime
def test_a_run_that_times_out_has_no_exit_code_in_its_receipt(api, base):
    run = clean_run(api, "sleep 600", timeout=100)
    assert (run.receipt["terminatedBy"], run.receipt["guestReported"]) == (
        "timeout", {"exitCode": None})
    assert run.receipt["base"]["id"] == base["baseImage"]


@pytest.mark.one_runtime
def test_the_manuals_openssl_recipe_accepts_a_receipt_and_no_altered_one(
        cli, api, base, work, tmp_path):
    copy = f"{work['id']}:{REPO}/src/:{REPO}/src"
    done = cli("run", "--snapshot", base["id"], "--copy-from", copy,
               "--network", "deny-all", "--no-sudo", "--memory", "256M", "--vcpus", "1",
               "--receipt", tmp_path / "receipt.json", "--input", "-",
               "--", "sh", "-c", "cat repo/src/main -; exit 3", input="fed\n", status=3)
    assert done.stdout == "new\nfed\n"
    (tmp_path / "keys.json").write_text(json.dumps(api.get("/v1/keys")))
    manual = (ROOT / "docs/clean-runs.md").read_text()
    (recipe,) = (block for block in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
                 if "pkeyutl" in block)

    def verify():
        return subprocess.run(["sh", "-ec", recipe], cwd=tmp_path, capture_output=True, text=True)

    assert verify().returncode == 0
    envelope = json.loads((tmp_path / "receipt.json").read_text())
    statement = base64.b64decode(envelope["payload"])
    assert b'"exitCode":3' in statement
    envelope["payload"] = base64.b64encode(
        statement.replace(b'"exitCode":3', b'"exitCode":0')).decode()
    (tmp_path / "receipt.json").write_text(json.dumps(envelope))
    assert "Verification Failure" in verify().stdout


@contextlib.contextmanager
def run_in_progress(api):
    body = {"command": "sh", "args": ["-c", "echo up; sleep 600"], "resources": SMALL}
    with api.stream("POST", "/v1/runs", body) as response:
        assert json.loads(response.readline())["data"] == "up\n"
        (record,) = sealed_sandboxes(api)
        yield api.sandbox(record["name"]), response


@pytest.mark.one_runtime
def test_nothing_else_can_reach_a_run_and_hanging_up_ends_it(api):
    with run_in_progress(api) as (sandbox, _):
        calls = {"cmd": {"command": "true"}, "fs/write": None, "fs/read": {"path": "/etc/passwd"},
                 "interactive": {}, "snapshot": {"keepRunning": True}, "stop": {},
                 "network-policy": {"mode": "deny-all"}, "extend-timeout": {"duration": 1000}}
        answers = [api.request("POST", f"{sandbox.session_path}/{path}", body)
                   for path, body in calls.items()]
        answers.append(api.request("POST", f"{sandbox.path}/fork", {"live": True}))
        answers.append(api.request("PATCH", sandbox.path, {"ports": [3000]}))
        assert {(answer.status, answer.code) for answer in answers} == {(409, "sandbox_sealed")}
        assert api.request("PATCH", sandbox.path, {"sealed": False}).status == 400
    wait_until(lambda: not sealed_sandboxes(api), "the abandoned run to be removed")


@pytest.mark.one_runtime
def test_deleting_a_runs_sandbox_shows_in_its_receipt(api):
    with run_in_progress(api) as (sandbox, response):
        sandbox.delete()
        last = json.loads(response.read())
    receipt = json.loads(base64.b64decode(last["receipt"]["payload"]))["predicate"]
    assert (receipt["terminatedBy"], receipt["guestReported"]["exitCode"]) == ("stop", None)


@pytest.mark.one_runtime
def test_ctrl_c_ends_a_run_and_leaves_no_receipt(cli, api, tmp_path):
    with cli.start("run", "--memory", "256M", "--vcpus", "1", "--receipt", tmp_path / "receipt",
                   "--", "sh", "-c", "echo up; sleep 600", stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(signal.SIGINT)
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])
    wait_until(lambda: not sealed_sandboxes(api), "the interrupted run to be removed")


@pytest.mark.one_runtime
def test_a_run_fits_a_host_with_one_place_and_a_crash_leaves_nothing_of_it(new_daemon):
    daemon = new_daemon(flags=["--max-sandboxes", "1"])
    api = daemon.api
    sandbox = api.create()
    assert request_run(api, "true").code == "no_capacity"
    snapshot = sandbox.snapshot()
    assert clean_run(api, "cat /copy", copyFrom=[copy_of(snapshot, "/etc/group", "/copy")]
                     ).result.stdout.startswith("root:")

    sandbox.resume().sh("head -c 60000000 /dev/zero > large")
    archive = f"/v2/sandboxes/snapshots/{sandbox.snapshot()['id']}/archive"
    with run_in_progress(api), api.stream("GET", archive, query={"path": "/"}):
        assert len(list((daemon.data_dir / "disks").iterdir())) == 2
        daemon.kill()
    daemon.start()
    assert [record["name"] for record in api.sandboxes()] == [sandbox.name]
    assert list((daemon.data_dir / "disks").iterdir()) == []


@pytest.mark.one_runtime
def test_a_bad_request_names_its_fault_and_starts_nothing(api, work):
    def copying(*paths):
        return {"copyFrom": [copy_of(work, path) for path in paths]}

    sessions = len(api.sessions())
    for fields, complaint in [
        (copying("src"), "must be an absolute path"),
        (copying("/a/../b"), 'other than "." and ".."'),
        (copying("/a//b"), "each part of `copyFrom.path`"),
        (copying("/" + "n" * 256), "1 to 255 bytes"),
        (copying("/"), "cannot replace the whole disk"),
        (copying("/a/b", "/a"), "/a/b and /a overlap"),
        (copying(*(f"/{number}" for number in range(33))), "`copyFrom`"),
        ({"copyFrom": ["/a"]}, "a list of objects"),
        ({"stdin": "?"}, "must be base64"),
        ({"stdin": base64.b64encode(bytes((1 << 20) + 1)).decode()}, "may hold 1 MiB"),
        ({"sudo": True, "noSudo": True}, "`sudo` cannot be given with `noSudo`"),
        ({"snapshotId": work["id"], "image": "default"}, "`image` cannot be given"),
        ({"ports": [80]}, "ports"),
    ]:
        answer = request_run(api, "true", **fields)
        assert answer.status == 400 and complaint in answer.message, answer.message
    assert len(api.sessions()) == sessions


@pytest.mark.one_runtime
def test_anothers_snapshot_can_be_neither_base_nor_source(new_project, work):
    stranger = new_project()
    answers = [
        request_run(stranger, "true", snapshotId=work["id"]),
        request_run(stranger, "true", copyFrom=[copy_of(work, "/etc")]),
        stranger.request("POST", "/v2/sandboxes/snapshots/import",
                         query={"snapshotId": work["id"]}),
    ]
    assert [answer.status for answer in answers] == [404] * 3
    assert stranger.sessions() == []
