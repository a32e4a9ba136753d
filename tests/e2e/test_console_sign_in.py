"""The web console's page, the origins at which it is, and signing in to it. No browser is used."""

import base64
import concurrent.futures
import contextlib
import json
import re
import secrets

import pytest
import websocket

from harness import Client, Daemon
from harness.console import SESSION, is_inert, new_secret, redeem, secret_of, sign_in
from harness.e2b import signature
from harness.waiting import TIMEOUT_S
from harness.wall_clock import HOUR, MINUTE, WallClock

pytestmark = pytest.mark.one_runtime

ADMIN_LINKS = "/operator/console/links"
PUBLIC_URL, ADMIN_URL = "https://console.example", "https://admin.example:8443"


def admin_flags(directory):
    (directory / "token").write_text(secrets.token_hex(32))
    return ["--admin-listen", "127.0.0.1:0", "--admin-token-file", str(directory / "token")]


def admin_of(daemon):
    token = open(daemon.flags[daemon.flags.index("--admin-token-file") + 1]).read()
    return Client(lambda: re.findall(r"the admin API is at (http://[\d.:]+)", daemon.log())[-1],
                  token)


@pytest.fixture(scope="module")
def host(runtime, tmp_path_factory):
    """It runs no sandbox. It has public names, an admin listener and a clock that tests move on."""
    daemon = Daemon(runtime, busybox=False, flags=[
        *admin_flags(tmp_path_factory.mktemp("admin")), "--spares", "0", "--lease", "2d",
        "--console-url", PUBLIC_URL + "/", "--admin-console-url", ADMIN_URL,
        "--preview-domain", "ports.example", "--advertise", "http://host1.example:7420",
        "--metrics-listen", "127.0.0.1:0"])
    daemon.clock = WallClock(daemon)
    with daemon:
        yield daemon


@pytest.fixture
def admin(host):
    return admin_of(host)


def issue(daemon, api, **fields):
    issued = daemon.operator.post(f"/operator/projects/{api.project_id}/tokens", fields)
    return api.with_token(issued["token"]), issued


