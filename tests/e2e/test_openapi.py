"""docs/openapi.yaml describes the routes that the daemon has, and the answers that they give."""

import json
import re

import jsonschema
import pytest
import yaml

from harness import ROOT, SMALL, tar_gz
from harness.builds import build_body

pytestmark = pytest.mark.one_runtime


def closed(node):
    """Makes an undocumented field an error, which it is not for a client."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {key: closed(value) for key, value in node.items()}
    return {"additionalProperties": False, **copy} if "properties" in node else copy


@pytest.fixture(scope="module")
def document():
    return closed(yaml.safe_load((ROOT / "docs/openapi.yaml").read_text()))


def operations(document):
    return {
        (method.upper(), path): operation
        for path, item in document["paths"].items()
        for method, operation in item.items() if method != "parameters"
    }


def test_the_document_and_the_router_list_the_same_routes(daemon, document):
    served = daemon.operator.get("/operator/routes")["routes"]
    assert {key: operation["x-access"] for key, operation in operations(document).items()} == {
        (route["method"], route["pattern"]): route["access"] for route in served
    }


def test_each_operation_is_described_in_full(document):
    for (_, path), operation in operations(document).items():
        declared = [each["name"] for each in document["paths"][path].get("parameters", [])]
        assert declared == re.findall(r"\{(\w+)\}", path)
        assert operation["summary"] and operation["responses"]


class CheckedClient:
    """Calls routes by their patterns, and holds both directions against the document."""

    def __init__(self, api, document):
        self.api, self.document = api, document
        self.ids = {}

    def validate(self, value, content):
        schema = {**content["schema"], "components": self.document["components"]}
        jsonschema.Draft202012Validator(schema).validate(value)

    def __call__(self, method, pattern, body=None, status=200, data=None, **query):
        operation = operations(self.document)[method, pattern]
        assert query.keys() <= {parameter["name"] for parameter in operation.get("parameters", [])}
        if body is not None:
            self.validate(body, operation["requestBody"]["content"]["application/json"])
        path = pattern.format(**self.ids)
        response = self.api.request(method, path, body, data=data, query=query)
        assert response.status == status, response.body

        error = self.document["components"]["responses"]["Error"]
        content_type = response.headers["Content-Type"]
        content = operation["responses"].get(str(status), error)["content"][content_type]
        values = response.lines() if "schema" in content else []
        for value in values:
            self.validate(value, content)
        return values[0] if values else None


def test_answers_match_their_schemas(api, document):
    call = CheckedClient(api, document)
    sandbox, session = "/v2/sandboxes/{name}", "/v2/sandboxes/sessions/{session}"
    command, snapshot = session + "/cmd/{command}", "/v2/sandboxes/snapshots/{snapshot}"

    settings = {"resources": SMALL, "ports": [80], "tags": {"a": "b"}, "snapshotExpiration": 0,
                "privatePorts": [80], "start": "true", "ready": "true", "readyTimeout": 100_000,
                "wakeOnVisit": True, "stopGracePeriod": 1000, "runtime": "node22"}
    created = call("POST", "/v3/sandboxes", {**settings, "keepLastSnapshots": {"count": 5}})
    call.ids.update(name=created["sandbox"]["name"], session=created["session"]["id"])
    call("PATCH", sandbox, {"ports": [81]})
    call("GET", session)
    call("POST", session + "/extend-timeout", {"duration": 1000})
    call("POST", session + "/network-policy", {"mode": "deny-all"})
    call("POST", session + "/fs/write", data=tar_gz({"file": "content"}))
    call("POST", session + "/fs/read", {"path": "/etc/passwd"})
    call("POST", session + "/fs/archive", {"path": "/etc", "exclude": ["group"]})
    call("POST", session + "/fs/mkdir", {"path": "a/b", "recursive": True})
    call("POST", session + "/interactive")
    call("GET", session + "/telemetry")
    call("GET", session + "/network-log")
    call("GET", session + "/usage")
    assert call("GET", "/v1/usage/live")["sessions"]

    call("POST", session + "/cmd", {"command": "echo", "wait": True, "logs": True})
    started = call("POST", session + "/cmd", {"command": "cat", "attachStdin": True})
    call.ids["command"] = started["command"]["id"]
    call("POST", command + "/stdin", {"data": "aGkK", "offset": 0})
    call("POST", command + "/kill", {"signal": 9})
    call("GET", command, wait=True)
    call("GET", command + "/logs", outputEncoding="base64")
    call("GET", session + "/cmd")

    call("POST", sandbox + "/fork", {"live": True})
    taken = call("POST", session + "/snapshot", {"keepRunning": True, "expiration": 600_000})
    call.ids["snapshot"] = taken["snapshot"]["id"]
    call("POST", session + "/stop")
    call("POST", session + "/cmd", {"command": "true"}, status=410)
    call("GET", sandbox, resume=True)
    call("GET", "/v2/sandboxes/snapshots/tree", snapshotId=call.ids["snapshot"])
    call("POST", snapshot + "/verify")
    for route in ("/file", "/archive", "/diff"):
        call("GET", snapshot + route, path="/etc/passwd")
    call("POST", "/v2/sandboxes/snapshots/import", data=tar_gz({"file": ""}), expiration=0)
    call("POST", "/v1/runs", {"command": "echo", "resources": SMALL, "stdin": "aGkK",
                              "outputs": [{"path": "/etc/passwd"}, {"path": "no"}], "digests": True,
                              "copyFrom": [{"snapshotId": call.ids["snapshot"], "path": "/tmp"}]})
    for path in (snapshot, snapshot + "/attestation", "/v2/sandboxes", "/v2/sandboxes/sessions",
                 "/v2/sandboxes/snapshots", "/v1/keys", "/v1/boundary", "/v1/activity", "/health"):
        call("GET", path)
    assert call("GET", "/v1/usage", tag="a", interval="day")["rows"]
    call("DELETE", snapshot)
    call("DELETE", sandbox)
    call("GET", "/v1/events", sandbox=call.ids["name"], after=0)


def test_answers_to_sdk_1_match_their_schemas(api, document):
    call = CheckedClient(api, document)
    session, snapshot = "/v1/sandboxes/{session}", "/v1/sandboxes/snapshots/{snapshot}"
    created = call("POST", "/v1/sandboxes", {"resources": SMALL, "ports": [80]})
    call.ids["session"] = created["sandbox"]["id"]
    call.ids["command"] = call("POST", session + "/cmd", {"command": "true"})["command"]["id"]
    call("POST", session + "/{command}/kill", {"signal": 9})
    call("POST", session + "/cmd", {"command": "true", "wait": True})
    call("POST", session + "/extend-timeout", {"duration": 1000})
    call.ids["snapshot"] = call("POST", session + "/snapshot")["snapshot"]["id"]
    call("POST", session + "/stop")
    call("GET", "/v1/sandboxes", limit=1, since=1)
    for path in (session, snapshot, "/v1/sandboxes/snapshots"):
        call("GET", path)
    call("DELETE", snapshot)


def test_answers_about_drives_match_their_schemas(new_project, document):
    call = CheckedClient(new_project(), document)
    drive = "/v1/drives/{drive}"
    call.ids["drive"] = "documented"
    call("POST", drive, {"maxSizeBytes": 1 << 30, "region": "fra1"}, status=201)
    mounts = {"/data": {"drive": "documented", "mode": "read-write"}}
    created = call("POST", "/v3/sandboxes", {"resources": SMALL, "mounts": mounts})
    call.ids["session"] = created["session"]["id"]
    call("POST", drive, {})
    call("POST", "/v2/sandboxes/sessions/{session}/stop")
    call("POST", drive + "/fork", {"name": "copy"}, status=201)
    call("GET", drive)
    call("GET", "/v1/drives", sortBy="name", namePrefix="co")
    call("DELETE", drive)


@pytest.mark.one_runtime
def test_answers_about_secrets_match_their_schemas(new_project, document):
    call = CheckedClient(new_project(), document)
    call.ids.update(secret="KEY", project=call.api.project_id)
    call("PUT", "/v1/secrets/{secret}", {"value": "v", "domains": ["a.test"], "username": "git"})
    call("GET", "/v1/secrets", limit=1)
    call("DELETE", "/v1/secrets/{secret}")
    call("GET", "/v1/issuers/{project}/.well-known/jwks")


def test_answers_about_images_match_their_schemas(new_project, document):
    call = CheckedClient(new_project(), document)
    dockerfile = ("FROM default\nRUN echo\nCMD true\nHEALTHCHECK CMD true\nEXPOSE 80\nLABEL a=b\n"
                  "STOPSIGNAL 3\nMAINTAINER us\nONBUILD RUN true\nVOLUME /v\n")
    body = build_body(dockerfile, buildArgs={"A": "b"}, secrets={"a": "YQ=="}, pull=True)
    call.validate(json.loads(body), {"schema": {"$ref": "#/components/schemas/Build"}})
    for _ in ("built", "cached"):
        call("POST", "/v1/images/build", data=body)
    call("POST", "/v1/images/pull", {"reference": "registry.test/app", "resources": SMALL,
                                     "registries": {"registry.test": {"insecure": True}}})
    tagged = call("PUT", "/v1/image", {"image": "built", "config": {"user": None}}, name="copy")
    call.ids["snapshot"] = tagged["image"]["snapshotId"]
    call("GET", "/v2/sandboxes/snapshots/{snapshot}")
    call("POST", "/v3/sandboxes", {"image": "copy", "resources": SMALL})
    call("GET", "/v1/image", name="copy")
    call("GET", "/v1/images", limit=1)
    call("GET", "/v1/images/shared")
    call("DELETE", "/v1/image", name="copy")
    call("DELETE", "/v1/images/cache")


def test_the_operators_answers_match_their_schemas(daemon, api, sandbox, document):
    call = CheckedClient(daemon.operator, document)
    project = "/operator/projects/{project}"
    call.ids.update(project=api.project_id, name=sandbox.name)
    call("GET", "/operator/sandboxes", project=api.project_name)
    call("GET", project + "/sandboxes/{name}")
    body = {"name": "documented", "limits": {"sandboxes": 3}}
    call.ids["project"] = call("POST", "/operator/projects", body)["id"]
    call("PATCH", project, {"limits": {"sandboxes": None}})
    call.ids["token"] = call("POST", project + "/tokens", {"label": "a", "expiresIn": 9000})["id"]
    call("DELETE", "/operator/tokens/{token}")
    for path in (project, project + "/tokens", "/operator/projects", "/operator/nodes",
                 "/operator/images", "/operator/routes", "/v1/project", "/ready"):
        call("GET", path)
    call("DELETE", project)
