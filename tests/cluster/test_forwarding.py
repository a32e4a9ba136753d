"""Any host answers any request."""

import contextlib
import hashlib
import io
import json
import os
import subprocess
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import websocket

from cluster.hosts import Cluster, node_id
from cluster.servers import psql
from harness import Sandbox, tar_gz, wait_until


@pytest.fixture(scope="module")
def pair():
    with Cluster() as cluster:
        yield cluster, cluster.add_host(), cluster.add_host()


@pytest.fixture
def remote(pair):
    """A sandbox on the first host, used through the second."""
    cluster, owner, other = pair
    sandbox = Sandbox(cluster.api(other), owner.api.create().envelope)
    assert cluster.host_of(sandbox) is owner
    yield sandbox
    sandbox.delete()


def test_commands_and_files_pass_through(remote):
    content = os.urandom(20 << 20)
    remote.write("whole", content)
    remote.upload(io.BytesIO(tar_gz({"tmp/chunked": content})))
    digest = hashlib.sha256(content).hexdigest()
    assert remote.sh("sha256sum whole /tmp/chunked").split()[::2] == [digest, digest]
    assert remote.read("whole") == content
    assert remote.run("sh", "-c", "echo no >&2; exit 7").exit_code == 7


def test_the_routes_of_sdk_1_reach_the_sessions_host(pair, remote):
    api, path = remote.client, f"/v1/sandboxes/{remote.session_id}"
    assert api.request("POST", f"{path}/fs/write", data=tar_gz({"note": "text"})).status == 200
    assert api.request("POST", f"{path}/fs/read", {"path": "note"}).body == b"text"
    api.post(f"{path}/fs/mkdir", {"path": "made"})
    command = api.post(f"{path}/cmd", {"command": "sleep", "args": ["600"]})["command"]["id"]
    api.post(f"{path}/{command}/kill", {"signal": 9})
    ended = api.get(f"{path}/cmd/{command}", wait="true")["command"]
    assert (ended["exitCode"], ended["sandboxId"]) == (137, remote.session_id)
    assert api.request("GET", f"{path}/cmd/{command}/logs").status == 200
    api.post(f"{path}/extend-timeout", {"duration": 1000})
    api.post(f"{path}/network-policy", {"mode": "deny-all"})
    api.post(f"{path}/snapshot", {"keepRunning": True})
    assert api.post(f"{path}/stop")["sandbox"]["status"] == "stopped"


def test_refusals_come_back_as_they_were_given(pair, remote):
    _, owner, _ = pair
    for path, options in [("fs/read", {"body": {"path": "/none"}}),
                          ("cmd", {"body": {"comand": 1}}),
                          ("fs/write", {"data": b"not an archive" * 100000})]:
        direct, relayed = (client.request("POST", f"{remote.session_path}/{path}", **options)
                           for client in (owner.api, remote.client))
        assert 400 <= relayed.status < 500
        assert (relayed.status, relayed.body) == (direct.status, direct.body)


def test_output_arrives_while_the_command_runs(remote):
    script = "echo first; until [ -e go ]; do sleep 0.05; done; echo second"
    body = {"command": "sh", "args": ["-c", script], "wait": True, "logs": True}
    with remote.client.stream("POST", f"{remote.session_path}/cmd", body) as stream:
        assert any(json.loads(line).get("data") == "first\n" for line in stream)
        remote.write("go", "")
        assert json.loads(stream.readlines()[-1])["command"]["exitCode"] == 0


def test_a_shell_passes_through(pair, remote):
    _, _, other = pair
    grant = remote.client.post(f"{remote.session_path}/interactive")
    assert grant["url"].startswith(other.url.replace("http", "ws") + "/")
    shell = websocket.create_connection(f"{grant['url']}?token={grant['token']}", timeout=120)
    shell.send(json.dumps({"type": "start", "command": "sh", "cols": 80, "rows": 24}))
    shell.send_binary(b"seq 50000; echo $((6 * 7))done\n")
    seen = b""
    while b"42done" not in seen:
        seen += shell.recv_data()[1]
    shell.close()
    assert b"\r\n".join(b"%d" % number for number in range(2, 50001)) in seen


