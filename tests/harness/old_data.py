"""The data directories in tests/fixtures, which earlier versions wrote."""

import json
import subprocess
from pathlib import Path

from .api import Api
from .daemon import Daemon
from .places import ROOT
from .sandbox import Sandbox
from .storage import assert_clean, collect
from .usage import report

ARCHIVES = sorted((ROOT / "tests" / "fixtures").glob("data-directory-*.tar.xz"))
assert ARCHIVES


def unpack(archive: Path, data_dir: Path) -> None:
    data_dir.mkdir()
    subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", data_dir], check=True)


def assert_holds(sandbox: Sandbox, files: dict[str, str]) -> None:
    assert {name: sandbox.read(name).decode() for name in files} == files
    assert sandbox.run("/bin/greet").stdout == "hello\n"
    sandbox.stop()


def assert_whole(daemon: Daemon) -> None:
    """The running daemon has everything that the archive's expected.json describes."""
    expected = json.loads((daemon.data_dir / "expected.json").read_text())
    api = Api(lambda: daemon.url, expected["project"])
    assert_clean(daemon)
    collect(daemon)
    activity = api.all_pages("/v1/activity", "activity")
    assert activity[-len(expected["activity"]):] == expected["activity"]
    assert api.get("/v1/project")["limits"]["sandboxes"] == 7
    assert api.sandbox("parent").record["tags"] == {"kind": "fixture"}
    assert api.snapshot(expected["deleted"])["status"] == "deleted"
    assert api.get(expected["command"])["command"]["exitCode"] == 3
    log = api.request("GET", f"{expected['command']}/logs").ok().lines()
    assert "".join(line["data"] for line in log) == "hello\n"

    for snapshot in expected["snapshots"]:
        assert api.snapshot(snapshot["id"])["checksum"] == snapshot["checksum"]
        assert_holds(api.restore(snapshot["id"]), snapshot["files"])
    for name, files in expected["sandboxes"].items():
        assert_holds(api.sandbox(name).resume(), files)
    assert_clean(daemon)
    assert report(api)[0]["storedBytes"] == api.get("/v1/project")["storedBytes"]
    api.close()
