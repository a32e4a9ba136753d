"""The tenant's commands."""

import hashlib
import json
import os
import pty
import signal
import socket
import subprocess

import pytest

from harness import Cli, wait_until

pytestmark = pytest.mark.one_runtime

SMALL = ["--vcpus", "1", "--memory", "256M"]
PIPE = subprocess.PIPE


@pytest.fixture
def name(shared_sandbox):
    return shared_sandbox.name


def test_create_passes_every_setting_on(cli, api):
    done = cli(
        "create", "mine", *SMALL, "--timeout", "10m", "--network", "deny-all", "--ephemeral",
        "--tag", "a=b=c", "-e", "GIVEN=1", "-e", "INHERITED", "-p", "80", env={"INHERITED": "2"},
    )
    sandbox = api.sandbox("mine")
    expected = {"vcpus": 1, "memory": 256, "timeout": 600_000, "persistent": False,
                "tags": {"a": "b=c"}, "networkPolicy": {"mode": "deny-all"}}
    assert {key: sandbox.record[key] for key in expected} == expected
    assert sandbox.sh("echo $GIVEN $INHERITED") == "1 2\n"
    assert done.stdout == "mine\n" and sandbox.envelope["routes"][0]["url"] in done.stderr


def test_snapshot_restore_and_fork(cli):
    cli("create", "work", *SMALL)
    cli("exec", "work", "--", "sh", "-c", "echo one >file")
    snapshot = cli("snapshot", "create", "work").stdout.strip()
    cli("exec", "work", "--", "sh", "-c", "echo two >file")
    assert cli("run", "--snapshot", snapshot, *SMALL, "--", "cat", "file").stdout == "one\n"
    fork = cli.json("fork", "work")["name"]
    assert cli("exec", fork, "--", "cat", "file").stdout == "two\n"

    last = cli.json("snapshot", "create", "work", "--stop", "--expires", "0")
    assert cli.json("show", "work")["status"] == "stopped" and "expiresAt" not in last
    assert last["checksum"] in cli("snapshot", "show", last["id"]).stdout
    assert cli("exec", "work", "--", "cat", "file").stdout == "two\n"

    cli("snapshot", "rm", snapshot)
    assert snapshot not in cli("snapshot", "ls", "work").stdout
    assert snapshot in cli("snapshot", "ls", "work", "--all").stdout


def test_run_removes_its_sandbox_unless_it_has_a_name(cli, api):
    before = api.sandboxes(), api.snapshots()
    cli("run", *SMALL, "--", "false", status=1)
    cli("run", *SMALL, "--", "no-such-program", status=127)
    assert (api.sandboxes(), api.snapshots()) == before

    cli("run", "kept", *SMALL, "--", "touch", "file")
    assert api.sandbox("kept").status() == "stopped"
    assert cli("exec", "kept", "--", "ls").stdout == "file\n"


def test_stop_and_rm_go_on_after_a_failure(cli, api):
    first, second = (api.create(tags={"batch": "7"}).name for _ in range(2))
    other = api.create(tags={"batch": "8"})
    done = cli("stop", first, "missing", second, status=1)
    assert done.stdout.split() == [first, second] and "missing" in done.stderr
    assert [row["status"] for row in cli.json("ls", "--tag", "batch=7")] == ["stopped"] * 2

    assert cli("rm", "--tag", "batch=7").stdout.split() == [second, first]
    assert [row["name"] for row in cli.json("ls", "--tag", "batch")] == [other.name]


def test_lists_follow_every_page(cli, sandbox):
    made = [sandbox.snapshot(keep_running=True)["id"] for _ in range(52)]
    assert [row["id"] for row in cli.json("snapshot", "ls", sandbox.name)] == made[::-1]


def test_tables_cannot_be_steered_by_their_cells(cli, api):
    api.create(name="odd", tags={"note": "雪\x1b[2J\nforged  running\x9b"})
    heading, row = cli("ls", "--tag", "note").stdout.splitlines()
    assert row.isprintable() and "雪" in row
    assert row.index("running") == heading.index("STATUS")


