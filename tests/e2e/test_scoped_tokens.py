"""A token that is limited to a sandbox or a tag reaches nothing else of its project."""

import base64
import json
import re
import secrets
from types import SimpleNamespace

import pytest

from harness import Api

pytestmark = pytest.mark.one_runtime

SANDBOX = "/v2/sandboxes/{name}"
SESSION = "/v2/sandboxes/sessions/{session}"
SNAPSHOT = "/v2/sandboxes/snapshots/{snapshot}"

# Opening a route to these tokens takes a line here. One that names no object in its path needs a
# test of its own as well.
OPEN_ROUTES = {
    *(f"{method} {SANDBOX}" for method in ("GET", "PATCH", "DELETE")), f"POST {SANDBOX}/fork",
    *(f"GET {SESSION}{rest}" for rest in (
        "", "/cmd", "/cmd/{command}", "/cmd/{command}/logs", "/telemetry", "/network-log",
        "/usage")),
    *(f"POST {SESSION}/{rest}" for rest in (
        "stop", "snapshot", "extend-timeout", "interactive", "cmd", "cmd/{command}/kill",
        "cmd/{command}/stdin", "fs/write", "fs/read", "fs/archive", "fs/mkdir")),
    *(f"GET {SNAPSHOT}{rest}" for rest in (
        "", "/attestation", "/export", "/file", "/archive", "/diff")),
    f"DELETE {SNAPSHOT}", f"POST {SNAPSHOT}/verify",
    "POST /v2/sandboxes", "POST /v3/sandboxes", "GET /v2/sandboxes", "GET /v2/sandboxes/sessions",
    "GET /v2/sandboxes/snapshots", "GET /v2/sandboxes/snapshots/tree", "GET /v1/boundary",
    "GET /v1/usage/live", "POST /v1/sandboxes", "GET /v1/sandboxes", "GET /v1/sandboxes/snapshots",
    *(f"{method} /v1/sandboxes/snapshots/{{snapshot}}" for method in ("GET", "DELETE")),
    *(f"GET /v1/sandboxes/{{session}}{rest}" for rest in (
        "", "/cmd/{command}", "/cmd/{command}/logs")),
    *(f"POST /v1/sandboxes/{{session}}/{rest}" for rest in (
        "stop", "snapshot", "extend-timeout", "cmd", "{command}/kill", "fs/write", "fs/read",
        "fs/mkdir")),
}


def limited(daemon, api, *flags):
    token = daemon.cli.json("token", "create", api.project_name, *flags)["token"]
    return Api(api.locate, {"token": token, "id": api.project_id, "name": api.project_name,
                            "teamId": api.team_id})


@pytest.fixture(scope="module")
def world(shared_daemon):
    """`inside` has the tag, and starts from a snapshot of `outside`, whose tag nearly matches."""
    owner = shared_daemon.new_project()
    outside = owner.create(tags={"agent": "other", "other": "one"})
    hidden = outside.snapshot(keep_running=True)["id"]
    inside = owner.restore(hidden, tags={"agent": "one", "cost": "lab"}, noSudo=True)
    own = inside.snapshot(keep_running=True)["id"]
    outside.snapshot(keep_running=True)
    by_tag = limited(shared_daemon, owner, "--tag", "agent=one")
    by_name = limited(shared_daemon, owner, "--sandbox", inside.name, "--e2b")
    yield SimpleNamespace(owner=owner, outside=outside, inside=inside, hidden=hidden, own=own,
                          by_tag=by_tag, by_name=by_name, both=(by_tag, by_name))
    for record in owner.sandboxes():
        owner.delete(f"/v2/sandboxes/{record['name']}")


def tenant_routes(daemon, **query):
    return [route for route in daemon.operator.get("/operator/routes", **query)["routes"]
            if route["access"] in ("read", "write")]


def call(client, route, ids, **options):
    path = re.sub(r"\{(\w+)\}", lambda match: ids.get(match[1], "x"), route["pattern"])
    return client.request(route["method"], path, None if route["method"] == "GET" else {},
                          **options)


def assert_as_if_missing(ask, real):
    """`ask` makes a request about a name or an id."""
    invented = real[:-8] + "00000000"
    answer, other = ask(real), ask(invented)
    assert (answer.status, other.status) == (404, 404), answer.body
    assert answer.body.replace(real.encode(), invented.encode()) == other.body


