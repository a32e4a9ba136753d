"""Any host shows the whole fleet and its events, and stops a sandbox wherever it runs."""

import re
import secrets

from harness import Client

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
