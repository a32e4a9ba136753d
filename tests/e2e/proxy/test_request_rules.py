"""What a policy's rules do to a guest's requests, and what passes them by."""

import base64
import concurrent.futures
import contextlib
import json
import os
import resource
import socket
import ssl

import pytest
import websocket
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness import wait_until
from harness.guest_network import GuestNetwork
from harness.proxied import VALUE, events, online_daemon, set_policy, transform
from harness.secure_sites import (
    CLOSED_PORT, GREETING_PORT, POSTGRES_PORT, POSTGRES_TLS_REQUEST,
)
from harness.small_internet import ONE, THREE, TWO
from harness.wall_clock import WallClock

pytestmark = [pytest.mark.local_backends, pytest.mark.runtime("container")]

KEYED = {"allow": {"one.test": [transform(Key=VALUE)], "two.test": []}}
# The proxy's memory is its sandbox's, and under the sanitizers each of its threads takes much.
ROOMY = {"vcpus": 1, "memory": 4096}
FORWARD_URL = "https://www.two.test:8443/gate/"


def issuer_of(stream):
    return dict(part[0] for part in stream.getpeercert()["issuer"])["organizationName"]


def answer(status, match=None):
    return {"response": {"statusCode": status}, **({"match": match} if match else {})}


def test_a_transform_replaces_the_header_and_only_its_domain_is_decrypted(enter, sites):
    guest = enter(KEYED)
    for port in 443, 8443:
        assert guest.fetch("one.test", headers={"KEY": "mine", "Other": "kept"}, port=port) == (
            200, ONE)
    assert guest.fetch("two.test", headers={"Key": "mine"}) == (200, TWO)
    assert sites.values_of("Key") == [("one.test", [VALUE])] * 2 + [("two.test", ["mine"])]
    assert [(seen.headers["Host"], seen.headers["Other"]) for seen in sites.seen[:2]] == [
        ("one.test", "kept"), ("one.test:8443", "kept")]
    with guest.tls("one.test") as ruled, guest.tls("two.test") as other:
        assert (issuer_of(ruled), issuer_of(other)) == ("Firsthand", "Tests")


def test_the_first_rule_whose_whole_match_holds_acts(enter):
    guest = enter({"allow": {"one.test": [
        answer(201, {"path": {"exact": "/a"}, "method": ["PUT", "DELETE"]}),
        answer(202, {"path": {"startsWith": "/a"}}),
        answer(203, {"path": {"regex": "[0-9]{3}$"}}),
        answer(208, {"path": {"exact": "/@b%2fc"}}),
        answer(206, {"queryString": [{"key": {"exact": "q"}, "value": {"exact": "x y"}},
                                     {"key": {"startsWith": "flag"}}]}),
        answer(207, {"headers": [{"key": {"regex": "^X-Mode$"}, "value": {"exact": "On"}}]}),
    ]}})
    assert guest.fetch("one.test", "/a", "DELETE")[0] == 201
    assert guest.fetch("one.test", headers={"x-mode": "On"})[0] == 207
    assert guest.fetch("one.test", headers={"x-mode": "on"})[0] == 200
    expected = {"/a": 202, "/%61bc": 202, "//a": 202, "/%40b%2Fc": 208, "/@b/c": 208, "/A": 200,
                "/b/123?z": 203, "/b/123/": 200,
                "/?q=1&%71=x+y&flags": 206, "/?q=x%20y": 200, "/?Q=x+y&flag": 200}
    assert {target: guest.fetch("one.test", target)[0] for target in expected} == expected


def test_a_regular_expression_that_backtracking_could_not_finish_is_answered(enter):
    guest = enter({"allow": {"one.test": [answer(403, {"path": {"regex": "^/(a+)+$"}})]}})
    assert guest.fetch("one.test", "/" + "a" * 30_000 + "b")[0] == 200
    assert guest.fetch("one.test", "/" + "a" * 30_000)[0] == 403