def status(client, path="/v2/sandboxes", method="GET", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return client.request(method, path, headers=headers).status


def has_ended(tab):
    return [status(tab, path) for path in (SESSION, "/v2/sandboxes", "/templates")] == [401] * 3


def test_the_page_and_its_files_come_with_the_strict_policy(daemon):
    page = daemon.anonymous.request("GET", "/console/")
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    names = re.findall(r'(?:src|href)="(?:\./|/console/)?([\w.]+)"', page.body.decode())
    assert "app.js" in names
    for name in ("", *names, "licences.txt"):
        reply = daemon.anonymous.request("GET", f"/console/{name}").ok()
        assert reply.body and reply.headers.get_all("Content-Security-Policy") == [
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
            f"connect-src 'self' ws{daemon.url[4:]}; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"]
        assert dict(reply.headers).items() >= {
            "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer",
            "Cross-Origin-Opener-Policy": "same-origin", "Cache-Control": "private, no-cache",
            "Cross-Origin-Resource-Policy": "same-origin"}.items()
        assert not [name for name in reply.headers if re.search("(?i)cookie|access-control", name)]
    assert daemon.anonymous.request("GET", "/console").headers["Location"] == "/console/"
    for path in ("/console/none.js", "/console//", "/console/../health", "/console/a/app.js"):
        assert status(daemon.anonymous, path) == 404, path


def test_a_browsers_copy_is_used_only_while_it_is_current(daemon):
    tags = [daemon.anonymous.request("HEAD", f"/console/{name}").headers["ETag"]
            for name in ("app.js", "index.html")]
    assert [status(daemon.anonymous, "/console/app.js", If_None_Match=tag)
            for tag in (*tags, f'"other", W/{tags[0]}')] == [304, 200, 304]


def test_the_console_is_only_under_our_own_host_names(host, admin):
    tab, secret = sign_in(host.api), new_secret(host.api)
    for name in ("localhost:8000", "LOCALHOST", "127.0.0.9:1", "[::1]:7420", "console.example",
                 "console.example:443", "host1.example:7420"):
        assert status(host.anonymous, "/console/", Host=name) == status(tab, Host=name) == 200, name
    for name in ("rebound.example", "sb-1.ports.example", "sb-1.localhost", "localhost.example",
                 "127.0.0.1.example", "console.example:444", "admin.example:8443", "192.0.2.1",
                 "[2001:db8::1]", "localhost:", "localhost:65536", "localhost; script-src *", ""):
        refused = host.anonymous.request("GET", "/console/", headers={"Host": name})
        assert refused.status == 403 and "--console-url" in refused.message, name
        assert status(tab, Host=name) == status(tab, "/templates", Host=name) == 403
        assert status(tab.with_token(secret), SESSION, "POST", Host=name) == 403
        assert status(host.api, Host=name) == 200
    assert status(redeem(host.api, secret)) == 200

    assert status(admin, "/console/", Host="admin.example:8443") == 200
    assert status(admin, "/console/", Host="console.example") == 403
    (metrics,) = re.findall(r"the metrics are at (http://[\d.:]+)", host.log())[-1:]
    assert status(Client(lambda: metrics), "/console/") == status(host.operator, "/console/") == 404
    assert status(host.operator.with_token(tab.token)) == 404


def test_no_other_sites_page_gets_an_answer(host, admin):
    secret = new_secret(host.api)
    calls = [(host.anonymous, "/console/app.js", "GET"), (sign_in(host.api), "/v1/project", "GET"),
             (sign_in(admin, ADMIN_LINKS), "/operator/projects", "GET"),
             (host.api.with_token(secret), SESSION, "POST")]
    for client, path, method in calls:
        own = client.locate()
        for origin in ("null", "http://sb-1.localhost", "http://127.0.0.1:1", own + "0", PUBLIC_URL,
                       own.replace("http", "https")):
            assert status(client, path, method, Origin=origin) == 403, (path, origin)
        for site in ("same-site", "cross-site"):
            assert status(client, path, method, Sec_Fetch_Site=site) == 403, (path, site)
        assert status(client, path, method, Origin=own, Sec_Fetch_Site="same-origin") == 200
    assert status(host.anonymous, "/console/", Sec_Fetch_Site="none") == 200
    assert [status(calls[1][0], Host="console.example", Origin=origin)
            for origin in (PUBLIC_URL, "http://console.example")] == [200, 403]


def test_a_setting_that_would_share_an_origin_is_refused(daemon, tmp_path):
    (tmp_path / "empty.conf").touch()
    for flags, cause in [
            (["--console-url", "console.example"], "a URL with no path"),
            (["--console-url", "https://example.com/console"], "a URL with no path"),
            (["--console-url", "http://console.localhost"], "sandboxes' ports"),
            (["--console-url", "https://49983-a.example"], "sandboxes' ports"),
            (["--admin-console-url", ADMIN_URL], "needs --admin-listen"),
            ([*admin_flags(tmp_path), "--console-url", PUBLIC_URL + ":443",
              "--admin-console-url", PUBLIC_URL], "must differ")]:
        done = daemon.cli("serve", "--check", "--config", tmp_path / "empty.conf", *flags, status=2)
        assert cause in done.stderr, flags


def test_a_link_names_the_public_url_or_else_where_it_was_asked_for(host, admin, daemon, api):
    def origin_of(client, path="/v1/console/links", **headers):
        reply = client.request("POST", path, headers=headers)
        return reply.message or reply.json()["url"].partition("/console/#sign-in=fhl_")[0]

    assert origin_of(host.api, Host="api.example") == origin_of(host.operator) == PUBLIC_URL
    assert origin_of(admin, ADMIN_LINKS) == origin_of(host.operator, ADMIN_LINKS) == ADMIN_URL
    assert origin_of(api) == origin_of(daemon.operator) == daemon.url
    assert origin_of(api, Host="localhost:8000") == "http://localhost:8000"
    assert "--console-url" in origin_of(api, Host="api.example")
    assert "--admin-listen" in origin_of(daemon.operator, ADMIN_LINKS)


def test_a_link_works_once_even_in_a_race(host):
    link = host.api.with_token(new_secret(host.api))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: link.request("POST", SESSION), range(8)))
    (winner,) = [reply.json() for reply in replies if reply.status == 200]
    assert sum(reply.status == 401 and "has been used" in reply.message for reply in replies) == 7
    tab = link.with_token(winner.pop("token"))
    assert tab.get(SESSION) == winner and not winner["admin"] and not winner["readOnly"]
    assert winner["project"] == {"id": host.api.project_id, "name": host.api.project_name}
    assert link.token not in host.log() and tab.token not in host.log()


