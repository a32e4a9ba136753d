"""The database and the bucket fail, or are tampered with, under a running host."""

import subprocess

import pytest

from cluster.hosts import Cluster
from cluster.proxy import Proxy
from cluster.servers import S3_PORT, Postgres, psql
from harness import ApiError, Cli, in_background, wait_until

FILL = "head -c 30000000 /dev/urandom > file; sha256sum file"


def test_a_database_restart_costs_no_sandbox_and_no_record():
    with Postgres() as postgres, Cluster(postgres.url) as cluster:
        host = cluster.add_host("--lease", "10m")
        sandbox = host.api.create()
        sandbox.sh("echo kept > file")
        snapshot = sandbox.snapshot(keep_running=True)["id"]

        postgres.crash()
        assert host.api.request("GET", sandbox.path).status == 503
        assert host.anonymous.request("GET", "/ready").status == 503
        postgres.start()
        assert sandbox.read("file") == b"kept\n"

        postgres.crash()
        postgres.start()  # unnoticed, so the pool is full of dead connections
        assert host.api.restore(snapshot).read("file") == b"kept\n"


def test_a_database_outage_that_outlasts_the_lease_halts_guests_and_keeps_their_disks():
    with Postgres() as postgres, Cluster(postgres.url) as cluster:
        host = cluster.add_host("--lease", "8s")
        sandbox = host.api.create()
        sandbox.sh("echo unsaved > file; sync")
        sandbox.start("sleep", "4321")

        def guest_runs():
            return any(words.split() == ["sleep", "4321"] for words in host.descendants().values())

        wait_until(guest_runs, "the guest's process to show")
        postgres.crash()
        wait_until(lambda: not guest_runs(), "the guest to halt")
        postgres.start()
        wait_until(lambda: sandbox.status() == "stopped", "the session to end")
        resume = {"resume": True}
        wait_until(lambda: host.api.request("GET", sandbox.path, query=resume).status == 200)
        assert sandbox.refresh().read("file") == b"unsaved\n"


def test_text_sorts_by_its_bytes_in_a_database_that_would_not(cluster):
    host = cluster.add_host()
    names = ["B", "a", "a-c", "a_a", "ab"]
    for name in names:
        host.new_project(name)
    stored = psql(cluster.database, "SELECT name FROM projects WHERE name <> 'default' ORDER BY 1")
    assert [name for [name] in stored] == names
    assert psql(cluster.database, "SELECT 'a' < 'B'") == [["t"]]


