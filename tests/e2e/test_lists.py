"""Paging, sorting and filtering."""

import pytest

pytestmark = pytest.mark.one_runtime

NAMES = ["web_2", "db", "web-1", "Web", "webx"]  # in the order of their creation
ODD_VALUE = "a:b c&d=é'%_\"+"


@pytest.fixture(scope="module")
def project(shared_daemon):
    api = shared_daemon.new_project()
    for name in NAMES:
        api.create(name=name, tags={"kind": name[:2], "odd": ODD_VALUE + name}).stop()
    return api


def names(records):
    return [record["name"] for record in records]


@pytest.mark.parametrize("limit", [1, 2, 5, 50])
def test_pages_hold_each_item_once_and_in_order(project, limit):
    assert names(project.sandboxes(limit=limit)) == NAMES[::-1]
    assert names(project.sandboxes(limit=limit, sortOrder="asc")) == NAMES
    assert names(project.sandboxes(limit=limit, sortBy="name", sortOrder="asc")) == sorted(NAMES)
    assert names(project.sandboxes(limit=limit, sortBy="statusUpdatedAt")) == NAMES[::-1]
    for items in (project.sessions(limit=limit), project.snapshots(limit=limit)):
        assert [item["sourceSandboxName"] for item in items] == NAMES[::-1]

    pagination = project.get("/v2/sandboxes", limit=limit)["pagination"]
    assert pagination["count"] == min(limit, 5) and (pagination["next"] is None) == (limit >= 5)


def test_a_cursor_outlives_changes_to_the_list(new_project):
    api = new_project()
    older, newer = api.create(), api.create()
    cursor = api.get("/v2/sandboxes", limit=1)["pagination"]["next"]
    newer.delete()
    api.create()
    assert names(api.get("/v2/sandboxes", cursor=cursor)["sandboxes"]) == [older.name]


def test_filters_take_their_text_literally(project):
    assert names(project.sandboxes(tags="kind:we", limit=1)) == ["webx", "web-1", "web_2"]
    assert names(project.sandboxes(tags=f"odd:{ODD_VALUE}db")) == ["db"]
    assert names(project.sandboxes(tags="kind:%")) == []
    assert names(project.sandboxes(sortBy="name", namePrefix="web_")) == ["web_2"]
    assert len(project.snapshots(name="db")) == len(project.sessions(name="db")) == 1
    assert project.snapshots(name="db' OR '1'='1") == []


@pytest.mark.parametrize("parameter, value", [
    ("limit", "0"), ("limit", "-1"), ("limit", "many"), ("limit", "9" * 30), ("cursor", "!"),
    ("sortBy", "name; DROP TABLE sandboxes"), ("sortOrder", "sideways"), ("tags", "no-colon"),
])
def test_a_bad_parameter_is_named(project, parameter, value):
    response = project.request("GET", "/v2/sandboxes", query={parameter: value})
    assert response.status == 400 and parameter in response.message
