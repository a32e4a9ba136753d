"""Three hosts, of which one fills up, is drained, dies or falls asleep."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from cluster.servers import psql
from harness import ApiError, Daemon, Sandbox, in_background, wait_until
from harness.usage import added_up, burn, report, usage_of, used_by

# Only the host that is to be lost has a short lease, so that a slow machine cannot lose another.
SHORT_LEASE = ["--lease", "8s"]


def verify_all(cluster, host):
    api = cluster.api(host)
    created = [record["id"] for record in api.snapshots() if record["status"] == "created"]
    for snapshot in created:
        host.cli_for(api)("snapshot", "verify", snapshot)
    return created


def wait_until_lost(cluster, host, asking):
    wait_until(lambda: cluster.node(host, asking)["status"] == "gone", "its lease to run out")


def processes_named(marker):
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [entry] if entry.read_bytes() == f"sleep\0{marker}\0".encode() else []
    return found


def test_a_snapshot_made_on_one_host_restores_on_the_others(cluster):
    first, second, third = (cluster.add_host("--max-sandboxes", "1") for _ in range(3))
    source = first.api.create()
    digest = source.sh("head -c 20000000 /dev/urandom > file; sha256sum file")
    snapshot = source.snapshot(keep_running=True)["id"]

    copies = [first.api.restore(snapshot) for _ in range(2)]
    assert {cluster.host_of(copy) for copy in copies} == {second, third}
    assert [copy.sh("sha256sum file") for copy in copies] == [digest, digest]
    assert [node["sandboxes"] for node in third.cli.json("node", "ls")] == [1, 1, 1]
    with pytest.raises(ApiError) as refused:
        first.api.restore(snapshot)
    assert refused.value.status == 429

    for sandbox in source, *copies:
        sandbox.stop()
    assert cluster.host_of(cluster.api(third).restore(snapshot)) is first, "its cache is warm"


def test_a_disk_that_a_guest_kernel_wrote_goes_only_to_a_host_with_vms(cluster):
    containers, vms = cluster.add_host(), cluster.add_host(runtime="vm")
    source = cluster.api(vms).create()
    source.sh("echo from a vm > file")
    snapshot = source.snapshot()["id"]
    copy = containers.api.restore(snapshot)
    assert cluster.host_of(copy) is vms and copy.read("file") == b"from a vm\n"

    vms.cli("node", "drain", "--wait")
    with pytest.raises(ApiError) as refused:
        containers.api.restore(snapshot)
    assert refused.value.status < 500


def test_a_drained_host_hands_its_sandboxes_over(cluster):
    first, second = cluster.add_host(), cluster.add_host()
    sandbox = first.api.create()
    sandbox.sh("echo unsaved > file")
    drained = second.cli.json("node", "drain", first.url, "--wait")
    assert (drained["status"], drained["sandboxes"]) == ("draining", 0)
    assert cluster.host_of(sandbox.resume()) is second and sandbox.read("file") == b"unsaved\n"
    assert cluster.host_of(first.api.create()) is second
    assert "draining" in second.cli("node", "ls").stdout

    first.cli("node", "drain", "--undo")
    assert cluster.host_of(first.api.create()) is first
    assert "no host" in first.cli("node", "drain", "nowhere", status=1).stderr


def test_a_host_that_dies_in_a_snapshot_loses_nothing_acknowledged(cluster):
    first, doomed, third = (cluster.add_host(), cluster.add_host(*SHORT_LEASE, pausable=True),
                            cluster.add_host())
    sandbox = Sandbox(first.api, cluster.api(doomed).create().envelope)
    lost_session = sandbox.session_id
    sandbox.sh("echo acknowledged > file")
    acknowledged = sandbox.snapshot(keep_running=True)["id"]
    sandbox.sh("echo later > file; head -c 20000000 /dev/urandom > more")
    with doomed.pause("snapshot-before-commit") as pause:
        attempt = in_background(sandbox.snapshot, keep_running=True)
        pause.wait()
        doomed.kill()
    assert attempt.exception().status == 503
    assert cluster.host_of(first.api.restore(acknowledged)) is first, "it need not wait for a lease"

    wait_until_lost(cluster, doomed, asking=third)
    resumed = cluster.api(third).sandbox(sandbox.name).resume()
    assert resumed.envelope["recoveredFrom"]["sessionId"] == lost_session
    assert resumed.read("file") == b"acknowledged\n"
    third.cli("gc")
    third.cli("fsck")

    doomed.start()
    assert first.api.sandbox(sandbox.name).session_id == resumed.session_id
    assert verify_all(cluster, doomed) == [acknowledged]
    assert not list((doomed.data_dir / "disks").iterdir())


def test_a_host_that_sleeps_past_its_lease_neither_commits_nor_runs_a_second_copy(cluster):
    first, sleeper, third = (cluster.add_host(), cluster.add_host(*SHORT_LEASE, pausable=True),
                             cluster.add_host())
    sandbox = cluster.api(sleeper).create()
    marker = str(10**6 + os.getpid())
    sandbox.sh("echo acknowledged > file")
    acknowledged = sandbox.snapshot(keep_running=True)["id"]
    sandbox.sh("echo later > file")
    sandbox.start("sleep", marker)
    wait_until(lambda: processes_named(marker), "the guest's process to show")

    with sleeper.pause("snapshot-before-commit") as pause:
        attempt = in_background(sandbox.snapshot, keep_running=True)
        pause.wait()
        os.kill(sleeper.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, sleeper.pid, os.WSTOPPED)  # or the held thread may run on meanwhile
    try:
        waiting = in_background(first.api.request, "GET", f"{sandbox.session_path}/cmd")
        wait_until_lost(cluster, sleeper, asking=third)
        assert not processes_named(marker), "its guests must halt before others take over"
        assert waiting.result().status == 503
        resumed = cluster.api(third).sandbox(sandbox.name).resume()
        third.cli("gc")
    finally:
        os.kill(sleeper.pid, signal.SIGCONT)

    assert isinstance(attempt.exception(), ApiError)
    wait_until(lambda: cluster.node(sleeper)["status"] == "ready", "it to join again")
    assert psql(cluster.database, "SELECT id FROM sessions WHERE ended_at = 0") == [
        [resumed.session_id]]
    assert cluster.api(sleeper).sandbox(sandbox.name).read("file") == b"acknowledged\n"
    assert verify_all(cluster, first) == [acknowledged]
    assert cluster.api(sleeper).create().sh("echo awake") == "awake\n"


@pytest.mark.parametrize("address", ["http://0.0.0.0:7420", "10.0.0.5:7420"])
def test_a_host_must_advertise_an_address_that_others_can_use(cluster, address):
    with pytest.raises(AssertionError, match="--advertise"):
        cluster.add_host("--advertise", address)


def test_hosts_that_resume_one_sandbox_at_once_start_it_once(cluster):
    hosts = [cluster.add_host() for _ in range(3)]
    sandbox = hosts[0].api.create()
    sandbox.stop()
    hosts[0].cli("node", "drain")  # or all would ask the host with the warm cache

    def resume(api):
        answer = api.request("GET", sandbox.path, query={"resume": True})
        return answer.status == 200 and answer.json()["session"]["id"]

    apis = [cluster.api(host) for host in hosts * 3]
    racers = [in_background(wait_until, lambda api=api: resume(api)) for api in apis]
    assert len({racer.result() for racer in racers}) == 1
    assert sum(node["sandboxes"] for node in hosts[1].cli.json("node", "ls")) == 1


def test_a_host_needs_the_installations_keys_and_takes_a_rotation_without_a_restart(cluster):
    first, second = cluster.add_host(), cluster.add_host()
    with pytest.raises(AssertionError, match="keys/"):
        Daemon("container", flags=cluster.flags, local=True).__enter__()

    def copy_keys():
        shutil.copyfile(first.data_dir / "keys/keyring.json", second.data_dir / "keys/keyring.json")

    sandbox = cluster.api(second).create()
    staged = first.cli.json("key", "stage")["keyid"]
    copy_keys()
    assert first.cli.json("key", "rotate")["keyid"] == staged
    snapshots = [first.api.create().snapshot()["id"], sandbox.snapshot()["id"]]
    assert sorted(verify_all(cluster, second)) == sorted(snapshots)

    first.cli("key", "rotate")  # without staging, so the second host lacks the keys
    second.cli_for(cluster.api(second))("snapshot", "verify", snapshots[0], status=1)
    assert "copy the file" in second.log()
    copy_keys()
    assert sorted(verify_all(cluster, second)) == sorted(snapshots)


def test_any_host_meters_and_shows_the_sessions_of_all_and_of_a_lost_one(cluster):
    first, doomed = cluster.add_host(), cluster.add_host(*SHORT_LEASE)
    api = first.api
    lost = cluster.api(doomed).create(name="lost", tags={"team": "red"})
    here = api.create(name="here", tags={"team": "blue"})
    assert [cluster.host_of(each) for each in (lost, here)] == [doomed, first]
    lost.sh(burn(300))
    wait_until(lambda: usage_of(api.sandbox("lost"))["cpuMs"] >= 300, "its usage's note")
    assert api.get(f"{lost.session_path}/usage")["samples"][-1]["cpuMs"] >= 300

    doomed.kill()
    wait_until_lost(cluster, doomed, asking=first)
    here.stop()
    wait_until(lambda: api.get("/v1/usage/live")["sessions"] == [], "the lost session to end")
    doomed.start()
    for client in (api, cluster.api(doomed)):
        teams = {row["tag"]: added_up([row]) for row in report(client, tag="team")}
        assert teams["red"] == used_by(api.sessions(name="lost")) and teams["red"]["cpuMs"] >= 300
        assert teams["blue"] == used_by(api.sessions(name="here"))
