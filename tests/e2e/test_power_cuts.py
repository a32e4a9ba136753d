"""The data directory's disk loses whatever was not synced. `make soak` does this many times."""

import os

import pytest

from harness.power_cuts import survive_power_cuts


@pytest.mark.one_runtime
@pytest.mark.local_backends
@pytest.mark.skipif(os.geteuid() != 0, reason="a loop device needs root")
def test_a_power_cut_loses_nothing_that_was_acknowledged(runtime):
    counts = survive_power_cuts(runtime, cuts=2, clients=2, seed=1)
    assert counts["snapshots checked"] == counts["snapshots acknowledged"]
