"""Data directories that earlier versions wrote still open whole. See tests/fixtures."""

import json
import subprocess

import pytest
from harness import ROOT, Api, Daemon
from harness.storage import assert_clean, collect

ARCHIVES = sorted((ROOT / "tests" / "fixtures").glob("data-directory-*.tar.xz"))
assert ARCHIVES


def assert_holds(sandbox, files):
    assert {name: sandbox.read(name).decode() for name in files} == files
    assert sandbox.run("/bin/greet").stdout == "hello\n"
    sandbox.stop()


@pytest.mark.one_runtime
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
@pytest.mark.local_backends
def test_an_old_data_directory_opens_whole(runtime, archive):
    daemon = Daemon(runtime, local=True, busybox=False)
    daemon.data_dir.mkdir()
    subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", daemon.data_dir], check=True)
    expected = json.loads((daemon.data_dir / "expected.json").read_text())

    with daemon:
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
        api.close()
