#!/usr/bin/env python3
"""The sound version: the host stores and measures the disk itself, and ignores the reply."""

import uuid

from host import Snapshot, Stopped, checksum, main


def take_snapshot(sandbox: Stopped) -> Snapshot:
    contents = sandbox.disk.read_bytes()
    stored = sandbox.store / sandbox.tenant / f"{uuid.uuid4().hex}.img"
    stored.parent.mkdir(exist_ok=True)
    stored.write_bytes(contents)
    return Snapshot(f"file://{stored}", len(contents), checksum(contents))


if __name__ == "__main__":
    main(take_snapshot)
