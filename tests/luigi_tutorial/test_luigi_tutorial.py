"""Runs the commands of the tutorial on Luigi, and compares what they print with the page."""

import os
import socket

from harness import BUILD, ROOT, manual


def test_the_tutorial_is_true(tmp_path):
    steps = manual.steps_of(ROOT / "docs/audit-luigi.md")
    assert len(steps) > 5
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = {**os.environ, "PATH": f"{BUILD}:{os.environ['LUIGI_VENV']}/bin:{os.environ['PATH']}",
           "LUIGI_PORT": str(port)}
    manual.check_steps(steps, cwd=tmp_path, env=env)
