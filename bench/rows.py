"""What is measured, and what each measure should reach."""

from dataclasses import dataclass
from typing import Literal, Optional

US = "firsthand"

Unit = Literal["s", "bytes", "share"]


@dataclass(frozen=True)
class Row:
    """Less is better in every row. At most one of the three targets is set."""

    title: str
    unit: Unit = "s"
    faster: Optional[float] = None  # the best peer's figure over ours is at least this
    within: Optional[float] = None  # ours over the best peer's is at most this
    at_most: Optional[float] = None  # ours is at most this


ROWS = {
    "snapshot": Row("Snapshot right after writing the tree", faster=1.3),
    "write-and-snapshot": Row("Write the tree, then snapshot"),
    "snapshot-quiet": Row("Snapshot 10 s after the last write", faster=10),
    "snapshot-edit": Row("Snapshot after one small edit", faster=50),
    "restore": Row("Restore, to the first command's exit", faster=25),
    "restore-and-read": Row("Restore, then read every file", within=1),
    "stored": Row("Stored size", "bytes", within=1.15),
    "copy": Row("Copy the tree, with a sync", within=1.25),
    "exec": Row("Run `true`, round trip", faster=5),
    "forks": Row("100 live forks, each running a command", within=1.5),
    "idle-memory": Row("Host memory, idle after heavy I/O (PSS)", "bytes", at_most=10 * 2**20),
    "idle-vm-memory": Row("Host memory, idle after heavy I/O (PSS)", "bytes"),
    "upload-memory": Row("Peak memory, uploading 1 GiB", "bytes", within=1.3),
    "download-memory": Row("Peak memory, downloading 1 GiB", "bytes", within=1.3),
    "snapshot-large": Row("Small snapshot, 10 times the data", within=1.3),
    "restore-large": Row("Restore, 10 times the data", within=1.3),
    "snapshot-deep": Row("Small snapshot, 1,000 snapshots deep", within=1.3),
    "restore-deep": Row("Restore, 1,000 snapshots deep", within=1.3),
    "resume": Row("Create to the first command's exit, resumed", faster=6),
    "fresh-vm-memory": Row("Host memory per idle VM, of 8 (PSS)", "bytes"),
    "remote-fetched": Row("S3, cold: share fetched by a restore", "share", at_most=0.05),
    "remote-restore-large": Row("S3, cold: restore, 10 times the data", within=1.3),
    "remote-read": Row("S3, cold: read a whole snapshot", within=1 / 0.7),
}
