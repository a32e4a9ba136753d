"""Debian's docker-registry, on plain HTTP: here, or in the outside of a small internet."""

import contextlib
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator

from .processes import listening_addresses
from .small_internet import ONE, SmallInternet
from .waiting import wait_until

REGISTRY = "one.test:5000"
REGISTRY_BY_ADDRESS = f"{ONE}:5000"


@dataclass
class Registry:
    address: str
    storage: Path

    def push(self, layout: Path, name: str, *flags: str) -> str:
        reference = f"{self.address}/{name}"
        subprocess.run(["skopeo", "--insecure-policy", "copy", "--quiet", "--dest-tls-verify=false",
                        *flags, f"oci:{layout}", f"docker://{reference}"], check=True)
        return reference


@contextlib.contextmanager
def local_registry(folder: Path, host: str = "127.0.0.1") -> Iterator[Registry]:
    storage, settings = folder / "registry", folder / "registry.yml"
    settings.write_text(json.dumps({
        "version": "0.1",
        "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(storage)}},
        "http": {"addr": f"{host}:0"},
    }))
    with subprocess.Popen(["docker-registry", "serve", str(settings)]) as server:
        try:
            [address] = wait_until(lambda: listening_addresses(server.pid), "it to listen")
            yield Registry(address, storage)
        finally:
            server.kill()


@contextlib.contextmanager
def running_registry(internet: SmallInternet, folder: Path) -> Iterator[Callable[[str, str], None]]:
    """Yields push(source, name), where the source is as skopeo names one."""
    (folder / "settings.yml").write_text(json.dumps({
        "version": "0.1", "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(folder / "storage")}},
        "http": {"addr": REGISTRY_BY_ADDRESS}}))
    inside = internet.outside.prefix

    def push(source: str, name: str) -> None:
        command = [*inside, "skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false",
                   source, f"docker://{REGISTRY_BY_ADDRESS}/{name}"]
        wait_until(lambda: subprocess.run(command, capture_output=True).returncode == 0)

    serve = [*inside, "docker-registry", "serve", str(folder / "settings.yml")]
    with (folder / "log").open("w") as log, subprocess.Popen(serve, stderr=log) as server:
        try:
            yield push
        finally:
            server.kill()
