"""Drives: who holds one, what is kept of it, and who can see it."""

import base64
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import SMALL, ApiError, Daemon, available_runtimes, in_background, wait_until
from harness.deletions import DELETE_HALF, FREED_AT_LEAST, WRITE_MANY
from harness.drives import (
    SIZE, filled_drive, get_drive, new_drive, read_file, reading, run_on, writing,
)
from harness.machines import Footprint, open_files
from harness.processes import children_named, kill_family
from harness.storage import (
    assert_clean, assert_nothing_is_kept, collect, packs, project_dir, record_path, sql,
    stored_bytes,
)

MIB = 1 << 20
any_runtime = pytest.mark.one_runtime
local = pytest.mark.local_backends


def refusal(call, *args, **fields):
    with pytest.raises(ApiError) as caught:
        call(*args, **fields)
    return caught.value.status, caught.value.code


def noise(path, mebibytes):
    return f"dd if=/dev/urandom of={path} bs=1M count={mebibytes} conv=fsync 2>/dev/null"


def state_of(daemon, name):
    [(state,)] = sql(daemon, "SELECT snapshot_id FROM drives WHERE name = ?", name)
    return state


def states_of(daemon, name):
    return sql(daemon, "SELECT id FROM snapshots WHERE sandbox_name = ?", name)


@pytest.fixture(scope="module")
def host(runtime):
    """A daemon that these tests may kill, and whose records they may alter."""
    with Daemon(runtime, local=True, pausable=True) as daemon:
        yield daemon


def test_four_drives_outlive_their_sandbox_and_stay_out_of_its_snapshots(api):
    names = [new_drive(api) for _ in range(4)]
    paths = ["/data", "/home/sandbox/.cache/deep", "/mnt/a", "/mnt/b"]
    writer = api.create(mounts={path: {"drive": name} for path, name in zip(paths, names)})
    assert writer.sh("ls -A /data; stat -c %U /data .cache") == "sandbox\nsandbox\n"
    writer.sh("; ".join(f"echo {name} > {path}/file" for path, name in zip(paths, names)))
    assert get_drive(api, names[0])["currentSessionId"] == writer.session_id
    writer.stop()
    assert "currentSessionId" not in get_drive(api, names[0])

    mounts = {}
    for path, name in zip(paths, reversed(names)):
        mounts |= reading(name, path)
    reader = writer.fork(mounts=mounts)
    assert reader.record["mounts"] == mounts
    assert reader.sh(f"for p in {' '.join(paths)}; do cat $p/file; done").split() == names[::-1]
    assert "Read-only" in reader.run("touch", "/data/new", sudo=True).stderr
    plain = writer.fork()
    assert "mounts" not in plain.record and plain.sh("ls -A /data") == ""


@any_runtime
@pytest.mark.parametrize("end", ["stop", "snapshot", "delete", "timeout"])
def test_every_end_of_a_sandbox_that_is_not_persistent_saves_its_drive(api, end):
    name = new_drive(api)
    timeout = 1500 if end == "timeout" else 60_000
    sandbox = api.create(mounts=writing(name), persistent=False, timeout=timeout)
    sandbox.sh("printf kept > /data/file")
    if end == "timeout":
        wait_until(lambda: sandbox.status() == "stopped")
    else:
        getattr(sandbox, end)()
    assert read_file(api, name) == "kept"


def test_deleted_files_leave_a_drive_at_a_stop(api):
    name = new_drive(api)
    run_on(api, writing(name), f"cd /data; {WRITE_MANY}")
    full = get_drive(api, name)["sizeBytes"]
    run_on(api, writing(name), f"cd /data; {DELETE_HALF}")
    assert get_drive(api, name)["sizeBytes"] < full - FREED_AT_LEAST


