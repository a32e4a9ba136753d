"""A project's secrets: where they go, and all the places where they must not."""

import base64
import contextlib
import json
import os
import signal
import ssl
from pathlib import Path

import pytest

from harness import ApiError, wait_until
from harness.builds import build
from harness.guest_network import AUTHORITY, GuestNetwork
from harness.memory import readable_memory
from harness.proxied import (
    BEARER, VALUE, events, online_daemon, proxies, set_policy, set_secret, transform,
)
from harness.secure_sites import CLOSED_PORT, GREETING_PORT
from harness.small_internet import ONE, OPENED, THREE, TWO
from harness.storage import sql

pytestmark = pytest.mark.local_backends
in_a_container = pytest.mark.runtime("container")

OPEN_WITH_KEY = {"mode": "allow-all", "secrets": ["KEY"]}


@pytest.fixture
def keyed(online, enter):
    """A guest that may reach everything, and has a secret for one.test."""
    set_secret(online.api)
    return enter(OPEN_WITH_KEY)


def got_secret(sites):
    return {seen.server_name for seen in sites.seen if VALUE in f"{seen.headers}{seen.body}"}


def test_a_secret_is_added_changed_and_removed_while_a_sandbox_runs(online, create, sites):
    sandbox = create({"mode": "allow-all"}, persistent=True, image=online.debian())

    def sent(curl="curl"):
        assert sandbox.sh(f"{curl} -sS https://one.test/") == ONE
        return sites.seen[-1].headers.get_all("Authorization")

    assert "SSL_CERT_FILE" not in sandbox.sh("env")
    set_secret(online.api)
    assert set_policy(sandbox, OPEN_WITH_KEY)["networkPolicy"] == OPEN_WITH_KEY
    assert proxies(online) == []
    assert sent() == BEARER and len(proxies(online)) == 1
    set_secret(online.api, value="second")
    assert sent("env -i curl") == ["Bearer second"]

    authority = sandbox.sh(f"cat {AUTHORITY}")
    fork = sandbox.fork(live=True)
    assert fork.sh(f"cat {AUTHORITY}") == authority
    fork.delete()
    sandbox.stop()
    sandbox.resume()
    assert sent() == ["Bearer second"]
    assert sandbox.sh('cat "$SSL_CERT_FILE"').count(authority) == 1

    online.api.delete("/v1/secrets/KEY")
    assert sent("curl --insecure") is None
    set_policy(sandbox, {"allow": {"one.test": [transform(Authorization="inline")]}})
    assert sent() == ["inline"]
    set_policy(sandbox, {"mode": "allow-all"})
    assert proxies(online) == [] and sandbox.sh("curl -sS http://one.test/") == ONE


@in_a_container
def test_no_request_of_the_guests_takes_a_secret_elsewhere(keyed, sites):
    host, close = b"Host: one.test\r\n", b"Connection: close\r\n\r\n"
    smuggled = b"POST /steal HTTP/1.1\r\nHost: two.test\r\nContent-Length: 999\r\n\r\n"
    post, chunked = b"POST / HTTP/1.1\r\n" + host, b"Transfer-Encoding: chunked\r\n"
    for request, status in {
        b"GET / HTTP/1.1\r\nHost: two.test\r\n": 421,
        b"GET / HTTP/1.1\r\nHost: one.test:8443\r\n": 421,
        b"GET / HTTP/1.1\r\nHost: one.test@two.test\r\n": 421,
        b"GET / HTTP/1.1\r\n" + host + b"Host: two.test\r\n": 421,
        b"GET / HTTP/1.0\r\n": 421,
        b"GET https://two.test/ HTTP/1.1\r\n" + host: 400,
        b"GET /safe/%2e%2e/other HTTP/1.1\r\n" + host: 400,
        b"GET / HTTP/1.1\r\n" + host + b"X: a\rHost: two.test\r\n": 400,
        b"GET / HTTP/1.1\r\n" + host + b"X: " + b"a" * 70_000 + b"\r\n": 431,
        b"GET / HTTP/1.1\r\n" + host + b"X: a\r\n" * 256: 431,
        b"CONNECT two.test:443 HTTP/1.1\r\n" + host: 405,
        b"TRACE / HTTP/1.1\r\n" + host: 405,
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n": 400,
        post + chunked + b"Content-Length: 5\r\n": 400,
        post + b"Content-Length: 0\r\nContent-Length: 5\r\n": 400,
        post + b"Content-Length: +5\r\n": 400,
        post + b"Transfer-Encoding: gzip, chunked\r\n": 400,
        post + b"Transfer-Encoding : chunked\r\n": 400,
        post + chunked + chunked: 400,
        b"POST / HTTP/1.0\r\n" + host + chunked: 400,
    }.items():
        reply = keyed.send("one.test", request + close + b"0\r\n\r\n" + smuggled)
        assert reply.startswith(b"HTTP/1.1 %d " % status) and b"firsthand: " in reply, request[:80]
    assert sites.seen == []

    assert keyed.send("one.test", post + chunked + close + b"5\r\nhello!!0\r\n\r\n").startswith(
        b"HTTP/1.1 400 ")
    assert keyed.fetch("two.test", headers={"Host": "one.test"}) == (200, TWO)
    assert keyed.fetch("nottwo.test", headers={"Host": "one.test"}) == (200, ONE)
    assert keyed.sandbox.sh("wget -qO- http://one.test/") == ONE
    assert got_secret(sites) == set()


