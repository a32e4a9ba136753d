"""The database and the bucket fail, or are tampered with, under a running host."""

import subprocess

import pytest

from cluster.hosts import Cluster
from cluster.proxy import Proxy
from cluster.servers import Postgres, psql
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
])
def test_a_bad_database_is_named_without_its_password(tmp_path, url, words):
    told = Cli()("serve", "--data-dir", tmp_path / "data", "--listen", "127.0.0.1:0", "--runtime",
                 "container", "--no-network", "--database", url, status=1).stderr
    assert words in told and "hunter2" not in told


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


def test_a_damaged_cache_is_noticed_and_read_past(cluster):
    host = cluster.add_host()
    source = host.api.create()
    digest = source.sh(FILL)
    snapshot = source.snapshot()["id"]
    chunks = host.data_dir / "cache" / "chunks"
    assert chunks.stat().st_size > 30000000
    subprocess.run(["shred", "-n", "1", chunks], check=True)
    assert host.api.restore(snapshot).sh("sha256sum file") == digest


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
