"""Knowing all about another project gives a tenant nothing; nor does altering what is stored."""

import contextlib
import re
import secrets
import sqlite3
from dataclasses import dataclass

import pytest

from harness import Api, ApiError, Daemon, Json, Sandbox, wait_until


@dataclass
class Tenant:
    api: Api
    sandbox: Sandbox
    secret: str
    digest: str
    snapshot: Json


@pytest.fixture(scope="module")
def host(runtime):
    with Daemon(runtime) as daemon:
        yield daemon


def make_tenant(host, name):
    api = host.new_project(name)
    sandbox, secret = api.create(name=f"{name}-box"), secrets.token_hex(16)
    sandbox.write("secret", secret)
    digest = sandbox.sh("head -c 4000000 /dev/urandom | tee data | md5sum")
    return Tenant(api, sandbox, secret, digest, sandbox.snapshot())


@pytest.fixture(scope="module")
def alice(host):
    return make_tenant(host, "alice")


@pytest.fixture(scope="module")
def bob(host):
    return make_tenant(host, "bob")


# Well-formed, so that a refusal can only be about the object.
BODIES = {
    "cmd": {"command": "true"}, "kill": {"signal": 9}, "read": {"path": "secret"},
    "mkdir": {"path": "made"}, "extend-timeout": {"duration": 1000},
    "network-policy": {"mode": "deny-all"},
}


def call_route(api, route, ids):
    def fill(parameter):
        return ids[parameter[1]]

    path = re.sub(r"\{(\w+)\}", fill, route["pattern"])
    body = None if route["method"] == "GET" else BODIES.get(path.split("/")[-1], {})
    response = api.request(route["method"], path, body)
    message = response.message
    for value in ids.values():
        message = message.replace(value, "ID")
    return response.status, response.code, message


@pytest.mark.one_runtime
def test_every_route_answers_for_anothers_object_as_for_none(host, alice, bob):
    running = alice.api.restore(alice.snapshot["id"])
    command = running.start("sleep", "600")
    real = {"name": running.name, "session": running.session_id,
            "snapshot": alice.snapshot["id"], "command": command["id"]}
    invented = {kind: value[:-8] + "00000000" for kind, value in real.items()}
    routes = [
        route for route in host.operator.get("/operator/routes")["routes"]
        if route["access"] != "public"
        and re.match(r"/v[12]/sandboxes/(?!drives).*\{", route["pattern"])
    ]
    assert len(routes) > 34
    for route in routes:
        answer = call_route(bob.api, route, real)
        assert answer[0] == 404, (route, answer)
        assert answer == call_route(bob.api, route, invented)

    assert alice.api.get(f"{running.session_path}/cmd/{command['id']}")["command"] == command
    assert running.read("secret").decode() == alice.secret
    running.delete()


@pytest.mark.one_runtime
def test_anothers_snapshot_cannot_be_named_in_a_body_or_a_query(alice, bob):
    for reference in (alice.snapshot[key] for key in ("id", "storageUrl", "checksum")):
        source = {"type": "snapshot", "snapshotId": reference}
        answers = [
            bob.api.request("POST", "/v3/sandboxes", {"source": source}),
            bob.api.request("POST", "/v1/sandboxes", {"source": source}),
            bob.api.request("PATCH", bob.sandbox.path, {"currentSnapshotId": reference}),
            bob.api.request("GET", "/v2/sandboxes/snapshots/tree", query={"snapshotId": reference}),
        ]
        assert [answer.status for answer in answers] == [404] * 4
    assert [snapshot["id"] for snapshot in bob.api.snapshots()] == [bob.snapshot["id"]]
    assert bob.api.sessions(name=alice.sandbox.name) == []
    for path, key in (("/v1/sandboxes", "sandboxes"), ("/v1/sandboxes/snapshots", "snapshots")):
        assert {row["sourceSandboxName"] for row in bob.api.get(path)[key]} == {bob.sandbox.name}


@pytest.mark.one_runtime
def test_a_token_cannot_act_for_another_project(alice, bob):
    for project in (alice.api.project_id, alice.api.project_name):
        assert bob.api.request("GET", "/v2/sandboxes", query={"project": project}).status == 403
        assert bob.api.request("POST", "/v3/sandboxes", {"projectId": project}).status == 403
    team = {"teamId": alice.api.team_id}
    assert bob.api.request("GET", "/v2/sandboxes", query=team).status == 403


def objects_of(host, tenant, folder):
    """Largest first."""
    files = (host.data_dir / "store/projects" / tenant.api.project_id / folder).iterdir()
    return sorted(files, key=lambda path: -path.stat().st_size)


@contextlib.contextmanager
def replaced(contents):
    originals = {path: path.read_bytes() for path in contents}
    try:
        for path, content in contents.items():
            path.write_bytes(content)
        yield
    finally:
        for path, content in originals.items():
            path.write_bytes(content)


def assert_found_damaged(host, tenant, snapshot_id):
    done = host.cli_for(tenant.api)("snapshot", "verify", snapshot_id, status=1)
    assert snapshot_id in done.stderr and "damaged" in done.stderr


