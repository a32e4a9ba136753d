"""`make demo`, which checks its own results."""

import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, ROOT, manual, unprivileged
from harness.daemon import prepare_vm


def run_demo(command, tmp_path, runtime):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    scratch.chmod(0o777)
    env = {**os.environ, "TMPDIR": str(scratch), "FIRSTHAND_DEMO_RUNTIME": runtime}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    assert '"storageUrl": "firsthand://projects/prj_' in done.stdout
    assert done.stdout.count("this project has no snapshot") == 2
    assert list(scratch.iterdir()) == []
    excerpt = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert manual.matches(f"...\n{excerpt}...\n", done.stdout), "the README shows something else"


@pytest.mark.runtime("container")
def test_the_demo_runs_in_containers_and_leaves_nothing(runtime, tmp_path):
    run_demo([ROOT / "scripts/demo", BUILD], tmp_path, runtime)


@pytest.mark.runtime("vm")
def test_the_demo_runs_without_root(runtime):
    prepare_vm(BUILD)
    with unprivileged.open_directory() as scratch:
        for folder in ("scripts", "images"):
            shutil.copytree(ROOT / folder, scratch / folder)
        unprivileged.copy_programs(BUILD, scratch / "build")
        prefix = unprivileged.become_user(scratch) if os.geteuid() == 0 else []
        run_demo([*prefix, scratch / "scripts/demo"], scratch, runtime)