@any_runtime
def test_a_reader_keeps_the_state_that_it_mounted(daemon, api):
    name = filled_drive(api, "first")
    writer = api.create(mounts=writing(name))
    writer.sh("printf second > /data/file; sync")
    early = api.create(mounts=reading(name))
    writer.snapshot(keep_running=True)
    late = api.create(mounts=reading(name))
    writer.delete()
    api.delete(f"/v1/drives/{name}")
    collect(daemon)
    assert [early.read("/data/file"), late.read("/data/file")] == [b"first", b"second"]
    late.stop()
    assert refusal(late.resume) == (400, "drive_not_found")
    assert "mounts" not in late.update(mounts={})["sandbox"]
    assert late.resume().sh("ls -A /data") == ""


@any_runtime
def test_of_many_writers_that_race_one_wins(api):
    name = new_drive(api)
    body = {"resources": SMALL, "mounts": writing(name)}
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: api.request("POST", "/v3/sandboxes", body), range(6)))
    assert sorted((answer.status, answer.code) for answer in answers) == (
        [(200, "")] + [(409, "drive_attached")] * 5)
    [winner] = [answer.json()["sandbox"]["name"] for answer in answers if answer.status == 200]
    assert all(winner in answer.message for answer in answers if answer.status != 200)
    assert get_drive(api, name)["currentSandboxName"] == winner
    assert refusal(api.delete, f"/v1/drives/{name}") == (409, "drive_attached")

    first = api.sandbox(winner)
    first.stop()
    second = api.create(mounts=writing(name))
    assert refusal(first.resume) == (409, "drive_attached")
    second.stop()
    assert first.resume().session["status"] == "running"


@pytest.mark.runtime("vm")
@local
def test_what_a_guest_mounts_or_unmounts_decides_nothing(host):
    api = host.api
    name = new_drive(api)
    writer = api.create(mounts=writing(name), persistent=False)
    writer.sh("printf honest > /data/file; umount /data", sudo=True)
    assert refusal(api.create, mounts=writing(name)) == (409, "drive_attached")
    writer.delete()
    saved = get_drive(api, name)

    reader = api.create(mounts=reading(name), persistent=False)
    reader.sh("mount -o remount,rw /data; printf forged > /data/file; sync", sudo=True)
    reader.delete()
    assert get_drive(api, name) == saved and saved["writer"] == "guest-kernel"
    assert read_file(api, name) == "honest"


@local
def test_what_was_fsynced_survives_a_kill_of_the_daemon(host):
    api = host.api
    name, untouched = filled_drive(api, "old"), new_drive(api)
    # A reader's disk is left behind too, and must not become the drive's state.
    api.create(mounts=reading(name), persistent=False)
    sandbox = api.create(mounts=writing(name), persistent=False)
    digest = sandbox.sh(f"{noise('/data/noise', 2)}; md5sum /data/noise")
    api.create(mounts=writing(untouched), persistent=False)
    sandbox.sh("printf synced | dd of=/data/file conv=fsync")
    saves = len(states_of(host, name))
    kill_family(host.pid)
    host.kill()
    host.start()
    assert "currentSessionId" not in get_drive(api, name)
    assert len(states_of(host, name)) == saves + 1
    assert run_on(api, reading(name), "md5sum /data/noise; cat /data/file") == f"{digest}synced"
    assert run_on(api, reading(untouched), "ls -A /data; stat -c %U /data") == "sandbox\n"
    assert not list((host.data_dir / "disks").iterdir())


@local
def test_what_was_fsynced_survives_a_kill_of_the_drives_disk_server(host):
    api = host.api
    name = new_drive(api)
    sandbox = api.create(mounts=writing(name), persistent=False)
    digest = sandbox.sh(f"{noise('/data/noise', 2)}; md5sum /data/noise")
    overlays = host.data_dir / "disks" / f"{sandbox.session_id}-1"
    [server] = [pid for pid in children_named(host.pid, "firsthand-disk")
                if overlays in [path.resolve() for path in open_files(pid)]]
    os.kill(server, signal.SIGKILL)
    wait_until(lambda: "checksum" in get_drive(api, name), "the drive to be saved")
    assert sandbox.status() == "stopped"
    assert run_on(api, reading(name), "md5sum /data/noise") == digest


