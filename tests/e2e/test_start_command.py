"""A sandbox's start command, its readiness check, and its grace period at a stop."""

import uuid

import pytest

from harness import ApiError, in_background, wait_until

SAVER = """trap 'sleep .3; echo saved >>state; exit' TERM; touch /dev/shm/up
           while :; do sleep .1 & wait; done"""
IS_UP = "test -e /dev/shm/up"


def failed_start(api, **fields):
    name = f"box-{uuid.uuid4().hex}"
    with pytest.raises(ApiError) as refusal:
        api.create(name=name, **fields)
    assert (refusal.value.status, refusal.value.code) == (400, "start_failed")
    return api.sandbox(name), refusal.value.message


def test_it_runs_at_every_boot_and_the_call_returns_when_it_is_ready(api):
    sandbox = api.create(start="echo $GREETING >>boots; sleep .3; touch /dev/shm/up; sleep 600",
                         ready=IS_UP, env={"GREETING": "hello"})
    assert sandbox.sh(f"{IS_UP}; cat boots") == "hello\n"
    assert api.get(f"{sandbox.session_path}/cmd")["commands"][0]["exitCode"] is None
    sandbox.stop()
    assert sandbox.resume().sh(f"{IS_UP}; wc -l <boots") == "2\n"
    assert sandbox.fork(live=True).sh(f"{IS_UP}; wc -l <boots") == "3\n"
    assert sandbox.fork(live=True, start=None, ready="").sh("wc -l <boots") == "2\n"


@pytest.mark.one_runtime
def test_one_that_leaves_a_daemon_behind_has_not_failed(api):
    sandbox = api.create(start="(sleep .5; touch /dev/shm/up) >/dev/null 2>&1 &", ready=IS_UP)
    sandbox.sh(IS_UP)


def test_a_failure_gives_its_output_and_keeps_the_disk_and_the_usage(api):
    script = "seq 5000; head -c 9999999 /dev/zero | md5sum >work; echo 'no module x' >&2; exit 3"
    sandbox, message = failed_start(api, start=script, ready="false")
    assert "failed with status 3" in message and "no module x" in message
    session = sandbox.session
    assert (session["status"], session["stopReason"]) == ("stopped", "start_failed")
    assert session["activeCpuDurationMs"] > 0 and session["duration"] > 0
    assert sandbox.record["totalActiveCpuDurationMs"] == session["activeCpuDurationMs"]
    [command] = api.get(f"{sandbox.session_path}/cmd")["commands"]
    logs = api.request("GET", f"{sandbox.session_path}/cmd/{command['id']}/logs").lines()
    assert logs[0]["data"].startswith("1\n2\n")

    with pytest.raises(ApiError, match="no module x"):
        sandbox.resume()
    sandbox.update(start=None, ready=None)
    assert sandbox.resume().sh("wc -c <work") == "36\n"


@pytest.mark.one_runtime
@pytest.mark.parametrize("fields, words", [
    ({"start": "no-such-program"}, ["status 127", "no-such-program: not found"]),
    ({"start": "echo waiting; sleep 600", "ready": "echo refused >&2; false", "readyTimeout": 3000},
     ["did not succeed in 3.0 s", "refused", "ends: waiting"]),
    ({"ready": "sleep 600", "readyTimeout": 1000}, ["it has not ended"]),
    ({"ready": "false", "timeout": 1820}, ["did not succeed in 1.6 s"]),
    ({"start": r"printf '\033[2J%0900d\nthe end'; exit 1", "ready": "false"}, ["0\\nthe end"]),
])
def test_each_way_of_not_getting_ready_is_explained(api, fields, words):
    sandbox, message = failed_start(api, **fields)
    assert all(word in message for word in words), message
    assert sandbox.session["stopReason"] == "start_failed" and sandbox.record["currentSnapshotId"]


