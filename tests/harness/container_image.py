"""Makes tar layers, OCI layouts and `docker save` archives, sound or not, entry by entry."""

import functools
import gzip
import hashlib
import io
import json
import platform
import subprocess
import tarfile
from pathlib import Path
from typing import Any, Mapping, Optional

from .client import Json
from .places import ROOT

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
OCI = "application/vnd.oci.image"

Entry = tuple[tarfile.TarInfo, bytes]


def file(
    name: str, content: bytes = b"", xattrs: Optional[Mapping[str, bytes]] = None, **fields: Any
) -> Entry:
    """The keywords are TarInfo's."""
    info = tarfile.TarInfo(name)
    info.size = len(content)
    info.pax_headers = {
        f"SCHILY.xattr.{key}": value.decode(errors="surrogateescape")
        for key, value in (xattrs or {}).items()
    }
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def directory(name: str, mode: int = 0o755, **fields: Any) -> Entry:
    return file(name, type=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name: str, target: str) -> Entry:
    return file(name, type=tarfile.SYMTYPE, linkname=target)


def hard_link(name: str, target: str) -> Entry:
    return file(name, type=tarfile.LNKTYPE, linkname=target)


def tar(*entries: Entry) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


@functools.cache
def busybox_layer() -> bytes:
    return subprocess.check_output([ROOT / "images/busybox", "-"])


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def image_config(layers: list[bytes], **settings: Any) -> Json:
    """The keywords are the config's own: Env, User, WorkingDir."""
    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    return {"os": "linux", "architecture": ARCHITECTURE, "config": settings, "rootfs": rootfs}


class Layout:
    """An OCI layout in a directory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.listed: list[Json] = []
        (path / "blobs/sha256").mkdir(parents=True)
        (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def blob_path(self, descriptor: Json) -> Path:
        return self.path / "blobs" / str(descriptor["digest"]).replace(":", "/")

    def blob(self, kind: str, content: bytes) -> Json:
        descriptor = {"mediaType": f"{OCI}.{kind}", "digest": digest(content), "size": len(content)}
        self.blob_path(descriptor).write_bytes(content)
        return descriptor

    def document(self, kind: str, **members: Any) -> Json:
        whole = {"schemaVersion": 2, "mediaType": f"{OCI}.{kind}.v1+json", **members}
        return self.blob(f"{kind}.v1+json", json.dumps(whole).encode())

    def manifest(self, layers: list[bytes], config: Optional[Json] = None) -> Json:
        config_text = json.dumps(config or image_config(layers)).encode()
        packed = [gzip.compress(layer, 1, mtime=0) for layer in layers]
        return self.document(
            "manifest", config=self.blob("config.v1+json", config_text),
            layers=[self.blob("layer.v1.tar+gzip", layer) for layer in packed],
        )

    def publish(self, descriptor: Json, tag: str = "latest") -> Path:
        notes = {"org.opencontainers.image.ref.name": tag}
        self.listed.append({**descriptor, "annotations": notes})
        index = {"schemaVersion": 2, "manifests": self.listed}
        (self.path / "index.json").write_text(json.dumps(index))
        return self.path


def layout_of(path: Path, layers: list[bytes], config: Optional[Json] = None) -> Path:
    layout = Layout(path)
    return layout.publish(layout.manifest(layers, config))