@pytest.mark.runtime("vm")
@local
def test_the_host_never_mounts_a_drive_that_a_vm_wrote(host):
    if "container" not in available_runtimes():
        pytest.skip("the container runtime needs root")
    api = host.api
    name = filled_drive(api, "guest")
    api.post(f"/v1/drives/{name}/fork", {"name": "fork-of-guest"})
    full = host.new_project(None, "--stored", "1M")
    unsaved = new_drive(full)
    run_on(full, writing(unsaved), noise("/data/noise", 2))
    host.stop()
    sql(host, "UPDATE snapshots SET guest_written = 0")
    host.runtime = "container"
    try:
        host.start()
        for mounts in (writing(name), reading(name), reading("fork-of-guest")):
            assert refusal(api.create, mounts=mounts) == (400, "writer_mismatch")
        assert "currentSessionId" not in get_drive(api, name)

        # No record speaks for these writes until this host, which has no VMs, has saved them.
        assert refusal(full.create, mounts=writing(unsaved)) == (400, "writer_mismatch")
        host.cli("project", "set", full.project_name, "--stored", "1G")
        host.restart()
        assert get_drive(full, unsaved)["writer"] == "guest-kernel"
        assert refusal(full.create, mounts=reading(unsaved)) == (400, "writer_mismatch")
    finally:
        host.runtime = "vm"
        host.restart()


@pytest.mark.runtime("container")
@local
@pytest.mark.parametrize("point", ["snapshot-before-cut", "snapshot-before-commit",
                                   "snapshot-before-settle"])
def test_a_crash_while_a_drive_is_saved_loses_nothing_and_leaves_nothing(host, point):
    api = host.api
    name = filled_drive(api, "old")
    sandbox = api.create(mounts=writing(name))
    sandbox.sh("printf new > /data/file; sync")
    sandbox.start("sh", "-c", "while :; do echo busy > /data/other; done")
    footprint = Footprint(host)
    with host.pause(point) as pause:
        in_background(sandbox.snapshot, keep_running=True)
        pause.wait()
        kill_family(host.pid)
        host.kill()
    host.start()
    assert collect(host)["unlistedRecords"] == 0
    assert read_file(api, name) == "new"
    assert_clean(host)
    host.stop()
    footprint.assert_gone()
    host.start()


@local
def test_a_drive_is_stored_once_however_many_sandboxes_read_it(daemon, new_project):
    api = new_project()
    name = new_drive(api)
    digest = run_on(api, writing(name), f"{noise('/data/noise', 16)}; md5sum /data/noise")
    drive, stored = get_drive(api, name), stored_bytes(daemon, api)
    assert 16 * MIB < stored < 17 * MIB

    readers = [api.create(mounts=reading(name), persistent=False) for _ in range(3)]
    assert [reader.sh("md5sum /data/noise") for reader in readers] == [digest] * 3
    for reader in readers:
        overlays = daemon.data_dir / "disks" / f"{reader.session_id}-1"
        assert sum(path.stat().st_blocks * 512 for path in overlays.iterdir()) < MIB
        reader.stop()
    assert (get_drive(api, name), stored_bytes(daemon, api)) == (drive, stored)
    assert api.get("/v1/project")["usage"]["storedBytes"] == stored
    assert api.create(mounts=reading(name)).snapshot()["sizeBytes"] < MIB


