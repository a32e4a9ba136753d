"""A copy of the build in which programs of tests/agents take the place of real ones."""

import shutil
from pathlib import Path
from typing import Mapping

from .places import BUILD
from .unprivileged import copy_programs


def build_with(stand_ins: Mapping[str, str], folder: Path) -> Path:
    """`stand_ins` maps a real program's name to that of its stand-in."""
    build = copy_programs(BUILD, folder / "build")
    for name, stand_in in stand_ins.items():
        shutil.copy(BUILD / "tests" / "agents" / stand_in, build / name)
    return build
