"""The operator lists, inspects and stops any project's sandboxes, and the project can tell."""

import json
import re
import secrets
from collections import Counter

import pytest

from harness import Client, Daemon
from harness.waiting import in_background
from harness.wall_clock import MINUTE, WallClock

pytestmark = pytest.mark.one_runtime

TOKEN = secrets.token_hex(32)


@pytest.fixture(scope="module")
def host(runtime, tmp_path_factory):
    token_file = tmp_path_factory.mktemp("admin") / "token"
    token_file.write_text(TOKEN)
    token_file.chmod(0o600)
    flags = ["--admin-listen", "127.0.0.1:0", "--admin-token-file", str(token_file)]
    daemon = Daemon(runtime, flags=flags, pausable=True)
    daemon.clock = WallClock(daemon)
    with daemon:
        yield daemon


@pytest.fixture(scope="module")
def admin(host):
    (url,) = re.findall(r"the admin API is at (http://[\d.:]+)", host.log())
    return Client(lambda: url, TOKEN)


@pytest.fixture(scope="module")
def fleet(host):
    """Two projects. Each has a running `web`, and the first has a stopped `job` too."""
    first, second = host.new_project("first"), host.new_project("second")
    first.create(name="job", persistent=False).stop()
    first.create(name="web", env={"KEY": "only-the-tenant-knows"}, ports=[80], privatePorts=[80])
    second.create(name="web")
    return first, second


def listed(client, **query):
    return [f"{each['project']}/{each['name']}"
            for each in client.all_pages("/operator/sandboxes", "sandboxes", **query)]


def looks(api, actor):
    counts = Counter()
    for entry in api.all_pages("/v1/activity", "activity"):
        if entry["actor"] == actor and entry["action"].startswith("sandbox."):
            counts[entry["action"], entry["object"]] += entry["times"]
    return counts


def test_the_operator_lists_every_project_newest_first_and_can_filter(host, fleet):
    first, second = fleet
    everything = ["second/web", "first/web", "first/job"]
    assert listed(host.operator, limit=1) == listed(host.operator, limit=1000) == everything
    assert listed(host.operator, project="first") == everything[1:]
    assert listed(host.operator, project=second.project_id) == ["second/web"]
    assert listed(host.operator, status="running") == everything[:2]
    assert listed(host.operator, namePrefix="j") == ["first/job"]
    assert listed(host.operator, project="second", status="stopped") == []

    (node,) = host.operator.get("/operator/nodes")["nodes"]
    running, stopped = host.operator.get("/operator/sandboxes", project="first")["sandboxes"]
    whose = {"project": "first", "projectId": first.project_id}
    assert running == {**first.sandbox("web").record, **whose, "host": node["id"]}
    assert stopped == {**first.sandbox("job").record, **whose}

    for query, status in (({"project": "third"}, 404), ({"status": "asleep"}, 400)):
        assert host.operator.request("GET", "/operator/sandboxes", query=query).status == status


def test_an_inspection_shows_the_session_but_no_environment_or_port_token(host, fleet):
    own = fleet[0].get("/v2/sandboxes/web")
    seen = host.operator.get("/operator/projects/first/sandboxes/web")
    assert seen.keys() == {"sandbox", "session"} and seen["session"]["id"] == own["session"]["id"]
    assert seen["sandbox"] in host.operator.get("/operator/sandboxes")["sandboxes"]
    assert "only-the-tenant-knows" not in json.dumps(seen)
    assert own["routes"][0]["token"] not in json.dumps(seen)
    assert "host" not in host.operator.get("/operator/projects/first/sandboxes/job")["sandbox"]
    assert host.operator.request("GET", "/operator/projects/second/sandboxes/job").status == 404


def test_looks_show_once_in_the_activity_of_the_projects_that_were_shown(host, admin, fleet):
    first, second = fleet
    empty = host.new_project("empty")
    assert listed(admin, namePrefix="job") == ["first/job"]
    assert looks(first, "admin") == {("sandbox.list", "first"): 1} and not looks(second, "admin")

    for _ in range(3):
        listed(admin)
        admin.get("/operator/projects/first/sandboxes/web")
        admin.get("/operator/projects/first/sandboxes/job")
        assert looks(first, "admin") == {("sandbox.list", "first"): 1,
                                         ("sandbox.inspect", "web"): 1,
                                         ("sandbox.inspect", "job"): 1}
    assert looks(second, "admin") == {("sandbox.list", "second"): 1} and not looks(empty, "admin")

    for client, actor in ((admin, "admin"), (host.operator, "operator")):
        assert listed(client, project="empty") == []
        assert looks(empty, actor) == {("sandbox.list", "empty"): 1}

    for minutes, entries in (6, 1), (5, 2):
        host.clock.pass_time(minutes * MINUTE)
        listed(admin, project="empty")
        assert looks(empty, "admin") == {("sandbox.list", "empty"): entries}


def test_a_tenant_filters_by_status_while_the_admin_stops_its_sandbox(host, admin, fleet):
    api = fleet[0]

    def by_status():
        return [[each["name"] for each in api.sandboxes(status=status)]
                for status in ("running", "stopping", "stopped")]

    sandbox = api.create(name="costly")
    assert by_status() == [["costly", "web"], [], ["job"]]
    with host.pause("snapshot-before-cut") as pause:
        stop = in_background(admin.post, "/operator/projects/first/sandboxes/costly/stop")
        pause.wait()
        assert by_status() == [["web"], ["costly"], ["job"]]
    assert stop.result()["status"] == "stopped"
    assert by_status() == [["web"], [], ["costly", "job"]]
    assert looks(api, "admin")["sandbox.stop", "costly"] == 1
    sandbox.delete()

    refused = api.request("GET", "/v2/sandboxes", query={"status": "asleep"})
    assert refused.status == 400 and "`status`" in refused.message
