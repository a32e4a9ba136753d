"""The commands, flags, settings, routes, fields and metrics in the release's manual still exist."""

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
    served = {(route["method"], route["pattern"]): route["access"]
              for route in daemon.operator.get("/operator/routes")["routes"]}
    assert paths
    for path, item in paths.items():
        for method in item.keys() - {"parameters"}:
            access = served[method.upper(), path]
            # A route that refused every call served nobody, so it may now ask for more.
            if list(item[method]["responses"]) != ["400"]:
                # The operator's socket serves the admin's routes too.
                was = item[method]["x-access"]
                assert access == was or (was, access) == ("operator", "admin"), (method, path)


def test_every_released_field_is_documented_with_its_type():
    """tests/e2e/test_openapi.py holds today's document against the daemon's answers."""
    then, now = (yaml.safe_load(text)["components"]["schemas"] for text in (
        released("docs/openapi.yaml"), (ROOT / "docs/openapi.yaml").read_text()))
    assert then
    for name, schema in then.items():
        assert set(schema.get("required", [])) == set(now[name].get("required", [])), name
        for key, field in schema.get("properties", {}).items():
            kept = now[name]["properties"][key]
            assert all(kept.get(word) == field.get(word) for word in ("type", "$ref")), (name, key)


@pytest.mark.one_runtime
def test_every_released_metric_is_served(daemon):
    names = set(re.findall(r"`((?:firsthand|process)_\w+)`", released("docs/monitoring.md")))
    text = daemon.operator.request("GET", "/metrics").ok().body.decode()
    assert names and names <= set(re.findall(r"(?m)^# TYPE (\w+)", text))
