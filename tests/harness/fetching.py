"""An image on which a create's source fetch does whatever the test says, with no network."""

import io
import subprocess
import tarfile
from pathlib import Path

from .api import SMALL, Api
from .client import Response
from .daemon import Daemon
from .places import ROOT

IMAGE = "fetching"
CURL = b'#!/bin/sh\nfor url; do :; done\neval "$url"\n'


def fetching_archive(daemon: Daemon) -> Path:
    """BusyBox, with a `curl` that runs its URL as a script."""
    archive = daemon.scratch / "fetching.tar"
    subprocess.run([ROOT / "images" / "busybox", archive], check=True)
    with tarfile.open(archive, "a") as tar:
        entry = tarfile.TarInfo("./bin/curl")
        entry.size, entry.mode = len(CURL), 0o755
        tar.addfile(entry, io.BytesIO(CURL))
    return archive


def import_fetching_image(daemon: Daemon) -> None:
    daemon.cli("image", "import", IMAGE, fetching_archive(daemon), "--disk-size", "1G")


def create_with_fetch(api: Api, name: str, script: str) -> Response:
    source = {"type": "tarball", "url": script}
    body = {"name": name, "image": IMAGE, "resources": SMALL, "source": source}
    return api.request("POST", "/v3/sandboxes", body)