@any_runtime
@local
def test_a_fork_is_independent_and_stores_no_blocks(daemon, new_project):
    api = new_project()
    name = new_drive(api)
    blank = (409, "drive_not_initialized")
    assert refusal(api.post, f"/v1/drives/{name}/fork", {"name": "a"}) == blank
    assert refusal(api.create, mounts=reading(name)) == blank
    digest = run_on(api, writing(name), f"{noise('/data/noise', 8)}; md5sum /data/noise")
    stored = packs(daemon, api)

    child = api.post(f"/v1/drives/{name}/fork", {"name": "child"})["drive"]
    last = api.post("/v1/drives/child/fork", {"name": "last"})["drive"]
    assert packs(daemon, api) == stored
    source = get_drive(api, name)
    assert (last["parentDriveId"], last["rootDriveId"]) == (child["id"], source["id"])
    assert (last["checksum"], last["maxSizeBytes"]) == (source["checksum"], SIZE)
    assert refusal(api.post, f"/v1/drives/{name}/fork", {"name": "last"}) == (409, "conflict")

    run_on(api, writing("child"), "rm /data/noise")
    for doomed in (source["id"], "child"):
        api.delete(f"/v1/drives/{doomed}")
    collect(daemon)
    assert run_on(api, writing("last"), "md5sum /data/noise") == digest
    api.delete("/v1/drives/last")
    assert_nothing_is_kept(daemon, api)


@any_runtime
@local
def test_a_drives_state_is_no_snapshot_to_the_tenant(host):
    api = host.new_project()
    name = filled_drive(api, "mine")
    state = state_of(host, name)
    sandbox = api.create()
    own = sandbox.snapshot()["id"]
    assert [snapshot["id"] for snapshot in api.snapshots()] == [own]
    routes = [route for route in host.operator.get("/operator/routes")["routes"]
              if "/snapshots/{" in route["pattern"]]
    assert len(routes) > 5
    for route in routes:
        path = route["pattern"].format(snapshot=state)
        assert api.request(route["method"], path, query={"path": "/file"}).status == 404, route
    assert refusal(api.restore, state)[0] == 404
    assert refusal(sandbox.update, currentSnapshotId=state)[0] == 404
    assert refusal(api.get, "/v2/sandboxes/snapshots/tree", snapshotId=state)[0] == 404
    sandbox.delete(deleteOrphanSnapshots=True)
    assert read_file(api, name) == "mine"


@any_runtime
@local
def test_a_state_is_signed_for_its_drive_whatever_the_rows_say(host):
    api = host.new_project()
    name, other = filled_drive(api, "mine"), new_drive(api)
    state, snapshot = state_of(host, name), api.create().snapshot()["id"]
    envelope = json.loads(record_path(host, api, state).read_text())
    record = json.loads(base64.b64decode(envelope["payload"]))["predicate"]
    assert (record["formatVersion"], record["source"]["sandboxId"], record["checksum"]) == (
        1, get_drive(api, name)["id"], get_drive(api, name)["checksum"])

    damaged = (400, "snapshot_damaged")
    for foreign in (state, snapshot):
        sql(host, "UPDATE drives SET snapshot_id = ? WHERE name = ?", foreign, other)
        assert refusal(api.create, mounts=reading(other)) == damaged
        assert refusal(api.post, f"/v1/drives/{other}/fork", {"name": "copy"}) == damaged
    api.delete(f"/v1/drives/{other}")
    sql(host, "UPDATE snapshots SET method = 'manual' WHERE id = ?", state)
    assert refusal(api.restore, state) == damaged
    assert state in host.cli("fsck", status=1).stdout
    host.cli("fsck", "--rebuild")
    assert refusal(api.snapshot, state)[0] == 404


@any_runtime
@local
def test_fsck_brings_a_drive_back_from_its_record_or_says_that_it_is_lost(host):
    api = host.new_project()
    behind, forgotten, lost = (filled_drive(api, "old") for _ in range(3))
    old = state_of(host, behind)
    run_on(api, writing(behind), "printf new > /data/file")
    states = [state_of(host, name) for name in (behind, forgotten)]
    # This is what a backup of the database from before those writes holds.
    sql(host, "DELETE FROM snapshots WHERE id IN (?, ?)", *states)
    sql(host, "DELETE FROM drives WHERE name = ?", forgotten)
    sql(host, "UPDATE drives SET snapshot_id = ? WHERE name = ?", old, behind)
    sql(host, "UPDATE snapshots SET status = 'created' WHERE id = ?", old)
    record_path(host, api, state_of(host, lost)).unlink()

    assert state_of(host, lost) in host.cli("fsck", status=1).stdout
    report = host.cli.json("fsck", "--rebuild", "--drop-missing")
    assert sorted(report["recovered"]) == sorted(states)
    collect(host)
    assert [read_file(api, behind), read_file(api, forgotten)] == ["new", "old"]
    assert api.snapshots() == []
    assert refusal(api.create, mounts=writing(lost)) == (400, "snapshot_damaged")
    api.delete(f"/v1/drives/{lost}")
    assert_clean(host)


