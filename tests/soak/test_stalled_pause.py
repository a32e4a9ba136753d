"""A guest cannot use the pause at its timeout to run on."""

import pytest

from harness import wait_until
from harness.e2b import Rest
from harness.stand_ins import build_with


@pytest.mark.runtime("vm")
def test_a_guest_that_stalls_its_pause_is_killed_on_time_and_keeps_its_files(new_daemon, tmp_path):
    daemon = new_daemon(build=build_with({"firsthand-agent": "misreporting-agent"}, tmp_path),
                        env={"FIRSTHAND_GUEST_PATIENCE": "10m"})
    box = Rest(daemon.api).create(autoPause=True)
    box.sh("echo kept >file; sync")
    box.run("", config={"cmd": "misreport", "args": ["silence", "-"]})
    box.start("true")
    box.call("POST", "/timeout", {"timeout": 0}).ok()
    wait_until(lambda: box.detail()["state"] == "paused")
    session = daemon.api.sessions(name=box.id)[0]
    assert session["duration"] - session["timeout"] < 60_000
    box.call("POST", "/connect", {"memory": False}).ok()
    assert box.read("file").body == b"kept\n"
