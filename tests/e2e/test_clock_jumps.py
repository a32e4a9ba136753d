"""The system clock jumps, for a moment or for good, and nothing is lost to it."""

import time

import pytest

from harness import SMALL, Daemon, wait_until
from harness.storage import collect
from harness.wall_clock import DAY, HOUR, MINUTE, WallClock

pytestmark = pytest.mark.one_runtime


class Host:
    """A daemon with a clock of its own, and a stopped sandbox that has one snapshot and one log."""

    def __init__(self, daemon, clock):
        self.daemon, self.clock, self.api = daemon, clock, daemon.api
        self.sandbox = self.api.create()
        self.command = self.sandbox.run("sh", "-c", "echo kept | tee file").command["id"]
        self.snapshot = self.sandbox.stop()["snapshot"]["id"]

    def expect(self, words, action, *arguments):
        """Does something, and waits until the log answers with those words."""
        start = self.daemon.log_path.stat().st_size
        action(*arguments)
        wait_until(lambda: words in self.daemon.log(since=start), f"the log to say {words!r}")

    def jump_for_good(self, seconds):
        self.expect("has jumped", self.clock.jump, seconds)
        self.expect("following the system clock", self.clock.pass_time, 5 * MINUTE)

    def status(self, snapshot):
        collect(self.daemon)  # which first deletes what has expired
        return self.api.snapshot(snapshot)["status"]

    def assert_nothing_is_lost(self):
        assert self.status(self.snapshot) == "created"
        path = f"{self.sandbox.session_path}/cmd/{self.command}/logs"
        assert self.api.request("GET", path).ok().lines()[0]["data"] == "kept\n"

    def days_ahead(self):
        """By the time that a new record gets."""
        token = self.daemon.cli.json("token", "create", self.api.project_name)
        return round((token["createdAt"] / 1000 - time.time()) / DAY)


@pytest.fixture
def host(runtime):
    daemon = Daemon(runtime, flags=["--spares", "0"])
    clock = WallClock(daemon)
    with daemon:
        yield Host(daemon, clock)
        print(daemon.log())  # shown only if the test failed


def test_a_brief_jump_ahead_is_ignored_even_by_a_daemon_that_starts_in_it(host):
    token = host.daemon.cli.json("token", "create", host.api.project_name,
                                 "--expires-in", "1d")["token"]
    host.expect("level=warning msg=\"the system clock has jumped", host.clock.jump, 200 * DAY)
    host.assert_nothing_is_lost()
    host.expect("has jumped", host.daemon.restart)
    host.assert_nothing_is_lost()
    assert host.days_ahead() == 0
    bearer = {"Authorization": f"Bearer {token}"}
    host.daemon.anonymous.request("GET", "/v1/project", headers=bearer).ok()

    host.expect("has come back", host.clock.jump, -200 * DAY)
    assert host.sandbox.resume().read("file") == b"kept\n"


@pytest.mark.parametrize("has_note", [True, False])
def test_a_machine_that_boots_with_its_clock_ahead_loses_nothing(host, has_note):
    host.daemon.stop()
    host.clock.reboot()
    if not has_note:
        (host.daemon.data_dir / "clock").write_text("damaged")
    host.clock.jump(40 * DAY)
    host.expect("past the last time that was noted", host.daemon.start)
    host.assert_nothing_is_lost()
    host.expect("following the system clock", host.clock.jump, -40 * DAY)
    assert host.days_ahead() == 0


def test_a_lasting_correction_takes_effect_after_a_day_and_spares_what_was_made_meanwhile(host):
    host.expect("has jumped", host.clock.jump, 40 * DAY)
    meanwhile = host.api.create().snapshot()["id"]
    host.expect("following the system clock", host.clock.pass_time, 5 * MINUTE)
    assert host.days_ahead() == 40
    host.assert_nothing_is_lost()
    host.daemon.restart()
    host.assert_nothing_is_lost()

    host.expect("expiry goes by it again", host.clock.pass_time, DAY)
    assert (host.status(host.snapshot), host.status(meanwhile)) == ("deleted", "created")
    claims = host.daemon.data_dir / "claims" / host.api.project_id / host.sandbox.session_id
    wait_until(lambda: not claims.exists(), "the old logs to be cleared")


def test_the_last_snapshots_are_the_last_made_when_the_clock_goes_back(host):
    sandbox = host.api.create(keepLastSnapshots={"count": 2})

    def take(count):
        return [sandbox.snapshot(keep_running=True)["id"] for _ in range(count)]

    def kept():
        return [snapshot["id"] for snapshot in host.api.snapshots(name=sandbox.name)
                if snapshot["status"] == "created"]

    take(2)
    host.expect("has jumped", host.clock.jump, -HOUR)
    assert take(2)[::-1] == kept()
    host.expect("following the system clock", host.clock.pass_time, 5 * MINUTE)
    assert take(2)[::-1] == kept()


def test_what_was_made_while_the_clock_was_long_behind_outlives_its_return(host):
    host.jump_for_good(-40 * DAY)
    assert host.days_ahead() == -40
    meanwhile = host.api.create().snapshot()["id"]
    host.expect("following the system clock", host.clock.jump, 40 * DAY)
    host.expect("expiry goes by it again", host.clock.pass_time, DAY)
    assert host.status(meanwhile) == "created"


def test_a_sandbox_of_sdk_1_is_deleted_after_a_week_and_its_snapshot_is_not(host):
    session = host.api.post("/v1/sandboxes", {"resources": SMALL})["sandbox"]
    path = f"/v1/sandboxes/{session['id']}"
    snapshot = host.api.post(f"{path}/snapshot")["snapshot"]["id"]
    host.clock.pass_time(8 * DAY)
    wait_until(lambda: len(host.api.sandboxes()) == 1, "the sandbox to be deleted")
    assert host.api.sandboxes()[0]["name"] == host.sandbox.name
    assert host.status(snapshot) == "created"
    assert host.api.get(path)["sandbox"]["status"] == "stopped"
