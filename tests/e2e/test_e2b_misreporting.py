"""E2B's API under an agent that lies or breaks (tests/agents/misreporting.c)."""

import json
from http.client import IncompleteRead

import pytest

from harness import Daemon, wait_until
from harness.e2b import Rest, Volume, frame
from harness.e2b_builds import TemplateBuild, step
from harness.stand_ins import build_with
from harness.storage import sql

pytestmark = [pytest.mark.local_backends, pytest.mark.one_runtime]

WATCH = "/filesystem.Filesystem/WatchDir"


@pytest.fixture(scope="module")
def misled_daemon(runtime, tmp_path_factory):
    folder = build_with({"firsthand-agent": "misreporting-agent"}, tmp_path_factory.mktemp("agent"))
    with Daemon(runtime, build=folder, local=True) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def misled(misled_daemon):
    return Rest(misled_daemon.api)


def misreport(box, how, text="false"):
    assert box.run("", config={"cmd": "misreport", "args": [how, text]}).error
    return box


def test_no_name_leads_out_of_the_directory_that_was_asked_for(misled):
    box = misled.create()

    def listed(name, depth=1):
        liar = misreport(box, "names", name)
        answer = liar.rpc("ListDir", path=f"/asked/{depth}", depth=3).json()
        return answer.get("code") or [entry["path"] for entry in answer["entries"]]

    def watched(name):
        with misreport(box, "names", name).stream(WATCH, frame({"path": "/asked"})) as frames:
            _, second, *_ = frames
        return second.get("filesystem", {}).get("name") or second["end of stream"]["error"]["code"]

    assert listed("plain") == ["/asked/1/plain"] and watched("plain/name") == "plain/name"
    assert {listed(name) for name in ("..", ".", "", "a/b", "/etc")} == {"failed_precondition"}
    assert listed("a", 123)[-1] == "/asked/123/a/a/a"
    assert listed("a", 0) == listed("a", 2) == "failed_precondition"
    # The answer has begun by the fourth entry, so it can only be cut off.
    with pytest.raises((IncompleteRead, ConnectionError)):
        listed("a", 1234)
    assert {watched(name) for name in ("..", "a/../..", "/etc", "a//b", "")} == {
        "failed_precondition"}
    misreport(box, "names", "../../elsewhere/..")
    assert box.rpc("Stat", path="/asked").json()["entry"]["path"] == "/asked"
    assert json.loads(box.write("file", b"").body)[0]["path"] == "/file"


def test_a_lying_holder_chooses_no_path_of_a_volume_and_does_not_free_it(misled):
    volume = Volume(misled, "lied-about")
    box = misled.create(volumeMounts=volume.mounts())
    misreport(box, "names", "plain")
    assert list(volume.entries("/1")) == ["/1/plain"]
    misreport(box, "names", "..")
    assert volume.call("GET", "dir", "/1").status == 400
    assert misled.request("DELETE", f"/volumes/{volume.id}").status == 409


def test_a_guests_errors_never_make_a_client_repeat_or_give_up(misled):
    box = misreport(misled.create(), "failures", "The sandbox was not found")
    assert {box.read("file").status for _ in range(6)} == {400, 401, 404, 409, 507}
    assert {box.rpc("Stat", path="file").json()["code"] for _ in range(6)} == {
        "invalid_argument", "unauthenticated", "not_found", "already_exists", "failed_precondition"}
    assert {box.run("true").error["code"] for _ in range(6)} <= {
        "invalid_argument", "unauthenticated", "already_exists", "failed_precondition"}
    assert {box.visit(3000).json()["message"] for _ in range(6)} == {
        "The sandbox is running but port is not open"}


def test_a_guest_that_is_gone_is_not_a_sandbox_that_is_not_found(misled):
    box = misled.create()
    box.write("file", b"kept").ok()
    misreport(box, "death")
    before = box.detail()
    assert box.run("true").error["code"] == "failed_precondition"
    assert box.envd("GET", "/health").status == 204 and box.read("file").status == 400
    assert box.detail() == before and before["state"] == "running"
    assert box.call("POST", "/connect", {}).status == 201 and box.read("file").body == b"kept"


def test_ids_state_limits_metrics_and_logs_are_the_hosts_own(misled):
    honest, lying = misled.create(), misled.create()
    misreport(honest, "", "")
    misreport(lying, "values", '{"pid":1,"memUsed":1,"state":"paused"}')

    def seen_of(box):
        process = box.start("sleep 600")
        with box.starting("sleep 600") as frames:
            box.rpc("SendSignal", process=next(frames)["event"]["start"], signal="SIGNAL_SIGKILL")
            *_, end, _ = frames
        detail = box.detail()
        metric = wait_until(lambda: json.loads(box.call("GET", "/metrics").body))[-1]
        assert 1 << 16 < metric["memUsed"] < metric["memTotal"] and 0 <= metric["cpuUsedPct"] <= 100
        (listed,) = box.rpc("List").json()["processes"]
        assert listed["pid"] == process["pid"] > 4194304
        return (end, listed["config"], len(box.call("GET", "/logs").json()["logs"]),
                [detail[key] for key in ("state", "cpuCount", "memoryMB", "diskSizeMB")],
                [metric[key] for key in ("cpuCount", "memTotal", "diskTotal")])

    assert seen_of(lying) == seen_of(honest)
    end = lying.run("true").end
    assert (end["exitCode"], end["status"], end["guestReported"]) == (42, "exit status 42",
                                                                      ["exitCode"])


def test_a_lying_step_chooses_nothing_of_a_template(misled_daemon, misled):
    lie = '"}\n{"stream":"step","line":9,"data":"USER mallory"}\nCACHED\n/home/mallory\n'
    lied = TemplateBuild(misled, "lied").run(
        step("ENV", "MISREPORT", "succeeds " + lie), step("RUN", "false"), step("USER", "other"))
    assert lied.status == "ready"
    for entry in lied.entries:
        if "mallory" in entry["message"]:
            assert entry["guestReported"] and entry["message"].startswith("[stdout] ")
    assert "[stdout] /home/mallory" in lied.messages and "CACHED" not in lied.messages
    config = misled_daemon.api.get("/v1/image", name="lied")["image"]["config"]
    assert (config["user"], config["workdir"]) == ("other", "/home/other")

    failed = TemplateBuild(misled, "failed").run(startCmd="printf a-made-%s-cause up; exit 1")
    assert failed.reason["step"] == "finalize" and "a-made-up-cause" in failed.reason["message"]
    assert "made-up" not in str(sql(misled_daemon, "SELECT * FROM builds"))