def test_no_secret_serves_as_one_of_another_kind(host, admin):
    api = issue(host, host.api, expiresIn=HOUR * 1000)[0]
    secret, tab = new_secret(api), sign_in(api, readOnly=True)
    assert has_ended(api.with_token(secret)) and has_ended(api.with_token("fhc_" + secret[4:]))
    for text in (None, api.token, tab.token, "fhl_" + tab.token[4:], secret[:-1], "fhl_"):
        assert status(api.with_token(text), SESSION, "POST") == 401
    assert status(api, SESSION) == 401 and status(api.with_token("fh_" + tab.token[4:])) == 403

    claims = base64.urlsafe_b64decode(tab.token[4:-43] + "==")
    assert b"true" in claims
    raised = base64.urlsafe_b64encode(claims.replace(b"true", b"false")).decode().rstrip("=")
    assert has_ended(api.with_token(f"fhc_{raised}{tab.token[-43:]}"))

    admins_secret, admins_tab = new_secret(admin, ADMIN_LINKS), sign_in(admin, ADMIN_LINKS)
    assert has_ended(api.with_token(admins_tab.token))
    assert status(admin.with_token(tab.token), "/operator/projects") == 401
    assert status(api.with_token(admins_secret), SESSION, "POST") == 401
    assert status(admin.with_token(secret), SESSION, "POST") == 401
    assert status(redeem(api, secret)) == 200


def test_a_console_has_no_more_rights_than_its_token(host):
    api = host.api
    writes = [(route["method"], re.sub(r"\{\w+\}", "x", route["pattern"]))
              for route in host.operator.get("/operator/routes")["routes"]
              if route["access"] == "write"]
    assert len(writes) > 20
    for tab in (sign_in(api, readOnly=True),
                sign_in(issue(host, api, readOnly=True)[0], readOnly=False)):
        assert tab.get(SESSION)["readOnly"] and status(tab) == 200
        for method, path in (*writes, ("GET", "/v2/sandboxes/x?resume=true"), ("POST", "/volumes")):
            assert status(tab, path, method) == 403, path
    assert status(sign_in(api), "/v2/sandboxes/x", "DELETE") == 404
    assert "no tokens or links" in sign_in(api).request("POST", "/v1/console/links").message
    assert status(issue(host, api, tag="a:b")[0], "/v1/console/links", "POST") == 403
    assert status(host.anonymous, "/v1/console/links", "POST") == 401
    assert "readOnly" in api.request("POST", "/v1/console/links", {"readOnly": "yes"}).message


def test_it_ends_at_a_sign_out_and_with_its_token_or_its_project(host):
    api = host.new_project()
    maker, issued = issue(host, api)
    left, revoked, unused, other = sign_in(maker), sign_in(maker), new_secret(maker), sign_in(api)
    operators = redeem(api, new_secret(host.operator,
                                       f"/operator/projects/{api.project_name}/console/links"))
    left.delete(SESSION)
    assert has_ended(left) and status(revoked) == 200
    host.operator.delete(f"/operator/tokens/{issued['id']}")
    assert has_ended(revoked) and status(api.with_token(unused), SESSION, "POST") == 401
    assert status(other) == status(operators) == 200
    host.operator.delete(f"/operator/projects/{api.project_id}")
    assert has_ended(other) and has_ended(operators)


def test_the_operator_ends_all_sign_ins_of_one_project_or_of_the_admin(host, admin):
    api = host.new_project()
    tab, unused, other = sign_in(api), new_secret(api), sign_in(host.api)
    admins = sign_in(admin, ADMIN_LINKS)
    assert host.cli.json("console", "--revoke", "--project", api.project_name) == {"ended": 2}
    assert has_ended(tab) and status(api.with_token(unused), SESSION, "POST") == 401
    assert api.get("/v1/activity")["activity"][0]["action"] == "console.revoke"
    assert status(admins, SESSION) == 200
    host.cli("console", "--revoke", "--admin")
    assert status(admins, SESSION) == 401 and status(other) == 200
    assert "give --project" in host.cli_for(api)("console", "--revoke", status=2).stderr


def test_links_and_sign_ins_expire_and_never_outlast_their_token(host):
    maker, issued = issue(host, host.api, expiresIn=HOUR * 1000)
    short, long = sign_in(maker), sign_in(host.api)
    assert short.get(SESSION)["expiresAt"] == issued["expiresAt"]
    early, late = new_secret(host.api), new_secret(host.api)
    host.clock.pass_time(4 * MINUTE)
    assert status(redeem(host.api, early)) == 200
    host.clock.pass_time(MINUTE)
    assert "has expired" in host.api.with_token(late).request("POST", SESSION).message
    host.clock.pass_time(11 * HOUR)
    assert has_ended(short) and status(long) == 200
    host.clock.pass_time(HOUR)
    assert has_ended(long)