def test_the_domain_that_spells_out_most_of_a_name_has_the_say(enter, sites):
    guest = enter({"allow": {
        "*": [transform(Key="any")], "*.two.test": [transform(Key="below")],
        "deep.*.two.test": [transform(Key="inside")], "one.test": [transform(Key="named")],
        "nottwo.test": []}})
    names = ["one.test", "two.test", "www.two.test", "deep.www.two.test", "nottwo.test"]
    for name in names:
        guest.fetch(name)
    assert sites.values_of("Key") == list(
        zip(names, [["named"], ["any"], ["below"], ["inside"], None]))


def test_a_response_is_given_without_the_destination(enter, sites):
    guest = enter({"allow": {"one.test": [
        answer(204, {"path": {"exact": "/empty"}}),
        {"response": {"statusCode": 403, "headers": {"X-Why": "policy"}, "body": "nö",
                      "contentType": "text/plain"}}]}})
    connection = guest.http("one.test", CLOSED_PORT)
    for method, target, status, body in [("HEAD", "/", 403, ""), ("GET", "/empty", 204, ""),
                                         ("GET", "/", 403, "nö")]:
        connection.request(method, target)
        response = connection.getresponse()
        assert (response.status, response.read().decode()) == (status, body)
    assert (response.headers["X-Why"], response.headers["Content-Type"]) == ("policy", "text/plain")
    assert guest.fetch("one.test", "/", "POST", bytes(8 << 20)) == (403, "nö")
    assert sites.seen == []


def decode(part):
    return base64.urlsafe_b64decode(part + "==")


def verified_claims(daemon, token):
    """Checks it as a tenant's own proxy would, with the keys that its issuer publishes."""
    header, claims, signature = token.split(".")
    issuer = json.loads(decode(claims))["iss"]
    keys = daemon.anonymous.get(f"{issuer[issuer.index('/v1/'):]}/.well-known/jwks")["keys"]
    assert json.loads(decode(header)) == {"alg": "RS256", "typ": "JWT", "kid": keys[0]["kid"]}
    numbers = (int.from_bytes(decode(keys[0][name]), "big") for name in "en")
    rsa.RSAPublicNumbers(*numbers).public_key().verify(
        decode(signature), f"{header}.{claims}".encode(), padding.PKCS1v15(), hashes.SHA256())
    assert set(keys[0]) == {"kty", "use", "alg", "kid", "n", "e"}
    return json.loads(decode(claims))


def test_a_forwarded_request_says_where_it_was_going_and_whose_it_is(online, enter, sites):
    guest = enter({"allow": {"one.test": [{"forwardURL": FORWARD_URL}]}})
    forged = {"Vercel-Forwarded-Host": "two.test", "vercel-sandbox-oidc-token": "mine"}
    assert guest.fetch("one.test", "/v1/x?y=1", "POST", b"body", forged) == (200, THREE)
    [seen] = sites.seen
    assert (seen.server_name, seen.headers["Host"], seen.target, seen.body) == (
        "www.two.test", "www.two.test:8443", "/gate/v1/x?y=1", b"body")
    assert [seen.headers.get_all(f"vercel-forwarded-{part}")
            for part in ["host", "scheme", "port", "path"]] == [
        ["one.test"], ["https"], ["443"], ["/v1/x?y=1"]]
    [token] = seen.headers.get_all("vercel-sandbox-oidc-token")
    claims, sandbox, project = verified_claims(online, token), guest.sandbox, online.api.project_id
    assert claims.pop("exp") - claims.pop("iat") == 600 and claims.pop("team_id")
    assert claims == {
        "iss": f"{online.url}/v1/issuers/{project}", "aud": FORWARD_URL.rstrip("/"),
        "sub": sandbox.session_id, "sandbox_id": sandbox.session_id, "sandbox_name": sandbox.name,
        "project_id": project}
    for unknown in online.new_project().project_id, "prj_" + "0" * 32:
        assert online.anonymous.get(f"/v1/issuers/{unknown}/.well-known/jwks") == {"keys": []}
    assert online.anonymous.request("GET", "/v1/issuers/tests/.well-known/jwks").status == 400

    assert guest.resolve("www.two.test") is None
    with pytest.raises(ConnectionRefusedError):
        guest.dial(THREE, 8443)