@pytest.mark.one_runtime
@pytest.mark.parametrize("how", ["stop", "delete"])
def test_a_stop_or_a_delete_does_not_wait_for_readiness(api, how):
    name = f"box-{uuid.uuid4().hex}"
    creating = in_background(api.create, name=name, ready="sleep 600", readyTimeout=240_000)
    wait_until(lambda: any(box["name"] == name and box["status"] == "running"
                           for box in api.sandboxes()))
    ending = in_background(getattr(api.sandbox(name), how))
    with pytest.raises(ApiError, match="stopped \\(requested\\) before it got ready"):
        creating.result(120)
    ending.result()
    assert len(api.snapshots(name=name)) == (how == "stop")


@pytest.mark.one_runtime
def test_the_command_line_sets_them_and_shows_a_failure(cli):
    size = ["--vcpus", "1", "--memory", "256M"]
    record = cli.json("create", *size, "--start", SAVER, "--ready", IS_UP, "--ready-timeout", "2m",
                      "--stop-grace", "5s", "--wake-on-visit")
    assert (record["start"], record["ready"], record["readyTimeout"], record["stopGracePeriod"],
            record["wakeOnVisit"]) == (SAVER, IS_UP, 120_000, 5000, True)
    done = cli("create", "broken", *size, "--start", "echo bad config; exit 2", status=1)
    assert "sandbox broken is stopped" in done.stderr and "bad config" in done.stderr
    assert "start" not in cli.json("fork", "broken", "--start", "")


def test_a_server_saves_its_state_within_the_grace_period(api):
    sandbox = api.create(start=SAVER, ready=IS_UP, stopGracePeriod=120_000)
    sandbox.sh("""setsid sh -c 'trap "echo daemon >>state; exit" TERM; touch /dev/shm/daemon
                                while :; do sleep .1 & wait; done' >/dev/null 2>&1 &
                  until [ -e /dev/shm/daemon ]; do sleep .05; done""")
    [command, _] = api.get(f"{sandbox.session_path}/cmd")["commands"]
    assert sandbox.stop()["session"]["duration"] < 120_000
    ended = api.get(f"{sandbox.session_path}/cmd/{command['id']}")["command"]
    assert (ended["exitCode"], ended["terminatedBy"]) == (137, "stop")
    assert sandbox.resume().sh("sort state") == "daemon\nsaved\n"

    sandbox.update(stopGracePeriod=0)
    sandbox.stop()
    sandbox.resume().stop()
    assert sandbox.resume().sh("grep -c saved state") == "2\n"


@pytest.mark.one_runtime
def test_a_timeout_and_a_shutdown_give_the_grace_period_too(new_daemon):
    daemon = new_daemon()
    timed = daemon.api.create(start=SAVER.replace(".3", "2"), ready=IS_UP, stopGracePeriod=60_000,
                              timeout=5000)
    wait_until(lambda: timed.status() == "stopped")
    timed.update(timeout=600_000)
    assert timed.resume().sh("cat state") == "saved\n"
    daemon.restart()
    assert timed.resume().sh("cat state") == "saved\nsaved\n"


def test_a_process_that_ignores_the_signal_is_killed_when_the_period_ends(api):
    sandbox = api.create(start="trap '' TERM; echo kept >file; touch /dev/shm/up; sleep 9999",
                         ready=IS_UP, stopGracePeriod=1000)
    session = sandbox.stop()["session"]
    assert session["stoppedAt"] - session["requestedStopAt"] >= 1000
    assert sandbox.fork(start=None, ready=None).sh("cat file") == "kept\n"


@pytest.mark.one_runtime
@pytest.mark.parametrize("fields, words", [
    ({"start": "x" * 16385}, "`start`"),
    ({"ready": ["true"]}, "`ready`"),
    ({"readyTimeout": 240_001}, "`readyTimeout`"),
    ({"stopGracePeriod": 120_001}, "`stopGracePeriod`"),
    ({"wakeOnVisit": True, "autoResume": False}, "cannot wake on a visit"),
    ({"ports": [80], "privatePorts": [81]}, "port 81 cannot be private"),
])
def test_bad_settings_are_refused(api, fields, words):
    with pytest.raises(ApiError, match="^400 ") as refusal:
        api.create(**fields)
    assert words in refusal.value.message
