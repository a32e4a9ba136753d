#!/usr/bin/env python3
"""The faulty version: it records the snapshot reply as the guest gave it."""

from host import Snapshot, Stopped, main


def take_snapshot(sandbox: Stopped) -> Snapshot:
    return Snapshot(**sandbox.reports["snapshot"])


if __name__ == "__main__":
    main(take_snapshot)
