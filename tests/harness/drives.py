"""Drives, as a tenant uses them."""

import secrets
from typing import Any

from .api import Api
from .client import Json

# A VM boots once for each set of disk sizes, so tests share a size.
SIZE = 1 << 30


def new_drive(api: Api, **fields: Any) -> str:
    """Makes an empty drive, and returns its name."""
    name = f"drive-{secrets.token_hex(4)}"
    api.post(f"/v1/drives/{name}", {"maxSizeBytes": SIZE, **fields})
    return name


def get_drive(api: Api, name: str) -> Json:
    drive: Json = api.get(f"/v1/drives/{name}")["drive"]
    return drive


def writing(name: str, path: str = "/data") -> Json:
    """A sandbox's `mounts`."""
    return {path: {"drive": name, "mode": "read-write"}}


def reading(name: str, path: str = "/data") -> Json:
    return {path: {"drive": name, "mode": "snapshot"}}


def run_on(api: Api, mounts: Json, script: str) -> str:
    """Runs a script in a sandbox that is then deleted, and returns its output."""
    sandbox = api.create(mounts=mounts, persistent=False)
    try:
        return sandbox.sh(script)
    finally:
        sandbox.delete()


def filled_drive(api: Api, text: str) -> str:
    """Makes a drive whose `file` holds `text`, and returns its name."""
    name = new_drive(api)
    run_on(api, writing(name), f"printf {text} > /data/file")
    return name


def read_file(api: Api, name: str) -> str:
    return run_on(api, reading(name), "cat /data/file")
