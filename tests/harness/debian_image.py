"""The root filesystems of the Debian images, built once for each machine and recipe."""

import fcntl
import hashlib
import os
import subprocess
from pathlib import Path

from .places import ROOT

CACHE = Path(os.environ.get("FIRSTHAND_TEST_IMAGES", "/var/tmp"))


def debian_tar(*flags: str) -> Path:
    """Builds it if it is missing, which takes a minute or two and the package mirrors.

    The flags are those of images/debian.
    """
    recipe = hashlib.sha256(" ".join(flags).encode())
    for path in sorted((ROOT / "images").rglob("*")):
        if path.is_file() and path.name not in ("busybox", "install-default"):
            recipe.update(path.read_bytes())
    cached = CACHE / f"firsthand-debian-{recipe.hexdigest()[:12]}.tar"
    if not cached.exists():
        lock = os.open(f"{cached}.lock", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        with open(lock, "rb"):
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not cached.exists():
                subprocess.run([ROOT / "images/debian", *flags, cached], check=True)
    if cached.stat().st_uid not in (0, os.geteuid()):
        raise PermissionError(f"{cached} is another user's: set FIRSTHAND_TEST_IMAGES")
    return cached
