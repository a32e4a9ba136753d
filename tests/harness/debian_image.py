"""The root filesystem of the full Debian image, built once for each machine."""

import fcntl
import os
import subprocess
from pathlib import Path

from .places import ROOT

CACHED = Path(os.environ.get("FIRSTHAND_TEST_DEBIAN_TAR", "/var/tmp/firsthand-debian.tar"))


def debian_tar() -> Path:
    """Builds it if it is missing, which takes a minute and the package mirror."""
    if not CACHED.exists():
        lock = os.open(f"{CACHED}.lock", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        with open(lock, "rb"):
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not CACHED.exists():
                subprocess.run([ROOT / "images/debian", CACHED], check=True)
    if CACHED.stat().st_uid not in (0, os.geteuid()):
        raise PermissionError(f"{CACHED} is another user's: set FIRSTHAND_TEST_DEBIAN_TAR")
    return CACHED