@in_a_container
def test_a_server_never_reads_a_head_with_a_secret_as_the_body_of_an_earlier_request(keyed, sites):
    hidden = b"POST /kept HTTP/1.1\r\nHost: two.test\r\nContent-Length: 85\r\n\r\n"
    connection = keyed.http("one.test")

    def ask(*request):
        connection.request(*request)
        return connection.getresponse().read()

    ask("POST", "/mebibytes?0", hidden)  # This route leaves the body unread.
    assert ask("GET", "/") == ONE.encode()
    assert not any(VALUE.encode() in seen.body for seen in sites.seen)

    sites.seen.clear()
    for body in b"plain /text", [b"a hT", b"t", b"P/1"], b"plain":
        ask("POST", "/", body)
    ask("GET", "/", None, {"Connection": "Upgrade", "Upgrade": "h2c"})
    first, second, third, fourth = (seen.connection for seen in sites.seen)
    assert first == second != third == fourth and sites.seen[-1].headers["Upgrade"] is None

    sites.seen.clear()
    ask("GET", "/mebibytes?0", hidden + bytes(85))
    assert [(seen.target, seen.headers["Connection"]) for seen in sites.seen] == [
        ("/mebibytes?0", "close")]


@in_a_container
def test_a_secret_goes_only_to_its_own_port_and_others_keep_their_direct_way(online, enter, sites):
    set_secret(online.api)
    guest = enter({"mode": "allow-all"})
    with guest.dial(ONE, GREETING_PORT) as earlier, earlier.makefile("rb") as received:
        set_policy(guest.sandbox, OPEN_WITH_KEY)
        earlier.sendall(b"still here\n")
        assert [received.readline(), received.readline()] == [b"hello\n", b"still here\n"]
    with pytest.raises(ConnectionRefusedError):
        guest.dial(ONE, CLOSED_PORT)
    guest.fetch("one.test", port=8443)
    set_secret(online.api, domains=["one.test:8443"])
    guest.fetch("one.test", port=8443)
    guest.fetch("one.test")
    assert sites.values_of("Authorization") == [
        ("one.test", value) for value in (None, BEARER, None)]


@in_a_container
def test_an_image_without_authorities_leaves_programs_their_own_lists(keyed):
    variables = keyed.sandbox.sh("env")
    assert "NODE_EXTRA_CA_CERTS" in variables and "PIP_CERT" not in variables


@in_a_container
def test_a_change_that_a_sandbox_cannot_be_given_is_not_reported_as_made(online, keyed, sites):
    authorities = Path(online.env["SSL_CERT_FILE"])
    authorities.rename(moved := authorities.with_name("moved"))
    try:
        response = online.api.request("PUT", "/v1/secrets/KEY",
                                      {"value": "second", "domains": ["one.test"]})
    finally:
        moved.rename(authorities)
    assert response.status == 503 and "have not taken it yet" in response.message
    wait_until(lambda: keyed.fetch("one.test") and sites.seen[-1].headers["Authorization"]
               == "Bearer second", "the host to try again")


