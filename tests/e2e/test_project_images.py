"""A project's own images: names for its snapshots, with settings."""

import tarfile

import pytest

from harness import ApiError, Cli
from harness.builds import build, files_of
from harness.container_image import (
    busybox_layer, directory, file, hard_link, image_config, layout_of, symlink, tar,
)
from harness.storage import assert_clean, assert_nothing_is_kept, collect, sql

pytestmark = pytest.mark.one_runtime


def snapshot_with(api, text, **fields):
    sandbox = api.create()
    sandbox.write("mark", text)
    snapshot = sandbox.snapshot(**fields)
    sandbox.delete()
    return snapshot["id"]


def tag(api, name, **body):
    return api.request("PUT", "/v1/image", body, query={"name": name})


def test_any_snapshot_can_be_named_with_settings_and_tags(daemon, new_project):
    api = new_project()
    cli = daemon.cli_for(api)
    image = cli.json("image", "tag", "team/tool:latest", snapshot_with(api, "one"), "--env", "A=1",
                     "--start", "touch /tmp/up", "--ready", "test -e /tmp/up")
    assert (image["name"], image["config"]["user"]) == ("team/tool", "sandbox")
    cli("image", "tag", "team/tool:root", "team/tool", "--user", "root", "--start", "",
        "--ready", "")
    assert api.create(image="team/tool").sh("cat mark; echo $A; ls /tmp") == "one1\nup\n"
    assert api.create(image="team/tool:root").sh("id -un; echo $A; ls /tmp") == "root\n1\n"
    listed = [(one["name"], one["owner"]) for one in cli.json("image", "ls", "--private")]
    assert listed[:2] == [("team/tool", "project"), ("team/tool:root", "project")]
    assert ("default", "operator") in listed[2:]
    assert tag(api, "bad name", image="team/tool").status == 400
    without = tag(api, "x", image="team/tool", config={"workdir": None}).json()["image"]
    assert without["config"].keys() == image["config"].keys() - {"workdir"}
    assert tag(api, "x", image="team/tool", config={"workdir": "relative"}).status == 400


@pytest.mark.local_backends
def test_an_image_does_not_expire_and_its_sandboxes_outlive_its_name(daemon, new_project):
    api = new_project()
    snapshot = snapshot_with(api, "one", expiration=86_400_000)
    tag(api, "app", snapshotId=snapshot, config={"env": {"A": "1"}}).ok()
    assert sql(daemon, "SELECT expires_at FROM snapshots WHERE id = ?", snapshot) == [(0,)]
    assert api.request("DELETE", f"/v2/sandboxes/snapshots/{snapshot}").status == 409
    sandbox = api.create(image="app")
    sandbox.stop()
    tag(api, "app", snapshotId=snapshot_with(api, "two")).ok()
    assert api.create(image="app").sh("cat mark; echo $A") == "two\n"
    api.delete("/v1/image", name="app")
    collect(daemon)
    assert sandbox.resume().sh("cat mark; echo $A") == "one1\n"
    with pytest.raises(ApiError, match="image_not_found"):
        api.create(image="app")
    assert_clean(daemon)


@pytest.mark.local_backends
def test_pruning_frees_the_cache_and_spares_the_images(daemon, new_project):
    api = new_project()
    dockerfile = "FROM default\nRUN echo one > one\nRUN echo two > two"
    build(api, dockerfile)
    daemon.cli_for(api)("image", "prune")
    collect(daemon)
    sandbox = api.create(image="built", persistent=False)
    assert sandbox.sh("cat one two") == "one\ntwo\n"
    sandbox.delete()
    assert build(api, dockerfile).cached == []
    daemon.cli_for(api)("image", "rm", "--private", "built")
    daemon.cli_for(api)("image", "prune")
    assert_nothing_is_kept(daemon, api)


@pytest.mark.local_backends
def test_an_entry_that_is_replaced_expires_in_a_day(daemon, new_project):
    api = new_project()
    for _ in range(2):
        build(api, "FROM default\nRUN true\nRUN date", noCache=True)
    lifetimes = sql(daemon, "SELECT lifetime / 86400000 FROM snapshots WHERE project_id = ?"
                            " ORDER BY created_at", api.project_id)
    assert lifetimes[0] == (1,) and lifetimes[2:] == [(14,), (14,)]


def test_a_name_hides_the_operators_for_its_project_alone_and_no_other_can_detect_it(new_project):
    owner, other = new_project(), new_project()

    def probe(snapshot):
        replies = [other.request("GET", "/v1/image", query={"name": "private"}),
                   other.request("DELETE", "/v1/image", query={"name": "private"}),
                   tag(other, "mine", image="private"), tag(other, "mine", snapshotId=snapshot),
                   other.request("POST", "/v3/sandboxes", {"image": "private"}),
                   other.request("GET", "/v1/images"), other.request("GET", "/v1/images/shared")]
        seen = [(one.status, one.message.replace(snapshot, "") or one.body) for one in replies]
        return seen, build(other, "FROM private").error

    before = probe("snap_" + "0" * 32)
    snapshot = snapshot_with(owner, "the owner's")
    for name in ("private", "default"):
        tag(owner, name, snapshotId=snapshot).ok()
    assert probe(snapshot) == before
    assert owner.create().sh("cat mark") == "the owner's"
    assert other.create().run("cat", "mark").exit_code != 0


def test_a_tenant_imports_with_only_a_url_and_a_token(daemon, new_project, tmp_path):
    api = new_project()
    cli = Cli({"FIRSTHAND_URL": daemon.url, "FIRSTHAND_TOKEN": api.token,
               "FIRSTHAND_DATA_DIR": str(tmp_path / "none")})
    layers = [busybox_layer(), tar(
        directory("app", 0o750, uid=1000), file("app/tool", b"x", mode=0o4711, uid=3, gid=4),
        hard_link("app/twin", "app/tool"), symlink("app/link", "tool"), file("bin/.wh.vi"),
        file("app/zeros", bytes(1 << 20) + b"end"), file("app/pipe", type=tarfile.FIFOTYPE))]
    config = image_config(layers, User="sandbox", WorkingDir="/app", Cmd=["touch", "/tmp/up"])
    image = cli.json("image", "import", "mine", layout_of(tmp_path / "layout", layers, config),
                     "--env", "A=1", "--disk-size", "100M")
    assert image["diskSize"] == 128 << 20
    assert files_of(api, image, "/app")["/zeros"][-1] == bytes(1 << 20) + b"end"
    assert api.create(image="mine").sh(
        "id -un; echo $A; ls /tmp; stat -c %h tool; readlink link; test -p pipe -a ! -e /bin/vi"
    ).split() == ["sandbox", "1", "up", "2", "tool"]
    assert "mine" in cli("image", "ls").stdout and "mine" not in daemon.cli("image", "ls").stdout
    assert "mine" not in daemon.cli_for(api)("image", "ls").stdout  # the socket answers there
    cli("image", "rm", "mine")
    assert "no image named default" in cli("image", "rm", "default", status=1).stderr