@any_runtime
@local
def test_fsck_makes_a_drive_of_a_state_that_its_own_drive_has_no_place_for(host):
    api = host.new_project()
    name = filled_drive(api, "stray")
    stray = state_of(host, name)
    record = record_path(host, api, stray).read_bytes()
    run_on(api, writing(name), "printf current > /data/file")
    # A host that is lost between a state's record and its row leaves this.
    record_path(host, api, stray).write_bytes(record)
    sql(host, "DELETE FROM snapshots WHERE id = ?", stray)

    assert host.cli.json("fsck", "--rebuild")["recovered"] == [stray]
    assert host.cli.json("fsck", "--rebuild")["recovered"] == []
    assert collect(host)["unlistedRecords"] == 0
    recovered = f"recovered-{stray}"
    assert [read_file(api, name), read_file(api, recovered)] == ["current", "stray"]
    assert_clean(host)
    for doomed in (name, recovered):
        api.delete(f"/v1/drives/{doomed}")
    assert sql(host, "UPDATE snapshots SET expires_at = 1 WHERE id = ? AND expires_at > 0"
                     " AND status = 'created' RETURNING id", stray) == [(stray,)]
    assert_nothing_is_kept(host, api)


@any_runtime
@local
def test_a_drive_outlasts_a_new_key_and_goes_with_its_project(host):
    api = host.new_project()
    name = filled_drive(api, "before")
    host.cli("key", "rotate")
    run_on(api, writing(name), "printf ,after >> /data/file")
    collect(host)
    assert read_file(api, name) == "before,after"
    api.create(mounts=writing(name))
    host.cli("project", "rm", api.project_name, "--yes")
    assert sql(host, "SELECT 1 FROM drives WHERE project_id = ?", api.project_id) == []
    assert not [path for path in project_dir(host, api).rglob("*") if path.is_file()]
    assert not [path for path in (host.data_dir / "disks").iterdir() if "-" in path.name]


@any_runtime
def test_another_project_cannot_detect_a_drive(api, new_project):
    stranger = new_project()
    name = filled_drive(api, "secret")
    api.create(mounts=writing(name))
    drive, sandbox = get_drive(api, name), stranger.create()

    def answers(reference):
        calls = [
            ("GET", f"/v1/drives/{reference}", None), ("DELETE", f"/v1/drives/{reference}", None),
            ("POST", f"/v1/drives/{reference}/fork", {"name": "copy"}),
            ("POST", "/v3/sandboxes", {"mounts": reading(reference)}),
            ("POST", "/v3/sandboxes", {"mounts": writing(reference)}),
            ("PATCH", sandbox.path, {"mounts": writing(reference)}),
        ]
        return [(answer.status, answer.body.replace(reference.encode(), b"IT"))
                for answer in (stranger.request(*call) for call in calls)]

    for real in (name, drive["id"]):
        assert answers(real) == answers(real[:-8] + "00000000")
        assert [status for status, _ in answers(real)] == [404] * 3 + [400] * 3
    assert stranger.get("/v1/drives")["drives"] == []
    assert stranger.request("POST", f"/v1/drives/{name}", {}).status == 201
    assert run_on(stranger, writing(name), "ls -A /data") == ""
    assert get_drive(api, name) == drive


