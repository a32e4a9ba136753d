"""Many forks from one sandbox, on a host that cannot hold them all."""

import signal
import subprocess

import pytest

from harness import wait_until
from harness.batches import check_evaluation, check_forks_take_turns


def test_more_forks_than_the_host_has_room_for_all_complete(new_daemon):
    check_forks_take_turns(new_daemon(flags=["--max-sandboxes", "4"]), count=6, room=4)


@pytest.mark.runtime("container")  # an emulated Python is slow, so tests/soak has the VM's turn
def test_in_the_evaluation_example_only_the_honest_agent_scores(daemon, api, tmp_path):
    check_evaluation(daemon, api, tasks=5, results=tmp_path)


@pytest.mark.one_runtime
def test_a_batch_shares_one_moment_takes_the_flags_and_goes_by_its_tag(cli, api, sandbox):
    sandbox.start("sh", "-c", "while :; do echo >> growing; usleep 2000; done")
    wait_until(lambda: sandbox.run("test", "-s", "growing").exit_code == 0)
    names = cli("fork", sandbox.name, "task", "--count", "3", "--parallel", "1", "--memory", "192M",
                "--timeout", "7m", "--network", "deny-all", "--tag", "batch=a", "--ephemeral",
                "--no-sudo", "--no-auto-resume").stdout.split()
    assert names == ["task-1", "task-2", "task-3"]
    forks = [api.sandbox(name) for name in names]
    assert len({fork.read("growing") for fork in forks}) == 1
    wanted = {"memory": 192, "timeout": 420_000, "networkPolicy": {"mode": "deny-all"},
              "tags": {"batch": "a"}, "persistent": False, "noSudo": True, "autoResume": False}
    assert all(fork.record.items() >= wanted.items() for fork in forks)

    assert sorted(cli("rm", "--tag", "batch=a").stdout.split()) == names
    assert not {record["name"] for record in api.sandboxes()} & set(names)
    assert sandbox.status() == "running"


@pytest.mark.one_runtime
def test_a_task_that_timed_out_is_not_resumed_on_a_clean_disk(cli, api, sandbox):
    name = cli("fork", sandbox.name, "--timeout", "1s", "--ephemeral", "--no-auto-resume"
               ).stdout.strip()
    wait_until(lambda: api.sandbox(name).status() == "stopped", "the timeout")
    assert api.request("GET", f"/v2/sandboxes/{name}", query={"resume": True}).status == 409
    assert "has stopped (timeout)" in cli("exec", name, "--", "true", status=125).stderr


@pytest.mark.one_runtime
def test_each_copys_outcome_is_reported_as_its_own(cli, api, sandbox):
    script = r'''printf 'say "a\\b"\n\033[2J' ; test $FIRSTHAND_INDEX != 2'''
    done = cli("fork", sandbox.name, "kept", "--count", "2", "--parallel", "1",
               "--", "sh", "-c", script, status=1)
    lines = done.stdout.splitlines()
    assert lines[::2] == ['kept-1: say "a\\b"', 'kept-2: say "a\\b"'] and "\x1b" not in done.stdout
    assert "kept-2: exit code 1 (guest-reported)" in done.stderr and "1 of 2" in done.stderr
    assert [api.sandbox(name).status() for name in ("kept-1", "kept-2")] == ["stopped"] * 2

    done = cli("fork", sandbox.name, "--count", "2", "--tag", "a=b", "--", "absent", status=1)
    assert "0 of 2 succeeded" in done.stderr and api.sandboxes(tags="a:b") == []


@pytest.mark.one_runtime
def test_a_full_quota_refuses_a_start_unless_it_is_told_to_wait(daemon, new_project):
    api = new_project(None, "--sandboxes", "2")
    cli, source = daemon.cli_for(api), api.create()
    done = cli("fork", source.name, "--count", "5", status=1)
    assert done.stderr.count("quota `sandboxes`") == 1 and "1 of 5 succeeded" in done.stderr
    snapshots = len(api.snapshots())

    for words in (["run", "--wait-for-capacity", "--", "true"],
                  ["run", "--wait-for-capacity", "--input", "/dev/null", "--", "true"],
                  ["fork", source.name, "--wait-for-capacity", "--count", "2"]):
        with cli.start(*words, stderr=subprocess.PIPE) as process:
            assert b"waiting for capacity" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
        assert process.returncode == 130
    assert len(api.snapshots()) == snapshots

    with cli.start("create", "patient", "--wait-for-capacity", "--memory", "256M", "--vcpus", "1",
                   stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"waiting for capacity" in process.stderr.readline()
        cli("rm", done.stdout.strip())
        assert process.stdout.read() == b"patient\n"


@pytest.mark.one_runtime
def test_ctrl_c_ends_a_batch_and_removes_its_copies(cli, api, sandbox):
    with cli.start("fork", sandbox.name, "--count", "100", "--parallel", "3", "--tag", "cut=short",
                   "--", "sleep", "600") as process:
        wait_until(lambda: len(api.sandboxes(tags="cut:short")) == 3, "three copies")
        process.send_signal(signal.SIGINT)
    assert (process.returncode, api.sandboxes(tags="cut:short")) == (130, [])