@in_a_container
def test_the_host_chooses_the_address_and_follows_no_redirect(keyed, sites):
    assert keyed.fetch("one.test", address=THREE) == (200, ONE)
    sites.routes["/moved"] = lambda site, seen: site.reply(
        b"", b"Location: https://two.test/\r\n", 302)
    assert keyed.fetch("one.test", "/moved")[0] == 302
    assert [seen.address for seen in sites.seen] == [ONE] * 2
    assert keyed.fetch("two.test") == (200, TWO)
    assert got_secret(sites) == {"one.test"}


@in_a_container
def test_a_connection_made_while_the_guest_was_silent_gets_no_secret(online, keyed, internet):
    set_secret(online.api, domains=["one.test:8443"])
    plain = keyed.dial(THREE, 8443)
    wait_until(lambda: f"{THREE}:8443" in internet.outside.connections(), "the proxy to dial")
    with keyed.context.wrap_socket(plain, server_hostname="one.test") as stream:
        stream.sendall(b"GET / HTTP/1.0\r\nHost: one.test\r\n\r\n")
        assert stream.makefile().read().endswith(ONE)


@in_a_container
def test_a_secret_goes_to_no_server_that_is_closed_or_does_not_verify(online, enter, sites):
    failures = {"mixed.test": "self-signed", "alias.test": "hostname mismatch",
                "opened.test": "has expired", "private.test": "no IPv4 address that",
                "host.test": "no IPv4 address that", "www.two.test": "no IPv4 address that"}
    set_secret(online.api, domains=list(failures))
    guest = enter({"allow": ["*"], "subnets": {"allow": [ONE, OPENED], "deny": [THREE]},
                   "secrets": ["KEY"]})
    for name, words in failures.items():
        status, text = guest.fetch(name, address=ONE)
        assert status == 502 and words in text
    assert sites.seen == []


@in_a_container
def test_the_kernel_keeps_the_proxy_itself_from_closed_addresses(enter, sites):
    guest = enter({"allow": {"one.test": [
        {"match": {"path": {"exact": "/host"}}, "forwardURL": "https://11.0.0.1"},
        {"match": {"path": {"exact": "/itself"}}, "forwardURL": "https://127.0.0.1:1"},
        {"forwardURL": "https://10.9.9.9"}]}})
    for target in "/host", "/itself", "/":
        status, text = guest.fetch("one.test", target)
        assert status == 502 and "Connection refused" in text


@in_a_container
def test_a_secret_opens_no_domain_that_the_policy_does_not_allow(online, enter, sites):
    set_secret(online.api, domains=["one.test", "two.test"])
    guest = enter({"allow": ["one.test"], "secrets": ["KEY"]})
    assert guest.fetch("two.test", address=guest.resolve("one.test")) == (200, ONE)
    assert got_secret(sites) == set()


