"""The commands that watch and change a fleet: ls, top, ps, logs, update, events and usage."""

import contextlib
import copy
import csv
import fcntl
import io
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios

import pytest

from harness import Daemon, wait_until

pytestmark = pytest.mark.one_runtime

PIPE = subprocess.PIPE
ESCAPES = "\033[31mred\033]0;title\007"
ENTER, LEAVE, HOME = "\033[?1049h", "\033[?25h\033[?1049l", "\033[H"
UNTIL_GO = "until [ -e go ]; do sleep 0.05; done; rm go"


@pytest.fixture(scope="module")
def host(runtime):
    """A daemon of this module's own, since it is reloaded, and its whole fleet is listed."""
    with Daemon(runtime) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def fleet(host):
    """By age: box-2 idles, box-10 holds memory, box-9 has stopped, and box-11 may spin."""
    boxes = {name: host.api.create(name=name, tags={"team": team}) for name, team in
             (("box-2", "a"), ("box-10", ESCAPES), ("box-9", "b"), ("box-11", "a"))}
    boxes["box-10"].sh("head -c 100000000 /dev/zero >/dev/shm/held")
    boxes["box-9"].stop()
    return boxes


@pytest.fixture
def cli(host, fleet):
    return host.cli_for(host.api)


def table(text):
    heading, *rows = (re.split(r"  +", line.strip()) for line in text.splitlines())
    return [dict(zip(heading, row, strict=True)) for row in rows]


def column(text, heading):
    return [row[heading] for row in table(text)]


@contextlib.contextmanager
def running(cli, *words, **options):
    process = cli.start(*words, **{"stdout": PIPE, "stderr": PIPE, "bufsize": 0, **options})
    with process:
        try:
            yield process
        finally:
            process.kill()


def next_line(stream):
    wait_until(lambda: select.select([stream], [], [], 0.1)[0], "a line")
    return stream.readline().decode()


