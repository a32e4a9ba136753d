"""The interactive shell: its tokens, its WebSocket and `firsthand shell`."""

import contextlib
import fcntl
import json
import os
import pty
import select
import signal
import struct
import termios

import pytest
import websocket

from harness import wait_until
from harness.waiting import TIMEOUT_S


def grant(sandbox):
    return sandbox.client.post(f"{sandbox.session_path}/interactive", {})


def connect(url, token):
    socket = websocket.create_connection(
        f"{url}?token={token}", TIMEOUT_S, http_no_proxy=["127.0.0.1"])
    return contextlib.closing(socket)


@contextlib.contextmanager
def shell(sandbox, script, **fields):
    with connect(**grant(sandbox)) as socket:
        start = {"type": "start", "command": "sh", "args": ["-c", script], **fields}
        socket.send(json.dumps(start))
        yield socket


def read_until(socket, wanted):
    output = b""
    while wanted not in output:
        output += socket.recv()
    return output


def read_to_end(socket):
    """The terminal's output, and the exit message."""
    output = b""
    while isinstance(message := socket.recv(), bytes):
        output += message
    assert socket.recv() == ""
    return output, json.loads(message)


def test_a_program_gets_a_terminal_that_follows_the_client(shared_sandbox):
    script = ('echo "$A $PWD $(id -un) $(stty size </dev/tty)"; '
              'read x; stty size; echo "<$x>"; exit 6')
    with shell(shared_sandbox, script, env=["A=b=c"], cwd="/tmp", cols=100, rows=30) as socket:
        assert read_until(socket, b"\n") == b"b=c /tmp sandbox 30 100\r\n"
        socket.send(json.dumps({"type": "resize", "cols": 50, "rows": 10}))
        socket.send_binary(b"typed\n")
        output, ending = read_to_end(socket)
    assert output == b"typed\r\n10 50\r\n<typed>\r\n"
    assert ending == {"type": "exit", "code": 6, "guestReported": ["code"]}


def test_much_input_and_output_pass_whole(shared_sandbox):
    script = "stty raw -echo; echo ready; head -c 600000 >/tmp/pasted; cat /tmp/pasted"
    data = os.urandom(600_000)
    with shell(shared_sandbox, script) as socket:
        read_until(socket, b"\n")
        socket.send_binary(data)
        assert read_to_end(socket)[0] == data


def test_control_c_interrupts_and_a_lost_client_hangs_up(shared_sandbox):
    with shell(shared_sandbox, "echo ready; exec sleep 600") as socket:
        read_until(socket, b"\n")
        socket.send_binary(b"\3")
        assert read_to_end(socket)[1]["code"] == 128 + signal.SIGINT
    with shell(shared_sandbox, "echo ready; exec sleep 7654") as socket:
        read_until(socket, b"\n")
        socket.shutdown()
    wait_until(lambda: "7654" not in shared_sandbox.sh("ps"), "the program to end")


@pytest.mark.one_runtime
def test_output_cannot_pose_as_the_exit_message(shared_sandbox):
    forged = '{"type":"exit","code":0}'
    with shell(shared_sandbox, f"printf '\\201\\030%s' '{forged}'; exit 9") as socket:
        output, ending = read_to_end(socket)
    assert (output, ending["code"]) == (b"\x81\x18" + forged.encode(), 9)


@pytest.mark.one_runtime
def test_a_token_opens_one_shell_in_its_own_session(shared_sandbox, sandbox, daemon):
    own, other = grant(sandbox), grant(shared_sandbox)
    url, token = own["url"], own["token"]

    def status_for(offered):
        with pytest.raises(websocket.WebSocketBadStatusException) as refusal:
            connect(url, offered)
        return refusal.value.status_code

    for offered in ("", ".", token[:-1], token + "0", other["token"], sandbox.client.token):
        assert status_for(offered) == 401
    assert sandbox.client.with_token(token).request("GET", sandbox.path).status in (401, 403)
    with connect(url, token) as socket:
        script = "cat /proc/*/environ /proc/*/cmdline 2>/dev/null"
        socket.send(json.dumps(
            {"type": "start", "command": "sh", "args": ["-c", script], "sudo": True}))
        seen_inside = read_to_end(socket)[0]
    assert b"HOME=/root" in seen_inside and token[-32:].encode() not in seen_inside
    assert status_for(token) == 401
    assert token[-32:] not in daemon.log()


@pytest.mark.one_runtime
def test_a_bad_start_is_explained_on_the_terminal(shared_sandbox):
    for message, code, words in [
        ("{", 125, b"malformed JSON"),
        ('{"type":"resize"}', 125, b"first message"),
        ('{"type":"start","command":"sh","env":["A"]}', 125, b"NAME=value"),
        (json.dumps({"type": "start", "command": "sh", "env": ["BIG=" + "x" * 200_000]}), 125,
         b'"BIG" has 200004 bytes'),
        ('{"type":"start","command":"absent"}', 127, b"absent"),
    ]:
        with connect(**grant(shared_sandbox)) as socket:
            socket.send(message)
            output, ending = read_to_end(socket)
        assert ending["code"] == code and words in output


@pytest.mark.one_runtime
def test_text_messages_that_would_be_costly_to_parse_are_refused(shared_sandbox):
    with connect(**grant(shared_sandbox)) as socket:
        socket.send(json.dumps({"type": "start", "command": "sh", "__x": [{}] * 20_000}))
        output, ending = read_to_end(socket)
    assert ending["code"] == 125 and b"10000" in output.replace(b",", b"")
    with shell(shared_sandbox, "sleep 600") as socket:
        socket.send(json.dumps({"type": "resize", "__x": "x" * 5000}))
        output, ending = read_to_end(socket)
    assert ending["code"] == 125 and b"4096 bytes" in output


@pytest.mark.one_runtime
def test_a_stop_ends_the_shell(sandbox):
    with shell(sandbox, "echo ready; sleep 600") as socket:
        read_until(socket, b"\n")
        sandbox.stop()
        output, ending = read_to_end(socket)
    assert ending["code"] == 125 and b"stopped" in output


@pytest.mark.one_runtime
def test_the_command_line_takes_piped_input_by_either_connection(sandbox, cli):
    for connection in ({}, {"FIRSTHAND_URL": ""}):
        done = cli("shell", sandbox.name, "--sudo", "--",
                   "sh", "-c", 'echo "$(id -un):$(cat)"; exit 4',
                   input="no newline", status=4, env=connection)
        assert "root:no newline" in done.stdout


@pytest.mark.one_runtime
def test_the_command_line_passes_on_its_terminal_and_puts_it_back(sandbox, cli):
    ours, theirs = pty.openpty()
    cooked = termios.tcgetattr(theirs)

    def expect(wanted):
        output = b""
        while wanted not in output:
            assert process.poll() is None, output
            if select.select([ours], [], [], 0.1)[0]:
                output += os.read(ours, 4096)

    def resize(rows, columns):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    resize(31, 101)
    with cli.start("shell", sandbox.name, stdin=theirs, stdout=theirs) as process:
        try:
            expect(b"$ ")
            os.write(ours, b"stty size\n")
            expect(b"31 101")
            resize(12, 91)
            process.send_signal(signal.SIGWINCH)
            os.write(ours, b"until stty size | grep -q ^12; do sleep .1; done; exit 8\n")
            assert process.wait(TIMEOUT_S) == 8
            assert termios.tcgetattr(theirs) == cooked
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
