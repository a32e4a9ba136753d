"""What the machine's own parts cost. No row can be quicker than the ones that it needs."""

import ctypes
import os
import re

from .rig import NODE_AND_PYTHON, Rig, quiesce, read_every_file, shell, timed
from .rows import MACHINE, US

GB = 1e9
REPEATS = 20
READS = 20_000
MOUNTS = 15
ON_A_LOOP_DEVICE = {"plain-loop": NODE_AND_PYTHON, "plain-loop-read": read_every_file("/usr")}
SYS_MEMBARRIER = {"x86_64": 324, "aarch64": 283}
MEMBARRIER_GLOBAL = 1


def openssl_seconds_per_gb(algorithm: str) -> float:
    report = shell(f"openssl speed -mr -seconds 1 -bytes 65536 -evp {algorithm} 2>/dev/null")
    return GB / float(report.splitlines()[-1].rpartition(":")[2])


def zstd_seconds_per_gb(rig: Rig) -> list[float]:
    """To compress the tree, and to expand it."""
    report = shell(f"tar -C {rig.rootfs}/usr -cf tree.tar .; zstd -q -b1 -i1 -B65536 tree.tar 2>&1;"
                   " rm tree.tar", rig.scratch)
    return [GB / 1e6 / float(rate) for rate in re.findall(r"([\d.]+) MB/s", report)[-2:]]


def seconds_to_decode(rig: Rig, plain_bytes: int, stored_bytes: int) -> float:
    """Unsealing, expanding and hashing, at the speed of those libraries' own benchmarks."""
    per_plain_gb = zstd_seconds_per_gb(rig)[1] + openssl_seconds_per_gb("sha256")
    seconds = plain_bytes * per_plain_gb + stored_bytes * openssl_seconds_per_gb("aes-256-gcm")
    return seconds / GB / len(os.sched_getaffinity(0))


def await_grace_period() -> None:
    """The kernel waits for one RCU grace period in this call."""
    if ctypes.CDLL(None).syscall(SYS_MEMBARRIER[os.uname().machine], MEMBARRIER_GLOBAL, 0, 0) != 0:
        raise RuntimeError("this kernel refuses membarrier(MEMBARRIER_CMD_GLOBAL)")


def disk_round_trip(rig: Rig) -> float:
    sandbox = rig.shared[1].create(persistent=False)
    sandbox.sh(f"dd if=/dev/zero of=file bs=4k count={READS} conv=fsync")
    quiesce()
    seconds = timed(sandbox.sh, "dd if=file of=/dev/null bs=4k iflag=direct")
    sandbox.delete()
    return seconds / READS


def run_twice_on_a_loop_device(rig: Rig, command: str) -> list[float]:
    """No FUSE and no checks: a new page cache is filled from an image in the host's."""
    script = """mount -o loop,ro root.img plain; mount -t proc proc plain/proc
        blockdev --setra 1024 "$(findmnt -no SOURCE plain)"; sleep 0.3; TIMEFORMAT=%R
        for _ in 1 2; do time chroot plain sh -ec "$COMMAND" >/dev/null; done"""
    report = shell('timeout 60 unshare --mount bash -ec "$SCRIPT" 2>&1', rig.scratch,
                   {"SCRIPT": script, "COMMAND": command, "LC_ALL": "C"})
    return [float(seconds) for seconds in report.split()]


def measure(rig: Rig) -> None:
    def record(key: str, value: float, subject: str = US) -> None:
        if rig.wants(key):
            rig.results.add(MACHINE, key, subject, value)

    for key, seconds in zip(["compress", "expand"], zstd_seconds_per_gb(rig)):
        record(key, seconds)
    record("hash", openssl_seconds_per_gb("sha256"))
    record("seal", openssl_seconds_per_gb("aes-256-gcm"))
    for _ in rig.each_round("small reads"):
        record("round-trip", disk_round_trip(rig))
    if rig.wants(*ON_A_LOOP_DEVICE):
        shell(f"mkdir plain; mke2fs -q -t ext4 -d {rig.rootfs} root.img 2G; sync", rig.scratch)
    for key, command in ON_A_LOOP_DEVICE.items():
        for _ in range(MOUNTS if rig.wants(key) else 0):
            first, second = run_twice_on_a_loop_device(rig, command)
            record(key, first)
            record(key, second, "the second")
    quiesce()
    with open(rig.scratch / "synced", "wb", buffering=0) as file:
        for _ in range(REPEATS):
            file.write(bytes(4096))
            record("fsync", timed(os.fsync, file))
    for _ in range(REPEATS):
        record("grace-period", timed(await_grace_period))