class Terminal:
    """A pseudo-terminal, and all that has been written to it."""

    def __init__(self, columns=200, rows=24):
        self.ours, self.theirs = pty.openpty()
        self.written = b""
        self.resize(columns, rows)

    def resize(self, columns, rows):
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.theirs)

    def text(self):
        while select.select([self.ours], [], [], 0.02)[0]:
            self.written += os.read(self.ours, 1 << 16)
        return self.written.decode().replace("\r", "")

    def lines(self):
        """Those of the latest frame."""
        return self.text().rpartition(HOME)[2].replace("\033[K", "").split("\n")

    @contextlib.contextmanager
    def showing(self, cli, *words, controlling=True, **options):
        # A process group with no parent in its session cannot be suspended.
        place = {"process_group": 0} if not controlling else {
            "start_new_session": True,
            "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
        try:
            with running(cli, *words, stdin=self.theirs, stdout=self.theirs, **place,
                         **options) as process:
                yield process
        finally:
            os.close(self.ours)
            os.close(self.theirs)


def on_terminal(cli, *words):
    terminal = Terminal()
    with terminal.showing(cli, *words) as process:
        wait_until(lambda: terminal.text() is None or process.poll() is not None, "its end")
        assert process.returncode == 0, process.stderr.read()
        return terminal.text()


def test_a_pipe_gets_the_released_list_and_a_terminal_a_natural_order(cli):
    piped = cli("ls").stdout
    assert list(table(piped)[0]) == [
        "NAME", "STATUS", "IMAGE", "VCPUS", "MEMORY (MIB)", "CREATED", "TAGS"]
    newest_first = ["box-11", "box-9", "box-10", "box-2"]
    assert column(piped, "NAME") == newest_first
    assert [row["name"] for row in json.loads(on_terminal(cli, "ls", "--json"))] == newest_first

    shown = on_terminal(cli, "ls")
    natural = ["box-2", "box-9", "box-10", "box-11"]
    assert column(shown, "NAME") == column(cli("ls", "--sort", "name").stdout, "NAME") == natural
    assert "CPU TIME" in shown and "red" in shown and "\033" not in shown
    assert column(on_terminal(cli, "ls", "--sort", "created"), "NAME") == newest_first


def test_ls_filters_by_status(cli):
    assert column(cli("ls", "--status", "stopped").stdout, "NAME") == ["box-9"]
    assert column(cli("ls", "--status", "running", "--tag", "team=a").stdout, "NAME") == [
        "box-11", "box-2"]


def test_a_detached_command_is_listed_and_its_output_read(cli, fleet):
    script = f"printf 'out\\377'; echo err >&2; {UNTIL_GO}; echo more; exit 3"
    command = cli("exec", "box-2", "--detach", "--", "sh", "-c", script, ESCAPES).stdout.strip()
    row = table(cli("ps", "box-2").stdout)[-1]
    assert (row["ID"], row["STATE"], row["EXIT CODE"]) == (command, "running", "-")
    assert row["COMMAND"].startswith("sh -c 'printf") and row["COMMAND"].endswith("...")

    with running(cli, "logs", "box-2", "-f") as follower:
        assert next_line(follower.stderr) == "err\n"
        follower.send_signal(signal.SIGINT)
        assert follower.wait(60) == -signal.SIGINT
    so_far = cli("logs", "box-2")
    assert so_far.stdout == "out\udcff" and so_far.stderr.startswith("err\n")
    assert "still running" in so_far.stderr

    fleet["box-2"].sh("touch go")
    whole = cli("logs", "box-2", command[:12], "-f")
    assert (whole.stdout, whole.stderr) == ("out\udcffmore\n", "err\n")
    record = cli.json("logs", "box-2", command[4:12])
    assert (record["exitCode"], record["stderr"]) == (3, "err\n")
    assert "stderr" in record["guestReported"]
    row = table(cli("ps", "box-2").stdout)[-2]
    assert (row["STATE"], row["EXIT CODE"]) == ("exited", "3 (guest-reported)")
    assert "more than one" in cli("logs", "box-2", "cmd_", status=1).stderr


def test_ps_and_logs_read_a_stopped_sandbox_and_leave_it_stopped(cli, fleet):
    assert "no commands" in cli("logs", "box-9", status=1).stderr
    cli("exec", "box-9", "--", "echo", ESCAPES)
    cli("exec", "box-9", "--timeout", "50ms", "--", "sleep", "1000", status=137)
    cli("stop", "box-9")
    listed = cli("ps", "box-9").stdout
    assert column(listed, "STATE") == ["exited", "timed out"]
    assert column(listed, "EXIT CODE") == ["0 (guest-reported)", "137"]
    assert "red" in listed and "\033" not in listed
    assert cli("logs", "box-9", cli.json("ps", "box-9")[0]["id"]).stdout == ESCAPES + "\n"
    assert "ran out of time" in cli("logs", "box-9").stderr
    assert "not running" in cli("extend", "box-9", "1m", status=1).stderr
    assert fleet["box-9"].status() == "stopped"


@pytest.mark.runtime("container")  # a microVM's own kernel kills, which the host does not see
def test_a_kill_for_memory_is_named_with_the_size_and_the_remedy(cli):
    hog = ["dd", "if=/dev/zero", "of=/dev/null", "bs=400M", "count=1"]
    said = cli("exec", "box-2", "--", *hog, status=137).stderr
    assert "256 MiB" in said and "guest reports that the command was killed" in said
    assert "firsthand update box-2 --memory 512M" in said
    assert cli("logs", "box-2", "-f").stderr == said
    row = table(cli("ps", "box-2").stdout)[-1]
    assert (row["STATE"], row["OOM KILLS"]) == ("killed for memory (guest-reported)", "1")

    for clean in ([], ["--input", "/dev/null"]):
        said = cli("run", *clean, "--memory", "128M", "--", "sh", "-c", '"$@"; true', "-", *hog)
        assert "128 MiB" in said.stderr and "kill 1 process while" in said.stderr
        assert "firsthand: --memory 256M" in said.stderr


def test_update_changes_what_is_named_and_keeps_the_rest(cli, host):
    host.api.post("/v2/sandboxes/drives/data", {})
    box = host.api.create(name="web", tags={"a": "1", "b": "2"}, ports=[80, 81, 82],
                          privatePorts=[81], env={"OLD": "1"}, noSudo=True,
                          keepLastSnapshots={"count": 5, "deleteEvicted": False})
    try:
        before = {route["port"]: route for route in box.envelope["routes"]}
        done = cli("update", "web", "--vcpus", "2", "--tag", "c=3", "--remove-tag", "a", "--sudo",
                   "--private-port", "83", "--remove-port", "82", "--keep-snapshots", "2",
                   "--snapshots-expire", "1d", "--timeout", "1h", "--mount", "data:/data")
        assert done.stdout == "web\n" and "--vcpus, --timeout, --mount, --sudo will" in done.stderr
        expected = {"vcpus": 2, "memory": 256, "tags": {"b": "2", "c": "3"}, "noSudo": False,
                    "keepLastSnapshots": {"count": 2, "deleteEvicted": False},
                    "snapshotExpiration": 86_400_000, "timeout": 3_600_000}
        assert {key: box.refresh().record[key] for key in expected} == expected
        after = {route["port"]: route for route in box.envelope["routes"]}
        assert after.pop(83)["token"] in done.stderr and after == {80: before[80], 81: before[81]}

        ends = box.record["expiresAt"]
        assert cli.json("extend", "web", "10m")["expiresAt"] == ends + 600_000
        assert box.refresh().record["expiresAt"] == ends + 600_000

        refused = cli("update", "web", "--tag", "d=4", "--remove-tag", "a", status=1)
        assert 'no tag "a"' in refused.stderr
        assert list(box.record["mounts"]) == ["/data"]
        record = cli.json("update", "web", "--remove-mount", "/data", "--keep-snapshots", "0",
                          "--replace-env", "-e", "NEW=2", "--vcpus", "1", "--network", "deny-all",
                          "--start", "touch started", "--ready", "test -e started")
        assert record["tags"] == expected["tags"]
        assert not {"mounts", "keepLastSnapshots"} & record.keys()
        wait_until(lambda: "session.network-policy" in cli("activity").stdout, "the live change")
        box.stop()
        assert box.resume().sh("echo $OLD:$NEW; ls") == ":2\nstarted\n"
    finally:
        box.delete()


@pytest.fixture(scope="module")
def measured(host, fleet):
    """The host has measured box-11 while it spun, and box-10 with its memory."""
    spinner = fleet["box-11"].start("sh", "-c", "while :; do :; done")

    def is_first():
        rows = host.cli_for(host.api).json("top")
        return rows[0]["sandbox"] == "box-11" and rows[0]["usage"]["cpuPercent"] > 0

    wait_until(is_first, "a measurement")
    yield
    host.api.post(f"{fleet['box-11'].session_path}/cmd/{spinner['id']}/kill", {"signal": 9})


def test_the_sandbox_that_spins_is_found(cli, measured):
    done = cli("top")
    rows = table(done.stdout)
    assert list(rows[0]) == ["NAME", "CPU %", "CPU TIME", "MEMORY", "OOM KILLS", "DISK",
                             "NET IN", "NET OUT"]
    assert len(rows) == 3 and rows[0]["NAME"] == "box-11" and int(rows[0]["CPU %"]) > 0
    assert "3 running, measured by the host" in done.stderr
    first = table(on_terminal(cli, "top", "--once", "--sort", "memory"))[0]
    assert first["NAME"] == "box-10" and first["MEMORY"].endswith(" MiB / 256.0 MiB")

    listed = {row["name"]: row for row in cli.json("ls", "--sort", "cpu")}
    times = [row["cpuMs"] for row in listed.values()]
    assert times == sorted(times, reverse=True)
    assert 0 < listed["box-11"]["cpuMs"] <= cli.json("show", "box-11")["cpuMs"]
    assert listed["box-9"]["cpuMs"] == listed["box-9"]["totalActiveCpuDurationMs"] > 0
    assert re.search(r"(?m)^cpu time +[1-9]", cli("show", "box-11").stdout)


def test_top_redraws_a_terminal_to_fit(cli, measured):
    terminal = Terminal()
    found = terminal.modes()
    with terminal.showing(cli, "top") as top:
        wait_until(lambda: len(terminal.lines()) == 24, "a frame")
        lines = terminal.lines()
        assert "measured by the host" in lines[0] and "NET OUT" in lines[2]
        assert lines[3].startswith("box-11") and terminal.modes() != found
        os.write(terminal.ours, b"m")
        wait_until(lambda: "\n".join(terminal.lines()[3:]).startswith("box-10"), "the new order")

        terminal.resize(30, 6)
        wait_until(lambda: terminal.lines()[5:] == ["and 1 more"], "a smaller frame")
        assert max(map(len, terminal.lines())) == 30 and terminal.lines()[2].endswith("CPU TIME")
        os.write(terminal.ours, b"q")
        assert top.wait(60) == 0
        assert terminal.text().endswith(LEAVE) and terminal.modes() == found


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_top_gives_the_terminal_back_when_it_is_suspended_or_ended(cli, ending):
    terminal = Terminal()
    found = terminal.modes()
    with terminal.showing(cli, "top", controlling=False) as top:
        wait_until(lambda: "NAME" in terminal.text(), "a frame")
        top.send_signal(signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(top.pid, os.WUNTRACED)[1])
        assert terminal.text().endswith(LEAVE) and terminal.modes() == found
        top.send_signal(signal.SIGCONT)
        wait_until(lambda: "NAME" in terminal.text().rpartition(LEAVE + ENTER)[2] and
                   terminal.text().count(ENTER) == 2, "a new frame")
        top.send_signal(ending)
        assert top.wait(60) == -ending
        assert terminal.text().endswith(LEAVE) and terminal.modes() == found


def test_a_shell_can_kill_a_suspended_top(cli):
    script = 'set -m; "$0" top; kill %1; while kill -0 %1 2>/dev/null; do jobs; sleep 0.05; done'
    shell = copy.copy(cli)
    shell.program = "bash"
    terminal = Terminal()
    found = terminal.modes()
    with terminal.showing(shell, "-c", script, cli.program, stderr=terminal.theirs) as bash:
        wait_until(lambda: "NAME" in terminal.text(), "a frame")
        os.write(terminal.ours, b"\x1a")  # Ctrl-Z
        wait_until(lambda: terminal.text() and bash.poll() is not None, "the job's end")
        assert "Stopped" in terminal.text() and terminal.modes() == found


def test_top_gives_the_terminal_back_when_its_token_is_revoked(cli, host):
    token = host.cli.json("token", "create", "tests", "--read-only")
    terminal = Terminal()
    found = terminal.modes()
    with terminal.showing(cli, "top", "--token", token["token"]) as top:
        wait_until(lambda: "NAME" in terminal.text(), "a frame")
        host.cli("token", "revoke", token["id"])
        assert top.wait(60) == 1 and b"token" in top.stderr.read()
        assert terminal.text().endswith(LEAVE) and terminal.modes() == found


def test_usage_shows_the_metering_only_when_asked(cli):
    assert "QUOTA" in cli("usage").stdout
    for job in ("a", "a", ESCAPES):
        cli("run", "--vcpus", "1", "--memory", "256M", "--tag", f"job={job}", "--", "true")
    words = ["usage", "--from", "2020-01-01", "--by-tag", "job"]
    shown = cli(*words).stdout
    row = next(row for row in table(shown) if row["TAG"] == "a")
    assert (row["FROM"], row["SESSIONS"]) == ("2020-01-01T00:00Z", "2")
    assert "red" in shown and "\033" not in shown
    assert table(cli("usage", "--from", "2020-01-01", "--to", "2020-01-02").stdout) == []
    daily = cli.json("usage", "--interval", "day")["rows"]
    assert daily and all(row["to"] - row["from"] <= 86_400_000 for row in daily)

    exported = csv.DictReader(io.StringIO(cli(*words, "--csv").stdout))
    assert ESCAPES in [row["tag"] for row in exported]
    shown = on_terminal(cli, *words, "--csv")
    assert "red" in shown and "\033" not in shown


def test_the_operator_is_told_of_other_projects_and_can_look_into_them(cli, host, measured):
    def looks():
        marker = len(cli.json("activity", "--limit", "1000"))
        host.cli("project", "set", "tests", "--sandboxes", "50")
        wait_until(lambda: len(cli.json("activity", "--limit", "1000")) > marker, "the log")
        return [entry["action"] for entry in cli.json("activity", "--limit", "1000")
                if entry["actor"] == "operator" and entry["action"].startswith("sandbox")]

    plain = host.cli("ls")
    assert table(plain.stdout) == [] and "4 sandboxes; add --all-projects" in plain.stderr
    assert "--all-projects" in host.cli("top").stderr
    assert cli("ls").stderr == "" and looks() == []

    everything = host.cli("ls", "--all-projects", "--sort", "name")
    assert column(everything.stdout, "NAME") == ["box-2", "box-9", "box-10", "box-11"]
    assert set(column(everything.stdout, "PROJECT")) == {"tests"} and everything.stderr == ""
    assert column(host.cli("ls", "--project", "tests", "--status", "stopped").stdout, "NAME") == [
        "box-9"]
    assert host.cli.json("show", "--project", "tests", "box-11")["cpuMs"] > 0
    assert column(host.cli("top", "--all-projects").stdout, "PROJECT") == ["tests"] * 3
    assert len(host.cli.json("top", "--project", "tests")) == 3
    assert "tests" in column(host.cli("usage", "--all-projects").stdout, "PROJECT")
    for command in ("ls", "top", "usage"):
        assert table(host.cli(command, "--project", "default").stdout) == []
        assert "nobody" in host.cli(command, "--project", "nobody", status=1).stderr


def test_logs_and_events_go_through_a_reload_with_no_loss_or_repeat(cli, host, fleet):
    last = json.loads(cli("events", "--json").stdout.splitlines()[-1])["id"]
    cli("exec", "box-2", "-d", "--", "sh", "-c", f"echo one; {UNTIL_GO}; echo two")
    with (running(cli, "logs", "box-2", "-f") as logs,
          running(cli, "events", "-f", "--json", "--after", str(last)) as events):
        cli("update", "box-2", "--tag", "round=1")
        seen = [next_line(events.stdout)]
        assert next_line(logs.stdout) == "one\n"
        events.send_signal(signal.SIGSTOP)  # so that the next events come while it is away
        host.reload()
        cli("update", "box-10", "--tag", "round=2")
        cli("update", "box-2", "--remove-tag", "round")
        events.send_signal(signal.SIGCONT)
        fleet["box-2"].sh("touch go")
        assert logs.communicate(timeout=60) == (b"two\n", b"") and logs.returncode == 0
        seen += [next_line(events.stdout), next_line(events.stdout)]
    assert "".join(seen) == cli("events", "--json", "--after", str(last)).stdout
    assert [json.loads(line)["sandbox"] for line in seen] == ["box-2", "box-10", "box-2"]

    lines = [line.split() for line in cli("events", "box-10").stdout.splitlines()]
    assert [words[3:5] for words in lines] == [
        [kind, "box-10"] for kind in ("sandbox.created", "session.running", "sandbox.updated")]


def test_a_follower_that_has_seen_no_event_misses_none_in_a_reload(cli, host):
    with running(cli, "events", "-f", "--json") as events:
        # The reply's head is all that it ever reads from a socket before the reload.
        wait_until(lambda: has_reply(events.pid), "the reply")
        events.send_signal(signal.SIGSTOP)
        host.reload()
        cli("update", "box-11", "--tag", "round=3")
        events.send_signal(signal.SIGCONT)
        assert json.loads(next_line(events.stdout))["sandbox"] == "box-11"


def has_reply(pid):
    sockets = subprocess.check_output(["ss", "-Htnpi", "--oneline"], text=True).splitlines()
    return any(f"pid={pid}," in line and "bytes_received:" in line for line in sockets)


@pytest.mark.parametrize("line, status, cause", [
    ("ls --status asleep", 2, "running|stopping|stopped"),
    ("ls --sort size", 2, '--sort takes created|name|cpu, not "size"'),
    ("ls --project a --all-projects", 2, "not both"),
    ("ls --project=", 2, "a project's name"),
    ("top --all-projects --token abc", 2, "no --url or --token"),
    ("top --sort mem", 2, "cpu|memory"),
    ("ps missing", 1, "firsthand ls"),
    ("logs box-2 xyz", 1, 'starts with "xyz"'),
    ("logs box-2 cmd_" + "0" * 32, 1, "firsthand ps box-2"),
    ("exec box-2 --detach -- no-such-program", 127, "no-such-program"),
    ("update box-2", 2, "name a setting"),
    ("update box-2 -e A=1", 2, "--replace-env"),
    ("update box-2 --sudo --no-sudo", 2, "not both"),
    ("update box-2 --remove-port 80", 1, "does not expose port 80"),
    ("update box-2 --remove-port http", 2, "a port's number"),
    ("update box-2 --secret key", 2, "give --network too"),
    ("extend box-2 soon", 2, "soon"),
    ("extend box-2 0", 2, "more than 0"),
    ("extend box-2 2d", 1, "24 hours"),
    ("events --after x", 2, "an event's id"),
    ("events a/b", 1, "name of a sandbox"),
    ("usage --from yesterday", 1, "`from`"),
    ("usage --interval week", 2, "minute|hour|day"),
    ("usage --csv --json", 2, "not both"),
])
def test_bad_input_gets_its_cause(cli, line, status, cause):
    done = cli(*line.split(), status=status)
    assert cause in done.stderr and done.stdout == ""