def assert_unusable(host, tenant, snapshot_id, tmp_path):
    with pytest.raises(ApiError) as refusal:
        tenant.api.restore(snapshot_id)
    assert refusal.value.code == "snapshot_damaged" and snapshot_id in refusal.value.message
    assert_found_damaged(host, tenant, snapshot_id)
    host.cli_for(tenant.api)("snapshot", "export", snapshot_id, tmp_path / "disk", status=1)
    assert list(tmp_path.iterdir()) == []


def assert_restores(tenant):
    restored = tenant.api.restore(tenant.snapshot["id"])
    assert restored.sh("cat secret; md5sum <data") == tenant.secret + tenant.digest
    restored.delete()


@pytest.mark.one_runtime
@pytest.mark.local_backends
def test_the_store_holds_no_plain_text(host, alice):
    packs = objects_of(host, alice, "packs")
    assert packs and not any(alice.secret.encode() in pack.read_bytes() for pack in packs)


@pytest.mark.local_backends
def test_swapped_packs_are_refused(host, alice, bob, tmp_path):
    swapped = {
        pack: objects_of(host, other, "packs")[0].read_bytes()
        for owner, other in ((alice, bob), (bob, alice))
        for pack in objects_of(host, owner, "packs")
    }
    with replaced(swapped):
        for tenant in (alice, bob):
            assert_unusable(host, tenant, tenant.snapshot["id"], tmp_path)
    assert_restores(bob)


@pytest.mark.one_runtime
@pytest.mark.local_backends
def test_a_swapped_stored_record_is_found(host, alice, bob):
    [hers], [his] = objects_of(host, alice, "snapshots"), objects_of(host, bob, "snapshots")
    with replaced({his: hers.read_bytes()}):
        assert_found_damaged(host, bob, bob.snapshot["id"])


@contextlib.contextmanager
def swapped_columns(host, table, columns, first, second, by="id"):
    def swap():
        connection = sqlite3.connect(host.data_dir / "records.db", timeout=60)
        with contextlib.closing(connection) as db, db:
            for column in columns:
                select = f"SELECT {column} FROM {table} WHERE {by} = ?"
                values = [db.execute(select, [key]).fetchone()[0] for key in (first, second)]
                update = f"UPDATE {table} SET {column} = ? WHERE {by} = ?"
                db.executemany(update, zip(values, (second, first)))

    swap()
    try:
        yield
    finally:
        swap()


@contextlib.contextmanager
def packs_copied(host, owner, thief):
    """So that nothing but the cryptography stands in the way."""
    folder = objects_of(host, thief, "packs")[0].parent
    copies = {folder / pack.name: pack for pack in objects_of(host, owner, "packs")}
    for copy, pack in copies.items():
        copy.hardlink_to(pack)
    try:
        yield
    finally:
        for copy in copies:
            copy.unlink()


@pytest.mark.one_runtime
@pytest.mark.local_backends
def test_swapped_snapshot_rows_are_refused(host, alice, bob, tmp_path):
    hers, his = alice.snapshot["id"], bob.snapshot["id"]
    with packs_copied(host, alice, bob):
        with swapped_columns(host, "snapshots", ["project_id"], hers, his):
            assert_unusable(host, bob, hers, tmp_path)
        with swapped_columns(host, "snapshots", ["envelope", "checksum", "size_bytes"], hers, his):
            assert_unusable(host, bob, his, tmp_path)
    assert_restores(bob)


@pytest.mark.one_runtime
@pytest.mark.local_backends
def test_swapped_project_keys_open_nothing(host, alice, bob, tmp_path):
    projects = (alice.api.project_id, bob.api.project_id)
    with swapped_columns(host, "projects", ["wrapped_keys"], *projects):
        assert_unusable(host, bob, bob.snapshot["id"], tmp_path)


@pytest.mark.one_runtime
@pytest.mark.local_backends
def test_a_sandbox_row_that_points_at_anothers_snapshot_does_not_resume(host, alice, bob):
    names = (alice.sandbox.name, bob.sandbox.name)
    with swapped_columns(host, "sandboxes", ["snapshot_id"], *names, by="name"):
        with pytest.raises(ApiError) as refusal:
            bob.sandbox.resume()
    assert 400 <= refusal.value.status < 500


@pytest.mark.local_backends
def test_one_flipped_byte_fails_the_read_and_names_the_snapshot(host, alice):
    pack = objects_of(host, alice, "packs")[0]
    content = bytearray(pack.read_bytes())
    content[len(content) // 2] ^= 1
    with replaced({pack: content}):
        assert_found_damaged(host, alice, alice.snapshot["id"])
        since = host.log_path.stat().st_size
        restored = alice.api.restore(alice.snapshot["id"])
        result = restored.run("md5sum", "data")
        assert result.exit_code != 0 and "Input/output error" in result.stderr
        assert restored.read("secret").decode() == alice.secret
        wait_until(lambda: alice.snapshot["id"] in host.log(since), "the log to name the snapshot")
        restored.delete()
