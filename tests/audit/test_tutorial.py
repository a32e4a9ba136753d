"""Runs the commands of the tutorial, and compares what they print with the page."""

import os
import re
import subprocess

from harness import BUILD, ROOT
from harness.cli import check_for_sanitizer_report


def test_the_tutorial_is_true(tmp_path):
    page = (ROOT / "docs/audit.md").read_text()
    sessions = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    steps = [step.partition("\n") for step in re.split(r"(?m)^\$ ", sessions)[1:]]
    assert len(steps) > 5
    script = "\necho ====\n".join(f"{command}\n(exit $?) || exit" for command, _, _ in steps)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    # LeakSanitizer cannot work under strace.
    env = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}", "ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(["sh", "-c", script], cwd=tmp_path, env=env, capture_output=True,
                          text=True)
    check_for_sanitizer_report(done.stderr)
    assert (done.returncode, done.stderr) == (0, "")
    for (command, _, shown), printed in zip(steps, done.stdout.split("====\n"), strict=True):
        pattern = re.escape(shown).replace(re.escape("...\n"), r"(.*\n)*")
        assert re.fullmatch(pattern, printed), f"{command} printed:\n{printed}"