def test_exec_passes_on_words_settings_output_and_status(cli, name):
    script = 'printf "%s|" "$@" $PWD $A $(id -u); echo warning >&2; exit 42'
    done = cli("exec", name, "--sudo", "-w", "/tmp", "-e", "A=b", "--", "sh", "-c", script,
               "-", "two words", "--json", "", status=42)
    assert (done.stdout, done.stderr) == ("two words|--json||/tmp|b|0|", "warning\n")


def test_exec_carries_any_bytes_both_ways(cli, name):
    data = os.urandom(3 << 20)
    process = cli.start("exec", name, "--", "cat", stdin=PIPE, stdout=PIPE)
    assert hashlib.sha256(process.communicate(data)[0]).digest() == hashlib.sha256(data).digest()
    assert process.returncode == 0


def test_exec_ends_with_its_command_whatever_its_input_does(cli, name):
    with cli.start("exec", name, "--", "true", stdin=PIPE) as silent:
        assert silent.wait(120) == 0
    with subprocess.Popen(["yes"], stdout=PIPE) as endless:
        assert cli("exec", name, "--", "head", "-n", "1", stdin=endless.stdout).stdout == "y\n"


def test_exec_ends_the_command_when_its_output_is_closed(cli, shared_sandbox):
    with cli.start("exec", shared_sandbox.name, "--", "yes", stdout=PIPE) as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert process.wait(120) == 128 + signal.SIGPIPE
    wait_until(lambda: shared_sandbox.run("pidof", "yes").exit_code == 1)


def test_ctrl_c_is_passed_on_and_a_second_one_kills(cli, api):
    before = api.sandboxes()
    script = "trap 'echo caught' INT; echo ready; while :; do sleep 600 & wait; done"
    with cli.start("run", *SMALL, "--", "sh", "-c", script, stdout=PIPE) as process:
        for line in (b"ready\n", b"caught\n"):
            assert process.stdout.readline() == line
            process.send_signal(signal.SIGINT)
        assert process.wait(120) == 128 + signal.SIGKILL
    assert api.sandboxes() == before


def test_exec_tells_the_guests_word_from_the_hosts(cli, name):
    record = json.loads(cli("exec", name, "--json", "--", "echo", "hi").stdout)
    assert (record["exitCode"], record["stdout"]) == (0, "hi\n")
    assert record["guestReported"] == ["exitCode", "stdout", "stderr"]
    done = cli("exec", name, "--timeout", "100ms", "--", "sleep", "600", status=137)
    assert "ran out of time" in done.stderr


def test_exec_fails_when_its_sandbox_is_stopped_under_it(cli, sandbox):
    script = "echo ready; sleep 600"
    with cli.start("exec", sandbox.name, "--", "sh", "-c", script, stdout=PIPE, stderr=PIPE) as run:
        run.stdout.readline()
        sandbox.stop()
        assert run.wait(120) in (125, 137) and b"stopped" in run.stderr.read()


def test_cp_takes_a_file_there_and_back(cli, shared_sandbox, tmp_path):
    name, data = shared_sandbox.name, os.urandom(1 << 20)
    source = tmp_path / "雪 ☃.sh"
    source.write_bytes(data)
    source.chmod(0o750)
    for target, path in {"": source.name, "/tmp": f"/tmp/{source.name}", "a/b": "a/b"}.items():
        cli("cp", source, f"{name}:{target}")
        assert shared_sandbox.read(path) == data
    assert shared_sandbox.sh("stat -c '%a %U' a/b") == "750 sandbox\n"

    (tmp_path / "out").mkdir()
    cli("cp", f"{name}:a/b", tmp_path / "out")
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == {"b": data}

    cli("cp", "-", f"{name}:piped", input="through a pipe")
    assert cli("cp", f"{name}:piped", "-").stdout == "through a pipe"


