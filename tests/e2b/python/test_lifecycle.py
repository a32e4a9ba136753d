from datetime import datetime, timedelta, timezone

import pytest
from e2b import (AuthenticationException, SandboxException, SandboxNotFoundException,
                 SandboxQuery, SandboxState)

from support import KEEPS_MEMORY, Sandbox, Secret, pages, sh, until

COUNT_SLEEPERS = "pgrep -cx sleep || true"


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(timezone.utc)).total_seconds()


def leave_traces(sandbox):
    sh(sandbox, "echo kept >file; sleep 1000 >/dev/null 2>&1 & until pgrep -x sleep; do :; done")


def traces(sandbox):
    return sh(sandbox, f"cat file; echo $WORD; {COUNT_SLEEPERS}").split()


def test_a_sandbox_is_described_until_it_is_killed(create):
    sandbox = create(metadata={"a": "b"}, timeout=1000, cpu_count=1, memory_mb=256)
    info = Sandbox.get_info(sandbox.sandbox_id)
    assert (info.sandbox_id, info.name, info.metadata, info.state) == (
        sandbox.sandbox_id, "base", {"a": "b"}, SandboxState.RUNNING)
    assert (info.cpu_count, info.memory_mb, sh(sandbox, "nproc")) == (1, 256, "1\n")
    assert 800 < seconds_left(sandbox) <= 1000
    sandbox.set_timeout(500)
    assert 300 < seconds_left(sandbox) <= 500
    sandbox.connect(timeout=100)
    assert 300 < seconds_left(sandbox) <= 500
    assert Sandbox.connect(sandbox.sandbox_id, timeout=2000).is_running()
    assert 1800 < seconds_left(sandbox) <= 2000

    assert sandbox.kill() and not sandbox.is_running() and not Sandbox.kill(sandbox.sandbox_id)
    for call in (sandbox.get_info, sandbox.connect, sandbox.pause):
        with pytest.raises(SandboxNotFoundException):
            call()
    with pytest.raises(Exception, match="was not found"):
        sh(sandbox, "true")


def test_a_create_that_cannot_be_served_is_told_why():
    with pytest.raises(AuthenticationException):
        Sandbox.create(api_key="e2b_" + "0" * 40)
    with pytest.raises(SandboxException, match="404.*not found"):
        Sandbox.create("missing")
    token = Secret.iam_token(audience="one.test", token_type="JWT-SVID")
    for name, options in {
        "iam": {"iam": {"tokens": {"a": token}}},
        "mcp": {"template": "base", "mcp": {"fetch": {}}},
        "egressProxy": {"network": {"egress_proxy": {"address": "one.test:1080"}}},
        "httpsPorts": {"network": {"https_ports": [8443]}},
    }.items():
        with pytest.raises(SandboxException, match=f"400.*{name}"):
            Sandbox.create(**options)


def test_sandboxes_are_listed_by_page_and_by_filter(create):
    mark = {"a b&c": "d=é%"}
    first = create(metadata=mark)
    second = create(metadata={**mark, "n": "2"})
    second.pause(mode="filesystem")
    one, two = first.sandbox_id, second.sandbox_id

    def listed(limit=None, order=None, metadata=mark, **query):
        found = pages(Sandbox.list(SandboxQuery(metadata, **query), limit, order=order))
        return [[info.sandbox_id for info in page] for page in found]

    assert listed(limit=1) == [[two], [one]]
    assert listed(order="asc", template="base") == [[one, two]]
    assert listed(state=[SandboxState.RUNNING]) == [[one]]
    assert listed(state=[SandboxState.PAUSED]) == listed(metadata={**mark, "n": "2"}) == [[two]]
    assert listed(started_after=datetime.now() + timedelta(hours=1)) == [[]]


def test_a_repeated_create_gives_the_first_sandbox(create):
    key = f"key-{datetime.now():%f}"
    assert create(idempotency_key=key).sandbox_id == create(idempotency_key=key).sandbox_id
    with pytest.raises(SandboxException, match="409"):
        create(idempotency_key=key, timeout=77)


def test_a_pause_and_a_fork_keep_files_and_in_a_vm_processes(create):
    sandbox = create(envs={"WORD": "word"})
    leave_traces(sandbox)
    expected = ["kept", "word", "1" if KEEPS_MEMORY else "0"]
    assert sandbox.pause() and not sandbox.beta_pause() and not sandbox.is_running()
    assert sandbox.get_info().state == SandboxState.PAUSED
    sandbox.connect()
    assert traces(sandbox) == expected

    forks = sandbox.fork(count=2, timeout=600)
    assert len({one.sandbox_id for one in [sandbox, *forks]}) == 3
    for fork in forks:
        assert traces(fork) == expected
        assert sh(fork, "echo $E2B_SANDBOX_ID | tee file") == f"{fork.sandbox_id}\n"
        fork.kill()
    assert traces(sandbox) == expected

    sandbox.pause()
    assert traces(sandbox.connect(on_resume="reboot")) == ["kept", "word", "0"]


def test_the_deadline_kills_a_sandbox_or_pauses_it_until_the_next_call(create):
    mortal = create()
    sleeper = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    sleeper.files.write("file", "kept")
    for sandbox in (mortal, sleeper):
        sandbox.set_timeout(1)
    until(lambda: sleeper.get_info().state == SandboxState.PAUSED and not mortal.is_running())
    with pytest.raises(SandboxNotFoundException):
        mortal.get_info()
    assert sleeper.files.read("file") == "kept"
    info = sleeper.get_info()
    assert (info.state, info.lifecycle["auto_resume"]) == (SandboxState.RUNNING, True)


def test_a_paused_sandbox_shows_when_it_will_be_removed(create):
    sandbox = create(lifecycle={"paused_retention": 86400})
    sandbox.pause(mode="filesystem")
    assert sandbox.get_info().lifecycle["paused_retention"] == 86400
    sandbox.set_paused_retention(7200)
    left = sandbox.get_info().paused_expires_at - datetime.now(timezone.utc)
    assert timedelta(hours=1) < left <= timedelta(hours=2)
    sandbox.set_paused_retention(None)
    assert sandbox.get_info().paused_expires_at is None


def test_metrics_are_within_the_sandboxs_size_and_the_asked_times(box):
    info, metric = box.get_info(), until(box.get_metrics)[-1]
    assert (metric.cpu_count, metric.mem_total) == (info.cpu_count, info.memory_mb << 20)
    assert 0 < metric.mem_used <= metric.mem_total and 0 <= metric.disk_used < metric.disk_total
    assert 0 <= metric.cpu_used_pct <= 100
    assert box.get_metrics(end=info.started_at - timedelta(hours=1)) == []
