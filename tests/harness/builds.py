"""Builds over the API, and contexts for the command line."""

import io
import json
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Optional

from .api import SMALL, Api
from .client import Json, Response
from .sandbox import Content

BUILD_PATH = "/v1/images/build"

Files = Optional[Mapping[str, Content]]
Listing = dict[str, tuple[str, str, int, int, Content]]


@dataclass
class Link:
    target: str


@dataclass
class Mode:
    mode: int
    content: Optional[Content] = None  # None makes a directory


def write_context(folder: Path, files: Mapping[str, Content | Link | Mode]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, Link):
            path.symlink_to(value.target)
            continue
        value = value if isinstance(value, Mode) else Mode(0o644, value)
        if value.content is None:
            path.mkdir(exist_ok=True)
        else:
            path.write_bytes(as_bytes(value.content))
        path.chmod(value.mode)
    return folder


def as_bytes(content: Content) -> bytes:
    return content.encode() if isinstance(content, str) else content


def build_body(dockerfile: str, files: Files = None, name: str = "built", **options: Any) -> bytes:
    """`files` are those at the top of the context."""
    body = json.dumps({"name": name, "dockerfile": dockerfile, "resources": SMALL, **options})
    parts = [body.encode() + b"\n"]
    for path, content in (files or {}).items():
        entry = {"path": path, "type": "file", "size": len(as_bytes(content))}
        parts += [json.dumps(entry).encode() + b"\n", as_bytes(content)]
    return b"".join(parts)


class Outcome:
    """What a build or a pull answered."""

    def __init__(self, response: Response) -> None:
        self.status = response.status
        self.lines = response.lines() if response.status == 200 else []
        last = self.lines[-1] if self.lines else {}
        self.error = last.get("data") if self.lines else response.json()["error"]
        self._image: Optional[Json] = last.get("image")

    @property
    def image(self) -> Json:
        assert self._image, (self.error, self.output[-2000:])
        return self._image

    def of_stream(self, *names: str) -> list[Json]:
        return [line for line in self.lines if line.get("stream") in names]

    @property
    def output(self) -> str:
        return "".join(line["data"] for line in self.of_stream("stdout", "stderr"))

    @property
    def cached(self) -> list[int]:
        """The numbers of the Dockerfile's lines whose steps came from the cache."""
        assert self.image
        lines = self.of_stream("step", "cached")
        return [step["line"] for step, after in zip(lines, lines[1:])
                if after["stream"] == "cached" and step["stream"] == "step"]


def build(api: Api, dockerfile: str, files: Files = None, **options: Any) -> Outcome:
    return Outcome(api.request("POST", BUILD_PATH, data=build_body(dockerfile, files, **options)))


def pull(api: Api, reference: str, **options: Any) -> Outcome:
    body = {"reference": reference, "resources": SMALL, **options}
    return Outcome(api.request("POST", "/v1/images/pull", body))


def list_archive(archive: bytes) -> Listing:
    """Maps each absolute path to its type, mode, owner, group, and content or target."""
    found = {}
    with tarfile.open(fileobj=io.BytesIO(archive)) as entries:
        for entry in entries:
            path = "/" + entry.name.partition("/")[2]
            opened = entries.extractfile(entry) if entry.isfile() else None
            content: Content = opened.read() if opened else entry.linkname
            found[path] = (entry.type.decode(), oct(entry.mode), entry.uid, entry.gid, content)
    return found


def files_of(api: Api, image: Json, path: str = "/") -> Listing:
    """The files beneath a directory of the image, by their paths from there."""
    route = f"/v2/sandboxes/snapshots/{image['snapshotId']}/archive"
    return list_archive(api.request("GET", route, query={"path": path}).ok().body)
