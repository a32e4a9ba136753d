"""E2B's REST API, where its own clients cannot show the behaviour. tests/e2b drives those."""

import json
from datetime import datetime
from urllib.parse import quote

import pytest

from harness import in_background, wait_until
from harness.e2b import Box, Rest
from harness.storage import sql

pytestmark = pytest.mark.one_runtime


def seconds_left(box):
    return datetime.fromisoformat(box.detail()["endAt"]).timestamp() - datetime.now().timestamp()


def test_a_sandbox_of_either_api_is_listed_by_its_own(api, rest):
    box, other = rest.create(metadata={"owner": "a"}), api.create(name="e2b" + "0" * 32)
    assert other.name not in rest.ids() and box.id in rest.ids()
    assert rest.request("GET", f"/sandboxes/{other.name}").status == 404
    native = api.sandbox(box.id)
    assert native.record["tags"] == {"owner": "a"}
    assert native.sh("echo $E2B_SANDBOX_ID") == box.id + "\n"
    fork = native.fork(live=True)
    assert fork.name not in rest.ids()
    fork.stop()
    assert fork.resume().sh("echo back") == "back\n"
    behind_gateway = api.request("GET", "/v2/sandboxes", headers={"X-API-Key": "the-gateway's"})
    assert "pagination" in behind_gateway.json()


def test_another_projects_ids_and_tokens_get_what_unknown_ones_get(daemon, rest, box):
    stranger = Rest(daemon.new_project())
    unknown = "e2b" + "0" * 32
    calls = [("GET", "", None), ("DELETE", "", None), ("GET", "/metrics", None),
             ("GET", "/logs", None), ("PUT", "/network", {}), ("PUT", "/paused-retention", {}),
             ("POST", "/timeout", {"timeout": 1}),
             *[("POST", f"/{verb}", {}) for verb in ("connect", "resume", "pause", "fork",
                                                     "refreshes")]]
    for method, suffix, body in calls:
        foreign, missing = (stranger.request(method, f"/sandboxes/{name}{suffix}", body)
                            for name in (box.id, unknown))
        assert (foreign.status, foreign.body) == (missing.status, missing.body), suffix
        assert foreign.status == 404
    assert stranger.ids() == [] and box.detail()["state"] == "running"

    neighbour = rest.create()
    for token in (neighbour.token, box.created["trafficAccessToken"], stranger.key, "0" * 64):
        answer = box.envd("GET", "/files", {"X-Access-Token": token}, query={"path": "/etc/passwd"})
        assert (answer.status, answer.json()["code"]) == (401, 401)
    assert Rest(daemon.api, box.token).request("GET", "/v2/sandboxes").json()["code"] == 401


def test_a_read_only_key_gets_no_sandbox_token_and_changes_nothing(daemon, api, box):
    key = daemon.cli.json("token", "create", api.project_name, "--read-only", "--e2b")["token"]
    reader = Rest(api, key)
    detail = reader.request("GET", f"/sandboxes/{box.id}").ok().json()
    assert not [name for name in detail if "Token" in name] and "envdAccessToken" in box.detail()
    for suffix in ("connect", "pause", "fork"):
        assert reader.request("POST", f"/sandboxes/{box.id}/{suffix}", {}).status == 403


@pytest.mark.parametrize("fields, cause", [
    ({"mcp": {"duckduckgo": {}}}, "MCP"),
    ({"iam": {"tokens": {"aws": {}}}}, "workload identity"),
    ({"network": {"httpsPorts": [443]}}, "httpsPorts"),
    ({"network": {"egressProxy": {"address": "proxy:1080"}}}, "SOCKS"),
    ({"network": {"allowOut": ["example.com"]}}, "needs 0.0.0.0/0"),
    ({"network": {"denyOut": ["example.com"]}}, "addresses and CIDR blocks"),
    ({"network": {"maskRequestHost": "a\r\nX: y"}}, "control character"),
    ({"autoResume": {"enabled": True}, "autoPauseMemory": False}, "autoPauseMemory"),
    ({"timeout": 86401}, "timeout"),
    ({"metadata": {"k": "v" * 4097}}, "metadata"),
    ({"envVars": {"A=B": ""}}, "holds '='"),
    ({"timeOut": 5}, "did you mean `timeout`"),
])
def test_a_create_that_cannot_be_honoured_says_why(rest, fields, cause):
    answer = rest.request("POST", "/v2/sandboxes", {"templateID": "default", **fields}).json()
    assert answer["code"] == 400 and cause in answer["message"]


