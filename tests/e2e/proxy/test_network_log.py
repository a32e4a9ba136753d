"""The tenant's log of lookups, refused connections and requests that rules acted on."""

import socket
import time

import pytest

from harness.proxied import VALUE, events, set_secret, transform
from harness.secure_sites import CLOSED_PORT
from harness.small_internet import ONE, THREE

pytestmark = pytest.mark.local_backends


def without_times(found):
    assert all(abs(event["at"] / 1000 - time.time()) < 600 for event in found)
    return [{key: value for key, value in event.items() if key != "at"} for event in found]


def test_lookups_and_refusals_are_logged_and_kept_after_the_stop(online, create):
    sandbox = create({"allow": ["one.test"]})
    assert events(sandbox) == []
    sandbox.run("sh", "-c", f"wget -qO- http://one.test/; wget http://two.test/; nc {THREE} 22")
    found = without_times(events(sandbox))
    for event in [
        {"type": "lookup", "outcome": "allowed", "name": "one.test", "guestReported": ["name"]},
        {"type": "lookup", "outcome": "refused", "name": "two.test", "guestReported": ["name"]},
        {"type": "connection", "outcome": "refused", "protocol": "tcp", "address": THREE,
         "port": 22, "reason": "the policy forbids it",
         "guestReported": ["protocol", "address", "port"]},
    ]:
        assert event in found
    path, stranger = f"{sandbox.session_path}/network-log", online.new_project()
    assert stranger.request("GET", path).status == 404
    before = online.api.get("/v1/project")["usage"]["logBytes"]
    sandbox.stop()
    assert sorted(without_times(events(sandbox)), key=str) == sorted(found, key=str)
    assert online.api.get("/v1/project")["usage"]["logBytes"] > before
    assert stranger.request("GET", path).status == 404


@pytest.mark.runtime("container")
def test_requests_are_logged_if_something_acted_on_them(online, enter):
    set_secret(online.api, domains=["two.test"])
    guest = enter({"secrets": ["KEY"], "allow": {"two.test": [], "one.test": [
        transform({"path": {"exact": "/t"}}, Key=VALUE),
        {"match": {"path": {"exact": "/f"}}, "forwardURL": "https://two.test"},
        {"match": {"path": {"exact": "/r"}}, "response": {"statusCode": 418}}]}})
    for target in "/t?token=private", "/f", "/r", "/unmatched":
        guest.fetch("one.test", target)
    guest.fetch("two.test", "/s", "PUT")
    guest.fetch("one.test", "/h", headers={"Host": "two.test"})
    guest.fetch("one.test", "/t", port=CLOSED_PORT)
    with pytest.raises(OSError):
        guest.tls("nottwo.test", address=ONE)
    found = [event for event in events(guest.sandbox) if event["type"] != "lookup"]
    assert [(event["outcome"], event["name"], event.get("path"), event.get("status"))
            for event in found] == [
        ("transformed", "one.test", "/t", 200), ("forwarded", "one.test", "/f", 200),
        ("answered", "one.test", "/r", 418), ("transformed", "two.test", "/s", 200),
        ("refused", "one.test", "/h", 421), ("failed", "one.test", "/t", 502),
        ("refused", "nottwo.test", None, None)]
    assert (found[3]["method"], found[3]["secrets"]) == ("PUT", "KEY")
    assert found[3]["guestReported"] == ["name", "port", "method", "path"]


@pytest.mark.runtime("container")
def test_a_flood_fills_only_its_own_part_of_a_bounded_log(online, enter):
    guest = enter({"allow": {"one.test": [{"response": {"statusCode": 200}}]}})
    connection = guest.http("one.test")
    for number in range(1100):
        connection.request("GET", f"/{number}/{'x' * 1000}")
        connection.getresponse().read()
    with guest.new_socket(socket.SOCK_DGRAM) as channel:
        for port in range(1, 1200):
            channel.sendto(b"?", (THREE, port))
    log = online.api.get(f"{guest.sandbox.session_path}/network-log")
    lookups, connections, requests = (
        [event for event in log["events"] if event["type"] == kind]
        for kind in ["lookup", "connection", "request"])
    assert log["truncated"] and (len(lookups), len(connections), len(requests)) == (1, 1024, 1024)
    assert requests[-1]["path"] == "/1099/".ljust(199, "x")
