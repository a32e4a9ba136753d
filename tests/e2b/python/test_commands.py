import pytest
from e2b import (AuthenticationException, CommandExitException, InvalidArgumentException,
                 NotFoundException, PtySize, SandboxException, TimeoutException)

from support import IS_ASYNC, sh, until


def stream_to(target, pid, pieces):
    if not IS_ASYNC:
        return target.stream_input(pid, iter(pieces))
    handle = target.stream_input(pid)
    for piece in pieces:
        handle.send(piece)
    handle.close()


def pids(box):
    return [process.pid for process in box.commands.list()]


def test_a_command_runs_as_the_user_with_the_sandboxs_variables_and_its_own(box):
    report = 'echo "$(id -un) $HOME $PWD $SHARED $E2B_SANDBOX $E2B_SANDBOX_ID"'
    assert sh(box, report) == f"user /home/user /home/user by all true {box.sandbox_id}\n"
    assert sh(box, report, user="root", cwd="/tmp", envs={"SHARED": "own"}) == (
        f"root /root /tmp own true {box.sandbox_id}\n")
    assert sh(box, "echo $0; sudo id -u", shell=["/bin/sh", "-c"]) == "/bin/sh\n0\n"
    with pytest.raises(AuthenticationException):
        sh(box, "true", user="nobody-at-all")
    with pytest.raises(InvalidArgumentException):
        sh(box, "true", cwd="/missing")


def test_output_is_streamed_whole_and_a_failure_raises(box):
    out, err = [], []
    with pytest.raises(CommandExitException) as raised:
        box.commands.run("yes é | head -n 100000; echo bad >&2; exit 3", on_stdout=out.append,
                         on_stderr=err.append)
    failure = raised.value
    assert (failure.exit_code, failure.error, failure.stderr) == (3, "exit status 3", "bad\n")
    assert failure.stdout == "".join(out) == "é\n" * 100000 and "".join(err) == "bad\n"


def test_a_timeout_ends_the_command(box):
    with pytest.raises(TimeoutException):
        box.commands.run("exec sleep 1001", timeout=1)
    until(lambda: sh(box, "pgrep -fx 'sleep 1001' || true") == "")


def test_a_background_command_is_listed_and_can_be_killed(box):
    first, second = (box.commands.run("sleep 1000", background=True, envs={"N": n}, cwd="/tmp")
                     for n in "12")
    [listed] = [one for one in box.commands.list() if one.pid == first.pid]
    # Unlike E2B, the host keeps no command's variables.
    assert (listed.cmd, listed.args[-1], listed.envs, listed.cwd) == (
        "/bin/bash", "sleep 1000", {}, "/tmp")
    assert first.kill() and box.commands.kill(second.pid)
    for handle in (first, second):
        with pytest.raises(CommandExitException) as raised:
            handle.wait()
        assert (raised.value.exit_code, raised.value.error) == (-1, "signal: killed")
    assert not {first.pid, second.pid} & set(pids(box))
    assert not box.commands.kill(first.pid)
    with pytest.raises(NotFoundException):
        box.commands.connect(999_999)


def test_input_reaches_a_command_in_order_even_after_a_disconnect(box):
    started = box.commands.run("cat", background=True, stdin=True)
    started.disconnect()
    handle = box.commands.connect(started.pid)
    handle.send_stdin("a")
    box.commands.send_stdin(handle.pid, b"b")
    stream_to(box.commands, handle.pid, ["c", b"d" * 200_000])
    handle.close_stdin()
    assert handle.wait().stdout == "abc" + "d" * 200_000

    counter = box.commands.run("wc -c", background=True, stdin=True)
    box.commands.close_stdin(counter.pid)
    assert counter.wait().stdout == "0\n"


def test_a_command_has_no_input_unless_it_asks(box):
    handle = box.commands.run("cat; touch /tmp/read-all; sleep 1000", background=True)
    until(lambda: box.files.exists("/tmp/read-all"))
    with pytest.raises(SandboxException):
        handle.send_stdin("late")
    handle.kill()


def test_a_terminal_takes_keys_and_sizes_and_can_be_joined_again(box):
    shown = []
    early, late = ({"on_data": shown.append}, {}) if IS_ASYNC else ({}, {"on_pty": shown.append})
    first = box.pty.create(PtySize(rows=24, cols=80), cwd="/tmp", envs={"WORD": "hi"}, **early)
    box.pty.send_stdin(first.pid, b"stty size >size.new; mv size.new size\n")
    until(lambda: box.files.exists("/tmp/size"))
    assert box.files.read("/tmp/size") == "24 80\n"
    first.disconnect()

    second = box.pty.connect(first.pid, **early)
    box.pty.resize(second.pid, PtySize(rows=30, cols=100))
    stream_to(box.pty, second.pid, [b"echo $WORD $(stty size)", b"; exit\n"])
    assert second.wait(**late).exit_code == 0
    assert b"hi 30 100\r\n" in b"".join(shown)

    third = box.pty.create(PtySize(rows=24, cols=80), **early)
    assert box.pty.kill(third.pid)
    with pytest.raises(CommandExitException):
        third.wait()
    assert not box.pty.kill(third.pid)
