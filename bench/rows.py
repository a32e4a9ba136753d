"""What is measured, and what each measure should reach."""

from dataclasses import dataclass
from typing import Literal, Optional

US = "firsthand"
MACHINE = "machine"  # stands in for a runtime, in rows that measure the machine itself

Unit = Literal["s", "bytes", "share"]


@dataclass(frozen=True)
class Row:
    """Less is better in every row. At most one of the three targets is set."""

    title: str
    unit: Unit = "s"
    faster: Optional[float] = None  # the best peer's figure over ours is at least this
    within: Optional[float] = None  # ours over the best peer's is at most this
    at_most: Optional[float] = None  # ours is at most this


# A group's rows come from one procedure.
GROUPS = {
    "tree": {
        "snapshot": Row("Snapshot right after writing the tree", faster=1.3),
        "snapshot-unprepared": Row("The same snapshot, if not persistent"),
        "write-and-snapshot": Row("Write the tree, then snapshot"),
        "snapshot-quiet": Row("Snapshot 10 s after the last write", faster=10),
        "snapshot-edit": Row("Snapshot after one small edit", faster=50),
        "restore": Row("Restore, to the first command's exit", faster=25),
        "restore-burst": Row("The same, back to back"),
        "restore-and-read": Row("Restore, then read every file", within=1),
        "stored": Row("Stored size", "bytes", within=1.15),
        "copy": Row("Copy the tree, with a sync", within=1.25),
        "idle-memory": Row("Host memory, idle after heavy I/O (PSS)", "bytes", at_most=10 * 2**20),
    },
    "exec": {"exec": Row("Run `true`, round trip", faster=5)},
    "forks": {"forks": Row("100 live forks, each running a command", within=1.5)},
    "scale": {
        "snapshot-large": Row("Small snapshot, 10 times the data", within=1.3),
        "restore-large": Row("Restore, 10 times the data", within=1.3),
        "snapshot-deep": Row("Small snapshot, 1,000 snapshots deep", within=1.3),
        "restore-deep": Row("Restore, 1,000 snapshots deep", within=1.3),
    },
    "streams": {
        "upload-memory": Row("Peak memory, uploading 1 GiB", "bytes", within=1.3),
        "download-memory": Row("Peak memory, downloading 1 GiB", "bytes", within=1.3),
    },
    "remote": {
        "remote-fetched": Row("S3, cold: share fetched by a restore", "share", at_most=0.05),
        "remote-restore-large": Row("S3, cold: restore, 10 times the data", within=1.3),
        "remote-read": Row("S3, cold: read a whole snapshot", within=1 / 0.7),
        "remote-read-link": Row("The same, over 1 Gbit/s", within=1 / 0.7),
    },
    "audit": {
        "audit-scan": Row("`audit scan` of 1 GB for 1,000 marks", within=3),
        "audit-memory": Row("Peak memory of that scan", "bytes", within=1.3),
    },
    "floors": {
        "compress": Row("zstd -1 in 64 KiB blocks, per GB of the tree and core"),
        "expand": Row("Decompressing that"),
        "hash": Row("SHA-256, per GB and core"),
        "seal": Row("AES-256-GCM, per GB and core"),
        "round-trip": Row("One 4 KiB read from a container, through loop and FUSE"),
        "fsync": Row("One small fsync"),
        "grace-period": Row("One RCU grace period"),
    },
    "boot": {
        "resume": Row("Create to the first command's exit, resumed", faster=6),
        "vm-memory": Row("Host memory per idle VM, of 8 (PSS)", "bytes"),
    },
}
ROWS = {key: row for rows in GROUPS.values() for key, row in rows.items()}

# Containers come first, because a VM can start from their snapshots and not the other way round.
RUNTIME_GROUPS = {
    "container": ["tree", "exec", "forks", "scale", "streams", "remote", "audit", "floors"],
    "vm": ["boot", "exec", "scale", "forks", "tree"],
}
