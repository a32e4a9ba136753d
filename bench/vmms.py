#!/usr/bin/python3
"""Measures Firecracker beside QEMU, for docs/firecracker.md. Needs root, KVM and a quiet host."""

import collections
import statistics
import sys
import time
from pathlib import Path

sys.path[:1] = [str(Path(__file__).resolve().parents[1] / folder) for folder in (".", "tests")]

from bench.results import markdown_table  # noqa: E402
from bench.rig import first_command, proc_bytes, quiesce, total_pss  # noqa: E402
from harness import Api, Daemon  # noqa: E402
from harness.guest_state import hold_in_memory  # noqa: E402
from harness.machines import cgroup_of, vmms  # noqa: E402
from harness.memory import MIB  # noqa: E402

VMMS = ("firecracker", "qemu")
ROUNDS, IDLE_VMS, IDLE_S = 7, 8, 20
# Each measure's name and unit, and then each VMM's samples.
samples: dict[tuple[str, str], dict[str, list[float]]] = collections.defaultdict(
    lambda: collections.defaultdict(list))


def time_start(measure: str, vmm: str, api: Api, snapshot: str = "") -> None:
    seconds, sandbox = first_command(lambda: api.restore(snapshot, persistent=False) if snapshot
                                     else api.create(persistent=False))
    assert not snapshot or sandbox.session["processesRestored"]
    sandbox.delete()
    samples[measure, "ms"][vmm].append(1000 * seconds)


def paused_snapshot(api: Api) -> str:
    sandbox = api.create()
    hold_in_memory(sandbox, 8)
    return str(sandbox.pause()["id"])


def in_cgroup(pid: int) -> int:
    cgroup = cgroup_of(pid, "memory")
    names = ("memory.current", "memory.usage_in_bytes")
    return next(int((cgroup / name).read_text()) for name in names if (cgroup / name).exists())


def measure_memory(vmm: str, daemon: Daemon) -> None:
    """The first VM pays for what they all share, and is left out."""
    first_command(lambda: daemon.api.create(persistent=False))
    time.sleep(IDLE_S)
    first, before = vmms(daemon), total_pss(daemon)
    for _ in range(IDLE_VMS):
        first_command(lambda: daemon.api.create(persistent=False))
    time.sleep(IDLE_S)
    samples["One more idle VM, all processes", "MiB"][vmm].append(
        (total_pss(daemon) - before) / IDLE_VMS / MIB)
    for pid in set(vmms(daemon)) - set(first):
        samples["Of that, the VMM and its guest", "MiB"][vmm].append(
            sum(proc_bytes(pid, "smaps_rollup", f"Private_{kind}") for kind in ("Clean", "Dirty"))
            / MIB)
        samples["Its cgroup, with the kernel's memory", "MiB"][vmm].append(in_cgroup(pid) / MIB)


def cell(values: list[float], unit: str) -> str:
    low, middle, high = (f"{value:,.{unit != 'ms':d}f}"
                         for value in (min(values), statistics.median(values), max(values)))
    return f"{middle} {unit}" + (f" ({low} to {high})" if low != high else "")


def measure_starts(flags: list[str]) -> None:
    with Daemon("vm", vmm=VMMS[0], flags=flags) as one, Daemon("vm", flags=flags) as other:
        daemons = dict(zip(VMMS, (one, other)))
        snapshots = {} if flags else {vmm: paused_snapshot(daemons[vmm].api) for vmm in VMMS}
        quiesce()
        for _round in range(ROUNDS):
            for vmm, daemon in daemons.items():
                time_start("Cold start" if flags else "Resumed start", vmm, daemon.api)
                if snapshots:
                    time_start("Resume with processes", vmm, daemon.api, snapshots[vmm])
        assert "cold:" not in one.log() + other.log(), "a saved VM did not resume"


def main() -> None:
    measure_starts(["--cold-boots"])
    measure_starts([])
    for vmm in VMMS:
        with Daemon("vm", vmm=vmm) as daemon:
            measure_memory(vmm, daemon)
    lines = [["measure", "Firecracker", "QEMU", "ratio"]]
    for (measure, unit), of in samples.items():
        ours, theirs = (statistics.median(of[vmm]) for vmm in VMMS)
        lines.append([measure, *(cell(of[vmm], unit) for vmm in VMMS), f"{ours / theirs:.2f}"])
    print(markdown_table(lines))


if __name__ == "__main__":
    main()
