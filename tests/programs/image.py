"""The default image with the programs added. Run as a module, it builds the archive."""

import os
import shutil
import subprocess
import tarfile

from harness import ROOT
from harness.container_image import directory
from harness.debian_image import debian_tar

PACKAGES = os.environ.get(
    "FIRSTHAND_TEST_PACKAGES",
    "chromium default-jdk-headless postgresql docker.io docker-cli docker-compose podman nftables",
).split()


def build():
    return debian_tar(*(word for name in PACKAGES for word in ("--package", name)))


def add_to(daemon, name):
    """mmdebstrap empties /run, where a container image of PostgreSQL has a directory."""
    copy = shutil.copy(build(), daemon.scratch)
    accounts = subprocess.check_output(["tar", "-xOf", copy, "./etc/passwd"], text=True)
    uid, gid = next(line.split(":")[2:4] for line in accounts.splitlines()
                    if line.startswith("postgres:"))
    with tarfile.open(copy, "a") as archive:
        archive.addfile(directory("./run/postgresql", 0o2775, uid=int(uid), gid=int(gid))[0])
    subprocess.run([ROOT / "images/install-default", "--from", copy, "--name", name],
                   env={**daemon.cli.env, "FIRSTHAND": str(daemon.cli.program)}, check=True,
                   stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    build()
