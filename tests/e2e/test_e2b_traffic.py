"""Requests for a sandbox's ports, by E2B's host names and routing headers."""

import itertools

import pytest

from harness import wait_until

pytestmark = pytest.mark.one_runtime

PORTS = itertools.count(3000)
ECHO_HEAD = r"""printf 'HTTP/1.0 200 OK\r\n\r\n'
                while read -r line && [ ${#line} -gt 1 ]; do echo "$line"; done"""


def serve(box, script, port=None):
    """Runs a script for each connection to a new port."""
    port = port or next(PORTS)
    box.write(f"serve{port}", script.encode()).ok()
    box.start(f"nc -ll -p {port} -e sh serve{port}")
    box.sh(f"until netstat -ltn | grep -q :{port}; do sleep 0.01; done")
    return port


def reply_with(box, response):
    return serve(box, rf"""while read -r line && [ ${{#line}} -gt 1 ]; do :; done
                           printf '{response}'""")


def test_a_port_is_reached_by_its_name_or_by_headers_and_sees_no_token(box):
    port = serve(box, ECHO_HEAD)
    by_name = box.visit(port, "/a%FF?b", headers={"Authorization": "Bearer the-apps-own"}).body
    assert by_name.startswith(b"GET /a%FF?b HTTP/1.1\r\n") and b"the-apps-own" in by_name
    traffic = box.created["trafficAccessToken"]
    routed = box.envd("GET", "/v2/sandboxes", {"E2b-Sandbox-Port": str(port),
                                               "e2b-traffic-access-token": traffic}).body
    assert routed.startswith(b"GET /v2/sandboxes ")
    assert box.token.encode() not in routed and traffic.encode() not in routed


def test_private_ports_and_the_interpreters_need_the_sandboxs_own_token(rest, box):
    private = rest.create(network={"allowPublicTraffic": False, "maskRequestHost": "app:${PORT}"})
    for owner, other, port in ((private, box, serve(private, ECHO_HEAD)),
                               (box, private, serve(box, ECHO_HEAD, 49999))):
        def visit(holder):
            token = holder.created["trafficAccessToken"]
            return owner.visit(port, headers={"E2B-Traffic-Access-Token": token})

        assert owner.visit(port).status == visit(other).status == 403
        assert visit(owner).status == 200
        assert (f"Host: app:{port}\r\n".encode() in visit(owner).body) == (owner is private)


def test_a_closed_port_and_a_missing_sandbox_get_different_502s(box):
    assert box.visit(1).json() == {"code": 502, "sandboxId": box.id, "port": 1,
                                   "message": "The sandbox is running but port is not open"}
    missing = box.envd("GET", "/", {"E2b-Sandbox-Id": "unknown", "E2b-Sandbox-Port": "1"})
    assert missing.status == 502 and "was not found" in missing.json()["message"]
    assert box.envd("GET", "/", {"E2b-Sandbox-Port": "65536"}).status == 400


def test_a_body_passes_with_its_length_or_in_chunks(box):
    port = serve(box, r"""while read -r line && [ ${#line} -gt 1 ]; do :; done
                          printf 'HTTP/1.1 200 OK\r\n\r\n'; head -c 14""")
    assert box.visit(port, method="POST", data=b"fourteen bytes").body == b"fourteen bytes"
    assert box.visit(port, method="POST", data=iter([b"four"])).body == b"4\r\nfour\r\n0\r\n\r\n"


def test_a_port_cannot_answer_a_later_request_or_reach_beyond_its_sandbox(box):
    port = reply_with(box, r"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n"
                           r"X-Accel-Redirect: /etc\r\nSet-Cookie: a=b; Domain=localhost\r\n\r\n"
                           r"okHTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged")
    answer = box.visit(port)
    assert (answer.body, answer.headers["Set-Cookie"]) == (b"ok", "a=b")
    assert not {"X-Accel-Redirect", "X-Content-Type-Options"} & set(answer.headers)
    assert box.client.get("/health")["status"] == "ok"
    for response in (r"not HTTP\r\n\r\n", r"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n",
                     r"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n"):
        assert box.visit(reply_with(box, response)).status == 502


def test_a_websocket_is_joined_in_both_directions(box):
    port = serve(box, r"""while read -r line && [ ${#line} -gt 1 ]; do :; done
        printf 'HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n'
        cat""")
    with box.client.connect() as connection, connection.makefile("rb") as reader:
        connection.sendall(f"GET / HTTP/1.1\r\nHost: {port}-{box.id}.localhost\r\n"
                           "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n".encode())
        head = list(iter(reader.readline, b"\r\n"))
        assert head[0].startswith(b"HTTP/1.1 101") and b"Upgrade: websocket\r\n" in head
        for piece in (b"ping", bytes(range(256)) * 200):
            connection.sendall(piece)
            assert reader.read(len(piece)) == piece


def test_a_visitors_hang_up_reaches_the_port(box):
    port = serve(box, r"printf 'HTTP/1.1 200 OK\r\n\r\nbegun'; cat >/dev/null; touch hung-up")
    with box.visiting(port) as response:
        assert response.read(5) == b"begun"
    wait_until(lambda: box.read("hung-up").status == 200)


def test_a_visit_wakes_a_sandbox_only_with_its_token(rest):
    box = rest.create(autoResume={"enabled": True}, network={"allowPublicTraffic": False})
    box.call("POST", "/pause", {}).ok()
    assert box.visit(1).status == 403
    assert box.envd("GET", "/files", {"X-Access-Token": "wrong"}).status == 401
    assert box.detail()["state"] == "paused"
    woken = box.visit(1, headers={"E2B-Traffic-Access-Token": box.created["trafficAccessToken"]})
    assert "port is not open" in woken.json()["message"] and box.detail()["state"] == "running"