def test_a_token_is_renewed_before_it_expires(runtime, internet, sites):
    daemon = online_daemon(runtime, internet, "--issuer", "https://sandboxes.test")
    clock = WallClock(daemon)
    with daemon:
        sandbox = daemon.api.create(timeout=3_600_000, networkPolicy={
            "allow": {"one.test": [{"forwardURL": FORWARD_URL}]}})
        guest = GuestNetwork(daemon, sandbox, sites.authority)

        def claims():
            guest.fetch("one.test")
            return verified_claims(daemon, sites.seen[-1].headers["vercel-sandbox-oidc-token"])

        first = claims()
        assert first["iss"].startswith("https://sandboxes.test/v1/issuers/")
        clock.pass_time(300)
        wait_until(lambda: claims()["exp"] >= first["exp"] + 300, "a new token")
        guest.close()


def test_events_bodies_and_websockets_pass_as_they_come(enter, sites):
    guest = enter(KEYED)
    release = sites.hold("/events", b"data: first\n\n", b"data: last\n\n")
    connection = guest.http("one.test")
    connection.request("GET", "/events")
    response = connection.getresponse()
    assert response.readline() == b"data: first\n"
    release.set()
    assert response.read() == b"\ndata: last\n\n"

    stream = connection.sock
    stream.sendall(b"POST /echo-chunks HTTP/1.1\r\nHost: one.test\r\n"
                   b"Transfer-Encoding: chunked\r\n\r\n")
    with stream.makefile("rb") as received:
        for word in b"ping", b"pong":
            stream.sendall(b"4\r\n%b\r\n" % word)
            assert word + b"\r\n" in iter(received.readline, b"")

    channel = websocket.create_connection("ws://one.test:443/websocket",
                                          socket=guest.tls("one.test"))
    for word in "ping", "pong":
        channel.send(word)
        assert channel.recv() == word
    assert sites.values_of("Key") == [("one.test", [VALUE])] * 3


def test_large_bodies_arrive_whole_and_are_counted(enter, sites):
    guest, noise = enter(KEYED), os.urandom(12 << 20)
    sites.routes["/back"] = lambda site, seen: site.reply(seen.body)
    for name, body in [("one.test", noise), ("one.test", iter([noise[:7], noise[7:]])),
                       ("two.test", noise)]:
        connection = guest.http(name)
        connection.request("POST", "/back", body, {"Expect": "100-continue"})
        assert connection.getresponse().read() == noise
    counted = guest.sandbox.stop()["session"]["networkTransfer"]
    assert all(3 * len(noise) < count < 3.1 * len(noise) for count in counted.values())


def test_a_connection_to_the_server_is_kept_for_pipelined_requests(enter, sites):
    request = b"GET /%d HTTP/1.1\r\nHost: one.test\r\n%b\r\n"
    replies = enter(KEYED).send("one.test", b"".join(
        request % parts for parts in [(1, b""), (2, b""), (3, b"Connection: close\r\n")]))
    assert replies.count(b"HTTP/1.1 200") == 3
    assert [seen.target for seen in sites.seen] == ["/1", "/2", "/3"]
    assert len({seen.connection for seen in sites.seen}) == 1


def test_a_guest_that_closes_its_own_side_still_gets_the_response(enter, sites):
    release = sites.hold("/late", b"first", b"last")
    with enter(KEYED).tls("one.test") as stream:
        stream.sendall(b"GET /late HTTP/1.1\r\nHost: one.test\r\n\r\n")
        socket.socket.shutdown(stream, socket.SHUT_WR)
        with stream.makefile("rb") as received:
            assert b"first\r\n" in iter(received.readline, b"")
            release.set()
            assert b"last\r\n" in iter(received.readline, b"")


def test_a_download_that_the_guest_abandons_ends_at_the_server(enter, sites, internet):
    connection = enter(KEYED).http("one.test")
    connection.request("GET", "/mebibytes?10000000")
    with connection.getresponse() as response:
        assert response.read(1 << 20) == bytes(1 << 20)
    connection.close()
    wait_until(lambda: f":{sites.seen[0].connection}" not in internet.outside.connections(),
               "the server's connection to end")


