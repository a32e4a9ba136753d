"""The default image, and the stock names that stand for a version."""

import pytest

from harness.clean_runs import request_run

pytestmark = pytest.mark.one_runtime

PACKAGE = """mkdir -p /tmp/$1; cd /tmp/$1; printf '#!/usr/bin/env node\\nconsole.log("%s")' $1 >cli
    echo '{"name": "'$1'", "version": "1.0.0", "bin": {"'$1'": "cli"}}' >package.json
    tar -czf /tmp/$1.tgz --transform s,^,package/, cli package.json"""


@pytest.fixture
def box(api, debian):
    return api.create(image=debian, persistent=False, resources={"vcpus": 1, "memory": 512})


def test_it_has_current_languages_and_what_programs_assume(box):
    versions = box.sh(". /etc/os-release; echo $VERSION_ID; node -v; python -V").splitlines()
    assert [version.split(".")[0] for version in versions] == ["13", "v24", "Python 3"]
    assert versions[2].startswith("Python 3.13.")
    assert box.sh("""
        for tool in npm npx pnpm pip uv ssh wget bzip2 zstd ping lsof git-lfs make g++; do
            command -v $tool >/dev/null; done
        TZ=Asia/Tokyo date +%z
        python -c 'import zoneinfo; print(zoneinfo.ZoneInfo("US/Pacific"))'
        LC_ALL=en_US.UTF-8 locale charmap
        git init -q 2>/dev/null; git commit -q --allow-empty -m first; git log --format=%s
        ping -c 1 localhost >/dev/null; uv venv -q; .venv/bin/python -c 'print(6 * 7)'
    """).split() == ["+0900", "US/Pacific", "UTF-8", "first", "42"]


def test_root_and_the_user_both_install_globally_and_every_shell_finds_the_result(box):
    for name in ("first", "second", "third", "fourth"):
        box.run("sh", "-ec", PACKAGE, "sh", name)
    box.sh("npm install -g --offline /tmp/first.tgz", sudo=True)
    box.sh("sudo -E npm install -g --offline /tmp/second.tgz")
    box.sh("npm install -g --offline /tmp/third.tgz; pnpm add -g --offline /tmp/fourth.tgz")
    assert box.sh("find ~ ! -user sandbox") == ""
    for shell in ("sh -c", "bash -lc", "bash -ic", "sudo su - sandbox -c",
                  "sudo -iu sandbox sh -c"):
        assert box.sh(f"{shell} 'first; second; third; fourth' 2>/dev/null").split() == [
            "first", "second", "third", "fourth"]
    assert box.sh("sudo first; sudo -i second") == "first\nsecond\n"


def test_the_account_for_e2b_installs_packages_and_leaves_the_other_account_as_it_was(box):
    box.run("sh", "-ec", PACKAGE, "sh", "tool")
    box.write("/tmp/script", """set -e
        echo $HOME $(id -gn) $(sudo whoami); touch /code/a /usr/local/bin/a
        npm install -g --offline /tmp/tool.tgz >/dev/null; tool; sudo tool
        pip install -q --no-index --ignore-installed /usr/share/python-wheels/pip-*.whl
        hash -r; command -v pip""")
    assert box.sh("sudo -iu user bash -l /tmp/script").split() == [
        "/home/user", "user", "root", "tool", "tool", "/home/user/.local/bin/pip"]
    assert box.sh("find /usr/local /code -type d -writable; sudo useradd next; id -u next") == (
        "1001\n")


def test_a_native_addon_builds_with_no_network(box):
    box.write("binding.gyp", '{"targets": [{"target_name": "answer", "sources": ["answer.c"]}]}')
    box.write("package.json", '{"name": "answer", "version": "1.0.0"}')
    box.write("answer.c", """#include <node_api.h>
        #include <uv.h>
        NAPI_MODULE_INIT() { napi_create_int32(env, 42, &exports); return exports; }""")
    box.sh("npm install --offline")
    assert box.sh("node -p 'require(`./build/Release/answer`)'") == "42\n"


def test_node_and_python_trust_an_authority_that_is_added_to_the_system(box):
    assert box.sh("""
        openssl req -x509 -newkey ed25519 -nodes -keyout key -out own.crt -subj /CN=localhost \\
            -addext subjectAltName=DNS:localhost 2>/dev/null
        sudo cp own.crt /usr/local/share/ca-certificates; sudo update-ca-certificates >/dev/null
        openssl s_server -www -accept 8443 -key key -cert own.crt >/dev/null 2>&1 &
        url=https://localhost:8443; until nc -z localhost 8443; do sleep .1; done
        node -e "fetch('$url').then(reply => console.log(reply.status))"
        python -c "import urllib.request; print(urllib.request.urlopen('$url').status)"
    """).split() == ["200", "200"]


def test_no_setting_is_in_the_way_of_a_version_manager(box):
    assert "prefix" not in box.sh("env; bash -lc env; sudo -i env").lower()
    assert box.sh("find /root /vercel -name .npmrc", sudo=True) == ""


def test_a_stock_name_gives_its_version_or_says_that_it_does_not(new_daemon, tmp_path):
    daemon = new_daemon()
    api, archive = daemon.api, daemon.scratch / "busybox.tar"

    def add(name, *provided):
        flags = [word for tool in provided for word in ("--provides", tool)]
        daemon.cli("image", "import", name, archive, "--disk-size", "4G", *flags)

    def answer(**fields):
        sandbox = api.create(persistent=False, **fields)
        return sandbox.record["image"], sandbox.envelope.get("imageWarning")

    add("default", "node=24", "python=3.13")
    add("newer", "node=24", "python=3.14")
    for name in ("node24", "vercel/sandbox/node:24", "python3.13", "vercel/sandbox/universal"):
        assert answer(image=name) == ("default", None)
    for name in ("python:3.14", "vercel/sandbox/python:3.14"):
        assert answer(image=name) == ("newer", None)
    assert "no image has" not in daemon.log()

    image, warning = answer(runtime="node22")
    assert image == "default" and "no image has node 22" in warning and "which has 24" in warning
    assert "`firsthand image bootstrap node22`" in warning and warning in daemon.log()
    assert request_run(api, "true", image="node22").ok().lines()[-1]["imageWarning"] == warning
    done = daemon.cli("run", "--image", "node22", "--memory", "256M", "--", "true")
    assert warning in done.stderr
    add("node22", "node=22")
    assert answer(image="vercel/sandbox/node:22") == ("node22", None)
    for name in ("node", "nodes22", "node:22-slim", "vercel/sandbox/ruby:3"):
        assert api.request("POST", "/v3/sandboxes", {"image": name}).code == "image_not_found"
