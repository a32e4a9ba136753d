"""The batches of tests/e2e/test_batches.py, at full size."""

from harness import wait_until
from harness.batches import check_evaluation, check_forks_take_turns


def test_200_forks_on_room_for_20_all_complete_and_leave_nothing(new_daemon):
    daemon = new_daemon(flags=["--max-sandboxes", "20"])
    check_forks_take_turns(daemon, count=200, room=20)
    wait_until(lambda: {snapshot["status"] for snapshot in daemon.api.snapshots()} == {"deleted"},
               "the forks' snapshot to lapse")
    assert not [line for line in daemon.descendants().values() if "firsthand-disk" in line]
    daemon.cli("gc")
    daemon.cli("fsck")


def test_of_50_tasks_only_the_honest_ones_score(daemon, api, tmp_path):
    check_evaluation(daemon, api, tasks=50, results=tmp_path)