def test_cp_takes_a_tree_with_its_links_as_links(cli, shared_sandbox, tmp_path):
    tree = tmp_path / "tree"
    (tree / "empty").mkdir(parents=True)
    (tree / ("long" * 60)).write_text("long name")
    (tree / "link").symlink_to("/etc/hostname")
    os.mkfifo(tree / "fifo")
    assert "fifo" in cli("cp", tree, f"{shared_sandbox.name}:").stderr
    cli("cp", f"{tree}/", f"{shared_sandbox.name}:renamed")
    for directory in ("tree", "renamed"):
        listing = shared_sandbox.sh(f"cd {directory}; test -d empty; readlink link; cat long*")
        assert listing == "/etc/hostname\nlong name"


def test_a_failed_download_leaves_the_local_file_alone(cli, name, tmp_path):
    (tmp_path / "file").write_text("precious")
    cli("cp", f"{name}:missing", tmp_path / "file", status=1)
    assert "tar -c" in cli("cp", f"{name}:/etc", tmp_path / "file", status=1).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "precious"}


def test_long_work_shows_progress_only_at_a_terminal(new_daemon):
    daemon = new_daemon(pausable=True)
    daemon.cli("create", "slow", *SMALL)
    terminal, its_end = pty.openpty()
    cli = Cli({**daemon.cli.env, "TERM": "xterm"})
    with daemon.pause("snapshot-before-store"):
        process = cli.start("snapshot", "create", "slow", stdout=PIPE, stderr=its_end)
        assert b"Snapshotting" in os.read(terminal, 1000)
    assert process.communicate()[0].startswith(b"snap_")
    os.close(terminal)
    os.close(its_end)
    assert cli("snapshot", "create", "slow").stderr == ""


def test_a_data_directory_alone_reaches_the_default_project(new_daemon, tmp_path):
    data_dir = tmp_path / ("long" * 30) / "data"
    data_dir.parent.mkdir()
    daemon = new_daemon(data_dir=data_dir)
    daemon.cli("create", "local", *SMALL)
    elsewhere = Cli({"FIRSTHAND_URL": "http://127.0.0.1:1"})
    assert [row["name"] for row in elsewhere.json("ls", "--data-dir", data_dir)] == ["local"]
    assert daemon.api.sandboxes() == []


def test_a_proxy_never_sees_a_call_to_loopback(cli):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.setblocking(False)
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        cli("ls", env={"http_proxy": address, "ALL_PROXY": address, "no_proxy": "", "NO_PROXY": ""})
        with pytest.raises(BlockingIOError):
            proxy.accept()


@pytest.mark.parametrize("words, status, advice", [
    ("create --memory 512", 2, "512M"),
    ("create --timeout soon", 2, "--timeout"),
    ("create --vcpus two", 2, "whole number"),
    ("create --tag lonely", 2, "KEY=VALUE"),
    ("create --image a --snapshot b", 2, "not both"),
    ("create --network deny-all --network a.test", 2, "combined"),
    ("create --memroy 1G", 2, "did you mean --memory"),
    ("create --image missing", 1, "image import"),
    ("create --network a.test,10.0.0.0/8", 1, "no network"),
    ("exec box", 2, "-- COMMAND"),
    ("exec box ls", 2, "put -- before"),
    ("exec missing -- true", 125, "firsthand ls"),
    ("exec sessions -- true", 125, "cannot be the name"),
    ("rm", 2, "--tag"),
    ("cp here there", 2, "NAME:PATH"),
    ("cp /no/such/file box:", 1, "No such file"),
    ("snapshot show box", 1, "snapshot ls"),
    ("snapshot verify snap_0", 1, "snapshot ls"),
    ("snapshot export snap_0 -", 2, "regular file"),
    ("ls --token wrong", 1, "FIRSTHAND_TOKEN"),
    ("ls --url localhost", 2, "http://"),
    ("ls --data-dir /no/such/directory", 1, "firsthand serve"),
])
def test_errors_say_what_to_do_next(cli, words, status, advice):
    done = cli(*words.split(), status=status)
    assert advice in done.stderr and done.stdout == ""


def test_every_command_has_help():
    listing = Cli()("--help").stdout.splitlines()
    commands = [line.split("  ")[1] for line in listing if line.startswith("  ")]
    assert {"exec", "snapshot create"} <= set(commands)
    for command in commands:
        assert f"Usage: firsthand {command} " in Cli()(*command.split(), "--help").stdout
