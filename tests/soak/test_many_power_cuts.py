"""Clients and a collector work while the data directory's disk loses power again and again."""

import pytest
from harness.power_cuts import survive_power_cuts


@pytest.mark.one_runtime
def test_power_cuts_lose_no_promise(runtime, size, seed, figure):
    counts = survive_power_cuts(runtime, cuts=size(50, 5), clients=4, seed=seed)
    figure(str(dict(counts)))
    assert counts["snapshots checked"] == counts["snapshots acknowledged"] > 0
    assert counts["packs collected"] > 0
