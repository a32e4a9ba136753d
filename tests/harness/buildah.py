"""Debian's buildah, with a store of its own. Its mounts end with each call's mount namespace."""

import json
import subprocess
from pathlib import Path
from typing import Sequence

from .client import Json

TIMEOUT_S = 600


class Buildah:
    def __init__(self, folder: Path, prefix: Sequence[str]) -> None:
        """`prefix` enters a network namespace of the caller's."""
        (folder / "tmp").mkdir(parents=True)
        self.apart = [*prefix, "unshare", "--mount", "env", f"TMPDIR={folder / 'tmp'}"]
        self.program = ["buildah", "--root", str(folder / "store"), "--runroot",
                        str(folder / "run"), "--storage-driver", "overlay"]

    def _run(self, *command: object) -> bytes:
        done = subprocess.run([*self.apart, *map(str, command)], capture_output=True,
                              stdin=subprocess.DEVNULL, timeout=TIMEOUT_S)
        assert done.returncode == 0, (done.stdout[-2000:] + done.stderr[-2000:]).decode()
        return done.stdout

    def build(self, name: str, context: Path, *flags: object) -> None:
        """Isolation by chroot is its fastest, and makes no cgroup."""
        self._run(*self.program, "build", "--layers", "--isolation", "chroot", "--format", "docker",
                  "--tls-verify=false", "--identity-label=false", "--tag", name, *flags, context)

    def pull(self, reference: str) -> None:
        self._run(*self.program, "pull", "--tls-verify=false", reference)

    def describe(self, name: str) -> Json:
        """The image's configuration."""
        report = json.loads(self._run(*self.program, "inspect", "--type", "image", name))
        described: Json = report["Docker"]
        return described

    def files(self, name: str) -> bytes:
        """The image's root filesystem, as a tar archive."""
        script = 'tar -c --hard-dereference -C "$("$@" mount "$("$@" from --pull-never "$0")")" .'
        return self._run("sh", "-ec", script, name, *self.program)
