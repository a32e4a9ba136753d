"""The admin API has a listener and a credential of its own, and is off by default."""

import re
import secrets

import pytest

from harness import Api, Client, Daemon

pytestmark = pytest.mark.one_runtime

TOKEN = secrets.token_hex(32)


@pytest.fixture(scope="module")
def host(runtime, tmp_path_factory):
    token_file = tmp_path_factory.mktemp("admin") / "token"
    token_file.write_text(TOKEN + "\n")
    token_file.chmod(0o600)
    flags = ["--admin-listen", "127.0.0.1:0", "--admin-token-file", str(token_file)]
    with Daemon(runtime, flags=flags) as daemon:
        yield daemon


@pytest.fixture
def admin(host):
    (url,) = re.findall(r"the admin API is at (http://[\d.:]+)", host.log())
    return Client(lambda: url, TOKEN)


def routes_with(host, *accesses):
    routes = host.operator.get("/operator/routes")["routes"]
    chosen = [(route["method"], re.sub(r"\{\w+\}", "x", route["pattern"]))
              for route in routes if route["access"] in accesses]
    assert chosen
    return chosen


def test_a_product_can_run_a_customers_whole_life(host, admin):
    project = admin.post("/operator/projects", {"name": "customer", "limits": {"sandboxes": 1}})
    customer, path = Api(lambda: host.url, project), f"/operator/projects/{project['id']}"
    assert admin.request("POST", "/operator/projects", {"name": "customer"}).status == 409
    customer.create()
    assert customer.request("POST", "/v3/sandboxes", {}).code == "quota_exceeded"
    admin.patch(path, {"limits": {"sandboxes": None}})
    customer.create()
    assert admin.get(path)["usage"]["sandboxes"] == 2

    issued = admin.post(f"{path}/tokens", {"label": "dashboard", "readOnly": True})
    viewer = customer.with_token(issued["token"])
    assert len(viewer.get("/v2/sandboxes")["sandboxes"]) == 2
    assert viewer.request("POST", "/v1/runs", {"command": "true"}).status == 403
    assert all("token" not in token for token in admin.get(f"{path}/tokens")["tokens"])
    admin.delete(f"/operator/tokens/{issued['id']}")
    assert viewer.request("GET", "/v2/sandboxes").status == 403
    entries = customer.get("/v1/activity")["activity"]
    assert {entry["action"] for entry in entries if entry["actor"] == "admin"} == {
        "project.create", "project.limit", "token.create", "token.revoke"}

    admin.delete(path)
    assert customer.request("GET", "/v2/sandboxes").status == 403
    assert admin.request("GET", path).status == 404
    assert list((host.data_dir / "disks").iterdir()) == []


def test_only_the_admin_token_opens_it(host, admin):
    for token in (None, host.api.token, TOKEN[:-1], TOKEN + "0"):
        status = 403 if token else 401
        for method, path in routes_with(host, "admin"):
            assert admin.with_token(token).request(method, path).status == status, path
    assert TOKEN not in host.log()


def test_it_reaches_no_sandbox_and_the_tenants_port_does_not_serve_it(host, admin):
    for method, path in routes_with(host, "read", "write", "operator"):
        assert admin.request(method, path).status in (404, 405), path
    on_tenants_port = host.anonymous.with_token(TOKEN)
    for method, path in routes_with(host, "admin"):
        assert on_tenants_port.request(method, path).status == 404, path
    assert on_tenants_port.request("GET", "/v2/sandboxes").status == 403


def test_it_is_off_by_default_and_never_starts_with_a_weak_token(daemon, tmp_path):
    assert "the admin API" not in daemon.log()
    serve = ["serve", "--data-dir", tmp_path / "data", "--listen", "127.0.0.1:0", "--no-network",
             "--runtime", daemon.runtime, "--admin-listen", "127.0.0.1:0"]
    assert "go together" in daemon.cli(*serve, status=2).stderr
    (tmp_path / "token").write_text("short")
    (tmp_path / "token").chmod(0o600)
    done = daemon.cli(*serve, "--admin-token-file", tmp_path / "token", status=1)
    assert "needs 32 characters" in done.stderr
