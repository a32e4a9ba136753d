"""Paging, sorting and filtering."""

import contextlib
import sqlite3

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


def pages_for_sdk_1(api, path, key, **query):
    """Gives the names on each page."""
    while True:
        page = api.get(path, **query)
        yield [item["sourceSandboxName"] for item in page[key]]
        query["until"] = page["pagination"]["next"]
        if not query["until"]:
            return


def test_sdk_1_pages_by_time(project):
    newest_first = [["webx", "Web"], ["web-1", "db"], ["web_2"]]
    for path, key in (("/v1/sandboxes", "sandboxes"), ("/v1/sandboxes/snapshots", "snapshots")):
        assert list(pages_for_sdk_1(project, path, key, limit=2)) == newest_first
        times = [item["createdAt"] for item in project.get(path)[key]]
        between = project.get(path, since=times[3], until=times[1])
        assert [item["createdAt"] for item in between[key]] == [times[2]]
        assert between["pagination"] == {"count": 1, "next": None, "prev": times[2]}
        assert project.get(path, until=0)[key] == []
        for name, value in (("since", "-1"), ("until", "9" * 19), ("limit", "0")):
            response = project.request("GET", path, query={name: value})
            assert response.status == 400 and name in response.message


@pytest.mark.local_backends
def test_sdk_1_misses_no_session_that_shares_its_millisecond(daemon, new_project):
    api = new_project()
    times = {"a": 30, "b": 20, "c": 20, "d": 10}
    for name in times:
        api.create(name=name)
    connection = sqlite3.connect(daemon.data_dir / "records.db", timeout=60)
    with contextlib.closing(connection) as db, db:
        db.executemany(
            "UPDATE sessions SET created_at = ? WHERE sandbox_name = ? AND project_id = ?",
            [(time, name, api.project_id) for name, time in times.items()])
    pages = pages_for_sdk_1(api, "/v1/sandboxes", "sandboxes", limit=2)
    assert [sorted(page) for page in pages] == [["a", "b", "c"], ["d"]]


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