def test_a_tokens_newest_sign_ins_end_its_oldest_and_nobody_elses(host):
    bystander, maker = sign_in(host.api), issue(host, host.api)[0]
    tabs = [sign_in(maker) for _ in range(33)]
    links = [maker.with_token(new_secret(maker)) for _ in range(33)]
    assert [status(tab) for tab in tabs].count(200) == 32 and status(bystander) == 200
    assert [status(link, SESSION, "POST") for link in links].count(200) == 32
    assert status(tabs[-1]) == 401


def test_a_projects_sign_ins_are_bounded_until_a_token_is_revoked(host):
    api = host.new_project()
    host.operator.patch(f"/operator/projects/{api.project_id}",
                        {"limits": {"requestsPerSecond": 10000}})
    makers = [issue(host, api) for _ in range(32)]
    for number in range(1000):
        new_secret(makers[number % 32][0])
    assert api.request("POST", "/v1/console/links").code == "quota_exceeded"
    host.operator.delete(f"/operator/tokens/{makers[0][1]['id']}")
    assert status(sign_in(api)) == 200


def test_the_activity_log_has_each_sign_in_and_what_it_did_under_its_token(host):
    api = host.new_project()
    maker, issued = issue(host, api)
    tab = sign_in(maker)
    tab.request("PUT", "/v1/secrets/key", {"value": "v", "domains": ["api.example"]}).ok()
    tab.delete(SESSION)
    redeem(api, secret_of(host.cli.json("console", "--project", api.project_name,
                                        "--read-only")))
    entries = [entry for entry in api.get("/v1/activity", sortOrder="asc")["activity"]
               if not entry["action"].endswith(".create")]
    assert [(entry["actor"], entry["action"]) for entry in entries] == [
        (issued["id"], "console.link"), (issued["id"], "console.sign-in"),
        (issued["id"], "secret.set"), (issued["id"], "console.sign-out"),
        ("operator", "console.link"), ("operator", "console.sign-in")]
    assert (entries[1]["object"], entries[5]["object"]) == ("read-write", "read-only")


def test_the_admins_console_sees_all_and_makes_no_token(host, admin):
    tab, viewer = sign_in(admin, ADMIN_LINKS), sign_in(admin, ADMIN_LINKS, readOnly=True)
    project = f"/operator/projects/{host.api.project_id}"
    assert tab.get(SESSION)["admin"] and "project" not in tab.get(SESSION)
    assert len(viewer.get("/operator/nodes")["nodes"]) == 1 and viewer.get(project)
    assert tab.patch(project, {"limits": {}})
    for path in (ADMIN_LINKS, "/operator/projects", f"{project}/tokens"):
        assert "no tokens or links" in tab.request("POST", path, {"name": "more"}).message
    assert status(tab) == status(tab, f"{project}/console/links", "POST") == 404
    for route in host.operator.get("/operator/routes")["routes"]:
        if route["access"] == "admin" and route["method"] != "GET":
            path = re.sub(r"\{\w+\}", "x", route["pattern"])
            assert status(viewer, path, route["method"]) == 403, path
    viewer.delete(SESSION)
    assert status(viewer, "/operator/nodes") == 401


def test_sign_ins_outlast_a_reload_but_the_admins_not_a_new_admin_token(host, admin):
    tenants, admins = sign_in(host.api), sign_in(admin, ADMIN_LINKS)
    unused = new_secret(admin, ADMIN_LINKS)
    host.reload()
    assert status(tenants) == status(admins, "/operator/nodes") == 200
    with open(host.flags[host.flags.index("--admin-token-file") + 1], "w") as file:
        file.write(secrets.token_hex(32))
    host.reload()
    assert "admin token has changed" in admins.request("GET", "/operator/nodes").message
    assert status(admins, SESSION) == status(admins.with_token(unused), SESSION, "POST") == 401
    assert status(tenants) == 200


