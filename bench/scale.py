"""Whether a small snapshot and a restore cost more with more data, or with a longer history."""

from .rig import Rig, quiesce, sandbox_with_copies, time_restore, time_small_snapshot

LARGE_COPIES = 10
DEPTH = 1000
REPEATS = 5


def measure(rig: Rig) -> None:
    _, api = rig.shared
    small, large, deep = (sandbox_with_copies(api, copies) for copies in (1, LARGE_COPIES, 1))
    for number in range(DEPTH):
        deep.sh(f"date > /tree/edit{number}", sudo=True)
        deep.snapshot(keep_running=True)
    cases = {"small": small, "large": large, "deep": deep}
    snapshots = {name: box.snapshot(keep_running=True)["id"] for name, box in cases.items()}
    quiesce()

    for _round in rig.each_round("scale"):
        for name in [*cases] * REPEATS:
            times = {"snapshot": time_small_snapshot(cases[name]),
                     "restore": time_restore(api, snapshots[name])}
            for action, seconds in times.items():
                if name == "small":
                    rig.record(f"{action}-large", seconds, "small case")
                    rig.record(f"{action}-deep", seconds, "small case")
                else:
                    rig.record(f"{action}-{name}", seconds)
    for sandbox in cases.values():
        sandbox.delete()
