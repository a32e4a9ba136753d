"""Whether a small snapshot and a restore cost more with more data, or with a longer history."""

from harness import Api

from .rig import ROOMY, Rig, quiesce, sandbox_with_copies, time_restore, time_small_snapshot

LARGE_COPIES = 10
DEPTH = 1000
REPEATS = 5


def prepare(api: Api, case: str) -> str:
    sandbox = sandbox_with_copies(api, LARGE_COPIES if case == "large" else 1)
    for number in range(DEPTH - 1 if case == "deep" else 0):
        sandbox.sh(f"date > /tree/edit{number}", sudo=True)
        sandbox.snapshot(keep_running=True)
    snapshot = sandbox.snapshot()["id"]
    sandbox.delete()
    return str(snapshot)


def measure(rig: Rig) -> None:
    _, api = rig.shared
    scaled = [case for case in ("large", "deep")
              if rig.wants(f"snapshot-{case}", f"restore-{case}")]
    cases = ["small", *scaled]
    for case in cases:
        if case not in rig.prepared:
            rig.prepared[case] = prepare(api, case)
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
