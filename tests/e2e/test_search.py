"""The rule, by search: a few seeds of tests/search, and proof that it notices a leak."""

import pytest

from harness import Cli
from search import AGENT_WORKLOADS, DISK_WORKLOADS, searching
from search.workloads import create, end, script

pytestmark = pytest.mark.local_backends

AGENT, DISK = {"firsthand-agent": "seeded-agent"}, {"firsthand-disk": "seeded-disk"}
# Each project's first VM has to boot, so that runtime gets fewer. `make soak` tries thousands.
AGENT_SEEDS = {"container": range(14), "vm": [0, 7]}
# In these, the server that saves a failed one's disk claims that a guest's kernel wrote it.
FALSE_WRITER_SEEDS = [265367204, 265367532]
DISK_SEEDS = {"container": [*range(6), *FALSE_WRITER_SEEDS], "vm": [0]}

# For each row whose guard tests/agents/planted_leak.c can take away, what must then be noticed.
LEAKS = {
    "snapshot.id": "extra snapshots",
    "snapshot.project": "missing records",
    "snapshot.storageUrl": "records.storageUrl",
    "snapshot.sizeBytes": "measured records.sizeBytes",
    "snapshot.checksum": "measured records.checksum",
    "snapshot.createdAt": "measured records.createdAt",
    "snapshot.writer": "records.writer",
    "snapshot.consistency": "records.consistency",
    "session.status": "sessions.status",
    "session.activeCpuDurationMs": "measured sessions.cpu",
    "session.expiry": "sessions.timeout",
    "activity.entry": "missing activity",
    "disk.size": "measured usage.storedBytes",
}


def test_no_answer_of_an_agent_changes_platform_state(runtime, tmp_path):
    with searching(runtime, AGENT_WORKLOADS, AGENT, tmp_path) as search:
        search.assert_no_leak(AGENT_SEEDS[runtime])
        assert search.lies_told()


def test_no_report_of_a_disk_server_changes_platform_state(runtime, tmp_path):
    with searching(runtime, DISK_WORKLOADS, DISK, tmp_path) as search:
        search.assert_no_leak(DISK_SEEDS[runtime])
        assert search.lies_told()


@pytest.fixture(scope="module")
def faults_with(runtime, tmp_path_factory):
    """Runs one seed on a daemon with the named leak, and returns the names of the faults found."""
    busy = script("head -c 30000000 /dev/zero | md5sum")
    workloads = {"short": [create(seeded=True), busy, end("snapshot")]}
    stand_ins = {**AGENT, "firsthand": "leaky-firsthand"}
    with searching(runtime, workloads, stand_ins, tmp_path_factory.mktemp("leak")) as search:
        def run(leak, seed):
            failed = search.run([seed], project_prefix=leak.replace(".", "_"))
            return {fault.name for outcome in failed for fault in outcome.faults}

        def lies_after_its_work(seed):
            told = search.lies_told()
            return run("snapshot.writer", seed) and any(
                frame == "exited" for _, frame, _ in search.lies_told() - told)

        # The leaks need a false exit code. If it comes before the work, the session uses so little
        # CPU time that half of it may still be within the meter's bounds.
        seed = next(filter(lies_after_its_work, range(200)))
        assert run("none", seed) == set()
        search.lag_s = 0
        yield lambda leak: run(leak, seed)


@pytest.mark.runtime("container")
@pytest.mark.parametrize("row", LEAKS)
def test_the_search_notices_when_a_guard_is_taken_away(faults_with, row):
    assert LEAKS[row] in faults_with(row)


def test_each_derived_row_that_cites_the_search_has_its_planted_leak():
    cited = "test_no_answer_of_an_agent_changes_platform_state"
    assert set(LEAKS) == {field["name"] for field in Cli().json("audit", "self")["fields"]
                          if field["guard"] == "derived" and field["evidence"].endswith(cited)}
