"""The restores of tests/e2e/test_runtimes.py, at full size."""

from harness.restores import check_snapshots_end_streams, check_time_after_a_restore


def test_a_restore_long_after_has_the_hosts_time(api, size):
    check_time_after_a_restore(api, wait_seconds=size(30, 3))


def test_many_snapshots_in_a_row_end_a_running_stream(api, size):
    check_snapshots_end_streams(api, rounds=size(50, 2))
