"""What the tests use to steer a daemon is not in the programs that are installed."""

import os
import re
from pathlib import Path

import pytest
from harness.places import BUILD, ROOT

pytestmark = pytest.mark.one_runtime


def test_pause_points_and_test_settings_are_only_in_the_hooked_daemon():
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))
    hooks = re.findall(r'pause_point\("(.*?)"\)', sources)
    assert hooks
    hooked = (BUILD / "firsthand-hooked").read_bytes()
    released = b"".join((BUILD / name).read_bytes() for name in ("firsthand", "firsthand-disk"))
    for hook in [*hooks, "firsthand_pause_hook", "FIRSTHAND_TEST_", "LD_PRELOAD="]:
        assert hook.encode() in hooked, hook
        assert hook.encode() not in released, hook


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may read a disk server's environment")
def test_the_release_passes_no_hook_on_to_a_disk_server(new_daemon):
    daemon = new_daemon(prefix=["env", "LD_PRELOAD=", "FIRSTHAND_TEST_ANYTHING=1"])
    daemon.api.create()
    (server,) = [pid for pid, line in daemon.descendants().items() if "firsthand-disk" in line]
    assert b"LD_PRELOAD" in Path(f"/proc/{daemon.pid}/environ").read_bytes()
    environment = Path(f"/proc/{server}/environ").read_bytes()
    assert b"LD_PRELOAD" not in environment and b"FIRSTHAND_TEST_" not in environment
