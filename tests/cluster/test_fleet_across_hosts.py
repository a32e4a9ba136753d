"""Any host shows the whole fleet and its events, and stops a sandbox wherever it runs."""

import re
import secrets

from harness import Client, in_background
from harness.events import events, following, outline

from .hosts import node_id


def test_the_admin_and_the_operator_stop_a_sandbox_on_another_host(cluster, tmp_path):
    token = tmp_path / "token"
    token.write_text(secrets.token_hex(32))
    token.chmod(0o600)
    owner = cluster.add_host()
    other = cluster.add_host("--admin-listen", "127.0.0.1:0", "--admin-token-file", str(token))
    (url,) = re.findall(r"the admin API is at (http://[\d.:]+)", other.log())
    admin = Client(lambda: url, token.read_text())
    sandbox = owner.api.create(persistent=False)
    path = f"/operator/projects/{owner.api.project_name}/sandboxes/{sandbox.name}"

    assert admin.with_token("x" * 64).request("POST", f"{path}/stop").status == 403
    assert owner.anonymous.with_token(admin.token).request("POST", f"{path}/stop").status == 404
    # The command line may send a project's token to the operator's socket too.
    for client in (admin, other.operator, other.operator.with_token(owner.api.token)):
        sandbox.resume()
        (listed,) = client.get("/operator/sandboxes", status="running")["sandboxes"]
        assert listed["host"] == client.get(path)["sandbox"]["host"] == node_id(owner)
        assert client.post(f"{path}/stop")["status"] == "stopped"
        assert sandbox.refresh().session["stopReason"] == "operator"
    entries = owner.api.get("/v1/activity", sortOrder="asc", limit=100)["activity"]
    assert [entry["actor"] for entry in entries for _ in range(entry["times"])
            if entry["action"] == "sandbox.stop"] == ["admin", "operator", "operator"]

    sandbox.resume()
    owner.kill()
    refused = admin.request("POST", f"{path}/stop")
    assert refused.status == 409 and node_id(owner) in refused.message


def test_a_follower_on_any_host_sees_each_event_once_and_the_loss_of_a_host(cluster):
    hosts = [cluster.add_host("--lease", "3s"), cluster.add_host("--lease", "3s")]
    apis = [cluster.api(host) for host in hosts]
    sandboxes = [api.create() for api in apis]
    assert [cluster.host_of(sandbox) for sandbox in sandboxes] == hosts

    def keep_updating(sandbox):
        for _ in range(40):
            sandbox.update(tags={})

    writers, seen = [in_background(keep_updating, sandbox) for sandbox in sandboxes], []
    for api in apis * 2:
        with following(api, after=seen[-1]["id"] if seen else 0) as follower:
            seen += follower.take(21)
    assert [writer.result() for writer in writers] == [None, None]
    assert [event["id"] for event in seen] == list(range(1, 85))
    assert events(apis[0]) == events(apis[1]) == seen

    with following(apis[0]) as follower:
        sandboxes[1].update(tags={})
        assert outline(follower.take(1)) == ["sandbox.updated"]
        hosts[1].kill()
        (lost,) = follower.take(1)
    assert outline([lost]) == ["session.stopped host_lost"]
    assert lost["sessionId"] == sandboxes[1].session_id
