"""Refusals of --vmm that need no Firecracker. tests/kvm/test_firecracker.py has the rest."""

import os
import shutil
import subprocess

import pytest

from harness import BUILD, Cli
from harness.places import clean_environment

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="the program has to be root's")
WHERE_TO_GET = "https://github.com/firecracker-microvm/firecracker/releases"


def refusal(tmp_path, *flags, status=1):
    words = ["serve", "--data-dir", tmp_path / "data", "--listen", "127.0.0.1:0", *flags]
    said = Cli({"PATH": f"{tmp_path}:{os.environ['PATH']}"})(*words, status=status).stderr
    assert not (tmp_path / "data").exists()
    return said


def test_the_flag_names_a_vmm_and_fits_the_runtime(tmp_path):
    assert "qemu or firecracker" in refusal(tmp_path, "--vmm", "xen", status=2)
    assert "the runtime is container" in refusal(
        tmp_path, "--vmm", "firecracker", "--runtime", "container", status=2)
    assert "qemu or firecracker" in Cli()("doctor", "--vmm", "xen", status=2).stderr


@needs_root
@pytest.mark.parametrize("command", ["serve --listen 127.0.0.1:0", "doctor"])
def test_a_missing_firecracker_is_named_with_where_to_get_it(tmp_path, command):
    hide = ('for p in /usr/*bin/firecracker /usr/local/*bin/firecracker; do'
            ' [ ! -e "$p" ] || mount --bind /dev/null "$p"; done; exec "$@"')
    ended = subprocess.run(
        ["unshare", "--mount", "sh", "-ec", hide, "-", BUILD / "firsthand", *command.split(),
         "--vmm", "firecracker"], capture_output=True, text=True, timeout=60,
        env={**clean_environment(), "PATH": "/usr/bin", "FIRSTHAND_DATA_DIR": str(tmp_path)})
    said = ended.stdout + ended.stderr
    assert ended.returncode != 0 and "firecracker is not on PATH" in said and WHERE_TO_GET in said


@needs_root
def test_a_program_that_others_can_replace_or_that_needs_libraries_is_not_run(tmp_path):
    program = tmp_path / "firecracker"
    shutil.copy("/usr/bin/true", program)
    assert "is no static program" in refusal(tmp_path, "--vmm", "firecracker")
    os.chown(program, 1234, 0)
    assert f"give {program} to root" in refusal(tmp_path, "--vmm", "firecracker")
    os.chown(program, 0, 0)
    tmp_path.chmod(0o770)
    assert f"give {tmp_path} to root" in refusal(tmp_path, "--vmm", "firecracker")
