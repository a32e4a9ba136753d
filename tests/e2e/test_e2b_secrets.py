"""E2B's routes for secrets. tests/e2e/proxy has what a sandbox does with them."""

import json

import pytest

from harness.e2b import Rest

pytestmark = pytest.mark.one_runtime


def test_a_secret_goes_by_its_id_or_its_name_and_counts_its_versions(new_project):
    rest, stranger = Rest(new_project()), Rest(new_project())
    made = rest.request("POST", "/secrets",
                        {"name": "My-Key", "value": "1", "metadata": {"a": "b"}})
    secret = made.json()
    by_id = f"/secrets/{secret['secretID']}"
    assert (made.status, secret["placeholder"]) == (201, "${e2b.secrets.my-key}")
    for path in by_id, "/secrets/MY-key":
        assert rest.request("GET", path).json() == secret
    for method, body in ("GET", None), ("POST", {"value": "x"}), ("DELETE", None):
        assert stranger.request(method, by_id, body).status == 404
    assert json.loads(stranger.request("GET", "/secrets").body) == []
    changes = [rest.request("POST", by_id, {"value": "2", **more}).json()
               for more in ({}, {"metadata": {}})]
    assert [(one["currentVersion"], one["metadata"]) for one in changes] == [
        (2, {"a": "b"}), (3, {})]

    rest.request("POST", "/secrets", {"name": "other", "value": "1"}).ok()
    first = rest.request("GET", "/secrets", limit=1)
    last = rest.request("GET", "/secrets", limit=1, nextToken=first.headers["X-Next-Token"])
    assert {json.loads(page.body)[0]["name"] for page in (first, last)} == {"my-key", "other"}
    assert [rest.request("DELETE", by_id).status for _ in range(2)] == [204, 404]


def test_a_bad_secret_is_refused_by_its_cause(daemon):
    rest = Rest(daemon.new_project(None, "--secrets", "1"))
    rest.request("POST", "/secrets", {"name": "taken", "value": "1"}).ok()
    for status, cause, fields in [
        (409, "exists", {"name": "TAKEN"}), (400, "sec_", {"name": "SEC_x"}),
        (400, "letters", {"name": "a}b"}), (429, "secrets", {}),
        (400, "randomizedPlaceholder", {"randomizedPlaceholder": True}),
        (400, "metadata", {"metadata": {str(i): "x" * 1024 for i in range(8)}}),
    ]:
        answer = rest.request("POST", "/secrets", {"name": "new", "value": "1", **fields})
        assert answer.status == status and cause in answer.json()["message"], answer.body
    answer = rest.request("POST", "/secrets/taken", {"value": "a\r\nX: b"})
    assert answer.status == 400 and "line break" in answer.json()["message"]