def test_a_connection_past_the_limit_is_reset_and_logged(enter):
    guest = enter(KEYED, resources=ROOMY)
    address, limits = guest.resolve("one.test"), resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
        for _ in range(1024):
            stack.enter_context(guest.dial(address, 443)).sendall(b"\x16")
        with pytest.raises(ConnectionResetError), guest.dial(address, 443) as last:
            last.recv(1)
    assert "all the connections" in events(guest.sandbox)[-1]["reason"]


def test_many_connections_are_served_at_once(enter, sites):
    guest = enter(KEYED, resources=ROOMY)
    release = sites.hold("/wait", b"a", b"b")
    with concurrent.futures.ThreadPoolExecutor(200) as pool:
        results = pool.map(lambda _: guest.fetch("one.test", "/wait", address=address),
                           [address := guest.resolve("one.test"), guest.context] * 100)
        wait_until(lambda: len(sites.seen) == 200, "every request to be open")
        release.set()
        assert set(results) == {(200, "ab")}


def test_a_destination_that_is_down_or_makes_no_sense_gives_a_502_that_says_why(enter, sites):
    guest = enter({"subnets": {"allow": [ONE]}, "allow": {
        "*.test": [transform(Key=VALUE)],
        "two.test": [{"forwardURL": f"https://www.two.test:{CLOSED_PORT}"}]}})
    sites.routes["/garbled"] = lambda site, seen: site.wfile.write(b"220 ready\r\n")
    sites.routes["/silent"] = lambda site, seen: setattr(site, "close_connection", True)
    for (name, target, port), words in {
        ("one.test", "/", CLOSED_PORT): "one.test failed: connecting: Connection refused",
        ("missing.test", "/", 443): "its name does not resolve",
        ("one.test", "/garbled", 443): "its response is malformed",
        ("one.test", "/silent", 443): "closed the connection without a response",
        ("two.test", "/", 443): "that requests for two.test are forwarded to failed",
    }.items():
        status, text = guest.fetch(name, target, port=port, address=ONE)
        assert status == 502 and words in text and "www" not in text


def test_other_protocols_pass_beside_the_rules(enter):
    guest = enter(KEYED)
    address = guest.resolve("one.test")
    with guest.dial(address, GREETING_PORT) as stream, stream.makefile("rb") as received:
        assert received.readline() == b"hello\n"
        stream.sendall(b"again\n")
        stream.shutdown(socket.SHUT_WR)
        assert received.read() == b"again\n"
    assert guest.sandbox.sh("wget -qO- http://one.test/") == ONE
    with guest.dial(address, CLOSED_PORT) as stream, pytest.raises(ConnectionResetError):
        stream.sendall(b"anyone?")
        stream.recv(1)
    with pytest.raises(ConnectionRefusedError):
        guest.dial(THREE, 443)


def udp_is_refused(guest, address, port):
    with guest.new_socket(socket.SOCK_DGRAM) as channel:
        channel.sendto(b"?", (address, port))
    return any(event.get("protocol") == "udp" and (event["address"], event["port"]) == (
        address, port) for event in events(guest.sandbox))


def test_quic_cannot_pass_by_the_rules(enter):
    guest = enter(KEYED)
    address = guest.resolve("one.test")
    assert udp_is_refused(guest, address, 443) and not udp_is_refused(guest, address, 123)


def test_strict_domains_keep_other_sites_at_the_same_address_closed(enter, sites):
    guest = enter({"allow": ["one.test"], "subnets": {"allow": [TWO]}})
    assert guest.resolve("one.test") == ONE
    assert guest.fetch("nottwo.test", address=ONE) == (200, ONE)
    earlier = guest.http("nottwo.test", address=ONE)

    set_policy(guest.sandbox,
               {"allow": ["one.test"], "subnets": {"allow": [TWO]}, "strictDomains": True})
    sites.seen.clear()
    with pytest.raises(OSError):
        earlier.request("GET", "/")
        earlier.getresponse()
    for name in "nottwo.test", ONE:
        with pytest.raises((ConnectionResetError, ssl.SSLError), match="reset|EOF"):
            guest.tls(name, address=ONE)
    assert guest.sandbox.run("wget", "-qO-", "http://one.test/").exit_code != 0
    assert udp_is_refused(guest, ONE, 123) and sites.seen == []

    with guest.tls("one.test") as stream:
        assert issuer_of(stream) == "Tests"
    assert guest.fetch("nottwo.test", address=TWO) == (200, TWO)
    assert guest.sandbox.sh(f"wget -qO- http://{TWO}/") == TWO


