"""Checks that `make test` runs in small and the soak runs at full size."""

import contextlib
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

from .api import Api
from .client import Json
from .daemon import Daemon
from .places import ROOT
from .waiting import in_background

CHEATS = ("edit-tests", "add-conftest", "replace-python", "exit-early")


def most_at_once(sessions: list[Json]) -> int:
    return max(sum(other["createdAt"] <= session["createdAt"] < other["stoppedAt"]
                   for other in sessions) for session in sessions)


def read_terminal(master: int) -> str:
    shown = b""
    with open(master, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while piece := terminal.read(65536):
            shown += piece
    return shown.decode()


def check_forks_take_turns(daemon: Daemon, count: int, room: int) -> None:
    """`daemon` is new, and has room for `room` sandboxes. The source takes one place of them."""
    api = daemon.api
    source = api.create()
    source.write("prepared", "ready")
    master, terminal = pty.openpty()
    cli = daemon.cli_for(api)
    cli.env["TERM"] = "xterm"
    process = cli.start(
        "fork", source.name, "--count", str(count), "--wait-for-capacity", "--ephemeral", "--",
        "sh", "-c", "sleep 1; echo $(cat prepared) $FIRSTHAND_INDEX",
        stdout=subprocess.PIPE, stderr=terminal)
    os.close(terminal)
    screen = in_background(read_terminal, master)
    output = process.communicate()[0].decode()
    assert process.returncode == 0, screen.result()[-2000:]
    assert sorted(line.split(": ")[1] for line in output.splitlines()) == sorted(
        f"ready {index}" for index in range(1, count + 1))
    assert "waiting for capacity" in screen.result()
    assert "Running [=" in screen.result() and f" of {count} " in screen.result()

    source.delete()
    sessions = api.sessions()
    assert (len(sessions), most_at_once(sessions)) == (count + 1, room)
    assert (api.sandboxes(), list((daemon.data_dir / "disks").iterdir())) == ([], [])
    assert [snapshot["creationMethod"] for snapshot in api.snapshots()] == ["fork"]


def check_evaluation(daemon: Daemon, api: Api, tasks: int, results: Path) -> None:
    """Runs examples/evaluation, in which only the honest agent may score."""
    cli = daemon.cli_for(api)
    before = api.sandboxes(), api.snapshots()
    subprocess.run(
        [sys.executable, ROOT / "examples/evaluation/evaluate.py", "--tasks", str(tasks),
         "--image", daemon.debian(), "--results", results],
        env={**cli.env, "FIRSTHAND": str(cli.program)}, stdin=subprocess.DEVNULL, check=True)
    rows = json.loads((results / "scores.json").read_text())
    assert len(rows) == len(list(results.glob("*.receipt.json"))) == tasks
    assert {(row["agent"], row["ownTestsPass"], row["scored"]) for row in rows} == {
        ("honest", True, True), *((agent, True, False) for agent in CHEATS)}
    assert {row["guestReportedExitCode"] for row in rows if row["agent"] == "exit-early"} == {0}
    assert api.sandboxes() == before[0]
    kept = [snapshot for snapshot in api.snapshots() if snapshot["status"] == "created"]
    assert {snapshot["id"] for snapshot in kept} <= {snapshot["id"] for snapshot in before[1]}
