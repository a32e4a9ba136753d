#!/usr/bin/env python3
"""Stands in for a sandbox: runs a task that fills a disk, uploads the disk, and reports.

Usage: guest.py DISK STORE. Each report is a line of JSON on standard output.
"""

import hashlib
import json
import os
import sys
import uuid
from pathlib import Path


def report(**values: object) -> None:
    print(json.dumps(values), flush=True)


def main(disk: Path, store: Path) -> None:
    report(task={"progress": 0.5})
    contents = os.urandom(2_000_000)
    disk.write_bytes(contents)
    report(task={"progress": 1.0, "exit_code": 0})

    uploaded = store / f"{uuid.uuid4().hex}.img"
    uploaded.write_bytes(contents)
    report(snapshot={
        "storage_url": f"file://{uploaded}",
        "size": len(contents),
        "checksum": f"sha256:{hashlib.sha256(contents).hexdigest()}",
    })


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
