"""`firsthand image pull`, against a real registry on loopback."""

import signal
import socket
import subprocess

import pytest

from harness.container_image import busybox_layer, file, image_config, layout_of, tar
from harness.registry import local_registry

pytestmark = pytest.mark.one_runtime


@pytest.fixture
def registry(tmp_path):
    with local_registry(tmp_path) as running:
        yield running


@pytest.fixture
def layout(tmp_path):
    layers = [busybox_layer(), tar(file("old"), file("mark", b"pulled")), tar(file(".wh.old"))]
    config = image_config(layers, Env=["FROM=registry"], User="sandbox", WorkingDir="/app")
    return layout_of(tmp_path / "layout", layers, config)


@pytest.fixture
def temporary(tmp_path, cli):
    """Where the command keeps its downloads. It must leave none."""
    path = tmp_path / "temporary"
    path.mkdir()
    cli.env["TMPDIR"] = str(path)
    yield path
    del cli.env["TMPDIR"]
    assert list(path.iterdir()) == []


@pytest.mark.parametrize("manifest_format", ["oci", "v2s2"])
def test_a_pulled_image_runs(registry, layout, cli, api, temporary, manifest_format):
    reference = registry.push(layout, "team/app:1", f"--format={manifest_format}")
    assert cli.json("image", "pull", reference, "--insecure")["name"] == reference
    output = api.create(image=reference).sh('test ! -e /old; echo $(cat /mark) $FROM $(id -u) $PWD')
    assert output == "pulled registry 1000 /app\n"


def test_a_pull_by_digest_takes_a_name_and_settings(registry, layout, cli, temporary, tmp_path):
    registry.push(layout, "app:1", f"--digestfile={tmp_path}/digest")
    reference = f"{registry.address}/app@{(tmp_path / 'digest').read_text()}"
    image = cli.json("image", "pull", "pinned", reference, "--insecure", "--user", "root")
    assert (image["name"], image["config"]["user"]) == ("pinned", "root")


def test_the_digest_decides_where_a_tag_stands_beside_it(registry, layout, cli, api, temporary,
                                                         tmp_path):
    tagged = registry.push(layout, "team/app:1", f"--digestfile={tmp_path}/digest")
    newer = layout_of(tmp_path / "newer", [busybox_layer(), tar(file("mark", b"newer"))])
    registry.push(newer, "team/app:1")
    reference = f"{tagged}@{(tmp_path / 'digest').read_text()}"
    assert cli.json("image", "pull", reference, "--insecure")["name"] == reference
    assert api.create(image=reference).sh("cat /mark") == "pulled"
    absent = cli("image", "pull", f"{tagged}@sha256:{'0' * 64}", "--insecure", status=1)
    assert "manifest unknown" in absent.stderr


def test_a_failed_pull_names_the_cause_and_adds_nothing(registry, layout, cli, temporary):
    def refusal(*words):
        return cli("image", "pull", "refused", *words, status=1).stderr

    reference = registry.push(layout, "app:1")
    assert "HTTP response to HTTPS client" in refusal(reference)
    assert "manifest unknown" in refusal(f"{registry.address}/app:absent", "--insecure")

    blob = max(registry.storage.rglob("data"), key=lambda path: path.stat().st_size)
    content = blob.read_bytes()
    blob.write_bytes(content[:4] + b"1" + content[5:])
    assert "digest" in refusal(reference, "--insecure").lower()
    assert "refused" not in [image["name"] for image in cli.json("image", "ls")]


def test_an_interrupted_pull_ends_its_download(cli, temporary):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        reference = f"127.0.0.1:{silent.getsockname()[1]}/app"
        pull = cli.start("image", "pull", reference, "--insecure", stderr=subprocess.PIPE)
        connection, _ = silent.accept()
        with connection:
            pull.send_signal(signal.SIGINT)
            assert b"interrupted" in pull.communicate(timeout=60)[1]
            connection.settimeout(5)
            while connection.recv(4096):
                pass
    assert pull.returncode == 1