def test_a_writer_that_is_elsewhere_holds_this_hosts_writers_up(cluster):
    api = cluster.add_host().api
    lock = int.from_bytes(b"1st-hand", "big")
    waiters = f"SELECT pid FROM pg_locks WHERE NOT granted AND objid = {lock % 2**32}"
    with subprocess.Popen(["psql", "-XAqt", cluster.database], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as other:
        print(f"BEGIN; SELECT pg_advisory_xact_lock({lock});", file=other.stdin, flush=True)
        other.stdout.readline()
        creation = in_background(api.create, name="late")
        wait_until(lambda: psql(cluster.database, waiters), "the host to queue")
        assert not creation.done()
    assert creation.result().name == "late"


@pytest.mark.parametrize("url, words", [
    ("postgres://user:hunter2@127.0.0.1:1/db", "refused"),
    ("postgres://user:hunter2@[broken/db", "expected a URL"),
    ("postgres://user:at@hunter2@127.0.0.1:1/db", "%40"),
    ("postgres://user:hunter2/x@127.0.0.1:1/db", "%2F"),
])
def test_a_bad_database_is_named_without_its_password(tmp_path, url, words):
    told = Cli()("serve", "--data-dir", tmp_path / "data", "--listen", "127.0.0.1:0", "--runtime",
                 "container", "--no-network", "--database", url, status=1).stderr
    assert words in told and "hunter2" not in told


def test_a_database_that_cannot_hold_every_character_is_refused(cluster):
    name = f"{cluster.database.rpartition('/')[2]}latin"
    psql(cluster.database, f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'LATIN1'")
    with pytest.raises(AssertionError, match="LATIN1"):
        cluster.add_host("--database", f"{cluster.database}latin")


def test_a_bucket_is_reached_by_its_own_name_and_only_with_the_right_secret(cluster):
    query = f"addressing_style=virtual&endpoint_url=http://localhost:{S3_PORT}"
    flags = ["--store", f"{cluster.bucket.url}?{query}"]
    with pytest.raises(AssertionError, match="SignatureDoesNotMatch"):
        cluster.add_host(*flags, env={"AWS_SECRET_ACCESS_KEY": "wrong"})
    host = cluster.add_host(*flags)
    snapshot = host.api.create().snapshot()["id"]
    host.cli_for(host.api)("snapshot", "verify", snapshot)
    assert f"projects/{host.api.project_id}/snapshots/{snapshot}" in cluster.bucket.sizes()


def test_an_outage_of_the_bucket_only_stalls_a_guests_read(cluster):
    proxy = cluster.enter_context(Proxy())
    host = cluster.add_host("--store", f"{cluster.bucket.url}?retry_for=100ms", "--cache-size", "0",
                            env=proxy.env)
    source = host.api.create()
    digest = source.sh(FILL)
    copy = host.api.restore(source.snapshot()["id"])
    copy.sh("sha256sum /dev/null; ls -l file")

    proxy.down = True
    reading = in_background(copy.sh, "sha256sum file")
    wait_until(lambda: proxy.refusals > 40, "the store to give up on several reads")
    assert not reading.done()
    proxy.down = False
    assert reading.result() == digest
    assert host.api.restore(copy.snapshot()["id"]).sh("sha256sum file") == digest


def test_a_failed_upload_keeps_the_disk_for_another_try(cluster):
    proxy = cluster.enter_context(Proxy())
    host = cluster.add_host("--store", f"{cluster.bucket.url}?retry_for=100ms", env=proxy.env)
    sandbox = host.api.create()
    digest = sandbox.sh(FILL)
    proxy.down = True
    with pytest.raises(ApiError):
        sandbox.snapshot(keep_running=True)
    proxy.down = False
    assert host.api.restore(sandbox.snapshot()["id"]).sh("sha256sum file") == digest


def test_the_cache_serves_what_this_host_wrote_until_it_is_damaged(cluster):
    proxy = cluster.enter_context(Proxy())
    # Decoded blocks would hide the damage.
    host = cluster.add_host("--block-cache", "0", env=proxy.env)
    source = host.api.create()
    digest = source.sh(FILL)
    snapshot = source.snapshot()["id"]
    fetched = proxy.bytes_fetched
    assert host.api.restore(snapshot).sh("sha256sum file") == digest
    assert proxy.bytes_fetched - fetched < 3000000

    chunks = host.data_dir / "cache" / "chunks"
    assert chunks.stat().st_size > 30000000
    subprocess.run(["shred", "-n", "1", chunks], check=True)
    assert host.api.restore(snapshot).sh("sha256sum file") == digest


def test_a_record_that_a_listing_misses_keeps_its_blocks(cluster):
    host = cluster.add_host()
    source = host.api.create()
    digest = source.sh(FILL)
    snapshot = source.snapshot()["id"]
    key = f"projects/{host.api.project_id}/snapshots/{snapshot}"
    record = cluster.bucket.read(key)
    cluster.bucket.request("DELETE", key)
    assert key not in cluster.bucket.sizes()
    host.cli("gc")
    cluster.bucket.write(key, record)
    host.cli_for(host.api)("snapshot", "verify", snapshot)
    assert host.api.restore(snapshot).sh("sha256sum file") == digest


def test_a_pack_that_one_host_rewrites_is_still_read_on_another(cluster):
    reader, collector = cluster.add_host("--cache-size", "0"), cluster.add_host()
    source = reader.api.create()
    digest = source.sh(f"head -c 20000000 /dev/urandom > doomed; {FILL.replace('30', '5')}")
    first = source.snapshot(keep_running=True)["id"]
    source.sh("dd if=/dev/zero of=doomed bs=1000000 count=20 conv=notrunc")
    copy = reader.api.restore(source.snapshot()["id"])
    copy.sh("head -c 1 file")
    reader.api.delete(f"/v2/sandboxes/snapshots/{first}")

    before = cluster.bucket.sizes("projects/")
    collector.cli("gc")
    assert any(size < before[key] for key, size in cluster.bucket.sizes("projects/").items())
    assert copy.sh("sha256sum file") == digest
    collector.cli("fsck")


@pytest.mark.parametrize("table, column", [("snapshots", "envelope"), ("projects", "wrapped_keys")])
def test_rows_swapped_between_projects_in_the_database_are_refused(cluster, table, column):
    host = cluster.add_host()
    projects = [host.new_project(), host.new_project()]
    snapshots = [api.create().snapshot()["id"] for api in projects]
    ids = tuple(snapshots if table == "snapshots" else (api.project_id for api in projects))
    psql(cluster.database, f"UPDATE {table} SET {column} = other.{column} FROM {table} other"
         f" WHERE {table}.id IN {ids} AND other.id IN {ids} AND {table}.id <> other.id")
    for api, snapshot in zip(projects, snapshots):
        host.cli_for(api)("snapshot", "verify", snapshot, status=1)
        with pytest.raises(ApiError):
            api.restore(snapshot)


@pytest.mark.parametrize("folder", ["packs", "snapshots"])
def test_objects_swapped_between_projects_in_the_bucket_are_refused(cluster, folder):
    host = cluster.add_host()
    projects = [host.new_project(), host.new_project()]
    snapshots, objects = [], []
    for api in projects:
        sandbox = api.create()
        sandbox.sh(f"echo {api.project_id} > secret")
        snapshots.append(sandbox.snapshot()["id"])
        keys = cluster.bucket.sizes(f"projects/{api.project_id}/{folder}/")
        objects.append({key: cluster.bucket.read(key) for key in keys})
    for ours, theirs in zip(objects, reversed(objects)):
        for key in ours:
            cluster.bucket.write(key, max(theirs.values(), key=len))

    for api, snapshot in zip(projects, snapshots):
        verdict = host.cli_for(api)("snapshot", "verify", snapshot, status=1)
        assert snapshot in verdict.stderr
        if folder == "packs":
            with pytest.raises(ApiError, match=snapshot):
                api.restore(snapshot)
    host.cli("fsck", status=1)
