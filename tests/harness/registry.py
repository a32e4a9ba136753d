"""Debian's docker-registry, on plain HTTP, in the outside of a small internet."""

import contextlib
import json
import subprocess
from pathlib import Path
from typing import Callable, Iterator

from .small_internet import ONE, SmallInternet
from .waiting import wait_until

REGISTRY = "one.test:5000"
REGISTRY_BY_ADDRESS = f"{ONE}:5000"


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
