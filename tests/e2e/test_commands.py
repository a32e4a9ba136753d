"""Commands: their environment, output, input, signals and records."""

import base64
import hashlib
import json
import os

import pytest

from harness import NO_TAKEOVER, Result, in_background, wait_until
from harness.commands import await_end, await_output, kill, logs_of, path_of, send_input, text_of
from harness.memory import MIB, memory_growing_less_than


@pytest.fixture
def box(shared_sandbox):
    return shared_sandbox


def test_a_waited_command_streams_its_start_its_output_and_its_end(box):
    body = {"command": "sh", "args": ["-c", "echo out; echo err >/dev/stderr; exit 3"]}
    response = box.client.request(
        "POST", f"{box.session_path}/cmd", body, query={"wait": True, "logs": True}
    ).ok()
    lines = response.lines()
    first, last = lines[0]["command"], lines[-1]["command"]
    assert response.headers["Content-Type"] == "application/x-ndjson"
    assert (text_of(lines), text_of(lines, "stderr")) == ("out\n", "err\n")
    assert first == {
        "id": last["id"], "name": "sh", "args": body["args"], "cwd": "/home/sandbox",
        "sessionId": box.session_id, "startedAt": last["startedAt"], "exitCode": None,
        "guestReported": ["exitCode"],
    }
    assert last == {**first, "exitCode": 3, "durationMs": last["durationMs"]}


def test_environment_user_and_directory(api):
    sandbox = api.create(env={"A": "sandbox", "B": "sandbox"})
    show = 'echo "$(id -un) $HOME $USER ${SUDO_USER:--} $PWD $A $B"'
    assert sandbox.sh(f"mkdir sub; {show}", env={"B": "own"}).split() == [
        "sandbox", "/home/sandbox", "sandbox", "-", "/home/sandbox", "sandbox", "own"]
    assert sandbox.sh(show, sudo=True, cwd="sub").split() == [
        "root", "/root", "root", "sandbox", "/home/sandbox/sub", "sandbox", "sandbox"]
    assert sandbox.run("printf", "[%s]", "$A", "", "a b", "雪").stdout == "[$A][][a b][雪]"
    assert sandbox.sh("ls /proc/self/fd").split() == ["0", "1", "2", "3"]

    sandbox.sh("echo extra:x:77:sandbox >>/etc/group", sudo=True)
    assert sandbox.sh("id -G") == "1000 77\n"
    sandbox.sh("rm /etc/passwd", sudo=True)
    assert sandbox.sh("id -u") == "1000\n"


def test_output_that_looks_like_control_messages_is_only_output(box):
    record = box.refresh().record
    exit_frames = "".join(f"\\{stream:03o}\\0\\0\\0\\7\\1\\0\\0\\0\\0" for stream in range(1, 100))
    forged = '"}\n{"command":{"exitCode":0}}\n{"stream":"error","data":{}}\n::set-env A=1\n'
    result = box.run("sh", "-c", 'printf "$0"; printf %s "$1"; exit 5', exit_frames, forged)
    assert result.exit_code == 5
    assert result.stdout == exit_frames.encode().decode("unicode_escape") + forged
    assert box.sh('echo "${A:-unset}"') == "unset\n"
    assert box.refresh().record == record


def test_characters_survive_being_split(box):
    box.write("snow", "雪" * 70_000)
    script = r'say() { for b in 360 237 231 202; do printf "\\$b"; sleep .05; done; cat snow; }'
    result = box.run("sh", "-c", f"{script}; say >&2 & say; wait")
    assert result.stdout == result.stderr == "🙂" + "雪" * 70_000


def test_every_byte_value_is_valid_text_or_exact_base64(box):
    box.write("bytes", bytes(range(256)))
    result = box.run("cat", "bytes")
    assert result.stdout == bytes(range(128)).decode() + "\ufffd" * 128
    lines = logs_of(box, result.command, outputEncoding="base64")
    assert b"".join(base64.b64decode(line["data"]) for line in lines) == bytes(range(256))


@pytest.mark.one_runtime
def test_a_slow_reader_gets_everything_and_holds_up_nothing(box, daemon):
    box.write("ones", b"\1" * MIB)
    body = {"command": "cat", "args": ["ones"] * 64, "wait": True, "logs": True}
    with memory_growing_less_than(32 * MIB, daemon.pid):
        with box.client.stream("POST", f"{box.session_path}/cmd", body) as response:
            command = json.loads(response.readline())["command"]
            assert await_end(box, command)["exitCode"] == 0
            assert box.sh("echo other") == "other\n"
            ones = sum(json.loads(line).get("data", "").count("\1")
                       for line in response if line.strip())
    assert ones == 64 * MIB


