"""From one machine to PostgreSQL and S3."""

import hashlib
import os
import subprocess

import pytest

from cluster.hosts import Cluster
from cluster.proxy import Proxy
from cluster.servers import psql
from harness import Daemon, wait_until
from harness.console import sign_in
from harness.drives import filled_drive, get_drive, read_file, writing
from harness.events import events


@pytest.fixture
def single():
    with Daemon("container", local=True) as daemon:
        yield daemon


def fingerprint(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and hashlib.md5(path.read_bytes()).digest())
        for path in [folder, *folder.rglob("*")]
    }


def fill(api):
    sandbox = api.create(tags={"team": "blue"}, env={"GREETING": "héllo"})
    digest = sandbox.sh("head -c 20000000 /dev/urandom > file; sha256sum file")
    return sandbox, sandbox.snapshot()["id"], digest


def test_everything_arrives_and_the_source_is_left_alone(single, cluster):
    filled = [fill(single.api), fill(single.new_project())]
    records = [sandbox.client.snapshots() for sandbox, _, _ in filled]
    history = events(single.api)
    tab = sign_in(single.api)
    assert "Stop its daemon" in single.cli("migrate", *cluster.flags, status=1).stderr
    single.kill()  # which leaves the newest rows in SQLite's log
    wait_until(lambda: not subprocess.run(["flock", "-n", single.data_dir, "true"]).returncode)
    before = fingerprint(single.data_dir / "store"), fingerprint(single.data_dir / "keys")
    database = {path: path.read_bytes() for path in single.data_dir.glob("records.db*")}

    summary = single.cli.json("migrate", *cluster.flags)
    assert summary["verified"] == 3
    assert summary["copied"] == summary["objects"] == len(cluster.bucket.sizes())
    assert before == (fingerprint(single.data_dir / "store"), fingerprint(single.data_dir / "keys"))
    assert database == {path: path.read_bytes() for path in single.data_dir.glob("records.db*")}
    assert "already moved" in single.cli("migrate", *cluster.flags, status=1).stderr

    (single.data_dir / "store").rename(single.scratch / "old-store")
    single.flags += cluster.flags
    single.start()
    single.cli("fsck")
    assert tab.get("/v1/project")["id"] == single.api.project_id
    for (sandbox, snapshot, digest), listed in zip(filled, records):
        assert sandbox.client.snapshots() == listed
        single.cli_for(sandbox.client)("snapshot", "verify", snapshot)
        assert sandbox.resume().sh("sha256sum file; echo $GREETING") == f"{digest}héllo\n"
    *moved, resumed = events(single.api)
    assert moved == history and resumed["id"] == len(history) + 1


def test_drives_arrive_with_what_a_crash_had_left_unsaved(single, cluster):
    api = single.api
    saved, held = filled_drive(api, "saved"), filled_drive(api, "old")
    listed = get_drive(api, saved)
    api.create(mounts=writing(held), persistent=False).sh("printf new > /data/file; sync")
    single.kill()
    wait_until(lambda: not subprocess.run(["flock", "-n", single.data_dir, "true"]).returncode)
    single.cli("migrate", *cluster.flags)
    (single.data_dir / "store").rename(single.scratch / "old-store")
    single.flags += cluster.flags
    single.start()
    single.cli("fsck")
    assert get_drive(api, saved) == listed
    assert [read_file(api, saved), read_file(api, held)] == ["saved", "new"]


def test_a_move_that_was_cut_short_goes_on_where_it_was(single, cluster):
    for _ in range(6):
        _, doomed, _ = fill(single.api)
    single.stop()
    with Proxy(delay_s=0.3) as proxy:
        attempt = subprocess.Popen([single.cli.program, "migrate", *cluster.flags],
                                   env={**single.cli.env, **proxy.env, "TMPDIR": single.scratch})
        wait_until(lambda: any(key.endswith(doomed) for key in cluster.bucket.sizes()))
        attempt.kill()
        attempt.wait()
    assert psql(cluster.database, "SELECT * FROM projects") == []

    single.start().api.delete(f"/v2/sandboxes/snapshots/{doomed}")
    single.stop()
    summary = single.cli.json("migrate", *cluster.flags)
    assert summary["copied"] < summary["objects"]
    store = single.data_dir / "store"
    assert cluster.bucket.sizes() == {str(path.relative_to(store)): path.stat().st_size
                                      for path in store.rglob("[!.]*") if path.is_file()}


def test_a_database_or_a_store_that_is_in_use_is_refused(single, cluster):
    single.stop()
    cluster.add_host()
    objects = cluster.bucket.sizes()
    with Cluster() as empty:
        for database, store, words in [(cluster, empty, "another installation"),
                                       (empty, cluster, "already in use")]:
            flags = ["--database", database.database, "--store", store.bucket.url]
            assert words in single.cli("migrate", *flags, status=1).stderr
    assert cluster.bucket.sizes() == objects
    assert "--database" in single.cli("migrate", status=2).stderr


def test_a_damaged_record_stops_the_move_and_is_named(single, cluster):
    snapshot = single.api.create().snapshot()["id"]
    single.stop()
    os.truncate(next(single.data_dir.glob(f"store/projects/*/snapshots/{snapshot}")), 100)
    assert snapshot in single.cli("migrate", *cluster.flags, status=1).stderr
    assert psql(cluster.database, "SELECT * FROM projects") == []
