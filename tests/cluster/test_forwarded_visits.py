"""A visitor to an exposed port gets the same from any host."""

import socket
from urllib.parse import urlsplit

import pytest

from harness import wait_until

SLOW_SERVER = r"""#!/bin/sh
while read -r line && [ ${#line} -gt 1 ]; do :; done
sleep 0.3
printf 'HTTP/1.0 200 OK\r\n\r\n'
seq 1000
"""


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_a_visitor_that_half_closes_gets_the_whole_answer(cluster, tls):
    flags, env = cluster.tls_settings() if tls else ([], {})
    owner, other = cluster.add_host(*flags, by_socket=tls), cluster.add_host(env=env)
    sandbox = owner.api.create(ports=[8080])
    sandbox.write("answer", SLOW_SERVER, mode=0o755)
    sandbox.start("nc", "-ll", "-p", "8080", "-e", "./answer")

    def visit(api):
        address = urlsplit(api.get(sandbox.path)["routes"][0]["url"])
        with socket.create_connection(("127.0.0.1", address.port), 120) as connection:
            connection.sendall(f"GET / HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read()

    wait_until(lambda: visit(owner.api).endswith(b"\n1000\n"), "the server to listen")
    assert visit(cluster.api(other)).endswith(b"\n1000\n")
