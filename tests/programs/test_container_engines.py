"""Docker and Podman inside a VM, with their default storage and network."""

import json

import pytest

from harness import wait_until
from harness.container_image import busybox_layer, layout_of
from harness.registry import REGISTRY, running_registry
from harness.small_internet import TWO
from harness.visits import route_of, visit

pytestmark = pytest.mark.runtime("vm")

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
    with running_registry(internet, folder) as push:
        push(f"oci:{layout_of(folder / 'layout', [busybox_layer()])}", "busybox")
        yield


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