def test_an_exposed_port_is_served_by_either_host(pair):
    cluster, owner, other = pair
    sandbox, content = owner.api.create(ports=[8080]), os.urandom(5 << 20)
    sandbox.write("file", content)
    sandbox.start("httpd", "-f", "-p", "8080")

    def visit(host):
        address = urlsplit(cluster.api(host).get(sandbox.path)["routes"][0]["url"])
        with contextlib.closing(HTTPConnection("127.0.0.1", address.port)) as connection:
            connection.request("GET", "/file", headers={"Host": address.netloc})
            answer = connection.getresponse()
            return answer.status, answer.read()

    wait_until(lambda: visit(owner)[0] == 200, "the server to listen")
    assert visit(other) == (200, content)
    upgrade = {"Upgrade": "firsthand-visit", "Connection": "Upgrade", "Firsthand-Visit": "0" * 64}
    assert owner.anonymous.request("GET", "/v1/hosts/visit", headers=upgrade).status == 403
    sandbox.stop()
    assert visit(other)[0] == 410


def test_the_lifecycle_passes_through_and_is_logged_once(pair, remote):
    cluster, owner, _ = pair
    remote.sh("echo unsaved > file")
    fork = remote.fork(live=True)
    assert cluster.host_of(fork) is owner and fork.read("file") == b"unsaved\n"
    fork.delete()
    command = remote.run("echo", "kept").command
    remote.stop()
    logs = remote.client.request("GET", f"{remote.session_path}/cmd/{command['id']}/logs")
    assert [line["data"] for line in logs.ok().lines()] == ["kept\n"]
    assert remote.resume().read("file") == b"unsaved\n"

    query = f"SELECT times FROM activity WHERE verb = 'sandbox.fork' AND object = '{fork.name}'"
    assert wait_until(lambda: psql(cluster.database, query)) == [["1"]]


def test_the_operators_socket_reaches_other_hosts_without_a_token(pair):
    _, owner, other = pair
    owner.cli("create", "of-the-operator")
    assert other.cli("exec", "of-the-operator", "--", "echo", "hello").stdout == "hello\n"
    other.cli("rm", "of-the-operator")


def test_another_project_learns_nothing_from_either_host(pair, remote):
    cluster, owner, other = pair
    stranger = owner.new_project()
    for host in owner, other:
        answer = cluster.api(host, stranger).request("GET", f"{remote.session_path}/cmd")
        assert answer.status == 404


@pytest.mark.parametrize("header", ["", "x", "0" * 64, f"{'0' * 64} operator 0 http://x"])
def test_a_client_cannot_pose_as_a_host(pair, header):
    _, owner, _ = pair
    for client in owner.anonymous, owner.api:
        answer = client.request("GET", "/v2/sandboxes", headers={"Firsthand-Forwarded": header})
        assert (answer.status, "no host of this installation" in answer.message) == (403, True)


def test_an_address_that_leads_back_does_not_loop(pair, remote):
    cluster, owner, other = pair
    update = f"UPDATE nodes SET address = '%s' WHERE id = '{node_id(owner)}'"
    psql(cluster.database, update % other.url)
    try:
        answer = remote.client.request("GET", f"{remote.session_path}/cmd")
    finally:
        psql(cluster.database, update % owner.url)
    assert (answer.status, "no host of this installation" in answer.message) == (403, True)


def test_no_process_that_a_guest_feeds_holds_a_credential(pair, remote):
    _, owner, _ = pair
    secret = os.environ["AWS_SECRET_ACCESS_KEY"].encode()
    processes = owner.descendants()
    disk_servers = [pid for pid, words in processes.items() if "firsthand-disk" in words]
    assert disk_servers
    for pid in disk_servers:
        assert "libcurl" not in Path(f"/proc/{pid}/maps").read_text()
    for pid, words in processes.items():
        environment = subprocess.run(["cat", f"/proc/{pid}/environ"], capture_output=True).stdout
        assert secret not in environment or words.startswith("firsthand-launcher"), words


def test_hosts_with_tls_forward_over_it(cluster):
    flags, env = cluster.tls_settings()
    owner = cluster.add_host(*flags, by_socket=True)
    trusting = cluster.add_host(env=env)
    wary = cluster.add_host()
    sandbox = Sandbox(cluster.api(trusting), owner.api.create().envelope)
    content = os.urandom(3 << 20)
    sandbox.write("file", content)
    assert sandbox.read("file") == content
    assert cluster.api(wary).request("GET", f"{sandbox.session_path}/cmd").status == 503
    assert "certificate" in wary.log()
