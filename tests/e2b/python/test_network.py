import json

import pytest
from e2b import ALL_TRAFFIC, SandboxException, SecretNotFoundException

from support import Secret, pages, serve, sh, visit

ONE, TWO = "11.0.1.1", "11.0.1.2"  # one.test and two.test, in the tests' own internet


def reached(sandbox, *hosts):
    tries = [f"(curl -sf -m 20 -o /dev/null http://{host}/ && echo {host}) &" for host in hosts]
    return sorted(sh(sandbox, f"{' '.join(tries)} wait").split())


def headers_at_the_server(sandbox):
    return json.loads(sh(sandbox, "curl -sSf https://one.test/headers"))


def test_any_port_is_reached_by_its_host_name(box):
    closed = visit(box)
    assert closed.status_code == 502 and "port is not open" in closed.json()["message"]
    serve(box)
    head = visit(box).text
    assert head.startswith("GET /page ") and box.get_host(8000) in head


def test_private_traffic_needs_a_token_that_the_guest_never_sees(create):
    sandbox = create(network={"allow_public_traffic": False, "mask_request_host": "inner:${PORT}"})
    serve(sandbox)
    token = sandbox.traffic_access_token
    assert visit(sandbox).status_code == 403
    assert visit(sandbox, headers={"E2B-Traffic-Access-Token": token[::-1]}).status_code == 403
    head = visit(sandbox, headers={"E2B-Traffic-Access-Token": token}).text
    assert "host: inner:8000\n" in head.lower() and token not in head


def test_a_policy_holds_from_the_start_and_is_replaced_whole(create):
    sandbox = create(allow_internet_access=False)
    assert reached(sandbox, ONE, TWO) == []
    sandbox.update_network({"deny_out": ["11.0.1.0/24"], "allow_out": [TWO]})
    assert reached(sandbox, ONE, TWO) == [TWO]
    sandbox.update_network({"deny_out": [ALL_TRAFFIC], "allow_out": ["one.test"]})
    assert reached(sandbox, "one.test", "two.test") == ["one.test"]
    assert sandbox.get_info().network["allow_out"] == ["one.test"]
    sandbox.update_network({})
    assert reached(sandbox, ONE, TWO) == [ONE, TWO]
    with pytest.raises(SandboxException, match="400"):
        sandbox.update_network({"allow_out": ["one.test"]})


def test_a_rule_adds_headers_and_the_current_value_of_a_secret(create):
    secret = Secret.create("rule-key", "first")
    headers = {"X-Plain": "text", "Authorization": f"Bearer {Secret.fill(secret)}"}
    rules = {"one.test": [{"transform": {"headers": headers}}]}
    sandbox = create(network={"rules": rules})
    seen = headers_at_the_server(sandbox)
    assert (seen["x-plain"], seen["authorization"]) == ("text", "Bearer first")
    Secret.update(secret.secret_id, "second")
    assert headers_at_the_server(sandbox)["authorization"] == "Bearer second"
    assert "second" not in repr(sandbox.get_info())

    sandbox.update_network({"rules": {"one.test": [{"transform": {"headers": {"X-New": "1"}}}]}})
    seen = headers_at_the_server(sandbox)
    assert seen["x-new"] == "1" and "authorization" not in seen
    Secret.destroy(secret.secret_id)


def test_secrets_are_described_and_never_shown():
    first, second = (Secret.create(name, "hidden", {"n": name}) for name in ("one", "two"))
    updated = Secret.update("one", "hidden too")
    assert (updated.secret_id, updated.version) == (first.secret_id, first.version + 1)
    assert Secret.get_info(second.secret_id).metadata == {"n": "two"}
    listed = pages(Secret.list(limit=1))
    assert {"one", "two"} <= {only.name for [only] in listed} and "hidden" not in repr(listed)
    assert Secret.exists("one") and Secret.destroy("one") and Secret.destroy(second.secret_id)
    assert not Secret.exists("one") and not Secret.destroy("one")
    with pytest.raises(SecretNotFoundException):
        Secret.update("one", "late")
