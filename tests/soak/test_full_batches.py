"""The batches of tests/e2e/test_batches.py, at full size."""

import time

from harness import wait_until
from harness.batches import check_evaluation, check_forks_take_turns


def test_200_forks_on_room_for_20_all_complete_and_leave_nothing(new_daemon, size, figure):
    count, room = size(200, 24), size(20, 8)
    daemon = new_daemon(flags=["--max-sandboxes", str(room)])
    start = time.monotonic()
    check_forks_take_turns(daemon, count, room)
    figure(f"{count} forks on room for {room}: {time.monotonic() - start:.0f} s")
    wait_until(lambda: {snapshot["status"] for snapshot in daemon.api.snapshots()} <= {"deleted"},
               "the forks' snapshot to lapse")
    daemon.cli("gc")
    daemon.cli("fsck")
    assert daemon.api.get("/v1/project")["storedBytes"] == 0


def test_of_50_tasks_only_the_honest_ones_score(daemon, debian, api, tmp_path, size, figure):
    tasks, start = size(50, 5), time.monotonic()
    check_evaluation(daemon, api, tasks, results=tmp_path)
    figure(f"{tasks} tasks scored: {time.monotonic() - start:.0f} s")
