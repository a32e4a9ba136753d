"""The tools that a team would use instead, each with its own durability and checks left on."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from .rig import quiesce, shell, timed


@dataclass(frozen=True)
class Archiver:
    """Scripts that save $TREE, or $DISK which holds it, in $REPO; and restore it where they run."""

    name: str
    prepare: str
    save: str
    restore: Optional[str] = None
    incremental: bool = False
    every_round: bool = False  # the slower ones save and restore the whole tree only once

    def run(self, script: str, place: Path, cwd: Optional[Path] = None) -> float:
        """`place` holds `tree`, has `disk.img` beside it, and gets a folder for this tool."""
        env = {
            "TREE": str(place / "tree"), "DISK": str(place.parent / "disk.img"),
            "REPO": str(place / self.name), "HOME": str(place), "XDG_CACHE_HOME": str(place),
            "RESTIC_PASSWORD": "bench", "BORG_PASSPHRASE": "bench", "BORG_BASE_DIR": str(place),
        }
        quiesce()
        return timed(shell, script, cwd or place, env)


ARCHIVERS = [
    Archiver("tar", prepare="mkdir $REPO",
             save="tar -C $TREE -cf - . | zstd -q -1 -T0 | tee $REPO/tree | sha256sum;"
                  " sync $REPO/tree $REPO",
             restore="zstd -qdc $REPO/tree | tar -xf -", every_round=True),
    Archiver("qemu-img", prepare="mkdir $REPO",
             save="qemu-img convert -W -c -f raw -O qcow2 -o compression_type=zstd"
                  " $DISK $REPO/disk; sync $REPO/disk $REPO"),
    Archiver("restic", prepare="restic -q -r $REPO init",
             save="restic -q -r $REPO backup $TREE",
             restore="restic -q -r $REPO restore latest --target .", incremental=True),
    Archiver("borg", prepare="borg init -e repokey $REPO 2>/dev/null",
             save="borg create -C zstd,1 $REPO::{now:%s.%f} $TREE",
             restore="borg extract $REPO::$(borg list --short --last 1 $REPO)", incremental=True),
]


def versions() -> str:
    script = ("zstd -qV; restic version | cut -d' ' -f2; borg -V | cut -d' ' -f2;"
              " qemu-img -V | awk 'NR == 1 {print $3}'; runc -v | awk 'NR == 1 {print $3}';"
              " buildah -v | cut -d' ' -f3; podman -v | cut -d' ' -f3")
    names = ["zstd", "restic", "borg", "qemu-img", "runc", "buildah", "podman"]
    return ", ".join(map(" ".join, zip(names, shell(script).split())))


class Runc:
    """Bare containers on a root filesystem, from the configuration that `runc spec` writes."""

    def __init__(self, scratch: Path, rootfs: Path, *command: str) -> None:
        self._place = place = Path(tempfile.mkdtemp(dir=scratch))
        self("spec")
        config = json.loads((place / "config.json").read_text())
        config["root"]["path"] = str(rootfs)
        config["process"].update(args=command, terminal=False)
        (place / "config.json").write_text(json.dumps(config))

    def __call__(self, *words: str) -> None:
        subprocess.run(["runc", "--root", self._place / "state", *words], cwd=self._place,
                       stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
