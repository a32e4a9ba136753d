"""The root filesystems of the Debian images, built once for each machine and recipe."""

import fcntl
import hashlib
import os
import subprocess
from pathlib import Path
from typing import Iterable, Sequence

from .places import ROOT

CACHE = Path(os.environ.get("FIRSTHAND_TEST_IMAGES", "/var/tmp"))
INTERPRETER = ROOT / "images/code-interpreter"


def built_tar(kind: str, recipe: Path, words: Sequence[str], inputs: Iterable[Path]) -> Path:
    """Runs the recipe unless an archive of the same words and inputs is there."""
    digest = hashlib.sha256(" ".join(words).encode())
    for path in sorted(inputs):
        if path.is_file() and path.suffix != ".pyc":
            digest.update(path.read_bytes())
    cached = CACHE / f"firsthand-{kind}-{digest.hexdigest()[:12]}.tar"
    if not cached.exists():
        lock = os.open(f"{cached}.lock", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        with open(lock, "rb"):
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not cached.exists():
                subprocess.run([recipe, *words, cached], check=True)
    if cached.stat().st_uid not in (0, os.geteuid()):
        raise PermissionError(f"{cached} is another user's: set FIRSTHAND_TEST_IMAGES")
    return cached


def debian_tar(*flags: str) -> Path:
    """Builds it if it is missing, which takes a minute or two and the package mirrors.

    The flags are those of images/debian.
    """
    inputs = [
        path for path in (ROOT / "images").rglob("*")
        if path.name not in ("busybox", "install-default") and INTERPRETER not in path.parents
    ]
    return built_tar("debian", ROOT / "images/debian", flags, inputs)


def interpreter_tar() -> Path:
    """The code interpreter's image, which is made from the default one's archive."""
    base = str(debian_tar())
    return built_tar("interpreter", INTERPRETER / "build", [base], INTERPRETER.rglob("*"))
