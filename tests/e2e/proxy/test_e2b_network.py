"""E2B's allowOut, denyOut, rules and secrets, with real traffic."""

import contextlib
import json

import pytest

from harness.e2b import Rest, killed_afterwards
from harness.guest_network import GuestNetwork
from harness.proxied import VALUE, set_policy, set_secret, transform
from harness.small_internet import ONE, PUBLIC, THREE, TWO
from harness.storage import sql

pytestmark = [pytest.mark.local_backends, pytest.mark.runtime("container")]

EVERYTHING = ["0.0.0.0/0"]
KEY = "${e2b.secrets.KEY}"


def setting(**headers):
    return [{"transform": {"headers": headers}}]


@pytest.fixture
def project(online):
    return online.new_project()


@pytest.fixture
def rest(project):
    return Rest(project)


@pytest.fixture
def start(online, project, rest, sites):
    """Makes a sandbox, and gives it with its network."""
    with contextlib.ExitStack() as stack:
        def make(**network):
            box = stack.enter_context(killed_afterwards(rest, network=network))
            guest = GuestNetwork(online, project.sandbox(box.id), sites.authority)
            return box, stack.enter_context(contextlib.closing(guest))

        yield make


def sent(guest, sites, name, header="X"):
    assert guest.fetch(name, headers={header: "the guest's"})[0] == 200
    return sites.seen[-1].headers.get_all(header)


def test_an_allowance_beats_a_denial_and_the_rest_passes(start):
    box, guest = start(denyOut=["11.0.1.0/24"], allowOut=[TWO])

    def reaches(address):
        with contextlib.suppress(OSError), guest.dial(address, 80) as stream:
            stream.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return stream.makefile().read().endswith(address)

    assert list(filter(reaches, PUBLIC)) == [TWO, THREE]
    for network, reached in [
        ({"denyOut": [THREE]}, [ONE, TWO]),
        ({"denyOut": EVERYTHING, "allowOut": ["11.0.1.0/24"]}, [ONE, TWO]),
        ({"allow_internet_access": False, "allowOut": [THREE]}, [THREE]),
        ({"allow_internet_access": False, "rules": {"one.test": setting(X="x")}}, []),
        ({"denyOut": [ONE], "rules": {"one.test": setting(X="x")}}, [TWO, THREE]),
        ({}, PUBLIC),
        ({"denyOut": EVERYTHING, "allowOut": ["*.two.test"]}, []),
    ]:
        box.call("PUT", "/network", network).ok()
        assert list(filter(reaches, PUBLIC)) == reached, network
    assert [guest.resolve(name) for name in ("two.test", "www.two.test")] == [None, THREE]
    assert list(filter(reaches, PUBLIC)) == [THREE]


def test_the_closest_rule_acts_and_grants_no_access(start, sites):
    rules = {"*.test": setting(X="wide", Y="wide"), "*.Two.test": setting(X="narrow"),
             "two.test": setting(x="first") + setting(X="exact"), "nottwo.test": []}
    box, guest = start(rules=rules)
    names = ["one.test", "deep.www.two.test", "nottwo.test", "two.test"]
    assert [sent(guest, sites, name) for name in names] == [
        ["wide"], ["narrow"], ["the guest's"], ["exact"]]
    assert "Y" not in sites.seen[-1].headers
    shown = box.detail()["network"]["rules"]
    assert shown["*.two.test"] == setting(X="<redacted>")

    box.call("PUT", "/network", {"rules": rules, "denyOut": [ONE]}).ok()
    assert guest.fetch("one.test", address=TWO)[0] == 502
    box.call("PUT", "/network",
             {"rules": rules, "denyOut": EVERYTHING, "allowOut": ["www.two.test"]}).ok()
    assert (sent(guest, sites, "www.two.test"), guest.resolve("two.test")) == (["narrow"], None)
    for cause, bad in [
        ("read back", shown), ("not a name", {"*": []}), ("not a name", {ONE: []}),
        ("twice", {"a.test": [], "A.test": []}), ("list", {"a.test": {}}),
        ("proxy's own", {"a.test": setting(Host="b")}),
        ("control", {"a.test": setting(X=VALUE + "\n")}),
        ("only placeholder", {"a.test": setting(X=VALUE + "${e2b.identity.tokens.aws}")}),
        ("65 placeholders", {"a.test": setting(X=KEY * 65)}),
    ]:
        answer = box.call("PUT", "/network", {"rules": bad})
        assert answer.status == 400 and cause in answer.json()["message"], answer.body
        assert VALUE not in answer.json()["message"]
    box.call("PUT", "/network", {}).ok()
    assert sent(guest, sites, "one.test") == ["the guest's"]
    assert "rules" not in box.detail()["network"]


