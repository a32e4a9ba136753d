"""An error, a short write, a full disk or death, at every write, sync, rename and removal."""

import pytest
from harness.fault_sweep import Sweep
from harness.faults import Call, Fault

EVERY_CALL = {Fault.FAIL_ONCE: Call.ANY, Fault.SHORT_ONCE: Call.WRITE,
              Fault.FULL_FROM_NOW: Call.ANY, Fault.DIE: Call.ANY}
RENAMES = {Fault.FAIL_ONCE: Call.RENAME, Fault.DIE: Call.RENAME}


@pytest.mark.one_runtime
@pytest.mark.parametrize("operation", ["live_snapshot", "stopping_snapshot", "collection"])
def test_every_fault_at_every_call(runtime, operation, size, figure):
    with Sweep(runtime) as sweep:
        for fault, kinds in size(EVERY_CALL, RENAMES).items():
            sweep.outcomes.clear()
            calls = sweep.run(getattr(sweep, operation), fault, kinds)
            figure(f"{fault.name} at {calls} calls: {dict(sweep.outcomes)}")


@pytest.mark.runtime("vm")
def test_a_fault_at_every_call_of_a_pause(runtime, size, figure):
    """Most of its writes are alike, one for each run of pages, so three faults take a sample."""
    full = [(Fault.FAIL_ONCE, Call.ANY, 1), (Fault.DIE, Call.ANY & ~Call.WRITE, 1),
            (Fault.SHORT_ONCE, Call.WRITE, 17), (Fault.FULL_FROM_NOW, Call.ANY, 17),
            (Fault.DIE, Call.ANY, 17)]
    with Sweep(runtime) as sweep:
        for fault, kinds, step in size(full, [(fault, Call.RENAME, 1) for fault in RENAMES]):
            sweep.outcomes.clear()
            calls = sweep.run(sweep.pause, fault, kinds, step)
            figure(f"{fault.name} at {calls} calls: {dict(sweep.outcomes)}")
