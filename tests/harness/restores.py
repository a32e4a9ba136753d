"""Checks of restores that the end-to-end suite runs small, and the soak at full size."""

import json
import time

from .waiting import in_background


def check_time_after_a_restore(api, wait_seconds):
    """Wait more than the tolerance of 2 s, so that a clock that stood still would show."""
    snapshot = api.create().snapshot()
    time.sleep(wait_seconds)
    before = time.time()
    restored = api.restore(snapshot["id"])
    assert before - 2 <= int(restored.sh("date +%s")) <= time.time() + 2


def check_snapshots_end_streams(api, rounds):
    sandbox = api.create()
    body = {"command": "sh", "args": ["-c", "while :; do echo tick; usleep 2000; done"],
            "wait": True, "logs": True}
    for _ in range(rounds):
        with api.stream("POST", f"{sandbox.session_path}/cmd", body) as stream:
            while b"tick" not in stream.readline():
                pass
            rest = in_background(stream.read)
            snapshot = sandbox.snapshot()
            last = json.loads(rest.result().splitlines()[-1])
        assert last["command"]["terminatedBy"] == "stop"
        sandbox = api.restore(snapshot["id"])
        assert sandbox.run("true").exit_code == 0
