"""Vercel's `sandbox` command, unchanged, under the preload."""

import re

import pytest

PROGRAM = ["--import", "firsthand-sdk/register", "node_modules/sandbox/bin/sandbox.mjs"]
SUM = "echo sum=$((6 * 7)); exit\n"


@pytest.fixture
def vercel(node):
    return lambda *words, **options: node(*PROGRAM, *words, **options)


@pytest.fixture
def terminal(node):
    return lambda *words, **options: node.at_terminal(*PROGRAM, *words, prompt="$ sh", **options)


def everything(done):
    return done.stdout + done.stderr


def test_a_sandbox_from_creation_to_removal(vercel, node, tmp_path):
    created = vercel("create", "--name", "work", "--tag", "team=a", "-p", "3000", "-e", "A=b")
    assert node.api.sandbox("work").envelope["routes"][0]["url"] in everything(created)

    (tmp_path / "in").write_text("payload\n")
    vercel("cp", tmp_path / "in", "work:/tmp/in")
    script = "cat /tmp/in >/tmp/out; echo $A $PWD $(id -u); exit 3"
    done = vercel("exec", "--sudo", "-w", "/tmp", "work", "--", "sh", "-c", script, status=3)
    assert done.stdout == "b /tmp 0\n"

    snapshot = re.search(r"snap_\w+", everything(vercel("snapshot", "--stop", "work")))[0]
    vercel("fork", "work", "--name", "copy")
    assert node.api.sandbox("copy").session["sourceSnapshotId"] == snapshot
    vercel("cp", "copy:/tmp/out", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "payload\n"

    vercel("stop", "copy")
    assert node.api.sandbox("copy").status() == "stopped"
    vercel("rm", "work", "copy")
    assert node.api.sandboxes() == []


def test_interactive_commands_get_a_terminal(terminal, node):
    name = node.api.create().name
    script = "read word; test -t 0 && echo got-$word; exit 5"
    words = ["exec", "-i", name, "--", "sh", "-c", script]
    assert "got-hello" in terminal(*words, typed="hello\n", status=5)
    assert "sum=42" in terminal("connect", name, typed=SUM)


@pytest.mark.one_runtime
def test_one_step_commands_make_their_own_sandbox(vercel, terminal, node):
    assert vercel("run", "--rm", "--", "echo", "hello").stdout.endswith("hello\n")
    assert node.api.sandboxes() == []
    vercel("run", "--name", "kept", "--stop", "--", "touch", "file")
    vercel("run", "--name", "kept", "--", "test", "-e", "file")
    assert "sum=42" in terminal("sh", typed=SUM)


@pytest.mark.one_runtime
def test_lists_show_what_exists(vercel, node):
    sandbox = node.api.create(name="listed", tags={"team": "a"})
    first, second = sandbox.snapshot(keep_running=True)["id"], sandbox.snapshot()["id"]
    assert "listed" in vercel("ls", "--all", "--tag", "team=a").stdout
    assert sandbox.session_id in vercel("sessions", "ls", "--all", "listed").stdout
    assert first in vercel("snapshots", "get", first).stdout
    for words in (["ls"], ["tree", "listed"]):
        assert {first, second} <= set(re.findall(r"snap_\w+", vercel("snapshots", *words).stdout))
    vercel("snapshots", "rm", first)
    assert node.api.snapshot(first)["status"] == "deleted"


@pytest.mark.one_runtime
def test_settings_can_be_changed(vercel, node):
    sandbox = node.api.create()
    earlier = sandbox.snapshot(keep_running=True)["id"]
    sandbox.snapshot(keep_running=True)
    for setting, *values in [
        ("vcpus", "2"), ("timeout", "40m"), ("persistent", "false"), ("region", "fra1"),
        ("snapshot-expiration", "7d"), ("keep-last-snapshots", "3"),
        ("keep-last-snapshots-for", "2d"), ("delete-evicted-snapshots", "false"),
        ("current-snapshot", earlier), ("ports", "-p", "8080"), ("tags", "--tag", "a=b"),
        ("network-policy", "--mode", "deny-all"), ("failover-regions", "none"), ("mounts",),
        ("network-id", "none"),
    ]:
        vercel("config", setting, sandbox.name, *values)

    day = 24 * 3600 * 1000
    expected = {
        "vcpus": 2, "timeout": 40 * 60 * 1000, "persistent": False, "region": "fra1",
        "snapshotExpiration": 7 * day, "currentSnapshotId": earlier, "tags": {"a": "b"},
        "keepLastSnapshots": {"count": 3, "expiration": 2 * day, "deleteEvicted": False},
    }
    assert {key: sandbox.refresh().record[key] for key in expected} == expected
    assert "8080" in vercel("config", "list", sandbox.name).stdout


def test_drives_can_be_made_mounted_listed_and_deleted(vercel, node):
    size = str(1 << 30)
    assert "1 GiB" in everything(vercel("drives", "get-or-create", "cli-work", "--max-size", size))
    vercel("create", "--name", "writer", "--mount", "cli-work:/data")
    vercel("exec", "writer", "--", "sh", "-c", "echo hello > /data/file")
    listed = vercel("drives", "ls", "--name-prefix", "cli-").stdout
    assert "cli-work" in listed and "writer" in listed
    assert "attached" in everything(vercel("drives", "rm", "cli-work", status=1))

    vercel("stop", "writer")
    vercel("config", "mounts", "writer", "--mount", "cli-work:/ref:snapshot")
    assert "cli-work:/ref:snapshot" in vercel("config", "list", "writer").stdout
    assert vercel("exec", "writer", "--", "cat", "/ref/file").stdout == "hello\n"
    vercel("drives", "rm", "cli-work")
    assert node.api.get("/v1/drives", namePrefix="cli-")["drives"] == []