def test_a_secret_follows_its_changes_and_shows_nowhere(online, project, rest, start, sites):
    box, guest = start(rules={"one.test": setting(X=f"a {KEY} b {KEY}", Y="inline-" + VALUE)})
    assert sent(guest, sites, "one.test") == ["the guest's"]
    replies = [rest.request("POST", "/secrets", {"name": "Key", "value": KEY}).ok()]
    assert sent(guest, sites, "one.test") == [f"a {KEY} b {KEY}"]
    rest.request("POST", "/secrets/key", {"value": "x" * 5000}).ok()
    assert sent(guest, sites, "one.test") == ["the guest's"]
    replies.append(rest.request("POST", "/secrets/key", {"value": VALUE}).ok())
    assert sent(guest, sites, "one.test") == [f"a {VALUE} b {VALUE}"]

    replies += [rest.request("GET", path) for path in ("/secrets", "/secrets/key", "/v2/sandboxes")]
    replies += [box.call("GET"), project.request("GET", f"/v2/sandboxes/{box.id}")]
    assert not any(VALUE.encode() in reply.ok().body for reply in replies)
    assert VALUE not in online.log() + box.sh("env; cat /run/firsthand/*.pem")
    for table in "secrets", "sandboxes", "sessions", "activity":
        assert VALUE not in str(sql(online, f"SELECT * FROM {table}"))

    box.call("POST", "/pause").ok()
    box.call("POST", "/connect").ok()
    guest = GuestNetwork(online, project.sandbox(box.id), sites.authority)
    with contextlib.closing(guest):
        assert sent(guest, sites, "one.test") == [f"a {VALUE} b {VALUE}"]
        rest.request("DELETE", "/secrets/key").ok()
        assert sent(guest, sites, "one.test") == ["the guest's"]
        assert sites.seen[-1].headers["Y"] == "inline-" + VALUE


def test_a_placeholder_gets_only_a_plain_secret_and_only_in_e2bs_rules(online, project, rest, start,
                                                                       sites):
    Rest(online.new_project()).request("POST", "/secrets", {"name": "key", "value": VALUE}).ok()
    _, guest = start(rules={"two.test": setting(X=KEY)})
    assert sent(guest, sites, "two.test") == ["the guest's"]
    set_secret(project, "key")
    assert sent(guest, sites, "two.test") == ["the guest's"]
    for method, path, body, status in [("POST", "/secrets", {"name": "key", "value": "x"}, 409),
                                       ("POST", "/secrets/key", {"value": "x"}, 404),
                                       ("DELETE", "/secrets/key", None, 404)]:
        assert rest.request(method, path, body).status == status
    assert json.loads(rest.request("GET", "/secrets").body) == []
    sql(online, "UPDATE secrets SET domains = '[]', header = '' WHERE name = 'key'")
    rest.request("POST", "/secrets", {"name": "renews", "value": "x"}).ok()
    assert sent(guest, sites, "two.test") == ["the guest's"]

    rest.request("POST", "/secrets/key", {"value": VALUE}).ok()
    assert sent(guest, sites, "two.test") == [VALUE]
    answer = {"response": {"statusCode": 200, "body": KEY, "contentType": "text/plain"}}
    set_policy(guest.sandbox, {"allow": {"one.test": [answer], "two.test": [transform(X=KEY)]}})
    assert (guest.fetch("one.test"), sent(guest, sites, "two.test")) == ((200, KEY), [KEY])
    refused = project.request("POST", f"{guest.sandbox.session_path}/network-policy",
                              {"mode": "allow-all", "secrets": ["key"]})
    assert refused.status == 400 and b"no domains" in refused.body
