"""Visits that wake a sleeping sandbox, and ports that need a token."""

import time
from urllib.parse import urlsplit

import pytest

from harness import in_background, wait_until
from harness.visits import route_of, visit

one_runtime = pytest.mark.one_runtime

SERVE = "echo >>boots; cp boots index.html; sleep .3; exec httpd -f -p 3000"
LISTENS = "netstat -ltn | grep -q :3000"
# It answers with the head that it was sent.
MIRROR = r"""printf '%s\n' '#!/bin/sh' 'printf "HTTP/1.0 200 OK\r\n\r\n"' \
    'while read -r line && [ ${#line} -gt 1 ]; do echo "$line"; done' >mirror
    chmod +x mirror; exec nc -ll -p 3000 -e ./mirror"""
HEADER, PAIR = "Firsthand-Port-Token", "firsthand_port_token="


def sleeping(api, **fields):
    sandbox = api.create(**{"ports": [3000], "start": SERVE, "ready": LISTENS, "wakeOnVisit": True,
                            **fields})
    route = route_of(sandbox, 3000)
    sandbox.stop()
    return sandbox, route


def session_count(sandbox):
    return len(sandbox.client.sessions(name=sandbox.name))


def test_many_visits_wake_it_once_and_a_fork_has_a_url_of_its_own(api):
    sandbox, route = sleeping(api)
    visits = [in_background(visit, route) for _ in range(20)]
    assert {(each.result().status, each.result().body) for each in visits} == {(200, b"\n\n")}
    assert session_count(sandbox) == 2
    fork = sandbox.fork(live=True)
    forks_route = route_of(fork, 3000)
    assert visit(forks_route).body == b"\n" * 3
    fork.stop()
    assert (visit(forks_route).body, visit(route).body) == (b"\n" * 4, b"\n" * 2)
    assert any((entry["actor"], entry["action"], entry["object"]) ==
               ("visitor", "sandbox.resume", sandbox.name)
               for entry in api.get("/v1/activity")["activity"])


@one_runtime
def test_with_no_readiness_check_the_visit_waits_for_its_port(api):
    _, route = sleeping(api, start=SERVE.replace(".3", "2"), ready=None)
    assert visit(route).status == 200


@one_runtime
def test_only_a_sandbox_that_asks_for_it_is_woken(api):
    sandbox, route = sleeping(api, wakeOnVisit=None)
    assert visit(route).status == 410
    sandbox.update(wakeOnVisit=True)
    assert visit(route).status == 200


@one_runtime
def test_a_visit_starts_nothing_beyond_the_projects_quota(new_project, cli):
    project = new_project()
    cli("project", "set", project.project_name, "--sandboxes", "1")
    sandbox, route = sleeping(project)
    other = project.create()
    refusal = visit(route)
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "5")
    assert b"no room" in refusal.body and session_count(sandbox) == 1
    other.delete()
    wait_until(lambda: visit(route).status == 200)


@one_runtime
def test_held_visits_are_capped(api):
    sandbox, route = sleeping(api, readyTimeout=240_000)
    sandbox.update(ready=f"test -e /dev/shm/go && {LISTENS}")
    visits = [in_background(visit, route) for _ in range(128 + 12)]
    wait_until(lambda: sum(each.done() for each in visits) >= 12, "the extra visits' refusal")
    wait_until(lambda: sandbox.status() == "running")
    sandbox.sh("touch /dev/shm/go")
    statuses = [each.result().status for each in visits]
    assert (statuses.count(503), statuses.count(200)) == (12, 128)


@one_runtime
def test_failed_starts_back_off_and_tell_a_visitor_nothing_of_their_output(api):
    sandbox, route = sleeping(api)
    sandbox.update(start="echo the password; exit 1")
    first = visit(route)
    assert (first.status, first.body) == (502, b"The sandbox failed to start.\n")
    statuses = set()
    while session_count(sandbox) < 4:
        statuses.add(visit(route).status)
        time.sleep(0.1)
    assert statuses == {502, 503}
    third, second, failed, _ = api.sessions(name=sandbox.name)
    assert second["createdAt"] - failed["stoppedAt"] >= 5000
    assert third["createdAt"] - second["stoppedAt"] >= 10_000

    sandbox.update(start=SERVE)
    sandbox.resume().stop()
    wait_until(lambda: visit(route).status == 200, timeout=15)


