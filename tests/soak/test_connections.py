"""Many and idle connections: each project's share of visitors and shells, and a shell's pings."""

import contextlib
import resource
import select
import socket
import subprocess
import time
from urllib.parse import urlsplit

import pytest
import websocket

from harness.waiting import TIMEOUT_S

pytestmark = pytest.mark.one_runtime

PINGS = (b"\x89\x00", b"\x89\x80")  # with no payload: from a server, and masked from a client


@pytest.fixture
def sockets():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with contextlib.ExitStack() as stack:
        yield stack
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def endless_server(api):
    """The address of a port that answers with a head, and then keeps the connection."""
    sandbox = api.create(ports=[3000], persistent=False, resources={"vcpus": 1, "memory": 1024})
    sandbox.write("head", "HTTP/1.1 200 OK\r\n\r\n")
    sandbox.start("nc", "-ll", "-p", "3000", "-e", "cat", "head", "-")
    sandbox.sh("until netstat -ltn | grep -q ':3000 '; do sleep .05; done")
    return urlsplit(sandbox.envelope["routes"][0]["url"])


def connect(sockets, address):
    return sockets.enter_context(socket.create_connection(("127.0.0.1", address.port), TIMEOUT_S))


def visit(sockets, address):
    connection = connect(sockets, address)
    connection.sendall(f"GET / HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
    return int(connection.recv(4096).split()[1])


def test_six_sandboxes_of_one_project_leave_room_for_anothers_visitors(new_daemon, sockets):
    daemon = new_daemon()
    crowded = [endless_server(daemon.api) for _ in range(6)]
    other = endless_server(daemon.new_project())
    statuses = [visit(sockets, address) for _ in range(384) for address in crowded]
    assert (statuses.count(200), statuses.count(503)) == (1024, 1280)
    assert visit(sockets, other) == 200


def test_connections_that_send_nothing_make_way_for_a_visitor(new_daemon, sockets):
    address = endless_server(new_daemon().api)
    silent = [connect(sockets, address) for _ in range(3000)]
    assert visit(sockets, address) == 200
    # One whose 30 s had run out would have been told so.
    assert silent[0].recv(100) == b""


def open_shell(sockets, sandbox):
    grant = sandbox.client.post(f"{sandbox.session_path}/interactive", {})
    shell = websocket.create_connection(f"{grant['url']}?token={grant['token']}", TIMEOUT_S,
                                        http_no_proxy=["127.0.0.1"])
    sockets.callback(shell.shutdown)
    shell.send('{"type": "start", "command": "sh", "args": ["-c", "echo up; exec cat"]}')
    assert shell.recv().startswith(b"up")


def test_one_projects_shells_leave_room_for_anothers(new_daemon, sockets):
    daemon = new_daemon()
    crowded = [daemon.api.create(resources={"vcpus": 1, "memory": 1024}) for _ in range(2)]
    for sandbox in crowded * 256:
        open_shell(sockets, sandbox)
    with pytest.raises(websocket.WebSocketBadStatusException, match="429"):
        open_shell(sockets, crowded[0])
    open_shell(sockets, daemon.new_project().create())


def relayed(sockets, listener, address):
    """Passes connections on, as a proxy does. Yields each piece, after its source."""
    peers = {}
    while True:
        ready = select.select([listener, *peers], [], [], 50)[0]
        assert ready, "a proxy would have cut the idle connection"
        source = ready[0]
        if source is listener:
            client, server = sockets.enter_context(listener.accept()[0]), connect(sockets, address)
            peers.update({client: server, server: client})
        elif piece := source.recv(65536):
            peers[source].sendall(piece)
            yield source, piece
        else:
            del peers[peers.pop(source)]


def test_both_ends_of_an_idle_shell_send_pings(daemon, sandbox, cli, sockets):
    listener = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
    cli.env["FIRSTHAND_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
    process = cli.start("shell", sandbox.name, "--", "sh", "-c", "read line; exit 7",
                        stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    sockets.enter_context(process)
    sockets.callback(process.kill)
    pieces = relayed(sockets, listener, urlsplit(daemon.url))
    pingers, give_up_at = set(), time.monotonic() + TIMEOUT_S
    while len(pingers) < 2:
        assert time.monotonic() < give_up_at, "only one end sends pings"
        source, piece = next(pieces)
        if any(ping in piece for ping in PINGS):
            pingers.add(source)
    process.stdin.write(b"\n")
    process.stdin.flush()
    next(piece for _, piece in pieces if b'"type":"exit"' in piece)
    assert process.wait(TIMEOUT_S) == 7
