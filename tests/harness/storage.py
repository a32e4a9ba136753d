"""A local daemon's store and database, as its operator sees them."""

import contextlib
import os
import sqlite3
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .api import Api
from .daemon import Daemon


def project_dir(daemon: Daemon, api: Api) -> Path:
    return daemon.data_dir / "store" / "projects" / api.project_id


def packs(daemon: Daemon, api: Api) -> set[Path]:
    return set((project_dir(daemon, api) / "packs").glob("[0-9a-f]*"))


def stored_bytes(daemon: Daemon, api: Api) -> int:
    """Its packs and records, each in whole pages, as the stored quota counts them."""
    objects = [*packs(daemon, api), *(project_dir(daemon, api) / "snapshots").glob("snap*")]
    return sum(-(-path.stat().st_size // 4096) * 4096 for path in objects)


def record_path(daemon: Daemon, api: Api, snapshot_id: str) -> Path:
    return project_dir(daemon, api) / "snapshots" / snapshot_id


def collect(daemon: Daemon) -> dict[str, Any]:
    return daemon.operator.post("/operator/gc")


def assert_clean(daemon: Daemon) -> None:
    report = daemon.operator.post("/operator/fsck")
    assert report["clean"], report["findings"]


def sql(daemon: Daemon, statement: str, *values: Any) -> list[Any]:
    """Runs one statement on its database. The daemon may be running."""
    with contextlib.closing(sqlite3.connect(daemon.data_dir / "records.db", timeout=60)) as db, db:
        return db.execute(statement, values).fetchall()


@contextlib.contextmanager
def altered(path: Path, content: bytes) -> Iterator[None]:
    """Inside the block, the file holds `content` instead."""
    original = path.read_bytes()
    path.write_bytes(content)
    try:
        yield
    finally:
        path.write_bytes(original)


def on_small_disk(directory: Path, size: str) -> list[str]:
    """A daemon's prefix that puts a tmpfs at `directory`, in a mount namespace of its own."""
    script = f'mount -t tmpfs -o size={size},mode=700 tmpfs "$0" && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, str(directory)]


def fill(directory: Path) -> Path:
    """Takes every free byte of the directory's filesystem, and returns the file that did."""
    filler = directory / "filler"
    subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=4k"], capture_output=True, timeout=60)
    assert os.statvfs(directory).f_bavail == 0
    return filler


def delete_everything(api: Api) -> None:
    for sandbox in api.sandboxes():
        api.delete(f"/v2/sandboxes/{sandbox['name']}")
    for snapshot in api.snapshots():
        if snapshot["status"] == "created":
            api.delete(f"/v2/sandboxes/snapshots/{snapshot['id']}")


def assert_nothing_is_kept(daemon: Daemon, api: Api) -> None:
    """Once the project has deleted everything, one collection must leave no file of it."""
    collect(daemon)
    assert [path for path in project_dir(daemon, api).rglob("*") if path.is_file()] == []
    usage = api.get("/v1/project")["usage"]
    assert {name for name, used in usage.items() if used} <= {"logBytes"}, usage
