"""A tenant's pulls and ADDs, from servers in network namespaces of the test's own."""

import base64
import json
import os
import tempfile
from pathlib import Path

import pytest

from harness import Daemon
from harness.builds import build, files_of, pull
from harness.container_image import busybox_layer, digest, directory, file, hard_link, symlink, tar
from harness.made_registry import MadeRegistry
from harness.small_internet import CLOSED, HOST_PUBLIC, SPECIAL, SmallInternet
from harness.storage import assert_nothing_is_kept

pytestmark = [pytest.mark.local_backends]
one_runtime = pytest.mark.one_runtime

LOGIN = {"one.test": {"username": "tenant", "password": "the tenant's"}}
BASIC = "Basic " + base64.b64encode(b"tenant:the tenant's").decode()
SMALL_LAYER = tar(file("file", b"content"))


@pytest.fixture(scope="module")
def internet(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("a network for sandboxes needs root")
    with SmallInternet(tmp_path_factory.mktemp("files")) as made:
        # The daemon's user must be able to read what goes in there.
        folder = Path(made.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        made.registry = MadeRegistry(made, folder)
        yield made


@pytest.fixture(scope="module")
def online(runtime, internet):
    """Its operator has a login and a proxy, in each place where other tools look for them."""
    home = internet.registry.certificate.parent
    (home / ".netrc").write_text("default login operator password operators")
    (home / "config.json").write_text(json.dumps({"auths": {"one.test": {"auth": "b3A6b3A="}}}))
    env = {"SSL_CERT_FILE": str(internet.registry.certificate), "HOME": str(home),
           "DOCKER_CONFIG": str(home), "REGISTRY_AUTH_FILE": str(home / "config.json"),
           "https_proxy": "http://operator:operators@two.test"}
    flags = ["--resolver", internet.resolver, "--close-range", CLOSED[1]]
    with Daemon(runtime, flags=flags, env=env, prefix=internet.host.prefix, network=True,
                by_socket=True) as daemon:
        yield daemon


@pytest.fixture
def registry(internet):
    internet.registry.answers.clear()
    internet.registry.requests.clear()
    return internet.registry


@pytest.fixture
def api(online):
    return online.new_project()


def blob_of(repository, descriptor):
    return "one.test", f"/v2/{repository}/blobs/{descriptor['digest']}"


def assert_nothing_is_left(online, api):
    assert api.get("/v1/images")["images"] == api.sandboxes() == []
    assert_nothing_is_kept(online, api)


def test_a_pull_applies_each_layer_and_takes_the_configurations_settings(online, api, registry):
    registry.publish("app", [
        busybox_layer(), tar(
            file("bin/.wh.vi"), file("var/tmp/new"), file("var/.wh..wh..opq"), directory("run/app"),
            symlink("escape", "/"), file("escape/proc/planted"), file("etc/motd", b"ENV A=2"))],
        Env=["A=1"], User="sandbox", WorkingDir="/app", Entrypoint=["touch"], Cmd=["/tmp/up"],
        Healthcheck={"Test": ["CMD-SHELL", "test -e /tmp/up"]}, ExposedPorts={"80/tcp": {}})
    image = online.cli_for(api).json("image", "pull", "--private", "app", "one.test/app")
    assert image["config"] == {
        "env": {"A": "1"}, "user": "sandbox", "workdir": "/app", "entrypoint": ["touch"],
        "cmd": ["/tmp/up"], "start": ["touch", "/tmp/up"], "ready": "test -e /tmp/up",
        "ports": ["80/tcp"], "pulledFrom": "one.test/app"}
    assert api.get("/v1/builds")["builds"][0].items() >= {
        "kind": "pull", "name": "app", "status": "ready"}.items()
    sandbox = api.create(image="app")
    assert sandbox.sh("echo $A; ls /tmp /var/*; test -d /run/app -a ! -e /bin/vi").split() == [
        "1", "/tmp:", "up", "/var/tmp:", "new"]
    assert {credentials for _, _, credentials in registry.requests} == {None}
    sandbox.delete()


@one_runtime
def test_a_base_is_fetched_and_stored_once_for_all_that_is_built_on_it(api, registry):
    base = tar(file("large", os.urandom(4 << 20)))
    manifest = registry.publish("base", [base])
    registry.publish("sibling", [base, SMALL_LAYER])
    for n in range(3):
        build(api, "FROM one.test/base\nCOPY own /", {"own": str(n)}, name=f"task-{n}").image
    assert "/file" in files_of(api, pull(api, "one.test/sibling").image)
    asked = [path.rpartition("/")[2] for _, path, _ in registry.requests]
    assert asked.count(manifest["layers"][0]["digest"]) == 1 and asked.count("latest") == 2
    assert 4 << 20 < api.get("/v1/project")["usage"]["storedBytes"] < 5 << 20

    registry.publish("base", [SMALL_LAYER])
    assert "/large" in files_of(api, build(api, "FROM one.test/base").image)
    assert "/large" not in files_of(api, build(api, "FROM one.test/base:latest", pull=True).image)
    assert pull(api, f"one.test/base@{manifest['digest']}").image


@one_runtime
@pytest.mark.parametrize("entry, message", [
    (file("../outside"), ".."), (file("a/../../outside"), ".."),
    (symlink("link", "../../etc/shadow"), "leads out"),
    (hard_link("twin", "../../etc/shadow"), "hard link"), (file(".wh..."), "whiteout"),
], ids=["dots", "inner dots", "symlink", "hard link", "whiteout"])
def test_a_layer_that_leads_out_is_refused_and_leaves_nothing(
        online, api, registry, entry, message):
    registry.publish("bad", [SMALL_LAYER, tar(file("first"), entry)])
    error = pull(api, "one.test/bad").error
    assert error["code"] == "build_failed" and "layer 2" in error["message"]
    assert message in error["message"].partition("reports")[2]
    assert_nothing_is_left(online, api)


@one_runtime
@pytest.mark.parametrize("part", ["layer", "longer layer", "config", "manifest"])
def test_bytes_that_differ_from_their_digest_are_refused_and_leave_nothing(
        online, api, registry, part):
    manifest = registry.publish("app", [tar(file("sound")), SMALL_LAYER], User="alice")
    place = {"config": blob_of("app", manifest["config"]),
             "manifest": ("one.test", f"/v2/app/manifests/{manifest['digest']}"),
             }.get(part, blob_of("app", manifest["layers"][1]))
    body = registry.answers[place][2]
    # Each is still well formed, so only the digest can tell.
    altered = {"layer": body[:4] + b"\1" + body[5:], "longer layer": body + bytes(512),
               "config": body.replace(b"alice", b"carol"), "manifest": body.replace(b": ", b":\t")}
    registry.answers[place] = 200, {}, altered[part]
    message = pull(api, "one.test/app").error["message"]
    assert ("is longer than" if part == "longer layer" else digest(altered[part])) in message
    assert_nothing_is_left(online, api)


@one_runtime
def test_no_fetch_reaches_a_closed_address_by_name_redirect_or_token_service(
        online, api, registry, internet):
    closed = ["private.test", "host.test", SPECIAL[3], CLOSED[1], HOST_PUBLIC]
    assert all(internet.host_reaches(address) for address in closed[2:])
    for host in closed:
        anything = {name: {"insecure": True} for name in (host, "one.test")}
        registry.answers.update({
            ("one.test", "/v2/moved/manifests/latest"): (
                307, {"Location": f"https://{host}/"}, b""),
            ("one.test", "/v2/locked/manifests/latest"): (
                401, {"WWW-Authenticate": f'Bearer realm="https://{host}/token"'}, b"")})
        outcomes = [pull(api, name, registries=anything)
                    for name in (f"{host}/app", "one.test/moved", "one.test/locked")]
        for outcome in [*outcomes, build(api, f"FROM default\nADD http://{host}/ /file")]:
            assert f"cannot connect to {host}" in outcome.error["message"]
    assert {host for host, _, _ in registry.requests} == {"one.test"}
    assert "cannot connect" in pull(api, "127.0.0.1:443/app").error["message"]
    assert_nothing_is_left(online, api)


@one_runtime
def test_the_builds_network_policy_holds_for_its_pulls_adds_and_runs(api, registry):
    registry.publish("app", [SMALL_LAYER])
    only_two = {"networkPolicy": {"allow": ["two.test"]}}
    assert "cannot connect to one.test" in pull(api, "one.test/app", **only_two).error["message"]
    for step in ("ADD http://{}/ /file", "RUN wget -qO- http://{}/"):
        assert build(api, "FROM default\n" + step.format("two.test"), **only_two).image
        assert build(api, "FROM default\n" + step.format("one.test"), **only_two).error
    assert build(api, "FROM default\nRUN --network=none wget -qO- http://two.test/").error


@one_runtime
def test_a_login_goes_only_to_its_registry_and_that_ones_token_service(
        online, api, registry, tmp_path):
    manifest = registry.publish("app", [SMALL_LAYER])
    layer = blob_of("app", manifest["layers"][0])
    moved = registry.answers[layer]
    registry.answers[layer] = 307, {"Location": "https://www.two.test/cdn?signature=1"}, b""
    challenge = {"WWW-Authenticate": 'Bearer realm="https://two.test/token",service="one"'}
    for place, answer in list(registry.answers.items()):
        registry.answers[place] = lambda given, answer=answer: (
            answer if given == "Bearer granted" else (401, challenge, b""))
    registry.answers["two.test", "/token"] = lambda given: (
        (200, {}, b'{"token": "granted"}') if given == BASIC else (401, {}, b""))

    assert "the token service: it answers 401" in pull(api, "one.test/app").error["message"]
    assert pull(api, "one.test/app", registries={"two.test": LOGIN["one.test"]}).error
    assert {credentials for _, _, credentials in registry.requests} == {None}

    # A server that was only redirected to cannot ask for the login either.
    registry.answers["www.two.test", "/cdn"] = 401, {"WWW-Authenticate": "Basic"}, b""
    assert pull(api, "one.test/app", registries=LOGIN).error
    registry.answers["www.two.test", "/cdn"] = moved
    logins = tmp_path / "config.json"
    logins.write_text(json.dumps({"auths": {"https://one.test/v1/": {"auth": BASIC.split()[1]}}}))
    online.cli_for(api)("image", "pull", "--private", "one.test/app", "--registry-auth", logins)
    assert {(host, given) for host, _, given in registry.requests if given} == {
        ("one.test", "Bearer granted"), ("two.test", BASIC)}
    assert "the tenant's" not in online.log()


@one_runtime
def test_a_server_must_prove_its_name_and_stay_on_https(api, registry):
    registry.answers.update({
        ("one.test", "/v2/plain/manifests/latest"): (302, {"Location": "http://two.test/"}, b""),
        ("one.test", "/v2/loop/manifests/latest"): (302, {"Location": "latest"}, b""),
        ("one.test", "/v2/token/manifests/latest"): (
            401, {"WWW-Authenticate": 'Bearer realm="http://two.test/"'}, b""),
        ("one.test", "/v2/huge/manifests/latest"): (200, {}, b" " * (5 << 20))})
    for reference, message in {
        "nottwo.test/app": "certificate", "one.test/plain": "redirects to plain HTTP",
        "one.test/loop": "more than 10 times", "one.test/token": "it is not on HTTPS",
        "one.test/huge": "longer than 4", "one.test/absent": "does not have it",
        "one.test/Upper": "is no image reference",
    }.items():
        assert message in pull(api, reference, registries=LOGIN).error["message"]
    assert "nottwo.test" not in {host for host, _, _ in registry.requests}


@one_runtime
def test_an_add_is_fetched_for_each_build_unless_its_checksum_is_cached(api, registry):
    dockerfile = "FROM default\nADD {} https://two.test/a%20b?v=1 /got"
    for content in (b"one", b"two"):
        registry.answers["two.test", "/a%20b"] = 200, {}, content
        assert files_of(api, build(api, dockerfile.format("")).image)["/got"][-1] == content
    named = build(api, "FROM default\nADD https://two.test/a%20b /named/").image
    assert "/a b" in files_of(api, named, "/named")
    registry.requests.clear()
    assert build(api, dockerfile.format(f"--checksum={digest(b'one')}")).cached == [2]
    assert registry.requests == []
    wrong = build(api, dockerfile.format(f"--checksum={digest(b'three')}"))
    assert digest(b"two") in wrong.error["message"]