@one_runtime
@pytest.mark.parametrize("was_running", [True, False])
def test_a_sandbox_that_the_operator_stopped_stays_so(api, cli, was_running):
    sandbox, route = sleeping(api)
    if was_running:
        assert visit(route).status == 200
    cli("stop", "--project", api.project_name, sandbox.name)
    sandbox.update(wakeOnVisit=True)
    assert visit(route).status == 410
    assert sandbox.status() == "stopped" and sandbox.record["stoppedByOperator"]
    assert sandbox.session["stopReason"] == ("operator" if was_running else "requested")
    assert ("operator", "sandbox.stop") in {
        (entry["actor"], entry["action"]) for entry in api.get("/v1/activity")["activity"]}
    path = f"/operator/projects/{api.project_name}/sandboxes/{sandbox.name}/stop"
    assert api.request("POST", path).status == 404

    sandbox.resume().stop()
    assert visit(route).status == 200


def test_the_token_is_checked_before_a_private_port_wakes(api):
    sandbox, route = sleeping(api, privatePorts=[3000])
    others = route_of(api.create(ports=[3000], privatePorts=[3000]), 3000)["token"]
    for headers in ({}, {HEADER: others}, {HEADER: ""}, {HEADER: route["token"][:-1]},
                    {"Cookie": PAIR + others}):
        assert visit(route, headers=headers).status == 401
    assert visit(route, f"/?{PAIR}{others}").status == 401
    assert session_count(sandbox) == 1
    assert visit(route, headers={HEADER: route["token"]}).status == 200


@pytest.fixture
def mirror(api):
    sandbox = api.create(ports=[3000], privatePorts=[3000], start=MIRROR, ready=LISTENS)
    return sandbox, route_of(sandbox, 3000)


@one_runtime
def test_the_guest_never_sees_the_token(mirror):
    _, route = mirror
    token = route["token"]
    for path, headers, kept in [
        ("/a?x=1", {HEADER.lower(): token, "Authorization": "own"},
         ["/a?x=1 ", "Authorization: own"]),
        (f"/a?x=1&{PAIR}{token}&y=2", {"X-Original-Uri": f"/a?{PAIR}{token}"}, ["GET /a?x=1&y=2 "]),
        (f"/a?{PAIR}{token}", {}, ["GET /a HTTP/1.1"]),
        ("/", {"Cookie": f"a=1; {PAIR}stale; {PAIR}{token}; b=2"}, ["Cookie: a=1; b=2\r"]),
        ("/", {"Cookie": f"__Host-{PAIR}{token}", "Referer": f"/?{PAIR}{token}"}, ["Host:"]),
    ]:
        heard = visit(route, path, headers).ok().body.decode()
        assert token not in heard and "firsthand_port" not in heard and HEADER not in heard
        assert all(part in heard for part in kept), heard
    assert visit(route, f"/?token={token}", {HEADER: token}).status == 403
    assert visit(route, headers={HEADER: token, token: "as a name"}).status == 403
    assert visit(route, "/worker.js", {HEADER: token, "Service-Worker": "script"}).status == 403


@one_runtime
def test_a_browser_trades_the_link_for_a_cookie_that_no_other_page_can_use(mirror):
    _, route = mirror
    pair, page = PAIR + route["token"], {"Accept": "text/html"}
    moved = visit(route, f"/a?b=1&{pair}", page)
    assert (moved.status, moved.headers["Location"]) == (303, "/a?b=1")
    assert moved.headers["Set-Cookie"] == f"{pair}; Path=/; HttpOnly; SameSite=Lax"
    assert visit(route, f"//other.test/?{pair}", page).headers["Location"] == "/.//other.test/"
    sibling = f"http://sb-0.localhost:{urlsplit(route['url']).port}"
    assert [visit(route, "/", {"Cookie": pair, "Origin": origin}, "POST").status
            for origin in (route["url"], sibling, "null", f"{route['url'].rsplit(':', 1)[0]}.test")
            ] == [200, 403, 403, 403]


@one_runtime
def test_a_token_lasts_until_the_port_changes_and_is_kept_from_read_only_callers(mirror, api, cli):
    sandbox, route = mirror
    reader = api.with_token(cli.json("token", "create", api.project_name, "--read-only")["token"])
    assert reader.get(sandbox.path)["routes"] == [
        {key: value for key, value in route.items() if key != "token"}]
    assert sandbox.update(ports=[3000, 4000])["routes"][0] == route
    fork = route_of(sandbox.fork(), 3000)
    assert fork["private"] and fork["token"] != route["token"]

    public = sandbox.update(privatePorts=[])["routes"][0]
    assert visit(public).status == 200 and visit(route).status == 404
    again = sandbox.update(privatePorts=[3000])["routes"][0]
    assert visit(public).status == 404 and again["token"] != route["token"]
    made = cli("create", "--vcpus", "1", "--memory", "256M", "--private-port", "8080")
    assert "private port 8080 is at" in made.stderr and f"/?{PAIR}pt_" in made.stderr
