"""E2B's clients get the same from any host."""

import json

from harness import wait_until
from harness.e2b import Box, Rest, Run, encoded, frame, signature

SERVER = r"""while read -r line && [ ${#line} -gt 1 ]; do echo "$line" >>head; done
printf 'HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n'; cat"""


def test_another_host_serves_commands_files_and_ports(cluster):
    owner, other = cluster.add_host(), cluster.add_host()
    made = Rest(owner.api).create(autoResume={"enabled": True})
    box = Box(Rest(cluster.api(other)), made.created)

    with box.starting("cat") as frames:
        process = next(frames)["event"]["start"]
        body = frame({"start": {"process": process}}) + frame(
            {"data": {"input": {"stdin": encoded(b"passed on")}}})
        with box.stream("/process.Process/StreamInput", iter([body])) as reply:
            assert next(reply) == {}
        box.rpc("CloseStdin", process=process).ok()
        assert Run(frames).output() == b"passed on"

    box.write("serve", iter([SERVER.encode()])).ok()
    query = {"path": "serve", "signature": signature(box.token, "serve", "read")}
    assert box.client.request("GET", "/files", query=query).body == SERVER.encode()

    box.start("nc -ll -p 3000 -e sh serve")
    box.sh("until netstat -ltn | grep -q :3000; do sleep 0.01; done")
    with box.client.connect() as connection, connection.makefile("rb") as reader:
        connection.sendall(f"GET / HTTP/1.1\r\nHost: 3000-{box.id}.localhost\r\n"
                           "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n".encode())
        assert list(iter(reader.readline, b"\r\n"))[0].startswith(b"HTTP/1.1 101")
        connection.sendall(b"ping")
        assert reader.read(4) == b"ping"
    head = box.read("head").body.lower()
    assert b"upgrade" in head and b"firsthand" not in head and b"chunked" not in head

    fork = Box(box.rest, json.loads(box.call("POST", "/fork", {}).ok().body)[0]["sandbox"])
    box.call("POST", "/pause", {}).ok()
    assert box.read("serve").body == fork.read("serve").body == SERVER.encode()
    box.call("POST", "/timeout", {"timeout": 0}).ok()
    wait_until(lambda: box.id not in [each["name"] for each in owner.api.sandboxes()])
