"""The commands, flags, settings, routes and metrics in the release's manual all still exist."""

import re
import tarfile

import pytest
import yaml

from harness import ROOT, Cli


def released(path):
    with tarfile.open(ROOT / "tests/fixtures/release-1-tests.tar.xz") as archive:
        return archive.extractfile(path).read().decode()


@pytest.fixture(scope="module")
def flags_by_command():
    return {command["name"]: {flag["name"] for flag in command["flags"]}
            for command in Cli().json("commands")}


def test_every_released_command_has_its_flags(flags_by_command):
    rows = re.findall(r"(?m)^\| (`[a-z].*?) \|(.*)", released("docs/command-line.md"))
    assert rows
    for first_cell, rest in rows:
        names = re.findall(r"`([a-z]+(?: [a-z]+)?)\b", first_cell)
        flags = set().union(*(flags_by_command[name] for name in names))
        assert set(re.findall(r"(?<![\w-])--([a-z][\w-]*)", first_cell + rest)) <= flags


def test_every_released_setting_exists(flags_by_command):
    settings = set(re.findall(r"(?m)^#([\w-]+) = ", released("packaging/firsthand.conf")))
    assert settings and settings <= flags_by_command["serve"]


@pytest.mark.one_runtime
def test_every_released_route_is_served_to_the_same_callers(daemon):
    paths = yaml.safe_load(released("docs/openapi.yaml"))["paths"]
    routes = {(method.upper(), path, operation["x-access"]) for path, item in paths.items()
              for method, operation in item.items() if method != "parameters"}
    assert routes and routes <= {(route["method"], route["pattern"], route["access"])
                                 for route in daemon.operator.get("/operator/routes")["routes"]}


@pytest.mark.one_runtime
def test_every_released_metric_is_served(daemon):
    names = set(re.findall(r"`((?:firsthand|process)_\w+)`", released("docs/monitoring.md")))
    text = daemon.operator.request("GET", "/metrics").ok().body.decode()
    assert names and names <= set(re.findall(r"(?m)^# TYPE (\w+)", text))
