"""Templates, tags and snapshots, through E2B's packages and its command line.

Most builds are on BusyBox, and share their first step, since each step costs a boot.
"""

import base64
import json

import pytest

from harness.builds import Link, Mode, build, write_context
from harness.container_image import OCI, busybox_layer, digest, image_config

pytestmark = [pytest.mark.timeout(900), pytest.mark.parametrize("set_up", ["one-port"])]

WELL_KNOWN = ["debian:stable", "ubuntu", "fedora:44", "alpine:3.24", "archlinux", "python:3",
              "node:lts", "oven/bun"]
LOGINS = {"Basic " + base64.b64encode(login).decode() for login in (b"me:secret", b"_json_key:{}")}
CONTEXT = {
    "site/index.html": "served\n", "site/deep/run": Mode(0o755, "#!/bin/sh\necho ran\n"),
    "site/link": Link("index.html"), "notes/a.txt": "a\n", "notes/b.md": "b\n", "one": "one\n",
    "Dockerfile": "FROM one.test/private/small\nARG WORD=hi\nCOPY one /\nRUN echo $WORD >>/one\n",
}


def serve_registry(sites):
    """Each repository beneath one.test/private is BusyBox, for those who log in."""
    layer = busybox_layer()
    config = json.dumps(image_config([layer], Cmd=["false"], Env=["KEPT=yes"])).encode()
    blobs = {digest(blob): blob for blob in (config, layer)}

    def described(kind, blob):
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(blob), "size": len(blob)}

    manifest = json.dumps({"config": described("config.v1+json", config),
                           "layers": [described("layer.v1.tar", layer)]}).encode()

    def answer(site, seen):
        if seen.headers["Authorization"] in LOGINS:
            site.reply(blobs.get(seen.target.rpartition("/")[2], manifest))
        else:
            site.reply(b"", b"WWW-Authenticate: Basic\r\n", 401)

    sites.routes["/v2/private/"] = answer


@pytest.fixture
def context(e2b):
    """The variable that names the files to copy. The test's images are removed afterwards."""
    folder = e2b.directory / "context"
    if not folder.exists():
        write_context(folder, CONTEXT)
        serve_registry(e2b.sites)
    login = {"one.test": {"username": "me", "password": "secret"}}
    small = build(e2b.api, "FROM one.test/private/small", registries=login).image
    for name in WELL_KNOWN:
        e2b.api.request("PUT", "/v1/image", {"image": small["name"]}, query={"name": name}).ok()
    yield {"TEST_CONTEXT": str(folder)}
    for image in e2b.api.all_pages("/v1/images", "images"):
        e2b.api.delete("/v1/image", name=image["name"])


def test_every_method_works_in_javascript(e2b, context):
    words = ["--test-reporter=spec", "--test-force-exit", "javascript/templates.ts"]
    print(e2b.node(*words, env=context).stdout)


@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_every_method_works_in_python(e2b, context, flavour):
    env = {**context, "TEST_FLAVOUR": flavour}
    print(e2b.python("-B", "-m", "pytest", "python/templates.py", env=env).stdout)


def test_the_command_line_builds_lists_and_deletes(e2b, context):
    def listed(*words):
        return json.loads(e2b.cli(*words, "list", "--format", "json").stdout)

    e2b.cli("template", "create", "by-cli", "--path", context["TEST_CONTEXT"], "--cpu-count", "1",
            "--memory-mb", "256", "--cmd", "cp /one started", "--ready-cmd", "test -s started")
    [template] = [one for one in listed("template") if one["aliases"] == ["by-cli"]]
    assert [template[key] for key in ("buildStatus", "cpuCount", "memoryMB")] == ["ready", 1, 256]
    assert "does not support" in e2b.cli("template", "publish", "-y", "by-cli", status=1).stderr

    e2b.cli("sandbox", "create", "--detach", "--timeout", "900", "by-cli")
    [box] = [record["name"] for record in e2b.api.sandboxes()]
    assert e2b.api.sandbox(box).sh("cat /home/user/started") == "one\nhi\n"
    e2b.cli("sandbox", "snapshot", "create", box, "--name", "taken")
    assert [one["snapshotId"] for one in listed("sandbox", "snapshot")] == ["taken:default"]
    e2b.cli("sandbox", "snapshot", "delete", "taken:default")
    e2b.cli("template", "delete", "--yes", "by-cli")
    assert not {"taken", "by-cli"} & {one["name"] for one in e2b.api.get("/v1/images")["images"]}
