"""A drive has one writer over all hosts, and goes where it can be mounted."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import SMALL, ApiError, in_background, wait_until
from harness.drives import filled_drive, get_drive, new_drive, read_file, reading, run_on, writing


def test_of_writers_that_race_on_two_hosts_one_wins(cluster):
    hosts = [cluster.add_host() for _ in range(2)]
    apis = [cluster.api(host) for host in hosts]
    name = new_drive(apis[0])
    body = {"resources": SMALL, "persistent": False, "mounts": writing(name)}
    for turn in range(5):
        with ThreadPoolExecutor(6) as pool:
            answers = list(pool.map(lambda api: api.request("POST", "/v3/sandboxes", body),
                                    apis * 3))
        assert sorted(answer.code for answer in answers) == [""] + ["drive_attached"] * 5
        [winner] = [answer.json()["sandbox"]["name"] for answer in answers if not answer.code]
        assert [get_drive(api, name)["currentSandboxName"] for api in apis] == [winner] * 2
        sandbox = apis[0].sandbox(winner)
        sandbox.sh(f"printf {turn} >> /data/file")
        sandbox.delete()
    for host, api in zip(hosts, apis):
        reader = api.create(mounts=reading(name))
        assert (cluster.host_of(reader), reader.read("/data/file")) == (host, b"01234")


def test_any_host_may_collect_and_check_while_a_drive_is_saved_on_another(cluster):
    first, second = cluster.add_host(), cluster.add_host()
    name = filled_drive(first.api, "0")
    writer = first.api.create(mounts=writing(name))
    reader = cluster.api(second).create(mounts=reading(name))
    for turn in "12":
        writer.sh(f"printf {turn} >> /data/file")
        writer.snapshot(keep_running=True)
        for host in (first, second):
            host.cli("gc")
            host.cli("fsck")
    assert reader.read("/data/file") == b"0"
    assert read_file(cluster.api(second), name) == "012"


def test_a_host_that_sleeps_past_its_lease_loses_the_drive_and_cannot_save_it(cluster):
    first, sleeper = cluster.add_host(), cluster.add_host("--lease", "8s", pausable=True)
    api = first.api
    name = filled_drive(api, "saved")
    sandbox = cluster.api(sleeper).create(mounts=writing(name))
    sandbox.sh("printf stale > /data/file")
    with sleeper.pause("snapshot-before-commit") as pause:
        attempt = in_background(sandbox.snapshot, keep_running=True)
        pause.wait()
        os.kill(sleeper.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, sleeper.pid, os.WSTOPPED)
    try:
        with pytest.raises(ApiError, match="drive_attached"):
            api.create(mounts=writing(name))
        wait_until(lambda: "currentSessionId" not in get_drive(api, name), "its lease to run out")
        run_on(api, writing(name), "printf ,next >> /data/file")
    finally:
        os.kill(sleeper.pid, signal.SIGCONT)
    assert isinstance(attempt.exception(), ApiError)
    assert read_file(api, name) == "saved,next"
    first.cli("fsck")


def test_the_next_writer_goes_to_the_host_with_the_unsaved_writes(cluster):
    first, second = cluster.add_host(), cluster.add_host()
    api = first.new_project(None, "--stored", "2M")
    name = new_drive(api)
    sandbox = cluster.api(second, api).create(mounts=writing(name), persistent=False)
    digest = sandbox.sh("head -c 4000000 /dev/urandom | tee /data/noise | md5sum")
    sandbox.delete()
    follower = api.create(mounts=writing(name), persistent=False)
    assert cluster.host_of(follower) is second
    assert follower.sh("md5sum < /data/noise") == digest
    follower.delete()
    api.delete(f"/v1/drives/{name}")
    assert api.get("/v1/project")["usage"]["overlayBytes"] == 0


def test_a_drive_that_a_vm_wrote_is_mounted_only_on_a_host_with_vms(cluster):
    containers, vms = cluster.add_host(), cluster.add_host(runtime="vm")
    api = containers.api
    name = filled_drive(api, "container")
    assert read_file(cluster.api(vms), name) == "container"
    assert get_drive(api, name)["writer"] == "host-kernel"
    run_on(cluster.api(vms), writing(name), "printf ,vm >> /data/file")
    reader = api.create(mounts=reading(name), persistent=False)
    assert (cluster.host_of(reader), reader.read("/data/file")) == (vms, b"container,vm")
    vms.stop()
    with pytest.raises(ApiError, match="writer_mismatch"):
        api.create(mounts=reading(name))