def test_a_project_that_is_full_is_told_so_in_the_words_that_harnesses_wait_on(new_project):
    rest = Rest(new_project(None, "--sandboxes", "1"))
    box = rest.create()
    answer = rest.request("POST", "/v2/sandboxes", {"templateID": "default"}).json()
    assert answer["code"] == 429 and "maximum number of concurrent" in answer["message"]
    assert box.call("POST", "/fork", {}).status == 429


def test_what_is_not_served_is_a_400_and_a_missing_template_a_404(rest):
    for method, path in [("GET", "/teams"), ("PUT", "/sandboxes"), ("GET", "/sandboxes/a/b/c")]:
        answer = rest.request(method, path).json()
        assert answer["code"] == 400 and f"does not support {method} {path}" in answer["message"]
    answer = rest.request("POST", "/sandboxes", {"templateID": "missing"}).json()
    assert answer["code"] == 404 and "not found" in answer["message"]


def test_a_timeout_moves_either_way_and_a_connect_only_later(rest):
    box = rest.create(timeout=200)
    assert seconds_left(box) <= 200
    box.call("POST", "/timeout", {"timeout": 86400}).ok()
    assert box.call("POST", "/connect", {"timeout": 100}).status == 200
    assert seconds_left(box) > 80000
    box.call("POST", "/timeout", {"timeout": 100}).ok()
    assert seconds_left(box) <= 100
    box.call("POST", "/refreshes", {"duration": 1000}).ok()
    assert seconds_left(box) > 500


def test_a_deadline_deletes_or_pauses_and_a_pause_can_expire(api, rest):
    killed, paused = rest.create(), rest.create(autoPause=True)
    expiring = rest.create(pausedRetentionSeconds=1)
    for each in (killed, paused):
        each.sh("echo kept >file")
        each.call("POST", "/timeout", {"timeout": 0}).ok()
    expiring.call("POST", "/pause", {}).ok()
    wait_until(lambda: not {killed.id, expiring.id} & {s["name"] for s in api.sandboxes()})
    assert killed.call("GET").status == 404
    gone = killed.envd("GET", "/health")
    assert (gone.status, gone.json()) == (
        502, {"code": 502, "message": "The sandbox was not found", "sandboxId": killed.id})
    assert [s for s in api.snapshots(name=expiring.id) if s["status"] == "created"] == []

    wait_until(lambda: paused.detail()["state"] == "paused")
    assert paused.rpc("Stat", path="file").status == 502
    assert [paused.call("POST", path, {}).status for path in ("/pause", "/fork")] == [409, 409]
    assert paused.call("POST", "/connect", {}).status == 201
    assert paused.read("file").body == b"kept\n"


@pytest.mark.runtime("vm")
def test_a_timeout_that_pauses_keeps_processes_and_their_ids(rest):
    box = rest.create(autoPause=True, autoResume={"enabled": True})
    process = box.start("read line; echo $line >heard")
    box.call("POST", "/timeout", {"timeout": 0}).ok()
    wait_until(lambda: box.detail()["state"] == "paused")
    assert box.detail()["pauseMode"] == "full" and box.envd("GET", "/health").status == 502
    box.rpc("SendInput", process=process, input={"stdin": "YWdhaW4K"}).ok()
    wait_until(lambda: box.read("heard").body == b"again\n")


def test_a_crash_in_a_pause_or_a_later_stop_loses_no_paused_file(new_daemon):
    daemon = new_daemon(pausable=True)
    box = Rest(daemon.api).create()
    box.sh("echo kept >file")
    with daemon.pause("snapshot-before-store") as pause:
        in_background(box.call, "POST", "/pause", {"memory": False})
        pause.wait()
        daemon.kill()
    daemon.start()
    box.call("POST", "/connect", {}).ok()
    assert box.read("file").body == b"kept\n"

    never_paused = Rest(daemon.api).create()
    box.call("POST", "/pause", {}).ok()
    box.call("POST", "/connect", {}).ok()
    daemon.restart()
    assert never_paused.call("GET").status == 404
    box.call("POST", "/connect", {}).ok()
    assert box.read("file").body == b"kept\n"