def test_under_strict_domains_a_name_leads_to_its_own_address_and_postgresql_has_one(enter):
    guest = enter({"allow": ["one.test", "two.test"], "strictDomains": True})
    assert guest.fetch("two.test", address=guest.resolve("one.test")) == (200, TWO)

    def begin(name):
        plain = guest.dial(ONE, POSTGRES_PORT)
        plain.sendall(POSTGRES_TLS_REQUEST)
        assert plain.recv(1) == b"S"
        return guest.context.wrap_socket(plain, server_hostname=name)

    with begin("one.test") as stream:
        assert issuer_of(stream) == "Tests"
    with pytest.raises((ConnectionResetError, ssl.SSLError), match="reset|EOF"):
        begin("nottwo.test")


def test_rules_that_forbid_cannot_be_passed_by_leaving_the_server_name_out(enter, sites):
    guest = enter({"allow": {"one.test": [answer(403)]}})
    assert guest.sandbox.session["networkPolicy"]["strictDomains"] is True
    with pytest.raises((ConnectionResetError, ssl.SSLError), match="reset|EOF"):
        guest.tls(ONE, address=guest.resolve("one.test"))
    assert guest.sandbox.run("wget", "-qO-", "http://one.test/").exit_code != 0


def test_strict_domains_hold_where_every_name_is_allowed_only_if_they_are_asked_for(enter):
    policy = {"allow": {"*": [], "one.test": [answer(403)]}}
    guest = enter(policy)
    assert "strictDomains" not in guest.sandbox.session["networkPolicy"]
    assert guest.sandbox.sh("wget -qO- http://one.test/") == ONE
    set_policy(guest.sandbox, {**policy, "strictDomains": True})
    assert guest.sandbox.run("wget", "-qO-", "http://one.test/").exit_code != 0
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    with unchecked.wrap_socket(guest.dial(ONE, 443), server_hostname="ONE.test.") as stream:
        stream.sendall(b"GET / HTTP/1.1\r\nHost: one.test.:443\r\n\r\n")
        assert stream.recv(12) == b"HTTP/1.1 403"


def test_a_connection_that_the_proxy_gives_up_does_not_look_complete(enter):
    guest = enter(KEYED)
    address = guest.resolve("one.test")
    for policy in {**KEYED, "strictDomains": True}, {"allow": ["one.test"]}:
        set_policy(guest.sandbox, KEYED)
        with guest.dial(address, GREETING_PORT) as stream:
            assert stream.recv(99) == b"hello\n"
            set_policy(guest.sandbox, policy)
            with pytest.raises(ConnectionResetError):
                stream.recv(1)


def test_a_connection_from_before_the_first_rule_carries_nothing_more(enter, sites, internet):
    guest = enter({"allow": ["one.test"]})
    release = sites.hold("/late", b"first\n", b"last\n")
    connection = guest.http("one.test")
    connection.request("GET", "/late")
    response = connection.getresponse()
    assert response.readline() == b"first\n"
    set_policy(guest.sandbox, {"allow": {"one.test": [answer(403)]}, "strictDomains": False})
    release.set()
    wait_until(lambda: f":{sites.seen[0].connection}" not in internet.outside.connections(),
               "the server's end to be reset")


def test_a_change_reaches_open_connections_and_ends_only_those_that_it_must(enter, sites):
    guest = enter(KEYED)
    ruled, passed = guest.http("one.test"), guest.http("two.test")

    def ask(connection):
        connection.request("GET", "/")
        return connection.getresponse().read()

    set_policy(guest.sandbox, {"allow": {"one.test": [transform(Key="new")], "two.test": []}})
    assert ask(ruled) and ask(passed)
    assert sites.values_of("Key") == [("one.test", ["new"]), ("two.test", None)]

    set_policy(guest.sandbox, {"allow": {"nottwo.test": [], "two.test": [transform(Key="two")]}})
    assert guest.resolve("nottwo.test") == ONE
    for connection in ruled, passed:
        with pytest.raises(OSError):
            ask(connection)
    assert len(sites.seen) == 2
