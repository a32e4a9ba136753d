"""The search for leaks (tests/search), with thousands of seeds and silences that never end."""

import os
from collections import Counter

import pytest

from search import AGENT_WORKLOADS, DISK_WORKLOADS, searching

# Most of these wait for one of the host's timeouts. Only three at a time use the CPU, but a VM's
# first boot takes so long that it looks like such a wait.
AT_ONCE = {"container": 48, "vm": 4}
# A live fork's snapshot lapses a minute after its last use. A silence can outlast that, and the
# honest run, which takes seconds, would have lost it too by then.
ENV = {"FIRSTHAND_TEST_KEEP_TEMPORARY_SNAPSHOTS": "1"}


@pytest.fixture
def try_seeds(runtime, tmp_path, size, seed, figure):
    def run(workloads, stand_ins, count):
        replayed = os.environ.get("FIRSTHAND_TEST_SEED")
        seeds = [int(replayed)] if replayed else range(seed * count, (seed + 1) * count)
        with searching(runtime, workloads, stand_ins, tmp_path, size(0, 1), ENV) as search:
            try:
                search.assert_no_leak(seeds, AT_ONCE[runtime])
            finally:
                if replayed:
                    print(search.daemon.log())
            told = search.lies_told()
        phases = Counter(phase for phase, _, _ in told.elements())
        figure(f"{len(seeds)} seeds told {told.total()} lies of {len(told)} kinds: {dict(phases)}")
        figure(f"named differences that occurred: {dict(search.named)}")
        return None if replayed or size(False, True) else set(phases)

    return run


def test_search_with_a_lying_agent(runtime, size, try_seeds):
    count = size(3000, 70) if runtime == "container" else size(300, 7)
    phases = try_seeds(AGENT_WORKLOADS, {"firsthand-agent": "seeded-agent"}, count)
    expected = {"prepare", "source", "command", "unpack", "read", "telemetry", "port", "shell",
                "disk-read", "disk-compare", "disk-pack", "place"}
    if runtime == "vm":
        expected |= {"flush", "wind-down"}
    assert phases is None or phases >= expected


def test_search_with_a_lying_disk_server(runtime, size, try_seeds):
    count = size(1000, 30) if runtime == "container" else size(100, 4)
    phases = try_seeds(DISK_WORKLOADS, {"firsthand-disk": "seeded-disk"}, count)
    assert phases is None or phases >= {"setup", "cut", "store", "settle"}
