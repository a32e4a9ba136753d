"""envd's processes, on the wire."""

import base64
import struct

import pytest

from harness import in_background, wait_until
from harness.e2b import Rest, Run, encoded, frame
from harness.memory import MIB, memory_growing_less_than

pytestmark = pytest.mark.one_runtime

START, CONNECT, INPUT = (f"/process.Process/{name}" for name in ("Start", "Connect", "StreamInput"))


def test_a_command_gives_its_bytes_and_the_hosts_account_of_its_end(box):
    run = box.run(r"printf '\0\377'; echo wrong >&2; exit 3")
    assert run.events[0]["start"]["pid"] > 4194304
    assert (run.output(), run.output("stderr"), run.error) == (b"\0\xff", b"wrong\n", {})
    assert run.end == {"exitCode": 3, "exited": True, "status": "exit status 3",
                       "error": "exit status 3", "guestReported": ["exitCode"]}


@pytest.mark.parametrize("signal, status, labels", [
    ("SIGNAL_SIGKILL", "signal: killed", []),
    ("SIGNAL_SIGTERM", "signal: terminated", ["exitCode"])])
def test_a_signal_ends_a_process_that_then_can_only_be_followed(box, signal, status, labels):
    with box.starting("exec sleep 600") as frames:
        process = next(frames)["event"]["start"]
        config = {"cmd": "sh", "args": ["-c", "exec sleep 600"], "cwd": "/home/sandbox"}
        assert {**process, "config": config} in box.rpc("List").json()["processes"]
        box.rpc("SendSignal", process=process, signal=signal).ok()
        end = Run(frames).end
    assert (end["exitCode"], end["error"], end["guestReported"]) == (-1, status, labels)
    assert box.rpc("SendSignal", process=process, signal=signal).json()["code"] == "not_found"
    with box.stream(CONNECT, frame({"process": process})) as frames:
        assert Run(frames).events == [{"start": process}, {"end": end}]


def test_a_follower_gets_only_new_output_and_its_timeout_leaves_the_process(box):
    with box.starting("echo old; cat") as frames:
        process = next(frames)["event"]["start"]
        assert "data" in next(frames)["event"]
    selecting = frame({"process": process})
    with box.stream(CONNECT, selecting, {"Connect-Timeout-Ms": "1"}) as frames:
        assert Run(frames).error["code"] == "deadline_exceeded"
    with box.stream(CONNECT, selecting, {"Keepalive-Ping-Interval": "1"}) as frames:
        assert [next(frames)["event"] for _ in range(2)] == [{"start": process}, {"keepalive": {}}]
        box.rpc("SendInput", process=process, input={"stdin": encoded(b"new")}).ok()
        box.rpc("CloseStdin", process=process).ok()
        assert Run(frames).output() == b"new"


def test_a_starts_timeout_kills_even_after_a_hang_up(box):
    limit = {"Connect-Timeout-Ms": "200"}
    process = box.start("sleep 600", headers=limit)
    assert box.run("sleep 600", headers=limit).error["code"] == "deadline_exceeded"
    wait_until(lambda: process["pid"] not in
               [p["pid"] for p in box.rpc("List").json()["processes"]])


def test_a_user_has_its_own_home_and_an_unknown_one_is_refused(box):
    assert box.sh("id -un; echo $HOME; pwd", user="root", config={"cwd": "~"}).split() == [
        "root", "/root", "/root"]
    assert box.sh("pwd", config={"cwd": ".."}) == "/home\n"
    assert box.run("true", user="nobody-here").error["code"] == "unauthenticated"
    assert box.run("true", config={"cwd": "/missing"}).error["code"] == "invalid_argument"


def test_a_sandbox_without_sudo_lends_nobody_roots_rights(api, rest):
    box = rest.create()
    api.sandbox(box.id).update(noSudo=True)
    box.call("POST", "/pause", {"memory": False}).ok()
    box.call("POST", "/connect", {}).ok()
    assert box.sh("id -un") == "sandbox\n"
    assert "without sudo" in box.run("id", user="root").error["message"]
    assert "without sudo" in box.write("/etc/owned", b"").json()["message"]


def test_input_from_many_callers_and_from_a_stream_all_arrives(box):
    with box.starting("wc -c") as frames:
        process = next(frames)["event"]["start"]
        piece = {"stdin": encoded(b"x" * 300_000)}
        for each in [in_background(box.rpc, "SendInput", process=process, input=piece)
                     for _ in range(8)]:
            each.result().ok()
        body = b"".join([frame({"start": {"process": process}}), frame({"keepalive": {}}),
                         frame({"data": {"input": piece}}), frame({"data": {"input": piece}})])
        with box.stream(INPUT, (body[i:i + 70_001] for i in range(0, len(body), 70_001))) as reply:
            assert list(reply) == [{}, {"end of stream": {}}]
        box.rpc("CloseStdin", process=process).ok()
        assert Run(frames).output() == b"3000000\n"


def test_a_terminal_and_its_id_outlive_a_hang_up_and_the_daemon(new_daemon):
    daemon = new_daemon()
    box = Rest(daemon.api).create()
    process = box.start("read line; stty size", pty={"size": {"cols": 90, "rows": 30}})
    daemon.kill()
    daemon.start()
    assert box.rpc("CloseStdin", process=process).json()["code"] == "failed_precondition"
    box.rpc("Update", process=process, pty={"size": {"cols": 100, "rows": 40}}).ok()
    with box.stream(CONNECT, frame({"process": process})) as frames:
        box.rpc("SendInput", process=process, input={"pty": encoded(b"\n")}).ok()
        assert Run(frames).output("pty").endswith(b"40 100\r\n")


def test_a_kill_of_the_sandbox_ends_a_stream_as_unavailable(rest):
    box = rest.create()
    with box.starting("sleep 600") as frames:
        next(frames)
        box.call("DELETE").ok()
        assert Run(frames).error["code"] == "unavailable"


GOOD = frame({"process": {"cmd": "true"}})


@pytest.mark.parametrize("path, body, cause", [
    (START, b"", "exactly one frame"),
    (START, GOOD[:-1], "exactly one frame"),
    (START, GOOD + GOOD, "exactly one frame"),
    (START, b"\x01" + GOOD[1:], "flags 1"),
    (START, struct.pack(">BI", 0, 2**32 - 1), "the limit is"),
    (START, struct.pack(">BI", 0, 2) + b"{]", "malformed JSON"),
    (START, frame([]), "must be an object"),
    (START, frame({"process": {"cmd": "true", "args": [1]}}), "process.args"),
    (INPUT, frame({"data": {}}), "must be `start`"),
    (INPUT, b"\0\0\0", "ends inside a frame"),
    (INPUT, struct.pack(">BI", 0, 2**32 - 1), "the limit is"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_malformed_frame_gets_an_end_frame_that_says_why(box, path, body, cause):
    with box.stream(path, body) as frames:
        error = Run(frames).error
    assert error["code"] == "invalid_argument" and cause in error["message"]


def test_output_streams_in_flat_memory(daemon, box):
    size = 96 * MIB
    with memory_growing_less_than(16 * MIB, daemon.pid), \
            box.starting(f"head -c {size} /dev/zero") as frames:
        assert size == sum(len(base64.b64decode(each.get("event", {}).get("data", {})
                                                .get("stdout", ""))) for each in frames)