@any_runtime
def test_drives_count_against_the_quotas(new_project):
    api = new_project(None, "--drives", "2", "--disk-size", "4G", "--overlay", "8M")
    over = (429, "quota_exceeded")
    assert refusal(new_drive, api, maxSizeBytes=5 * SIZE) == over
    assert api.post("/v1/drives/default", {})["drive"]["maxSizeBytes"] == 4 * SIZE
    name = filled_drive(api, "small")
    assert refusal(new_drive, api) == over
    assert refusal(api.post, f"/v1/drives/{name}/fork", {"name": "third"}) == over
    assert api.request("POST", f"/v1/drives/{name}", {}).status == 200
    usage = api.get("/v1/project")["usage"]
    assert usage["drives"] == 2 and usage["storedBytes"] > 0

    sandbox = api.create(mounts=writing(name), persistent=False)
    assert sandbox.run("sh", "-c", noise("/data/noise", 32)).exit_code != 0
    with pytest.raises(ApiError, match=f"saving drive {name} failed.*overlayBytes"):
        sandbox.stop()
    sandbox.stop()
    assert read_file(api, name) == "small"


@any_runtime
def test_writes_that_cannot_be_saved_are_kept_for_the_next_writer(daemon, new_project):
    api = new_project(None, "--stored", "2M")
    name = filled_drive(api, "old")
    first = api.create(mounts=writing(name), persistent=False)
    first.sh(f"printf new > /data/file; {noise('/data/noise', 4)}")
    with pytest.raises(ApiError, match=f"drive {name} was not saved.*storedBytes"):
        first.stop()
    first.delete()
    assert api.get("/v1/project")["usage"]["overlayBytes"] > 4 * MIB
    assert read_file(api, name) == "old"

    assert refusal(api.create, mounts=writing(name, "/bin/busybox"))[1] == "guest_unavailable"
    second = api.create(mounts=writing(name), persistent=False)
    assert second.sh("cat /data/file; wc -c < /data/noise") == f"new{4 * MIB}\n"
    assert refusal(second.stop) == (429, "quota_exceeded")
    daemon.cli("project", "set", api.project_name, "--stored", "1G")
    second.stop()
    assert read_file(api, name) == "new"
    assert api.get("/v1/project")["usage"]["overlayBytes"] == 0


@any_runtime
def test_checkpoints_save_the_drive_of_a_sandbox_that_is_not_persistent(new_daemon):
    api = new_daemon(flags=["--checkpoint-every", "1s"]).api
    name = new_drive(api)
    sandbox = api.create(mounts=writing(name), persistent=False)
    sandbox.sh("printf running > /data/file")
    written = get_drive(api, name).get("checksum")
    wait_until(lambda: get_drive(api, name).get("checksum") != written, "a checkpoint")
    assert read_file(api, name) == "running"
    assert sandbox.status() == "running" and api.snapshots() == []


