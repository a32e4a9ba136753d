"""A token's scope holds on the host that takes a request, and on the one that runs it."""

from harness import Sandbox, wait_until


def test_a_scope_holds_when_requests_are_forwarded(cluster):
    hosts = [cluster.add_host() for _ in range(2)]
    far = cluster.api(hosts[1])
    inside, outside = far.create(tags={"agent": "one"}), far.create()
    [near] = [host for host in hosts if host is not cluster.host_of(inside)]
    tokens = f"/operator/projects/{far.project_id}/tokens"
    for scope in ({"tag": "agent:one"}, {"sandbox": inside.name}):
        token = near.operator.post(tokens, scope)["token"]
        for client in (cluster.api(near).with_token(token), near.operator.with_token(token)):
            mine = Sandbox(client, client.get(inside.path))
            assert mine.sh("echo here") == "here\n"
            assert client.request("PATCH", inside.path, {"tags": {}}).status == 403
            assert client.request("POST", f"{outside.session_path}/stop").status == 404
            assert [one["name"] for one in client.get("/v2/sandboxes")["sandboxes"]] == [mine.name]
    assert outside.status() == "running"


def test_a_deleted_sandboxes_tags_are_purged_after_its_snapshots(cluster):
    host = cluster.add_host()
    api = cluster.api(host)
    issued = host.operator.post(f"/operator/projects/{api.project_id}/tokens", {"tag": "agent:one"})
    client, paths = api.with_token(issued["token"]), []
    for _ in range(2):
        made = api.create(tags={"agent": "one"})
        paths.append(f"/v2/sandboxes/snapshots/{made.snapshot()['id']}")
        made.delete()
    deleted, kept = paths
    client.delete(deleted)
    host.restart()  # The first purge comes soon after a start.
    wait_until(lambda: client.request("GET", deleted).status == 404)
    assert api.request("GET", deleted).status == client.request("GET", kept).status == 200
