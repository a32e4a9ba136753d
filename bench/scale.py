"""Whether a small snapshot and a restore cost more with more data, or with a longer history."""

from harness import Api

from .rig import (ROOMY, WRITE_TREE, Rig, quiesce, sandbox_with_copies, time_restore,
                  time_small_snapshot)

LARGE_COPIES = 10
DEPTH = 1000
REPEATS = 5


def prepare(api: Api, small: str, case: str) -> str:
    sandbox = api.restore(small, resources=ROOMY)
    for number in range(1, LARGE_COPIES if case == "large" else DEPTH):
        if case == "large":
            sandbox.sh(f"{WRITE_TREE}{number}", sudo=True)
        else:
            sandbox.sh(f"date > /tree/edit{number}", sudo=True)
            sandbox.snapshot(keep_running=True)
    return str(sandbox.snapshot()["id"])


def measure(rig: Rig) -> None:
    _, api = rig.shared
    scaled = [case for case in ("large", "deep")
              if rig.wants(f"snapshot-{case}", f"restore-{case}")]
    cases = ["small", *scaled]
    if not rig.prepared:
        small = rig.prepared["small"] = sandbox_with_copies(api, 1).snapshot()["id"]
        rig.prepared.update({case: prepare(api, small, case) for case in scaled})
    running = {case: api.restore(rig.prepared[case], resources=ROOMY) for case in cases}
    quiesce()

    for _round in rig.each_round("scale", heavy=True):
        for case in cases * REPEATS:
            times = {"snapshot": time_small_snapshot(running[case]),
                     "restore": time_restore(api, rig.prepared[case])}
            for action, seconds in times.items():
                if case == "small":
                    for other in scaled:
                        rig.record(f"{action}-{other}", seconds, "small case")
                else:
                    rig.record(f"{action}-{case}", seconds)
    for sandbox in running.values():
        sandbox.delete()
