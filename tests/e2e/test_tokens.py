"""Who gets in."""

import base64
import json
import re
import time

import pytest

from harness import wait_until

pytestmark = pytest.mark.one_runtime


def issue(daemon, api, **fields):
    return daemon.operator.post(f"/operator/projects/{api.project_id}/tokens", fields)


def status_with(api, token, method="GET", path="/v2/sandboxes"):
    client = api.with_token(token)
    try:
        return client.request(method, path).status
    finally:
        client.close()


def decode(part):
    return json.loads(base64.urlsafe_b64decode(part + "=="))


def encode(claims):
    return base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")


def test_without_a_token_only_health_the_public_keys_and_the_consoles_page_answer(daemon):
    statuses = {}
    for route in daemon.operator.get("/operator/routes")["routes"]:
        path = route["pattern"].replace("{", "").replace("}", "")
        statuses[route["method"], path] = daemon.anonymous.request(route["method"], path).status
    answered = {path for (_, path), status in statuses.items() if status // 100 != 4}
    assert answered == {"/health", "/ready", "/v1/keys", "/console", "/console/"}
    assert statuses["POST", "/v3/sandboxes"] == 401


def test_a_tenants_token_does_not_reach_the_operators_routes(daemon, api):
    routes = daemon.operator.get("/operator/routes")["routes"]
    operators = [route for route in routes if route["access"] in ("operator", "admin")]
    assert operators
    for route in operators:
        path = route["pattern"].replace("{project}", api.project_id).replace("{", "").strip("}")
        for prefix in ("", "/api"):
            assert api.request(route["method"], prefix + path).status == 404


def test_a_token_is_a_jwt_that_the_sdk_can_read(api):
    claims = decode(api.token.split(".")[1])
    assert (claims["project_id"], claims["owner_id"]) == (api.project_id, api.team_id)
    assert claims["exp"] > time.time() + 365 * 24 * 3600


def test_an_opaque_token_works_too(daemon, api):
    token = issue(daemon, api, opaque=True)["token"]
    assert "." not in token and status_with(api, token) == 200


def test_a_token_in_e2bs_spelling_works_until_it_is_altered(daemon, api):
    token = daemon.cli.json("token", "create", api.project_name, "--e2b")["token"]
    assert re.fullmatch("e2b_[0-9a-f]+", token) and status_with(api, token) == 200
    longer = token.replace(b'"expires_at":0'.hex(), b'"expires_at":9'.hex())
    for altered in (longer, token[:-1], token + "0", "e2b_" + token[4:].upper(), "e2b_"):
        assert "did not issue" in api.with_token(altered).request("GET", "/v2/sandboxes").message


def test_altered_tokens_are_refused(api, new_project):
    header, claims, mac = api.token.split(".")
    other = new_project()
    for token in (
        f"{header}.{encode({**decode(claims), 'project_id': other.project_id})}.{mac}",
        f"{header}.{other.token.split('.')[1]}.{mac}",
        f"{encode({'alg': 'none'})}.{claims}.",
        f"{header}.{claims}", api.token[:-1], api.token + "A", "fh_", "x" * 5000,
    ):
        assert status_with(api, token) == 403


def test_another_daemons_token_is_refused(api, new_daemon):
    assert status_with(api, new_daemon(busybox=False).api.token) == 403


def test_a_revoked_token_stops_at_once_even_on_an_open_connection(daemon, api):
    issued = issue(daemon, api)
    client = api.with_token(issued["token"])
    client.get("/v2/sandboxes")
    daemon.cli("token", "revoke", issued["id"])
    response = client.request("GET", "/v2/sandboxes")
    client.close()
    assert response.status == 403 and "revoked" in response.message
    assert status_with(api, api.token) == 200


def test_a_token_expires(daemon, api):
    token = issue(daemon, api, expiresIn=1)["token"]
    wait_until(lambda: status_with(api, token) == 403)


def test_a_read_only_token_changes_nothing(daemon, api, sandbox):
    token = issue(daemon, api, readOnly=True)["token"]
    sandbox.stop()
    assert status_with(api, token, path=sandbox.path) == 200
    assert status_with(api, token, path=f"{sandbox.path}?resume=true") == 403
    assert status_with(api, token, "DELETE", sandbox.path) == 403
    assert status_with(api, token, "POST", "/v3/sandboxes") == 403
    assert sandbox.status() == "stopped"


def test_no_token_is_logged_or_stored(daemon, api):
    issued = issue(daemon, api)
    assert status_with(api, issued["token"]) == 200
    mac = issued["token"].split(".")[2].encode()
    for path in (daemon.log_path, *daemon.data_dir.glob("records.db*")):
        assert mac not in path.read_bytes()
