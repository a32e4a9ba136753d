"""Without root, set-uid helpers mount the disks, and hosts differ in what they let those do."""

import os
import shutil
import subprocess

import pytest

from harness import BUILD, unprivileged
from harness.daemon import prepare_vm
from harness.places import clean_environment

pytestmark = pytest.mark.local_backends

# From 25.04, Ubuntu's AppArmor profile allows fusermount3 only directories, and not in /var/tmp.
CONFINED_FUSERMOUNT = """#!/bin/sh
for point; do :; done
case $point in /tmp/*) [ -d "$point" ] && : >{mark} && exec {real} "$@" ;; esac
echo "fusermount3: mount failed: Permission denied" >&2
exit 1
"""

# The mount namespace gets a copy of /etc.
WITHOUT_MTAB = """
mount -t tmpfs tmpfs "$0"
cp -a /etc "$0"
rm -f "$0/etc/mtab"
mount --bind "$0/etc" /etc
exec "$@"
"""


@pytest.mark.runtime("vm")
@pytest.mark.skipif(os.geteuid() != 0, reason="changing what a user sees of the host needs root")
def test_a_sandbox_starts_with_no_mtab_and_with_ubuntus_rule_for_mount_points(runtime):
    prepare_vm(BUILD)
    with unprivileged.open_directory() as scratch:
        programs = unprivileged.copy_programs(BUILD, scratch / "build")
        helper = programs / "fusermount3"
        mark = scratch / "home/mounted"
        helper.write_text(CONFINED_FUSERMOUNT.format(real=shutil.which("fusermount3"), mark=mark))
        helper.chmod(0o755)
        (scratch / "copies").mkdir()
        env = {**clean_environment(), "PATH": f"{programs}:{os.environ['PATH']}"}
        env.pop("TMPDIR", None)
        done = subprocess.run(
            ["unshare", "--mount", "sh", "-ec", WITHOUT_MTAB, scratch / "copies",
             *unprivileged.become_user(scratch), programs / "firsthand", "doctor", "--runtime=vm"],
            env=env, capture_output=True, text=True, timeout=280)
        assert done.returncode == 0 and "one was started" in done.stdout, done.stdout + done.stderr
        assert mark.exists()
