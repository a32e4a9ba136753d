"""An error, a short write, a full disk or death, at every write, sync, rename and removal."""

import pytest
from harness.fault_sweep import FAULTS, Sweep
from harness.faults import Call


@pytest.mark.one_runtime
@pytest.mark.parametrize("operation", ["live_snapshot", "stopping_snapshot", "collection"])
def test_every_fault_at_every_call(runtime, operation, size, figure):
    with Sweep(runtime) as sweep:
        for fault in FAULTS:
            sweep.outcomes.clear()
            kinds = size(Call.ANY, Call.RENAME)
            calls = sweep.run(getattr(sweep, operation), fault, kinds)
            figure(f"{fault.name} at {calls} calls: {dict(sweep.outcomes)}")
