"""Docker and Podman inside a VM, with their default storage and network."""

import json
import subprocess

import pytest

from harness import wait_until
from harness.container_image import busybox_layer, layout_of
from harness.small_internet import ONE, TWO
from harness.visits import route_of, visit

pytestmark = pytest.mark.runtime("vm")

REGISTRY = "one.test:5000"
IMAGE = f"{REGISTRY}/busybox"
COMPOSE = {"services": {
    "back": {"image": IMAGE, "command": [
        "sh", "-c", "mkdir /www; wget -qO /www/index.html http://two.test/; "
                    "exec httpd -f -h /www"]},
    "front": {"image": IMAGE, "ports": ["8080:80"], "command": [
        "sh", "-c", "mkdir /www; until wget -qO /www/index.html http://back/; do sleep 1; done; "
                    "exec httpd -f -h /www"]},
}}


@pytest.fixture(scope="module", autouse=True)
def registry(internet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    (folder / "settings.yml").write_text(json.dumps({
        "version": "0.1", "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(folder / "storage")}},
        "http": {"addr": f"{ONE}:5000"}}))
    inside = internet.outside.prefix
    with subprocess.Popen([*inside, "docker-registry", "serve", folder / "settings.yml"]) as server:
        try:
            push = [*inside, "skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false",
                    f"oci:{layout_of(folder / 'layout', [busybox_layer()])}",
                    f"docker://{ONE}:5000/busybox"]
            wait_until(lambda: subprocess.run(push, capture_output=True).returncode == 0)
            yield
        finally:
            server.kill()


def test_compose_runs_two_services_and_one_is_reached_through_a_port(create, internet):
    sandbox = create(ports=[8080], start=f"sudo dockerd --insecure-registry {REGISTRY}",
                     ready="docker info", readyTimeout=240_000, stopGracePeriod=60_000)
    sandbox.write("compose.yaml", json.dumps(COMPOSE))
    route = route_of(sandbox, 8080)

    def come_up():
        sandbox.sh("docker compose up --detach --timeout 1")
        wait_until(lambda: internet.host.call(visit, route).body == TWO.encode(), timeout=300)

    come_up()
    assert sandbox.sh("docker info -f {{.Driver}}; docker network inspect sandbox_default "
                      "-f {{.Driver}}").split() == ["overlay2", "bridge"]
    sandbox.stop()
    sandbox.resume()
    come_up()
    assert sandbox.sh("find / -xdev -name '*.ko*' -path '*modules/[0-9]*'", sudo=True) == ""


def test_podman_pulls_runs_and_reaches_the_network(create):
    sandbox = create()
    assert sandbox.sh(f"""
        podman run --quiet --rm --tls-verify=false {IMAGE} wget -qO- http://two.test/; echo
        podman info -f {{{{.Store.GraphDriverName}}}}
    """, sudo=True).split() == [TWO, "overlay"]
