"""A token's scope holds on the host that takes a request, and on the one that runs it."""

from harness import Sandbox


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
