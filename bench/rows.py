"""What is measured."""

from dataclasses import dataclass
from typing import Literal

US = "firsthand"
MACHINE = "machine"  # stands in for a runtime, in rows that measure the machine itself

Unit = Literal["s", "bytes", "share"]


@dataclass(frozen=True)
class Row:
    """Less is better in every row."""

    title: str
    unit: Unit = "s"


# A group's rows come from one procedure.
GROUPS = {
    "tree": {
        "snapshot": Row("Snapshot right after writing the tree"),
        "snapshot-unprepared": Row("The same snapshot, if not persistent"),
        "write-and-snapshot": Row("Write the tree, then snapshot"),
        "snapshot-quiet": Row("Snapshot 10 s after the last write"),
        "snapshot-edit": Row("Snapshot after one small edit"),
        "restore": Row("Restore, to the first command's exit"),
        "restore-burst": Row("The same, back to back"),
        "restore-and-read": Row("Restore, then read every file"),
        "stored": Row("Stored size", "bytes"),
        "copy": Row("Copy the tree, with a sync"),
        "idle-memory": Row("Host memory, idle after heavy I/O (PSS)", "bytes"),
    },
    "fleet": {
        "watching": Row("CPU for 200 idle sandboxes, with a console open", "share"),
    },
    "exec": {
        "exec": Row("Run `true`, round trip"),
        "exec-e2b": Row("The same by E2B's API"),
    },
    "first-run": {
        "first-run": Row("First `node` and `python3` in a new sandbox"),
    },
    "job": {
        "job": Row("A real job: install, test, snapshot, test in 10 forks"),
        "job-alone": Row("The same"),
    },
    "forks": {
        "restores": Row("30 restores back to back, and new spares"),
        "forks": Row("100 live forks, and new spares"),
    },
    "scale": {
        "snapshot-large": Row("Small snapshot, 10 times the data"),
        "restore-large": Row("Restore, 10 times the data"),
        "snapshot-deep": Row("Small snapshot, 1,000 snapshots deep"),
        "restore-deep": Row("Restore, 1,000 snapshots deep"),
    },
    "streams": {
        "upload-memory": Row("Peak memory, uploading 1 GiB", "bytes"),
        "download-memory": Row("Peak memory, downloading 1 GiB", "bytes"),
    },
    "remote": {
        "remote-fetched": Row("S3, cold: share fetched by a restore", "share"),
        "remote-restore": Row("S3, cold: restore, with a prefetch list"),
        "remote-restore-large": Row("S3, cold: restore, 10 times the data"),
        "remote-read": Row("S3, cold: read a whole snapshot"),
        "remote-read-cpu": Row("The same"),
        "remote-read-busy": Row("The same"),
        "remote-read-link": Row("The same, over 1 Gbit/s"),
    },
    "builds": {
        "build-first": Row("First build, on a pulled base"),
        "build-and-pull": Row("The same, with the pull"),
        "build-last-copy": Row("Rebuild after a change to the last `COPY`"),
        "build-unchanged": Row("Rebuild with no change"),
        "images-stored": Row("Stored for 100 images on one base", "bytes"),
    },
    "proxy": {
        "proxy-request": Row("Request with a secret, connection kept"),
        "proxy-connection": Row("The same, on a new connection"),
        "proxy-download": Row("Download 1 GiB with a secret"),
        "proxy-upload": Row("Upload 1 GiB with a secret"),
        "proxy-memory": Row("The proxy's peak memory, 1 GiB each way", "bytes"),
    },
    "audit": {
        "audit-scan": Row("`audit scan` of 1 GB for 1,000 marks"),
        "audit-memory": Row("Peak memory of that scan", "bytes"),
    },
    "floors": {
        "compress": Row("zstd -1 in 64 KiB blocks, per GB of the tree and core"),
        "expand": Row("Decompressing that"),
        "hash": Row("SHA-256, per GB and core"),
        "seal": Row("AES-256-GCM, per GB and core"),
        "round-trip": Row("One 4 KiB read from a container, through loop and FUSE"),
        "plain-loop": Row("First `node` and `python3` on a new, plain loop device"),
        "plain-loop-read": Row("Read every file of the tree on one"),
        "fsync": Row("One small fsync"),
        "grace-period": Row("One RCU grace period"),
    },
    "boot": {
        "resume": Row("Create to the first command's exit, resumed"),
        "vm-memory": Row("Host memory per idle VM, of 8 (PSS)", "bytes"),
    },
    "processes": {
        "processes-snapshot": Row("Snapshot with processes, after a small edit"),
        "processes-stall": Row("A writer's longest stall during one"),
        "processes-stored": Row("Stored by one", "bytes"),
        "warm-resume": Row("Resume, to a warm server's first answer"),
        "first-fork-memory": Row("Host memory of its first fork (PSS)", "bytes"),
        "fork-memory": Row("Host memory per idle fork, of 20 more", "bytes"),
    },
}
ROWS = {key: row for rows in GROUPS.values() for key, row in rows.items()}

# Containers come first, because a VM can start from their snapshots and not the other way round.
RUNTIME_GROUPS = {
    "container": ["tree", "exec", "first-run", "job", "forks", "scale", "streams", "remote",
                  "builds", "proxy", "fleet", "audit", "floors"],
    "vm": ["boot", "exec", "processes", "scale", "forks", "tree"],
}

# What a comparison of two builds measures by default. The other rows would take it past 12 minutes.
COMPARED = {
    "container": {*GROUPS["tree"], "round-trip", "exec", "forks", *GROUPS["streams"]}
    - {"snapshot-unprepared"},
    "vm": {"resume", "vm-memory", "exec"},
}