def test_every_route_is_closed_unless_it_is_listed_here(daemon, world):
    routes = tenant_routes(daemon)
    assert {f"{r['method']} {r['pattern']}" for r in routes if r["scoped"]} == OPEN_ROUTES
    ids = {"name": world.inside.name, "session": world.inside.session_id, "snapshot": world.own}
    closed = [r for r in routes if f"{r['method']} {r['pattern']}" not in OPEN_ROUTES]
    assert len(closed) > 20
    for route in closed:
        for client in world.both:
            answer = call(client, route, ids)
            assert answer.status == 403 and b"token is limited to" in answer.body, route


def test_every_route_of_e2bs_api_is_closed(daemon, world):
    routes = tenant_routes(daemon, picked=True)
    assert len(routes) > 10
    for route in (*routes, {"method": "GET", "pattern": "/teams"}):
        for client in world.both:
            answer = call(daemon.anonymous, route, {"name": world.inside.name},
                          headers={"X-API-Key": client.token})
            assert answer.status == 403 and b"token is limited to" in answer.body, route


def test_every_open_route_answers_for_what_is_outside_as_for_nothing(daemon, world):
    command = world.outside.start("sleep", "600")
    real = {"name": world.outside.name, "session": world.outside.session_id,
            "snapshot": world.hidden}
    routes = [r for r in tenant_routes(daemon) if r["scoped"] and "{" in r["pattern"]]
    assert len(routes) > 20
    for route in routes:
        kind = re.search(r"\{(\w+)\}", route["pattern"])[1]
        for client in world.both:
            assert_as_if_missing(
                lambda value: call(client, route, {kind: value, "command": command["id"]}),
                real[kind])
    path = f"{world.outside.session_path}/cmd/{command['id']}"
    assert world.owner.get(path)["command"] == command


def test_a_snapshot_outside_cannot_be_named_in_a_body_or_a_query(world):
    client, path = world.by_tag, world.inside.path
    diff = f"/v2/sandboxes/snapshots/{world.own}/diff"
    for ask in (
        lambda id: client.request("POST", "/v3/sandboxes",
                                  {"source": {"type": "snapshot", "snapshotId": id}}),
        lambda id: client.request("POST", "/v1/sandboxes",
                                  {"source": {"type": "snapshot", "snapshotId": id}}),
        lambda id: client.request("POST", f"{path}/fork", {"snapshotId": id}),
        lambda id: client.request("PATCH", path, {"currentSnapshotId": id}),
        lambda id: client.request("GET", "/v2/sandboxes/snapshots/tree", query={"snapshotId": id}),
        lambda id: client.request("GET", diff, query={"from": id}),
    ):
        assert_as_if_missing(ask, world.hidden)
    assert client.request("GET", diff).status == 404, "its parent is outside"


def test_lists_and_trees_show_only_what_is_inside(world):
    tree = "/v2/sandboxes/snapshots/tree"
    whole = world.owner.get(tree, snapshotId=world.own)
    assert whole["snapshots"] and whole["anchor"]["siblings"]
    for client in world.both:
        assert [record["name"] for record in client.sandboxes()] == [world.inside.name]
        assert [record["id"] for record in client.sessions()] == [world.inside.session_id]
        assert [record["id"] for record in client.snapshots()] == [world.own]
        for path, key, only in (("/v1/sandboxes", "sandboxes", world.inside.session_id),
                                ("/v1/sandboxes/snapshots", "snapshots", world.own)):
            assert [record["id"] for record in client.get(path)[key]] == [only]
        assert client.sessions(name=world.outside.name) == []
        assert client.sandboxes(tags="agent:other") == []
        most_filters = "/v2/sandboxes?namePrefix=s" + "&tags=cost:lab" * 5
        assert len(client.get(most_filters)["sandboxes"]) == 1
        part = client.get(tree, snapshotId=world.own)
        assert part["snapshots"] == part["anchor"]["siblings"] == []


