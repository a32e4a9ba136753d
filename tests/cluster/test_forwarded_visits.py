"""A visitor to an exposed port gets the same from any host."""

import socket
from urllib.parse import urlsplit

import pytest

from harness import in_background, wait_until
from harness.visits import visit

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

    def half_close(api):
        address = urlsplit(api.get(sandbox.path)["routes"][0]["url"])
        with socket.create_connection(("127.0.0.1", address.port), 120) as connection:
            connection.sendall(f"GET / HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read()

    wait_until(lambda: half_close(owner.api).endswith(b"\n1000\n"), "the server to listen")
    assert half_close(cluster.api(other)).endswith(b"\n1000\n")


def test_visits_to_two_hosts_wake_a_private_port_once(cluster):
    hosts = [cluster.add_host(), cluster.add_host()]
    sandbox = hosts[0].api.create(
        ports=[3000], privatePorts=[3000], wakeOnVisit=True, ready="netstat -ltn | grep -q :3000",
        start="echo hello >index.html; sleep .5; exec httpd -f -p 3000")
    routes = [cluster.api(host).get(sandbox.path)["routes"][0] for host in hosts]
    for count in (2, 3, 4):
        sandbox.refresh().stop()
        assert [visit(route).status for route in routes] == [401, 401]
        visits = [in_background(visit, route, headers={"Firsthand-Port-Token": route["token"]})
                  for route in routes * 5]
        assert {each.result().body for each in visits} == {b"hello\n"}
        assert len(hosts[0].api.sessions(name=sandbox.name)) == count

    owner = cluster.host_of(sandbox.refresh())
    other = next(host for host in hosts if host is not owner)
    other.cli("stop", "--project", hosts[0].api.project_name, sandbox.name)
    assert [visit(route, f"/?firsthand_port_token={route['token']}").status
            for route in routes] == [410, 410]
