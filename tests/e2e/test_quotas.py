"""Each of a project's quotas, and the host's own room, end in a 429 that names the cause."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import SMALL, ApiError, wait_until
from harness.storage import fill, on_small_disk

pytestmark = pytest.mark.one_runtime

MIB = 1 << 20


def refusal(call, *args, code="quota_exceeded", **fields):
    with pytest.raises(ApiError) as caught:
        call(*args, **fields)
    assert (caught.value.status, caught.value.code) == (429, code), caught.value
    assert caught.value.response.headers["Retry-After"]
    return caught.value.message


def usage(api):
    return api.get("/v1/project")["usage"]


def write_noise(sandbox, mebibytes):
    """BusyBox's head would go on after an error, a byte at a time."""
    return sandbox.run("dd", "if=/dev/urandom", "of=noise", "bs=1M", f"count={mebibytes}",
                       "conv=fsync")


@pytest.mark.parametrize("flag, value, key", [
    ("--sandboxes", "1", "sandboxes"), ("--vcpus", "1", "vcpus"),
    ("--memory", "300M", "memoryBytes"),
])
def test_every_way_to_start_counts_against_what_runs(api, new_project, flag, value, key):
    limited = new_project(None, flag, value)
    stopped = limited.create()
    snapshot = stopped.snapshot()
    running = limited.create()

    for start in (limited.create, stopped.resume, stopped.fork, lambda: running.fork(live=True),
                  lambda: limited.restore(snapshot["id"])):
        assert f"`{key}`" in refusal(start)

    assert len(limited.sandboxes()) == usage(limited)["names"] == 2
    assert api.create().status() == "running"
    running.stop()
    assert stopped.resume().status() == "running"


def test_starts_at_the_same_moment_do_not_share_the_last_place(new_project):
    limited = new_project(None, "--sandboxes", "2")
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda _: limited.request("POST", "/v3/sandboxes", {"resources": SMALL}),
                           range(8))
    assert sorted(reply.status for reply in replies) == [200] * 2 + [429] * 6


def test_stopped_sandboxes_count_as_names(new_project):
    limited = new_project(None, "--names", "1")
    sandbox = limited.create(persistent=False)
    sandbox.stop()
    assert "`names`" in refusal(limited.create)
    sandbox.delete()
    limited.create()


def test_a_lowered_disk_size_refuses_images_and_older_snapshots(daemon, new_project):
    limited = new_project()
    snapshot = limited.create().snapshot()
    daemon.cli("project", "set", limited.project_name, "--disk-size", "1G")
    assert "`diskBytes`" in refusal(limited.create)
    assert "`diskBytes`" in refusal(limited.restore, snapshot["id"])
    daemon.cli("project", "set", limited.project_name, "--disk-size", "default")
    limited.restore(snapshot["id"])


def test_a_full_stored_quota_keeps_the_work_until_snapshots_are_deleted(new_daemon):
    limited = new_daemon().new_project(None, "--stored", "4M")
    bulky = limited.create()
    write_noise(bulky, 3)
    snapshot = bulky.snapshot()
    sandbox = limited.create()
    sandbox.write("work", "in no snapshot yet")
    write_noise(sandbox, 2)

    assert "`storedBytes`" in refusal(sandbox.snapshot, keep_running=True)
    assert sandbox.status() == "running"
    assert "the disk is kept" in refusal(sandbox.stop)
    assert sandbox.resume().read("work") == b"in no snapshot yet"

    limited.delete(f"/v2/sandboxes/snapshots/{snapshot['id']}")
    wait_until(lambda: usage(limited)["storedBytes"] < MIB, "a collection ahead of its time")
    assert limited.restore(sandbox.snapshot()["id"]).read("work") == b"in no snapshot yet"


def test_writes_past_the_overlay_quota_fail_and_earlier_ones_are_kept(new_project):
    limited = new_project(None, "--overlay", "16M")
    sandbox = limited.create()
    sandbox.sh("echo kept > earlier; sync")

    assert write_noise(sandbox, 40).exit_code != 0

    wait_until(lambda: usage(limited)["overlayBytes"] > 8 * MIB, "the host's next measurement")
    assert usage(limited)["overlayBytes"] <= 17 * MIB
    warning = limited.request("POST", f"{sandbox.session_path}/stop")
    assert warning.code == "snapshot_failed" and "refused some writes" in warning.message
    assert sandbox.snapshot()["consistency"] == "crash"
    assert usage(limited)["overlayBytes"] == 0
    assert sandbox.resume().sh("rm -f noise; cat earlier") == "kept\n"
    assert write_noise(sandbox, 4).exit_code == 0


def test_running_sandboxes_share_the_overlay_quota(daemon, new_project):
    limited = new_project()
    write_noise(limited.create(persistent=False), 4)
    wait_until(lambda: usage(limited)["overlayBytes"] >= 4 * MIB, "the host's next measurement")
    daemon.cli("project", "set", limited.project_name, "--overlay", "4M")
    assert "`overlayBytes`" in refusal(limited.create)


def test_output_past_the_log_quota_is_cut_and_says_so(new_project):
    limited = new_project(None, "--logs", "1M")
    sandbox = limited.create(persistent=False)
    flood = sandbox.run("sh", "-c", "yes | head -c 3000000; exit 7")
    assert flood.exit_code == 7 and len(flood.stdout) < MIB + 1000
    assert "filled their allowance" in flood.stdout + flood.stderr
    assert sandbox.sh("echo short answers still arrive") == "short answers still arrive\n"

    sandbox.stop()

    wait_until(lambda: usage(limited)["logBytes"] == 0, "the stopped session's logs to be cleared")


def test_requests_past_the_rate_are_refused_for_that_project_alone(daemon, api):
    limited = daemon.new_project(None, "--request-rate", "1")

    def hammer():
        for _ in range(1000):
            limited.get("/v1/project")

    assert "`requestsPerSecond`" in refusal(hammer, code="rate_limited")
    api.get("/v1/project")
    wait_until(lambda: limited.request("GET", "/v1/project").status == 200)


def test_the_operator_and_the_tenant_see_the_same_usage(daemon, new_project):
    limited = new_project(None, "--vcpus", "3")
    limited.create()
    for shown in (daemon.cli.json("project", "show", limited.project_name),
                  daemon.cli_for(limited).json("usage")):
        assert (shown["usage"]["vcpus"], shown["limits"]["vcpus"]) == (1, 3)
        assert shown["usage"]["memoryBytes"] == SMALL["memory"] * MIB
    wrong = daemon.cli("project", "set", limited.project_name, "--stored", "plenty", status=2)
    assert "--stored" in wrong.stderr


@pytest.mark.parametrize("flags, cause", [
    (["--max-sandboxes", "1"], "at most 1"), (["--max-memory", "300M"], "memory"),
])
def test_a_full_host_refuses_every_project(new_daemon, flags, cause):
    daemon = new_daemon(flags=flags)
    other = daemon.new_project()
    first = daemon.api.create()
    assert cause in refusal(other.create, code="no_capacity")
    assert other.sandboxes() == []
    first.delete()
    other.create()


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small filesystem needs root")
def test_a_host_that_is_short_of_disk_space_admits_nothing(new_daemon):
    daemon = new_daemon()
    daemon.stop()
    disks = daemon.data_dir / "disks"
    daemon.prefix = on_small_disk(disks, f"80m,uid={disks.stat().st_uid}")
    daemon.start()
    filler = fill(Path(f"/proc/{daemon.pid}/root{disks}"))
    assert "disk space" in refusal(daemon.api.create, code="no_capacity")
    filler.unlink()
    daemon.api.create()
