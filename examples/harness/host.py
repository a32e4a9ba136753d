"""What both versions of the harness share: run one task, record its snapshot, restore it.

The guest is only a child process here. Nothing in this example isolates anything.
"""

import argparse
import hashlib
import json
import shlex
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any, Callable, NamedTuple

TENANT = "alice"
MAX_REPORT_BYTES = 65536
TASK_SECONDS = 60
SCHEMA = """
    CREATE TABLE IF NOT EXISTS snapshots (id INTEGER PRIMARY KEY, tenant, url, size, checksum);
    CREATE TABLE IF NOT EXISTS tasks (id INTEGER PRIMARY KEY, tenant, exit_code, progress);
"""


class Snapshot(NamedTuple):
    storage_url: str
    size: int
    checksum: str


class Stopped(NamedTuple):
    """A sandbox whose task has ended."""

    tenant: str
    disk: Path
    store: Path
    reports: dict[str, Any]


def checksum(contents: bytes) -> str:
    return f"sha256:{hashlib.sha256(contents).hexdigest()}"


def run_guest(disk: Path, store: Path, report_filter: str) -> dict[str, Any]:
    """Returns the last report of each kind."""
    guest = shlex.join([sys.executable, str(Path(__file__).with_name("guest.py")), str(disk),
                        str(store)])
    with tempfile.TemporaryFile() as output:
        subprocess.run(f"{guest} | {report_filter}", shell=True, stdout=output, check=True,
                       timeout=TASK_SECONDS)
        output.seek(0)
        lines = output.read(MAX_REPORT_BYTES).splitlines()
    return {kind: values for line in lines for kind, values in json.loads(line).items()}


def restore(db: sqlite3.Connection, tenant: str) -> str:
    """A later request, which trusts the record."""
    snapshot = Snapshot(*db.execute(
        "SELECT url, size, checksum FROM snapshots WHERE tenant = ? ORDER BY id DESC", [tenant],
    ).fetchone())
    try:
        contents = Path(snapshot.storage_url.removeprefix("file://")).read_bytes()
    except FileNotFoundError:
        return "failed: nothing is stored at the recorded URL"
    intact = (len(contents), checksum(contents)) == (snapshot.size, snapshot.checksum)
    return "ok" if intact else "failed: the size or checksum is wrong"


def main(take_snapshot: Callable[[Stopped], Snapshot]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("state", type=Path, help="a directory for the database and the store")
    parser.add_argument("--filter", default="cat", help="a command that the guest reports through")
    args = parser.parse_args()
    store = args.state.resolve() / "store"
    store.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as sandbox:
        disk = Path(sandbox) / "disk"
        reports = run_guest(disk, store, args.filter)
        snapshot = take_snapshot(Stopped(TENANT, disk, store, reports))

    task = reports["task"]
    with closing(sqlite3.connect(args.state / "harness.db")) as db, db:
        db.executescript(SCHEMA)
        db.execute("INSERT INTO snapshots VALUES (NULL, ?, ?, ?, ?)", [TENANT, *snapshot])
        db.execute("INSERT INTO tasks VALUES (NULL, ?, ?, ?)",
                   [TENANT, task["exit_code"], task["progress"]])
        print(f"exit code {task['exit_code']!r}, progress {task['progress']!r:.4} (guest-reported)")
        print(f"restore {restore(db, TENANT)}")