def test_what_confines_a_sandbox_cannot_be_chosen(world):
    path = world.inside.path
    before = world.owner.get(path)["sandbox"]
    changes = [{"tags": {"agent": "one", "other": "one"}}, {"tags": {"agent": "other"}},
               {"networkPolicy": {"mode": "allow-all"}}, {"mounts": {"/mnt": {"drive": "data"}}},
               {"networkPolicy": {"allow": ["example.test"], "secrets": ["key"]}}]
    attempts = [
        *(("PATCH", path, body) for body in (*changes, {"noSudo": False}, {"mounts": None})),
        *(("POST", f"{path}/fork", body) for body in (
            *changes, {"noSudo": False}, {"tags": {"agent": "one"}}, {"name": "free"})),
        *(("POST", "/v3/sandboxes", body) for body in (
            *changes, {"name": "free"}, {"name": world.outside.name})),
    ]
    for client in world.both:
        for attempt in attempts:
            assert client.request(*attempt).status == 403, attempt
    for target in ("/v3/sandboxes", f"{path}/fork"):
        assert "one sandbox" in world.by_name.request("POST", target, {}).message
    assert world.owner.get(path)["sandbox"] == before
    assert len(world.owner.sandboxes()) == 2


def test_a_tags_token_makes_sandboxes_with_its_tag_and_keeps_their_snapshots(daemon, world):
    made = world.by_tag.create()
    assert made.record["tags"] == {"agent": "one"}
    assert made.record["networkPolicy"] == {"mode": "deny-all"}
    made.write("note", "kept")
    snapshot = made.snapshot()["id"]
    made.delete()
    restored = world.by_tag.restore(snapshot, tags={"agent": "one"})
    assert restored.sh("cat note") == "kept"

    world.owner.patch(restored.path, {"tags": {}})
    assert world.by_tag.request("GET", restored.session_path).status == 404
    assert world.by_tag.request("DELETE", f"/v2/sandboxes/snapshots/{snapshot}").status == 409
    world.owner.delete(restored.path)
    world.by_tag.delete(f"/v2/sandboxes/snapshots/{snapshot}")


def test_a_projects_own_image_is_outside_every_scope(daemon, world):
    daemon.cli_for(world.owner)("image", "tag", "private", world.hidden)
    answer = world.by_tag.request("POST", "/v3/sandboxes", {"image": "private"})
    assert answer.code == "image_not_found"


def test_a_sandboxes_token_does_not_pass_to_another_of_its_name(daemon, api):
    first = api.create(name=f"reused-{secrets.token_hex(4)}")
    client = limited(daemon, api, "--sandbox", first.name)
    mine = client.sandbox(first.name)
    snapshot = mine.snapshot()["id"]
    mine.delete()
    second = api.create(name=first.name)
    second.snapshot(keep_running=True)
    assert client.request("GET", second.path).status == 404
    assert [record["id"] for record in client.snapshots(name=first.name)] == [snapshot]


def test_a_scope_is_listed_and_cannot_be_taken_off(daemon, world):
    listed = daemon.cli("token", "ls", world.owner.project_name).stdout
    assert world.inside.name in listed and "agent:one" in listed
    header, text, mac = world.by_tag.token.split(".")
    claims = {**json.loads(base64.urlsafe_b64decode(text + "==")), "v": 1}
    del claims["limited_to"]
    text = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    widened = world.owner.with_token(f"{header}.{text}.{mac}")
    assert widened.request("GET", "/v2/sandboxes").status == 403


def test_the_longest_tag_fits_in_a_token(daemon, api):
    text = "\x01" * 128
    assert limited(daemon, api, "--e2b", "--tag", f"{text}={text}").sandboxes() == []


@pytest.mark.parametrize("flags", [
    ["--sandbox", "missing"], ["--sandbox", ""], ["--tag", ""], ["--tag", "=v"], ["--tag", "k"],
    ["--tag", "a:b=c"], ["--tag", "k=" + "v" * 129], ["--tag", "k=\udcff"],
    ["--tag", "a=b", "--tag", "c=d"], ["--tag", "a=b", "--sandbox", "c"],
])
def test_a_bad_scope_makes_no_token(daemon, api, flags):
    done = daemon.cli("token", "create", api.project_name, *flags, status=None)
    assert done.returncode != 0 and not done.stdout
    assert re.search("takes|no sandbox|name:value|not to both", done.stderr)
