"""The manual's alerts fire for the host's faults, and for nothing that a tenant does."""

import base64
import operator
import os
import re

import pytest

from harness import ROOT, SMALL, Daemon, available_runtimes

# The one for free space is left out, since it depends on the machine.
ALERTS = [
    alert for alert in re.findall(
        r"^\| `(increase\()?(firsthand_\w+)(?:\[\w+\]\))? (==|>|<) (\S+)` \|",
        (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE)
    if alert[1] != "firsthand_data_dir_free_bytes"
]
COMPARE = {"==": operator.eq, ">": operator.gt, "<": operator.lt}


@pytest.fixture(scope="module")
def host():
    with Daemon(available_runtimes()[0], local=True) as daemon:
        yield daemon


@pytest.fixture
def firing(host):
    """The metrics whose alerts fire now, with each increase taken since the test began."""
    def scrape():
        text = host.operator.request("GET", "/metrics").ok().body.decode()
        return {name: float(value) for name, value in re.findall(r"^(\w+) (\S+)$", text, re.M)}

    def evaluate():
        now = scrape()
        return {name for increase, name, sign, bound in ALERTS
                if COMPARE[sign](now[name] - (before[name] if increase else 0), float(bound))}

    assert len(ALERTS) == 3
    before = scrape()
    return evaluate


def write_noise(sandbox, mebibytes):
    return sandbox.run("dd", "if=/dev/urandom", "of=noise", "bs=1M", f"count={mebibytes}",
                       "conv=fsync")


def test_input_that_a_command_does_not_take(host, firing):
    sandbox = host.api.create(persistent=False)
    path = f"{sandbox.session_path}/cmd/{sandbox.start('sleep', '1000', attachStdin=True)['id']}"
    body = {"data": base64.b64encode(bytes(1 << 20)).decode(), "timeout": 50}
    codes = {host.api.request("POST", f"{path}/stdin", body).code for _ in range(3)}
    assert "command_stdin_timeout" in codes
    assert firing() == set()


def test_writing_past_the_overlay_quota(host, firing):
    sandbox = host.new_project(None, "--overlay", "16M").create()
    assert write_noise(sandbox, 40).exit_code != 0
    assert sandbox.client.request("POST", f"{sandbox.session_path}/stop").status == 429
    assert firing() == set()


def test_stopping_with_a_full_stored_quota(host, firing):
    api = host.new_project()
    sandbox = api.create()
    write_noise(sandbox, 2)
    sandbox.snapshot(keep_running=True)
    write_noise(sandbox, 2)
    host.cli("project", "set", api.project_name, "--stored", "1M")
    assert "the disk is kept" in api.request("POST", f"{sandbox.session_path}/stop").message
    assert firing() == set()


def test_a_start_that_its_guest_fails(host, firing):
    source = {"type": "git", "url": "file:///missing"}
    body = {"resources": SMALL, "source": source}
    assert host.api.request("POST", "/v3/sandboxes", body).status == 400
    broken = host.api.create()
    broken.run("rm", "-rf", "/etc", "/home", "/bin", "/tmp", sudo=True)
    broken.stop()
    assert host.api.request("GET", broken.path, query={"resume": True}).status < 500
    assert firing() == set()


def test_every_route_with_nonsense(host, firing):
    sandbox = host.api.create(persistent=False)
    real = {"session": sandbox.session_id, "name": sandbox.name,
            "command": sandbox.start("true")["id"],
            "snapshot": sandbox.snapshot(keep_running=True)["id"]}
    query = dict.fromkeys(["path", "cursor", "from", "snapshotId", "directory", "token"], "/\x01")
    routes = [route for route in host.operator.get("/operator/routes")["routes"]
              if route["access"] in ("read", "write", "public")]
    for route in sorted(routes, key=lambda route: route["method"] == "DELETE"):
        for names in ({}, real):
            path = re.sub(r"{(\w+)}", lambda part: names.get(part[1], "x"), route["pattern"])
            response = host.api.request(route["method"], path, {"nonsense": 1}, query=query)
            assert response.status < 500, route
    assert firing() == set()


def test_a_draining_host_fires_only_the_alert_for_readiness(host, firing):
    host.cli("node", "drain")
    try:
        assert host.anonymous.request("GET", "/ready").status == 503
        assert firing() == {"firsthand_ready"}
    finally:
        host.cli("node", "drain", "--undo")


def test_a_store_that_fails_fires_the_others(host, firing):
    api = host.new_project()
    sandbox = api.create()
    snapshot = sandbox.snapshot(keep_running=True)
    sandbox.write("work", "in no snapshot yet")
    folder = host.data_dir / "store" / "projects" / api.project_id
    modes = {path: path.stat().st_mode for path in [*folder.rglob("*"), folder] if path.is_dir()}
    try:
        for path in modes:
            os.chmod(path, 0)
        assert api.request("POST", f"{sandbox.session_path}/stop").code == "snapshot_failed"
        assert api.request("POST", f"/v2/sandboxes/snapshots/{snapshot['id']}/verify").status == 500
        assert firing() == {"firsthand_http_host_faults_total", "firsthand_snapshot_failures_total"}
    finally:
        for path, mode in reversed(modes.items()):
            os.chmod(path, mode)
        sandbox.delete()