@pytest.mark.one_runtime
def test_output_past_the_limit_is_cut_and_says_so(sandbox):
    command = sandbox.start("sh", "-c", "dd if=/dev/zero bs=1M count=260 2>/dev/null; exit 4")
    record = await_end(sandbox, command)
    assert (record["exitCode"], record["outputTruncated"]) == (4, True)
    size, last = 0, b""
    query = {"outputEncoding": "base64"}
    with sandbox.client.stream("GET", f"{path_of(sandbox, command)}/logs", query=query) as response:
        for last in filter(bytes.strip, response):
            if last.startswith(b'{"stream":"stdout"'):
                size += (len(last) - len('{"stream":"stdout","data":""}\n')) // 4 * 3
                size -= last[-6:].count(b"=")
    assert size == 256 * MIB
    assert b"limited to 256 MiB" in base64.b64decode(json.loads(last)["data"])


def test_a_command_ends_although_its_background_child_goes_on(box):
    ticker = "while echo tick && echo tock >&2; do echo >>ticks; head -c 99999 /dev/zero; done"
    result = box.run("sh", "-c", f"touch ticks; (until [ -e go ]; do sleep .1; done; {ticker}) &"
                                 "echo $! >ticker; echo up")
    assert (result.exit_code, result.stdout) == (0, "up\n")
    box.sh("touch go; until [ $(wc -l <ticks) -gt 10 ]; do sleep .1; done; kill $(cat ticker)",
           timeout=100_000)
    assert text_of(logs_of(box, result.command)) == "up\n"


def test_without_stdin_a_reader_sees_its_end_at_once(box):
    assert box.run("cat").exit_code == 0
    command = box.start("sleep", "600")
    assert send_input(box, command, b"x").code == "command_stdin_unavailable"
    kill(box, command, 9)


