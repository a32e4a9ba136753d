"""Rotating keys, destroying a project's, and moving a whole installation through a backup."""

import os
import re
import shutil
import subprocess

import pytest
from harness import ROOT
from harness.storage import assert_clean, collect, packs, project_dir, sql

pytestmark = pytest.mark.one_runtime


def snapshot_with(sandbox, name):
    sandbox.write(name, f"the file {name}")
    return sandbox.snapshot(keep_running=True)["id"]


def assert_holds(api, snapshot_id, *names):
    restored = api.restore(snapshot_id, persistent=False)
    assert [restored.read(name).decode() for name in names] == [f"the file {n}" for n in names]


def signer(api, snapshot_id):
    return api.get(f"/v2/sandboxes/snapshots/{snapshot_id}/attestation")["signatures"][0]["keyid"]


def key_version(pack):
    return int.from_bytes(pack.read_bytes()[-48:-44], "little")


@pytest.mark.local_backends
def test_a_rotation_seals_new_snapshots_anew_and_leaves_old_ones_readable(new_daemon):
    daemon = new_daemon(local=True)
    api = daemon.api
    sandbox = api.create()
    before = snapshot_with(sandbox, "before")

    new_key = daemon.cli.json("key", "rotate")["keyid"]

    across = snapshot_with(sandbox, "across")
    older_packs = packs(daemon, api)
    after = snapshot_with(api.restore(across), "after")
    assert {key_version(pack) for pack in packs(daemon, api) - older_packs} == {2}
    assert signer(api, before) != new_key == signer(api, across) == signer(api, after)
    published = {key["keyid"]: key["current"] for key in daemon.anonymous.get("/v1/keys")["keys"]}
    assert published == {signer(api, before): False, new_key: True}

    daemon.restart()
    collect(daemon)
    assert_holds(api, before, "before")
    assert_holds(api, after, "before", "across", "after")
    assert_clean(daemon)


@pytest.mark.local_backends
def test_a_deleted_project_leaves_no_key_and_a_copy_of_its_objects_is_dead(new_daemon, tmp_path):
    daemon = new_daemon(local=True)
    doomed = daemon.new_project("doomed")
    running = doomed.create()
    snapshot_with(running, "secret")
    kept = snapshot_with(daemon.api.create(), "kept")
    ((wrapped,),) = sql(daemon, "SELECT wrapped_keys FROM projects WHERE name = 'doomed'")
    key_text = max(re.findall(r"[\w+/=-]+", wrapped), key=len).encode()
    objects = project_dir(daemon, doomed)
    subprocess.run(["cp", "-a", objects, tmp_path / "copy"], check=True)

    def files_with_the_key():
        files = daemon.data_dir.glob("records.db*")
        return [path for path in files if key_text in path.read_bytes()]

    assert files_with_the_key()
    assert "--yes" in daemon.cli("project", "rm", "doomed", status=2).stderr
    daemon.cli("project", "rm", "doomed", "--yes")

    assert files_with_the_key() == []
    assert packs(daemon, doomed) == set()
    assert not (daemon.data_dir / "claims" / doomed.project_id).exists()
    assert not (daemon.data_dir / "disks" / running.session_id).exists()
    assert doomed.request("GET", "/v1/project").status == 403

    subprocess.run(["cp", "-aT", tmp_path / "copy", objects], check=True)
    assert daemon.cli.json("fsck", "--rebuild")["recovered"] == []
    collect(daemon)
    assert [path for path in objects.rglob("*") if path.is_file()] == []
    assert daemon.new_project("doomed").snapshots() == []
    assert_holds(daemon.api, kept, "kept")


def documented_commands(heading):
    """The first shell block under that heading of the manual."""
    manual = (ROOT / "docs" / "operations.md").read_text()
    return re.search(r"```sh\n(.*?)```", manual.split(f"# {heading}\n")[1], re.DOTALL)[1]


def run_lines(lines, **variables):
    subprocess.run(["sh", "-ec", "\n".join(lines)], env={**os.environ, **variables}, check=True)


@pytest.mark.local_backends
def test_a_backup_taken_under_load_restores_as_the_manual_says(new_daemon, tmp_path):
    daemon = new_daemon(local=True)
    api = daemon.api
    stopped, running = api.create(), api.create()
    stopped.write("stopped", "the file stopped")
    stopped.stop()
    old = snapshot_with(running, "old")
    doomed_source = api.create()
    doomed = snapshot_with(doomed_source, "doomed")
    doomed_source.delete()
    database, *the_rest = documented_commands("Backup").splitlines()
    places = {"data": str(daemon.data_dir), "backup": str(tmp_path)}

    run_lines([database], **places)
    later = snapshot_with(running, "later")
    api.delete(f"/v2/sandboxes/snapshots/{doomed}")
    collect(daemon)
    run_lines(the_rest, **places)

    daemon.stop()
    shutil.rmtree(daemon.data_dir)
    run_lines(documented_commands("Restore").splitlines(), **places)
    daemon.start()

    findings = daemon.cli.json("fsck", status=1)["findings"]
    assert [finding["object"] for finding in findings] == [doomed]
    assert daemon.cli.json("fsck", "--rebuild", "--drop-missing")["recovered"] == [later]
    collect(daemon)
    assert api.snapshot(doomed)["status"] == "deleted"
    assert stopped.resume().read("stopped") == b"the file stopped"
    assert running.refresh().record["currentSnapshotId"] == old
    assert running.resume().read("old") == b"the file old"
    assert_holds(api, later, "old", "later")
    assert_clean(daemon)


def test_a_database_does_not_start_without_its_own_keys(new_daemon):
    daemon, other = new_daemon(busybox=False), new_daemon(busybox=False)
    daemon.stop()
    keys = daemon.data_dir / "keys" / "keyring.json"
    own = keys.rename(keys.with_name("own"))
    with pytest.raises(AssertionError, match="needs its installation's keys/"):
        daemon.start()
    assert not keys.exists()

    subprocess.run(["cp", "-a", other.data_dir / "keys" / "keyring.json", keys], check=True)
    with pytest.raises(AssertionError, match="belongs to another installation"):
        daemon.start()
    own.rename(keys)
    daemon.start()
