"""The body of a build's request, and the lines of its answer."""

import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import cast

from .connection import PIECE_BYTES
from .dockerignore import IgnoreRules
from .types import BuildEvent, Image, Json

OnEvent = Callable[[BuildEvent], object]


def read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as cause:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from cause


def _list(root: Path, rules: IgnoreRules, within: str = "") -> Iterator[Json]:
    """Links are not followed, and devices, pipes and sockets are left out."""
    for name in sorted(os.listdir(root / within)):
        path = within + name
        is_excluded = rules.excludes(path)
        if is_excluded and not rules.reach_into(path):
            continue
        about = (root / path).lstat()
        mtime = min(max(int(about.st_mtime), 0), 2**32 - 1)
        entry = {"path": path, "mode": stat.S_IMODE(about.st_mode), "mtime": mtime}
        if stat.S_ISDIR(about.st_mode):
            inner = list(_list(root, rules, f"{path}/"))
            if inner or not is_excluded:
                yield from [*inner, {**entry, "type": "directory"}]
        elif stat.S_ISLNK(about.st_mode) and not is_excluded:
            yield {**entry, "type": "symlink", "target": os.readlink(root / path)}
        elif stat.S_ISREG(about.st_mode) and not is_excluded:
            yield {**entry, "type": "file", "size": about.st_size}


def _content(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        while size:
            piece = file.read(min(size, PIECE_BYTES))
            if not piece:
                raise OSError(f"{path} shrank while it was sent")
            size -= len(piece)
            yield piece


def _pieces(settings: Json, root: Path, entries: list[Json]) -> Iterator[bytes]:
    yield json.dumps(settings).encode() + b"\n"
    for entry in entries:
        yield json.dumps(entry).encode() + b"\n"
        if entry["type"] == "file":
            yield from _content(root / entry["path"], entry["size"])


def build_body(settings: Json, context: Path | None, dockerfile: Path) -> Iterator[bytes]:
    """Lists the context first, so that a directory that is missing fails before any is sent."""
    if context is None:
        return _pieces(settings, Path(), [])
    lists = (Path(f"{dockerfile}.dockerignore"), context / ".dockerignore")
    rules = IgnoreRules(next((read_text(path) for path in lists if path.exists()), ""))
    return _pieces(settings, context, list(_list(context, rules)))


def follow_build(lines: Iterable[Json], on_event: OnEvent | None) -> Image:
    for line in lines:
        if "image" in line:
            return cast(Image, line["image"])
        if on_event:
            on_event(cast(BuildEvent, line))
    raise ConnectionError("the daemon's answer ended before the build did")