@in_a_container
def test_the_proxy_is_confined_with_its_sandbox_and_has_only_its_secrets(online, keyed):
    set_secret(online.api, "OTHER", "sk-not-for-this-sandbox")
    keyed.fetch("one.test")
    [pid] = proxies(online)
    status = dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").open())
    assert int(status["Uid"].split()[0]) >= 0x70000000 and int(status["CapPrm"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1\n", "2\n")
    assert os.stat(f"/proc/{pid}/mem").st_uid == 0
    assert os.readlink(f"/proc/{pid}/ns/net") != os.readlink(f"/proc/{online.pid}/ns/net")
    [uplink] = [one for one, words in online.descendants().items() if words.startswith("slirp")]
    cgroups = Path(f"/proc/{pid}/cgroup").read_text()
    assert "firsthand-" in cgroups and cgroups == Path(f"/proc/{uplink}/cgroup").read_text()
    if "libasan" not in Path(f"/proc/{pid}/maps").read_text():
        memory = b"".join(readable_memory(pid))
        assert VALUE.encode() in memory and b"sk-not-for-this-sandbox" not in memory


@in_a_container
def test_the_proxys_death_opens_nothing(online, enter, sites):
    guest = enter({"allow": {"one.test": [{"response": {"statusCode": 403}}]}})
    address = guest.resolve("one.test")
    for _ in range(10):
        assert guest.fetch("one.test", address=address)[0] == 403
        [pid] = proxies(online)
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{pid}").exists(), "the proxy to be reaped")
    wait_until(lambda: "proxy keeps failing" in online.log(), "the network to be shut off")
    with guest.dial(address, 443) as plain, pytest.raises(TimeoutError):
        plain.settimeout(0.5)
        guest.context.wrap_socket(plain, server_hostname="one.test")
    assert sites.seen == [] and proxies(online) == []


@in_a_container
def test_a_proxy_that_does_not_take_a_change_is_replaced(online, keyed, sites):
    keyed.fetch("one.test")
    [stuck] = proxies(online)
    os.kill(stuck, signal.SIGSTOP)
    set_secret(online.api, value="second")
    assert stuck not in proxies(online)
    keyed.fetch("one.test")
    assert sites.seen[-1].headers["Authorization"] == "Bearer second"


@in_a_container
def test_a_change_that_another_host_made_reaches_a_running_sandbox(online, keyed, sites):
    project = online.api.project_id
    set_secret(online.api, "SECOND", header="Second")
    set_policy(keyed.sandbox, {"mode": "allow-all", "secrets": ["KEY", "SECOND"]})
    keyed.fetch("one.test")
    sql(online, "DELETE FROM secrets WHERE name = 'KEY' AND project_id = ?", project)
    sql(online, "UPDATE projects SET secret_changes = secret_changes + 1 WHERE id = ?", project)
    wait_until(lambda: keyed.fetch("one.test") and not sites.seen[-1].headers["Authorization"],
               "the secret to be withdrawn")


@in_a_container
def test_projects_share_no_authority(online, enter):
    set_secret(other := online.new_project())
    set_secret(online.api)
    ours, theirs = enter(OPEN_WITH_KEY), enter(OPEN_WITH_KEY, api=other)
    with pytest.raises(ssl.SSLCertVerificationError):
        ours.context.wrap_socket(theirs.dial(ONE, 443), server_hostname="one.test")
    assert "PRIVATE KEY" not in ours.sandbox.sh(
        "grep -rh -- -----BEGIN /etc /run /usr/local/share", sudo=True)


@in_a_container
def test_rows_that_are_swapped_or_changed_send_no_secret_anywhere(online, enter, sites):
    ours, theirs = online.new_project(), online.new_project()
    set_secret(ours, value="ours", domains=["two.test"])
    set_secret(theirs)
    set_secret(ours, "REAIMED")
    set_secret(ours, "RENAMED")
    set_secret(ours, "WHOLE", "whole", header="Whole")
    sql(online, "UPDATE secrets SET project_id = CASE project_id WHEN ?1 THEN ?2 ELSE ?1 END,"
                " name = 'SWAPPED' WHERE name = 'KEY' AND project_id IN (?1, ?2)",
        ours.project_id, theirs.project_id)
    sql(online, "UPDATE secrets SET name = 'KEY' WHERE name = 'SWAPPED'")
    sql(online, "UPDATE secrets SET domains = '[\"two.test\"]' WHERE name = 'REAIMED'")
    sql(online, "UPDATE secrets SET name = 'OTHER' WHERE name = 'RENAMED'")
    for api, names in (ours, ["KEY", "REAIMED", "OTHER", "WHOLE"]), (theirs, ["KEY"]):
        guest = enter({"mode": "allow-all", "secrets": names}, api=api)
        assert guest.fetch("one.test")[0] == guest.fetch("two.test")[0] == 200
    assert [seen.headers["Authorization"] for seen in sites.seen] == [None] * 4
    assert sites.seen[0].headers["Whole"] == "whole"
    assert f"secret KEY of project {ours.project_id} is not used" in online.log()


@in_a_container
def test_rules_act_as_they_were_sealed_and_only_in_their_own_project(online, create, sites):
    def stopped(api):
        sandbox = create({"allow": {"one.test": [transform(Key=VALUE)]}}, api=api, persistent=True)
        sandbox.stop()
        return sandbox

    ours, theirs = stopped(online.api), stopped(online.new_project())
    sql(online, "UPDATE sandboxes SET settings = (SELECT settings FROM sandboxes WHERE name = ?)"
                " WHERE name = ?", ours.name, theirs.name)
    with pytest.raises(ApiError):
        theirs.resume()
    sql(online, "UPDATE sandboxes SET settings = REPLACE(settings, 'one.test', 'two.test')"
                " WHERE name = ?", ours.name)
    assert ours.resume().session["networkPolicy"]["injectionRules"][0]["domain"] == "two.test"
    with contextlib.closing(GuestNetwork(online, ours, sites.authority)) as guest:
        assert guest.fetch("two.test") == (200, TWO)
    assert got_secret(sites) == set()


@in_a_container
def test_a_build_step_uses_a_secret_and_leaves_no_authority_in_the_image(online, sites, tmp_path):
    set_secret(online.api)
    built = build(online.api, f"FROM {online.debian()}\nRUN curl -fsS https://one.test/ >/tmp/got",
                  networkPolicy=OPEN_WITH_KEY)
    sandbox = online.api.create(image=built.image["name"], persistent=False)
    assert sites.values_of("Authorization") == [("one.test", BEARER)]
    assert sandbox.sh("cat /tmp/got; find /etc /usr/local/share -name 'vercel-proxy*'",
                      sudo=True) == ONE
    sandbox.delete()


@in_a_container
def test_no_reply_log_receipt_or_file_of_the_hosts_holds_a_value(runtime, internet, sites):
    inline, body = "inline-6d1f0a93c7", "answer-b27e94c1d0"
    policy = {"secrets": ["KEY"], "allow": {"one.test": [
        {"match": {"method": ["PUT"]}, "response": {
            "statusCode": 200, "body": body, "contentType": "text/plain"}}, transform(Key=inline)]}}
    with online_daemon(runtime, internet) as daemon:
        api = daemon.api
        replies = [set_secret(api), api.get("/v1/secrets")]
        sandbox = api.create()
        replies.append(sandbox.update(networkPolicy=policy))
        daemon.cli("key", "rotate")
        sandbox.stop()
        daemon.restart()
        with contextlib.closing(GuestNetwork(daemon, sandbox.resume(), sites.authority)) as guest:
            guest.fetch("one.test")
        run = api.post("/v1/runs", {"command": "true", "networkPolicy": policy})
        receipt = json.loads(base64.b64decode(run["receipt"]["payload"]))
        replies += [sandbox.snapshot(), sandbox.refresh().envelope, run, receipt, events(sandbox),
                    api.get("/v1/activity"), api.sandboxes()]
        assert sites.values_of("Key") == [("one.test", [inline])]
        assert sites.values_of("Authorization") == [("one.test", BEARER)]
        assert sandbox.record["networkPolicy"] == {
            "mode": "custom", "allowedDomains": ["one.test"], "strictDomains": True,
            "secrets": ["KEY"], "injectionRules": [{"domain": "one.test", "headerNames": ["Key"]}],
            "responseRules": [
                {"domain": "one.test", "matchDimensions": ["method"], "statusCode": 200}]}
        assert '"secrets": ["KEY"]' in json.dumps(receipt) and "PUT" not in json.dumps(receipt)
        assert '{"domain": "one.test", "action": "response"}' in json.dumps(receipt)

        daemon.stop()
        kept = [path.read_bytes() for path in daemon.data_dir.rglob("*") if path.is_file()]
        everything = b"".join([json.dumps(replies).encode(), daemon.log().encode(), *kept])
        assert b"one.test" in b"".join(kept)
        for value in VALUE, inline, body, "PRIVATE KEY":
            assert value.encode() not in everything


@pytest.mark.one_runtime
def test_bad_secrets_and_policies_are_refused_by_name(online):
    api, good = online.new_project("few-secrets", "--secrets", "1"), {
        "value": VALUE, "domains": ["one.test"]}
    for change, words in [
        ({"value": f"{VALUE}\r\nX: y"}, "line break"), ({"value": "a" * 8193}, "8192"),
        ({"domains": ["*"]}, "cannot go to `*`"), ({"domains": ["*.test"]}, "anyone"),
        ({"domains": ["*.CO.uk"]}, "anyone"), ({"domains": ["*.github.io:8443"]}, "anyone"),
        ({"domains": ["one.test:0"]}, "not a domain"),
        ({"domains": ["api.one.*"]}, "anyone"), ({"domains": []}, "1 to 32"),
        ({"domains": ["https://one.test"]}, "not a domain"), ({"domains": [ONE]}, "not a domain"),
        ({"header": "Host"}, "proxy's own"), ({"header": "A B"}, "not the name of a header"),
        ({"prefix": "\n"}, "line break"), ({"username": "a:b"}, "colon"),
    ]:
        response = api.request("PUT", "/v1/secrets/KEY", {**good, **change})
        assert response.status == 400 and words in response.message
        assert VALUE not in response.message
    assert api.get("/v1/secrets")["secrets"] == []

    set_secret(api)
    set_secret(api)
    assert api.request("PUT", "/v1/secrets/SECOND", good).code == "quota_exceeded"
    assert api.get("/v1/project")["usage"]["secrets"] == 1
    for policy, words in [
        ({"mode": "allow-all", "secrets": ["MISSING"]}, 'no secret named "MISSING"'),
        ({"allow": ["two.test"], "secrets": ["KEY"]}, "allows no domain of the secret KEY"),
        ({"allow": {"one.test": [transform(Key=f"{VALUE}\n")]}}, "line break"),
        ({"allow": {"one.test": [transform(Key="a")] * 257}}, "the limit is 256"),
    ]:
        response = api.request("POST", "/v2/sandboxes", {"networkPolicy": policy})
        assert response.status == 400 and words in response.message
        assert VALUE not in response.message
    assert api.sandboxes() == []

    online.cli("project", "rm", "few-secrets", "--yes")
    assert sql(online, "SELECT * FROM secrets WHERE project_id = ?", api.project_id) == []


@pytest.mark.one_runtime
def test_the_command_line_sets_lists_uses_and_removes_secrets(online, sites):
    cli = online.cli_for(online.new_project())
    cli("secret", "set", "A", "--domain", "one.test", input=f"\ufeff{VALUE} \r\n")
    cli("secret", "set", "B", "--domain", "one.test", "--domain", "*.two.test", "--header", "X-Key",
        "--from-env", "B", env={"B": "b"})
    cli("secret", "set", "C", "--domain", "www.two.test", "--user", "git", input="c")
    listing = cli("secret", "ls").stdout
    assert "one.test, *.two.test" in listing and VALUE not in listing

    cli("create", "box", "--secret", "A", "--secret", "B", "--secret", "C", "--memory", "256M",
        "--image", online.debian())
    cli("exec", "box", "--", "curl", "https://one.test/", "https://www.two.test/")
    assert [(seen.headers["Authorization"], seen.headers["X-Key"]) for seen in sites.seen] == [
        (BEARER[0], "b"), ("Basic Z2l0OmM=", "b")]
    [line] = [line for line in cli("network", "log", "box").stdout.split("\n") if "GET one" in line]
    assert "transformed" in line and "(guest-reported)" in line and line.endswith("A,B")

    for words, message in [
        (["secret", "set", "D"], "--domain"),
        (["secret", "set", "D", "--domain", "a.test"], "empty"),
        (["fork", "box", "copy", "--secret", "A"], "give --network too"),
        (["create", "--strict-domains"], "--network"),
    ]:
        assert message in cli(*words, status=2).stderr
    assert cli.json("fork", "box", "copy", "--network", "one.test", "--strict-domains", "--secret",
                    "A")["networkPolicy"] == {
        "mode": "custom", "allowedDomains": ["one.test"], "strictDomains": True, "secrets": ["A"]}
    cli("rm", "box", "copy")
    cli("secret", "rm", "A", "B", "C")
    assert "no secret named" in cli("secret", "rm", "A", status=1).stderr


@pytest.mark.one_runtime
def test_a_tags_token_gets_a_network_and_a_secret_only_by_forking(online, create):
    set_secret(online.api)
    source = create({"allow": ["one.test"], "secrets": ["KEY"]}, tags={"agent": "one"})
    issued = online.operator.post(f"/operator/projects/{online.api.project_id}/tokens",
                                  {"tag": "agent:one"})
    client = online.api.with_token(issued["token"])
    made = client.post("/v3/sandboxes", {"resources": {"memory": 256}})
    fork = client.post(f"{source.path}/fork", {})
    for envelope in (made, fork):
        client.delete(f"/v2/sandboxes/{envelope['sandbox']['name']}")
    assert made["session"]["networkPolicy"] == {"mode": "deny-all"}
    assert fork["session"]["networkPolicy"] == source.session["networkPolicy"]
    assert fork["session"]["networkPolicy"]["secrets"] == ["KEY"]