def test_only_the_latest_pause_is_stored_and_a_named_snapshot_stays(api, rest):
    box = rest.create()
    taken = api.sandbox(box.id).snapshot(keep_running=True)
    pids = set()
    for _ in range(2):
        pids.add(box.start("sleep 600")["pid"])
        box.call("POST", "/pause", {"memory": False}).ok()
        assert box.detail()["pauseMode"] == "filesystem"
        box.call("POST", "/resume", {}).ok()
    kept = [s for s in api.snapshots(name=box.id) if s["status"] == "created"]
    assert len(kept) == 2 and taken["id"] in [s["id"] for s in kept]
    lines = box.call("GET", "/logs").json()["logs"]
    assert [json.loads(each["line"])["message"].split()[2] for each in lines] == [
        "started", "stopped", "started", "stopped", "started"]
    assert len(pids) == 2
    box.call("DELETE").ok()
    left = [s["id"] for s in api.snapshots(name=box.id) if s["status"] == "created"]
    assert left == [taken["id"]]


def test_forks_share_one_snapshot_and_get_tokens_of_their_own(api, rest, box):
    box.sh("echo source >file")
    outcomes = json.loads(box.call("POST", "/fork", {"count": 3, "timeout": 600}).ok().body)
    forks = [Box(rest, outcome["sandbox"]) for outcome in outcomes]
    assert len({each.token for each in (box, *forks)}) == 4
    assert len({api.sandbox(fork.id).session["sourceSnapshotId"] for fork in forks}) == 1
    assert forks[2].sh("cat file; echo $E2B_SANDBOX_ID") == f"source\n{forks[2].id}\n"


def test_a_repeated_key_makes_one_sandbox_and_never_reuses_an_id(daemon, rest):
    def create(key="one-job", timeout=600):
        body = {"templateID": "default", "cpuCount": 1, "memoryMB": 256, "timeout": timeout}
        return rest.request("POST", "/v2/sandboxes", body, {"Idempotency-Key": key}).json()

    for key in map(str, range(30)):
        answers = [each.result() for each in [in_background(create, key) for _ in range(8)]]
        made = create(key)
        assert {a.get("sandboxID", a.get("error_code")) for a in answers} <= {
            made["sandboxID"], "idempotency_in_progress"}
        Box(rest, made).call("DELETE").ok()
    made = create()
    assert create(timeout=601)["error_code"] == "idempotency_request_mismatch"
    Box(rest, made).call("DELETE").ok()
    assert create()["envdAccessToken"] != made["envdAccessToken"]


def test_a_list_filters_and_pages(new_project):
    rest = Rest(new_project())
    many = {f"k{i}": "v" for i in range(6)}
    first, second, third = (rest.create(metadata={**many, "a b": value})
                            for value in ("c&=é", "other", "c&=é"))
    third.call("POST", "/pause", {"memory": False}).ok()
    pairs = {**many, "a b": "c&=é"}
    metadata = "&".join(f"{quote(quote(k))}={quote(quote(v, safe=''))}" for k, v in pairs.items())
    assert rest.ids(metadata=metadata) == [third.id, first.id]
    page = rest.request("GET", "/v2/sandboxes", metadata=metadata, limit=1, order="asc")
    assert rest.ids(metadata=metadata, limit=1, order="asc",
                    nextToken=page.headers["X-Next-Token"]) == [third.id]
    assert rest.ids(state="paused") == [third.id] and rest.ids(template="other") == []
    assert rest.ids(startedAfter=second.detail()["startedAt"], state="running") == [second.id]
    for bad in ({"metadata": "%2500=a"}, {"metadata": "a"}, {"state": "x"}, {"nextToken": "x"},
                {"startedAfter": "yesterday"}):
        assert rest.request("GET", "/v2/sandboxes", **bad).status == 400


@pytest.mark.local_backends
def test_no_token_of_a_sandbox_is_stored_or_logged(daemon, box):
    box.sh("true")
    rows = str(sql(daemon, "SELECT * FROM sandboxes")) + daemon.log()
    assert box.id in rows
    assert box.token not in rows and box.created["trafficAccessToken"] not in rows
