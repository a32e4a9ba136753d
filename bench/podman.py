"""Podman with a store of its own, in namespaces that take its mounts and processes with them."""

import contextlib
import secrets
import subprocess
from pathlib import Path
from typing import Callable, Iterator

from harness.debian_image import debian_tar

TIMEOUT_S = 600
BASE = "localhost/debian"
# Podman keeps some state in these places whatever it is told. crun refuses a host that has both
# versions of cgroups, even for a container that gets none.
HOLD = """for place in /run /dev/shm /var/lib; do mount -t tmpfs none $place; done
! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified
echo ready; read -r"""


class Podman:
    """Its containers are on its default bridge. Having no cgroups can only make them quicker."""

    def __init__(self, call: Callable[..., str]) -> None:
        self._call = call

    def run(self, image: str, script: str) -> str:
        """Returns the container's id, after the script's exit. The container is not removed."""
        return self._new(image, "sh", "-ec", script)

    def start(self, image: str) -> str:
        return self._new("--detach", image, "sleep", "infinity")

    def _new(self, *words: str) -> str:
        name = f"bench-{secrets.token_hex(6)}"
        self._call("run", "--name", name, "--cgroups=disabled", "--pull=never", *words)
        return name

    def sh(self, container: str, script: str) -> str:
        return self._call("exec", container, "sh", "-ec", script)

    def put(self, container: str, source: Path, destination: str) -> None:
        self._call("cp", str(source), f"{container}:{destination}")

    def commit(self, container: str) -> str:
        return self._call("commit", "--quiet", container).strip()

    def remove_all(self) -> None:
        self._call("rm", "--all", "--force", "--time", "0")


@contextlib.contextmanager
def podman_in(folder: Path) -> Iterator[Podman]:
    """It has the Debian image as BASE."""
    (folder / "tmp").mkdir(parents=True)
    apart = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    with subprocess.Popen([*apart, "bash", "-ec", HOLD], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        if not holder.stdout or not holder.stdout.readline():
            raise RuntimeError("Podman's namespaces could not be made")
        namespaces = f"/proc/{holder.pid}/ns"
        program = ["nsenter", f"--mount={namespaces}/mnt", f"--pid={namespaces}/pid_for_children",
                   "env", f"TMPDIR={folder / 'tmp'}", "podman", "--root", str(folder / "store"),
                   "--storage-driver", "overlay", "--runtime", "crun",
                   "--cgroup-manager", "cgroupfs", "--events-backend", "file"]

        def call(*words: str) -> str:
            return subprocess.check_output([*program, *words], stdin=subprocess.DEVNULL, text=True,
                                           timeout=TIMEOUT_S)

        call("import", "--quiet", str(debian_tar()), BASE)
        yield Podman(call)