@any_runtime
def test_get_or_create_says_which_it_did_and_lists_are_paged(new_project):
    api = new_project()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: api.request("POST", "/v1/drives/b"), range(4)))
    assert sorted(answer.status for answer in answers) == [200, 200, 200, 201]
    [drive] = {answer.body: answer.json()["drive"] for answer in answers}.values()
    assert (drive["maxSizeBytes"], drive["region"]) == (1 << 40, "iad1")
    assert api.get(f"/v2/sandboxes/drives/{drive['id']}")["drive"] == drive
    for other in ({"maxSizeBytes": SIZE}, {"region": "fra1"}):
        assert refusal(api.post, "/v1/drives/b", other) == (409, "conflict")
    odd = api.post("/v1/drives/ab", {"maxSizeBytes": 10**9 // 4096 * 4096, "region": "fra1"})
    assert odd["drive"]["region"] == "fra1"
    api.post("/v1/drives/aa", {})
    kibibytes = int(run_on(api, writing("ab"), "df -k /data | tail -1").split()[1])
    assert 0.85e9 < kibibytes * 1024 < 1e9

    def names(**query):
        return [each["name"] for each in api.all_pages("/v1/drives", "drives", limit=1, **query)]

    assert names() == ["aa", "ab", "b"]
    assert names(sortBy="updatedAt") == ["ab", "aa", "b"]
    assert names(sortBy="name", sortOrder="asc", namePrefix="a") == ["aa", "ab"]
    entries = api.all_pages("/v1/activity", "activity")
    made = [each["object"] for each in entries if each["action"] == "drive.create"]
    assert sorted(made) == names()


@any_runtime
def test_bad_input_names_its_cause_and_changes_nothing(new_project):
    api = new_project()
    name = new_drive(api)
    for path, body, cause in [
        ("n" * 65, {}, "name"), ("a.b", {}, "name"), ("drv_" + "0" * 32, {}, "name"),
        ("x", {"maxSizeBytes": SIZE + 1}, "4096"), ("x", {"maxSizeBytes": 4096}, "maxSizeBytes"),
        ("x", {"maxSizeBytes": 1 << 43}, "maxSizeBytes"), ("x", {"size": 1}, "size"),
        (f"{name}/fork", {}, "name"), (f"{name}/fork", {"name": "a/b"}, "name"),
    ]:
        answer = api.request("POST", f"/v1/drives/{path}", body)
        assert answer.status == 400 and cause in answer.message, (path, body, answer.message)
    assert "sortBy" in api.request("GET", "/v1/drives?sortBy=size").message
    for mounts, cause in [
        (writing(name, "data"), "absolute"), (writing(name, "//./"), "at /"),
        (writing(name, "/a/../b"), ".."), (writing(name, "/" + "a" * 256), "256"),
        (writing(name, "/proc/x"), "/proc"), (writing(name, "/run"), "/run/firsthand"),
        (writing(name, "/a") | reading("b", "/a/b"), "overlap"),
        (writing(name, "/a") | reading(name, "/b"), "twice"),
        ({f"/{n}": {"drive": f"d{n}"} for n in range(5)}, "at most 4"),
        ({"/a": {"drive": name, "mode": "rw"}}, "mode"), ({"/a": name}, "mounts"),
        ({"/a": {}}, "drive"), (writing("missing"), "no drive missing"),
    ]:
        answer = api.request("POST", "/v3/sandboxes", {"mounts": mounts})
        assert answer.status == 400 and cause in answer.message, (mounts, answer.message)
    answer = api.request("POST", "/v1/runs", {"command": "true", "mounts": reading(name)})
    assert answer.status == 400 and "mounts" in answer.message
    assert api.sessions() == []
    with pytest.raises(ApiError, match="has a file at its path"):
        api.create(mounts=writing(name, "/bin/busybox"))
    assert api.sandboxes() == []
    assert [drive["name"] for drive in api.get("/v1/drives")["drives"]] == [name]
    assert api.create(mounts=writing(name, "/a//./b/")).record["mounts"] == writing(name, "/a/b")


@any_runtime
def test_the_command_line_makes_mounts_forks_and_removes_drives(daemon, new_project):
    cli = daemon.cli_for(new_project())
    assert cli("drive", "create", "work", "--size", "1G").stdout == "work\n"
    cli("create", "box", "--memory", "256M", "--mount", "work:/data")
    cli("exec", "box", "--", "sh", "-c", "echo hello > /data/file")
    assert "box" in cli("drive", "ls").stdout and "/data" in cli("show", "box").stdout
    assert "attached to sandbox box" in cli("drive", "rm", "work", status=1).stderr
    cli("stop", "box")
    assert cli.json("drive", "fork", "work", "copy")["maxSizeBytes"] == SIZE
    done = cli("run", "--mount", "copy:/ref:ro", "--", "sh", "-c", "cat /ref/file; rm /ref/file",
               status=1)
    assert done.stdout == "hello\n" and "Read-only" in done.stderr
    for word in ("work", "work:data", ":/data", "work:/data:r"):
        assert "--mount takes" in cli("create", "--mount", word, status=2).stderr
    assert "drive ls" in cli("drive", "fork", "missing", "other", status=1).stderr
    cli("drive", "rm", "work", "copy")
    assert cli.json("drive", "ls") == []