def test_the_command_prints_a_link_for_its_token_or_as_the_operator(host, admin):
    def opened(cli, *flags, listener=host.anonymous):
        (url,) = cli("console", *flags).stdout.splitlines()
        seen = redeem(listener, secret_of({"url": url})).get(SESSION)
        return seen.get("project", {}).get("name"), seen["readOnly"]

    assert opened(host.cli) == ("default", False)
    assert opened(host.cli_for(host.api), "--read-only") == ("tests", True)
    assert opened(host.cli, "--project", "tests") == ("tests", False)
    assert opened(host.cli, "--admin", "--read-only", listener=admin) == (None, True)
    for flags, cause in [(["--admin", "--project", "tests"], "takes no --project"),
                         (["--project", "tests", "--token", "x"], "no --url or --token"),
                         (["--project", "none"], "no project")]:
        done = host.cli("console", *flags, status=None)
        assert done.returncode != 0 and cause in done.stderr


def test_a_terminal_a_followed_log_and_events_end_with_their_sign_in(daemon, api, box):
    def connect(url, token):
        return websocket.create_connection(f"{url}?token={token}", TIMEOUT_S,
                                           http_no_proxy=["127.0.0.1"])

    maker, issued = issue(daemon, api)
    tab, sandbox = sign_in(maker), api.sandbox(box.id)
    used, unused = (tab.post(f"{sandbox.session_path}/interactive") for _ in range(2))
    command = sandbox.start("sh", "-c", "echo begun; sleep 600")
    # The project is shared, and what other tests left in it may still be making events.
    with (contextlib.closing(connect(**used)) as terminal,
          tab.stream("GET", f"{sandbox.session_path}/cmd/{command['id']}/logs") as log,
          tab.stream("GET", f"/v1/events?follow=true&sandbox={box.id}") as events):
        terminal.send(json.dumps({"type": "start", "command": "cat"}))
        terminal.send_binary(b"x")
        assert terminal.recv() == b"x" and b"begun" in log.readline()
        daemon.operator.delete(f"/operator/tokens/{issued['id']}")
        assert b"sign-in has ended" in terminal.recv()
        assert json.loads(terminal.recv())["type"] == "exit"
        assert json.loads(log.read())["data"]["code"] == "unauthorized"
        assert events.status == 200 and not events.read().strip()
    with pytest.raises(websocket.WebSocketBadStatusException, match="401"):
        connect(**unused)


def test_a_guests_file_is_neither_a_page_nor_a_script_of_the_consoles(api, box):
    page = b"<script>alert(1)</script>"
    box.write("/tmp/page.html", page).ok()
    signed = box.client.request("GET", "/files", query={
        "path": "/tmp/page.html", "signature": signature(box.token, "/tmp/page.html", "read")})
    read = api.request("POST", api.sandbox(box.id).session_path + "/fs/read",
                       {"path": "/tmp/page.html"})
    for reply in (signed, read):
        assert reply.body == page and is_inert(reply)
        assert reply.headers["Content-Type"] == "application/octet-stream"
    assert is_inert(api.request("GET", "/<script>")) and is_inert(api.request("GET", "/templates"))


def test_a_port_that_headers_name_cannot_pose_as_the_console(box):
    box.write("serve", rb"""while read -r line && [ ${#line} -gt 1 ]; do :; done
        printf 'HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nCache-Control: max-age=999\r\n'
        printf 'CDN-Cache-Control: public\r\nExpires: Fri, 01 Jan 2100 00:00:00 GMT\r\n'
        printf 'cache-control: public\r\nX-Content-Type-Options: no\r\n\r\nthe guest'""").ok()
    box.start("nc -ll -p 3000 -e sh serve")
    box.sh("until netstat -ltn | grep -q :3000; do sleep 0.01; done")
    routed = box.envd("GET", "/x/../console/app.js", {"E2b-Sandbox-Port": "3000"})
    assert routed.body == b"the guest" and is_inert(routed)
    assert "CDN-Cache-Control" not in routed.headers and "Expires" not in routed.headers
    assert box.envd("GET", "/console/app.js", {"E2b-Sandbox-Port": "3000"}).status == 400

    own_origin = box.visit(3000, "/console/")
    assert own_origin.body == b"the guest" and "Content-Security-Policy" not in own_origin.headers
    # A page of another origin cannot send those headers unless this is allowed.
    asked = box.client.request("OPTIONS", "/", headers={
        "Origin": "http://sb-1.localhost", "Access-Control-Request-Method": "GET",
        "Access-Control-Request-Headers": "e2b-sandbox-id"})
    assert asked.status == 404 and "Access-Control-Allow-Origin" not in asked.headers
