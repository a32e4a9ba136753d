"""Lets root run a program as an ordinary user, on a machine like most users have."""

import contextlib
import shutil
import tempfile
from pathlib import Path
from typing import Iterator

USER_ID = 65534  # nobody; fusermount3 refuses a uid that has no name

# Some machines keep /dev/fuse for root. A private mount namespace gets a node that is not.
PREPARE = """
mount -t tmpfs -o size=64k tmpfs "$0"
mknod -m 666 "$0/fuse" c 10 229
mount --bind "$0/fuse" /dev/fuse
exec "$@"
"""


@contextlib.contextmanager
def open_directory() -> Iterator[Path]:
    """A temporary one that, unlike pytest's, any user may enter."""
    with tempfile.TemporaryDirectory(prefix="firsthand-test-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


def become_user(scratch: Path) -> list[str]:
    """A command prefix. The user's home is `scratch`/home."""
    home, nodes = scratch / "home", scratch / "nodes"
    home.mkdir()
    nodes.mkdir()
    shutil.chown(home, USER_ID, USER_ID)
    return [
        "unshare", "--mount", "sh", "-ec", PREPARE, str(nodes),
        "setpriv", f"--reuid={USER_ID}", f"--regid={USER_ID}", "--clear-groups",
        "env", "-u", "XDG_CACHE_HOME", "-u", "XDG_STATE_HOME", f"HOME={home}",
    ]


def copy_programs(build: Path, destination: Path) -> Path:
    """The build directory may lie where only root can look."""
    destination.mkdir()
    for program in [*build.glob("firsthand*"), *build.glob("preload_*.so")]:
        if program.is_file():
            shutil.copy(program, destination)
    return destination
