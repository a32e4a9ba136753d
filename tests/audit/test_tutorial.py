"""Runs the commands of the audit tutorial, and compares what they print with the page."""

import os

from harness import BUILD, ROOT, manual


def test_the_tutorial_is_true(tmp_path):
    steps = manual.steps_of(ROOT / "docs/audit.md")
    assert len(steps) > 5
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    # LeakSanitizer cannot work under strace.
    env = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}", "ASAN_OPTIONS": "detect_leaks=0"}
    manual.check_steps(steps, cwd=tmp_path, env=env)