def test_input_reaches_a_slow_reader_exactly(box):
    data = os.urandom(3 * MIB)
    command = box.start("sh", "-c", "sleep .3; md5sum", attachStdin=True)
    assert send_input(box, command).json()["bytesWritten"] == 0
    for offset in range(0, len(data), MIB // 2):
        reply = send_input(box, command, data[offset:offset + MIB // 2], offset=offset).ok()
        assert reply.json()["bytesWritten"] == offset + MIB // 2
    send_input(box, command, offset=len(data), close=True).ok()
    assert text_of(logs_of(box, command)).split()[0] == hashlib.md5(data).hexdigest()


def test_repeated_input_is_dropped_by_its_offset(box):
    command = box.start("cat", attachStdin=True)
    for offset, data, total in [(0, b"abc", 3), (0, b"abc", 3), (1, b"bcde", 5), (2, b"c", 5)]:
        assert send_input(box, command, data, offset=offset).json()["bytesWritten"] == total
    assert "offset" in send_input(box, command, b"z", offset=6).message
    assert "base64" in box.client.request(
        "POST", f"{path_of(box, command)}/stdin", {"data": "?"}).message
    send_input(box, command, b"f", close=True).ok()
    assert text_of(logs_of(box, command)) == "abcdef"


def test_input_that_is_not_read_times_out_and_can_be_taken_up_again(box):
    data = bytes(MIB)
    command = box.start("sh", "-c", "until [ -e read ]; do sleep .1; done; wc -c", attachStdin=True)
    stalled = send_input(box, command, data, offset=0, timeout=100)
    written = stalled.json()["error"]["bytesWritten"]
    assert stalled.status == 504 and 0 < written < MIB
    box.write("read", "")
    send_input(box, command, data[written:], offset=written, close=True).ok()
    assert int(text_of(logs_of(box, command))) == MIB


def test_a_command_that_exits_early_refuses_the_rest_of_its_input(box):
    for script in ("exit 0", "exec <&-; sleep 600"):
        command = box.start("sh", "-c", script, attachStdin=True)
        refusal = send_input(box, command, bytes(MIB))
        assert (refusal.status, refusal.code) == (400, "command_stdin_unavailable")
        kill(box, command, 9)
    assert box.sh("echo alive") == "alive\n"


def test_a_kill_ends_the_process_group_and_a_stop_ends_the_rest(sandbox, daemon):
    marker = f"86{os.getpid()}"
    listens = "netstat -ltn | grep -q :8123"
    command = sandbox.start("sh", "-c", f"httpd -f -p 8123 & setsid sleep {marker} & "
                            f"until {listens}; do sleep .05; done; echo ready; wait")
    assert await_output(sandbox, command) == "ready\n"
    kill(sandbox, command, 15)
    record = await_end(sandbox, command)
    assert (record["exitCode"], record["terminatedBy"]) == (143, "kill")
    wait_until(lambda: sandbox.run("sh", "-c", listens).exit_code == 1, "the port to be free")
    assert marker in sandbox.sh("ps")
    assert kill(sandbox, command, 9) == record

    before = daemon.descendants()
    sandbox.stop()
    ours = [pid for pid, words in before.items() if marker in words]
    assert len(ours) == (daemon.runtime == "container")
    assert not set(ours) & set(daemon.descendants())
    assert marker not in sandbox.resume().sh("ps")


def test_only_a_signal_from_the_host_is_recorded_as_a_kill(box):
    assert "terminatedBy" not in box.run("sh", "-c", "kill -9 $$").command
    command = box.start("sh", "-c", "trap 'exit 7' TERM; echo ready; sleep 600 & wait")
    await_output(box, command)
    kill(box, command, 15)
    record = await_end(box, command)
    assert record["exitCode"] == 7 and "terminatedBy" not in record


def test_a_timeout_kills_the_command(box):
    record = box.run("sh", "-c", "trap '' TERM; sleep 600", timeout=200).command
    assert (record["exitCode"], record["terminatedBy"]) == (137, "timeout")
    assert record["durationMs"] >= 200 and record["guestReported"] == []


def test_a_command_outlives_its_connection_and_runs_once(box):
    script = "echo run >>runs; echo a; until [ -e end ]; do sleep .1; done; echo b; exit 3"
    body = {"command": "sh", "args": ["-c", script], "wait": True, "logs": True}
    with box.client.stream("POST", f"{box.session_path}/cmd", body) as response:
        command = json.loads(response.readline())["command"]
    followers = [in_background(logs_of, box, command) for _ in range(3)]
    box.write("end", "")
    assert await_end(box, command)["exitCode"] == 3
    replay = logs_of(box, command)
    assert text_of(replay) == "a\nb\n"
    assert [follower.result() for follower in followers] == [replay] * 3
    assert box.read("runs") == b"run\n"


def test_many_commands_run_at_once_without_mixing(box):
    calls = [in_background(box.run, "sh", "-c", f"seq {n} 2000; exit {n}") for n in range(20)]
    for n, call in enumerate(calls):
        assert call.result().stdout.split() == [str(i) for i in range(n, 2001)]
        assert call.result().exit_code == n


def test_a_stop_ends_a_followed_command_explicitly(sandbox):
    body = {"command": "sleep", "args": ["600"], "wait": True, "logs": True}
    with sandbox.client.stream("POST", f"{sandbox.session_path}/cmd", body) as response:
        response.readline()
        sandbox.stop()
        result = Result.from_stream([json.loads(line) for line in response if line.strip()])
    assert (result.exit_code, result.command["terminatedBy"]) == (137, "stop")
    assert sandbox.client.request("POST", f"{sandbox.session_path}/cmd", body).status == 410


@pytest.mark.one_runtime
def test_commands_that_race_a_stop_get_a_status_on_which_clients_resume(sandbox):
    def run_until_refused():
        path = f"{sandbox.session_path}/cmd"
        while (reply := sandbox.client.request("POST", path, {"command": "true"})).status == 200:
            pass
        return reply.status

    for _ in range(3):
        runners = [in_background(run_until_refused) for _ in range(8)]
        sandbox.run("true")
        sandbox.stop()
        assert {runner.result() for runner in runners} <= {410, 422}
        sandbox.resume()


@pytest.mark.one_runtime
def test_commands_stay_readable_after_the_daemon_has_died(new_daemon):
    daemon = new_daemon(flags=NO_TAKEOVER)
    sandbox = daemon.api.create()
    ended = sandbox.run("sh", "-c", "echo kept; exit 2").command
    running = sandbox.start("sh", "-c", "echo partial; sleep 600")
    await_output(sandbox, running)
    daemon.kill()
    daemon.start()

    assert await_end(sandbox, ended) == ended
    assert text_of(logs_of(sandbox, ended)) == "kept\n"
    output, error = logs_of(sandbox, running)
    assert (output["data"], error["data"]["code"]) == ("partial\n", "guest_unavailable")
    assert sandbox.client.request("GET", path_of(sandbox, running)).code == "guest_unavailable"
    listed = sandbox.client.get(f"{sandbox.session_path}/cmd")["commands"]
    assert listed == [ended, {**running, "lost": True}]


@pytest.mark.one_runtime
def test_bad_requests_name_their_cause_and_start_nothing(sandbox):
    path = f"{sandbox.session_path}/cmd"
    for body, code, words in [
        ({}, "bad_request", "`command` is required"),
        ({"command": "true", "args": [1]}, "bad_request", "`args`"),
        ({"command": "true", "env": {"A=B": ""}}, "bad_request", "`env`"),
        ({"command": "true", "timeout": -1}, "bad_request", "`timeout`"),
        ({"command": "true", "logs": True}, "bad_request", "`wait`"),
        ({"command": "true", "sudoo": True}, "bad_request", "`sudo`"),
        ({"command": "true", "outputEncoding": "hex"}, "bad_request", "`outputEncoding`"),
        ({"command": "tr\0ue"}, "bad_request", "NUL"),
        ({"command": "true", "cwd": "nowhere"}, "bad_request", "/home/sandbox/nowhere: No such"),
        ({"command": "true", "args": ["", "x" * 131072]}, "bad_request", "`args[1]` has 131072"),
        ({"command": "true", "env": {"BIG": "x" * 131068}}, "bad_request", '"BIG" has 131072'),
        ({"command": "/etc/passwd"}, "bad_request", "Permission denied"),
        ({"command": "absent", "wait": True}, "executable_not_found", "absent"),
    ]:
        response = sandbox.client.request("POST", path, body)
        assert (response.status, response.code) == (400, code) and words in response.message
    assert sandbox.client.get(path)["commands"] == []

    command = sandbox.start("true")
    for signal in (0, 65, "TERM"):
        refusal = sandbox.client.request("POST", f"{path}/{command['id']}/kill", {"signal": signal})
        assert refusal.status == 400 and "`signal`" in refusal.message
    for unknown in ("cmd_" + "0" * 32, "x", "%2e%2e"):
        assert sandbox.client.request("GET", f"{path}/{unknown}").status == 404


@pytest.mark.one_runtime
def test_a_string_may_be_as_long_as_linux_allows_and_a_longer_one_is_named(box):
    longest = box.run("sh", "-c", "echo ${#0} ${#A}", "x" * 131071, env={"A": "x" * 131069})
    assert longest.stdout == "131071 131069\n"
    for fields, name in [({"args": ["x" * 200_000]}, "`args[0]`"),
                         ({"env": {"BIG": "x" * 200_000}}, '"BIG"')]:
        refusal = box.client.request("POST", "/v1/runs", {"command": "true", **fields})
        assert refusal.status == 400 and name in refusal.message and "131071" in refusal.message


@pytest.mark.one_runtime
def test_a_command_is_unknown_to_other_sessions_and_projects(box, sandbox, new_project):
    command = box.run("echo", "secret").command
    stranger = new_project()
    for method, tail in [("GET", ""), ("GET", "/logs"), ("POST", "/kill"), ("POST", "/stdin")]:
        assert stranger.request(method, path_of(box, command) + tail).status == 404
        assert sandbox.client.request(method, path_of(sandbox, command) + tail).status == 404
    for route in ("GET cmd", "GET telemetry", "POST cmd", "POST fs/read", "POST fs/write",
                  "POST fs/mkdir", "POST interactive"):
        method, tail = route.split()
        assert stranger.request(method, f"{box.session_path}/{tail}").status == 404


def test_programs_publish_telemetry_that_their_tenant_reads(sandbox, cli):
    sandbox.sh("exec >/dev/telemetry; echo tests.passed 16; echo tests.passed=17; echo share 0.5;"
               "echo phase linking now; echo old 1; echo old; printf 'long %0300d\\n' 0")
    reply = sandbox.client.get(f"{sandbox.session_path}/telemetry")
    assert reply == {
        "telemetry": {"tests.passed": 17, "share": 0.5, "phase": "linking now", "long": "0" * 128},
        "guestReported": ["telemetry"],
    }
    assert cli.json("telemetry", sandbox.name) == reply
    assert "17 (guest-reported)" in cli("telemetry", sandbox.name).stdout

    sandbox.sh("seq 100 | sed 's/.*/n& &/' >/dev/telemetry")
    assert len(sandbox.client.get(f"{sandbox.session_path}/telemetry")["telemetry"]) == 64
