"""`firsthand image`: what is imported is what a guest sees, and bad input changes nothing."""

import gzip
import json
import os
import re
import shutil
import struct
import subprocess
import tarfile
import uuid
from pathlib import Path

import pytest

from harness.container_image import (
    ARCHITECTURE, Layout, busybox_layer, digest, directory, file, hard_link, image_config,
    layout_of, symlink, tar,
)

one_runtime = pytest.mark.one_runtime

# cap_net_bind_service=ep
CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)


class Images:
    """Imports under one name that no other test has."""

    def __init__(self, cli, api):
        self.cli, self.api = cli, api
        self.name = f"test/{uuid.uuid4().hex}:1"

    def add(self, source, *flags, **options):
        return self.cli.json("image", "import", self.name, source, "--disk-size", "4G", *flags,
                             **options)

    def listed(self):
        return [image for image in self.cli.json("image", "ls") if image["name"] == self.name]

    def start(self, **fields):
        return self.api.create(image=self.name, persistent=False, **fields)

    def refusal(self, source, *flags, status=1):
        before = self.listed()
        done = self.cli("image", "import", self.name, source, *flags, status=status)
        assert self.listed() == before
        return done.stderr


@pytest.fixture
def images(cli, api):
    made = Images(cli, api)
    yield made
    cli("image", "rm", made.name, status=None)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / uuid.uuid4().hex
        path.write_bytes(content)
        return path

    return save


def getfattr_layer():
    """This machine's getfattr, with its libraries. BusyBox has none, or one with fewer flags."""
    program = shutil.which("getfattr")
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
    sources = {"/opt/getfattr": program, **{path: path for path in libraries}}
    return tar(*(file(path, Path(source).read_bytes(), mode=0o755)
                 for path, source in sources.items()))


def listing(sandbox, top):
    script = f"cd {top}; find . -mindepth 1 | sort | xargs stat -c '%n %A %u:%g'"
    return sandbox.sh(script, sudo=True).splitlines()


def marked(mark):
    return [busybox_layer(), tar(file("mark", mark))]


def test_layers_merge_into_the_expected_tree(images, tmp_path):
    first = tar(
        directory("t"), directory("t/owned", 0o750, uid=1234, gid=1235, xattrs={"user.old": b"1"}),
        file("t/owned/locked", b"secret", mode=0), file("t/again", b"first"),
        file("t/opaque/old"), file("t/opaque/sub/old"), file("t/gone/deep/file"),
        file("t/replaced", b"old"), file("t/becomes-file/inside"), file("t/becomes-dir"),
        file("t/pair", b"shared"), hard_link("t/pair2", "t/pair"),
    )
    second = tar(
        file("t/.wh.again"), file("t/.wh.gone"), file("t/.wh.never-there"), file("t/.wh.pair"),
        file("t/setuid", mode=0o4755),
        file("t/capable", xattrs={"security.capability": CAPABILITY}),
        # A marker hides only lower layers, even when it follows the files of its own.
        file("t/opaque/sub/new"), file("t/opaque/.wh..wh..opq"), file("t/opaque/new"),
        file("t/becomes-file"), directory("t/becomes-dir"),
        file("t/same-layer"), file("t/.wh.same-layer"),
    )
    third = tar(
        file("t/again", b"third", xattrs={"user.note": b"\0\xff"}),
        directory("t/owned", 0o710, uid=1234, gid=1235),
        file("t/source", b"new"), hard_link("t/replaced", "t/source"),
        file("t/fifo", type=tarfile.FIFOTYPE), symlink("t/dangling", "/nowhere"),
        file("t/device", type=tarfile.CHRTYPE, devmajor=300, devminor=70000, mode=0o600),
    )
    images.add(layout_of(tmp_path, [busybox_layer(), getfattr_layer(), first, second, third]))
    sandbox = images.start()

    assert listing(sandbox, "/t") == [
        "./again -rw-r--r-- 0:0",
        "./becomes-dir drwxr-xr-x 0:0",
        "./becomes-file -rw-r--r-- 0:0",
        "./capable -rw-r--r-- 0:0",
        "./dangling lrwxrwxrwx 0:0",
        "./device crw------- 0:0",
        "./fifo prw-r--r-- 0:0",
        "./opaque drwxr-xr-x 0:0",
        "./opaque/new -rw-r--r-- 0:0",
        "./opaque/sub drwxr-xr-x 0:0",
        "./opaque/sub/new -rw-r--r-- 0:0",
        "./owned drwx--x--- 1234:1235",
        "./owned/locked ---------- 0:0",
        "./pair2 -rw-r--r-- 0:0",
        "./replaced -rw-r--r-- 0:0",
        "./same-layer -rw-r--r-- 0:0",
        "./setuid -rwsr-xr-x 0:0",
        "./source -rw-r--r-- 0:0",
    ]
    assert sandbox.sh("cd /t; cat again replaced pair2 owned/locked") == "thirdnewsharedsecret"
    assert sandbox.sh("cd /t; stat -c %h source replaced pair2").split() == ["2", "2", "1"]
    assert sandbox.sh("stat -c %t:%T /t/device") == f"{300:x}:{70000:x}\n"
    assert sandbox.sh("cd /t; /opt/getfattr -hd -m - -e hex *").split("\n\n")[:-1] == [
        "# file: again\nuser.note=0x00ff",
        f"# file: capable\nsecurity.capability=0x{CAPABILITY.hex()}",
    ]


@one_runtime
def test_names_and_times_are_kept_exactly(images, tmp_path):
    names = ["\u00e9", "e\u0301", "\udcff", "two\nlines", "n" * 255, "..."]
    layer = tar(
        *(file(f"odd/{name}", str(i).encode()) for i, name in enumerate(names)),
        file("past", mtime=-86400), file("future", mtime=2**33 + 0.25),
        symlink("long", "x/" * 2000),
    )
    images.add(layout_of(tmp_path, [busybox_layer(), layer]))
    sandbox = images.start()

    found = sandbox.sh("cd /odd; find . -type f -print0 | xxd -p")
    assert set(bytes.fromhex(found).split(b"\0")[:-1]) == {os.fsencode(f"./{n}") for n in names}
    assert sandbox.sh("stat -c %Y /past /future").split() == ["-86400", str(2**33)]
    assert ".250000000" in sandbox.sh("stat -c %y /future")
    assert sandbox.sh("readlink /long") == "x/" * 2000 + "\n"


@one_runtime
def test_a_directory_is_imported_without_following_its_links(images, tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    (root / "t").mkdir(parents=True)
    subprocess.run(["tar", "-xC", root, "--no-same-owner"], input=busybox_layer(), check=True)
    outside.write_text("the host's")
    (root / "t/link").symlink_to(outside)
    (root / "t/one").write_text("both")
    os.link(root / "t/one", root / "t/two")
    (root / "t/.wh.plain").touch()
    (tmp_path / "by-link").symlink_to(root)
    images.add(tmp_path / "by-link")
    sandbox = images.start()

    assert sandbox.sh("ls -A /t").split() == [".wh.plain", "link", "one", "two"]
    assert sandbox.sh("readlink /t/link; test ! -e /t/link") == f"{outside}\n"
    assert sandbox.sh("cat /t/two; stat -c ' %h' /t/one") == "both 2\n"


@one_runtime
def test_links_and_whiteouts_stay_inside_the_image(images, tmp_path):
    beside = tmp_path / "beside"
    beside.mkdir()
    (beside / "canary").write_text("alive")
    first = tar(
        symlink("absolute", str(beside)), symlink("up", "../../../../.."),
        symlink("chain", f"up/up{beside}"), file("absolute/canary", b"inside"), file("chain/other"),
        symlink("last", str(beside / "canary")), file("last", b"replaced"),
    )
    second = tar(file("chain/.wh.other"), file(f"{beside}/rooted"), file("up/top"))
    images.add(layout_of(tmp_path / "layout", [busybox_layer(), first, second]))
    sandbox = images.start()

    assert sandbox.sh(f"ls {beside}; ls /top").split() == ["canary", "rooted", "/top"]
    assert sandbox.sh(f"cat {beside}/canary /last") == "insidereplaced"
    images.add(layout_of(tmp_path / "hiding", [first, tar(file("absolute/.wh..wh..opq"))]))
    assert [(path.name, path.read_text()) for path in beside.iterdir()] == [("canary", "alive")]


@one_runtime
@pytest.mark.parametrize("entries, cause", [
    ([file("../canary")], 'must not contain ".."'),
    ([file("a/../../canary")], 'must not contain ".."'),
    ([hard_link("link", "../canary")], "no file of the image"),
    ([hard_link("link", "/etc/passwd")], "no file of the image"),
    ([directory("d"), hard_link("d/link", "d")], "no file of the image"),
    ([symlink("a", "b"), symlink("b", "a"), file("a/x")], "too many symbolic links"),
    ([file("a"), file("a/b")], "not a directory"),
    ([symlink(".", "/tmp")], "the root must be a directory"),
    ([file("d/.wh...")], "names no file"),
    ([file("n" * 256)], "longer than 255 bytes"),
    ([file("d/" * 1100 + "f")], "1024 levels"),
    ([file("f", uid=2**32)], "out of range"),
    ([file("f", xattrs={"user.big": b"x" * 5000})], "do not fit"),
    ([file("\x1b[2J/../f")], "\\x1b[2J"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_an_unsound_entry_is_refused(images, tmp_path, entries, cause):
    (tmp_path / "canary").write_text("alive")
    assert cause in images.refusal(layout_of(tmp_path / "layout", [tar(*entries)]))
    assert (tmp_path / "canary").read_text() == "alive"


@one_runtime
def test_a_broken_archive_leaves_the_old_image(images, saved, tmp_path):
    whole = tar(file("a", b"a" * 512), file("b", b"b" * 5000))
    stored = gzip.compress(whole, compresslevel=0)
    images.add(saved(whole))
    for content, cause in [
        (whole[:1024], "no end marker"),
        (whole[:1100], "cut short"),
        (whole[:3000], "cut short"),
        (stored[:-4], "cut short"),
        (stored.replace(b"bbbb", b"bbbc", 1), "checksum is wrong"),
        (whole[:1024] + b"garbage!" * 64 + whole[1536:], "damaged"),
        (b"just some text\n" * 100, "no tar"),
        (b"", "cut short"),
        (tar(), "holds no files"),
    ]:
        assert cause in images.refusal(saved(content))
    assert "No such file" in images.refusal(tmp_path / "absent")


@one_runtime
def test_a_fractional_disk_size_is_rounded_up(images, saved):
    assert images.add(saved(tar(file("a"))), "--disk-size", "0.1G")["diskSize"] == 103 * 2**20


@one_runtime
def test_a_wrong_call_names_its_mistake(images, saved):
    archive = saved(tar(file("a")))
    assert "16M to 4T" in images.refusal(archive, "--disk-size", "1M", status=2)
    assert "NAME=VALUE" in images.refusal(archive, "--env", "BARE", status=2)
    assert "absolute" in images.refusal(archive, "--workdir", "app", status=2)
    assert 'has no "ghost"' in images.refusal(archive, "--user", "ghost")
    assert "no tags" in images.refusal(archive, "--tag", "latest")
    assert "name" in images.cli("image", "import", "a b", archive, status=2).stderr
    assert images.name in images.cli("image", "rm", images.name, status=1).stderr


def forgeries(top, real, forged):
    """Layouts that claim something of the real image's and hold other bytes, with the cause."""
    yield layout_of(top / "diff-id", forged, image_config(real)), "its DiffID is declared"
    for part in "layer", "config", "manifest":
        layout = Layout(top / part)
        descriptor = layout.manifest(real)
        manifest = json.loads(layout.blob_path(descriptor).read_text())
        blobs = {"layer": manifest["layers"][-1], "config": manifest["config"]}
        path = layout.blob_path(blobs.get(part, descriptor))
        # Still well-formed: only a space, or gzip's time, changes.
        content = path.read_bytes()
        path.write_bytes(content[:4] + b"1" + content[5:] if part == "layer"
                         else content.replace(b" ", b"\t", 1))
        yield layout.publish(descriptor), "its digest is declared"


@one_runtime
def test_digests_are_computed_before_and_after_the_real_image_is_known(images, tmp_path):
    real = marked(b"real")
    forged = list(forgeries(tmp_path, real, marked(b"fake")))
    for _ in "unknown", "known":
        for path, cause in forged:
            assert cause in images.refusal(path)
        images.add(layout_of(tmp_path / uuid.uuid4().hex, real))
        assert images.start().read("/mark") == b"real"


@one_runtime
def test_a_layout_cannot_name_files_outside_itself(images, tmp_path):
    layout = Layout(tmp_path / "layout")
    descriptor = layout.manifest([tar(file("a"))])
    layout.blob_path(descriptor).rename(tmp_path / "outside")
    layout.blob_path(descriptor).symlink_to(tmp_path / "outside")
    assert "outside the image's directory" in images.refusal(layout.publish(descriptor, "link"))
    layout.publish({**descriptor, "digest": "sha256:../../../outside"}, "path")
    assert "not sha256" in images.refusal(layout.path, "--tag", "path")


def docker_archive(layers, config):
    """As Docker wrote them before version 25, when a repeated layer was a link to its first."""
    config_text = json.dumps(config).encode()
    config_name = digest(config_text).removeprefix("sha256:") + ".json"
    paths = [f"{i}/layer.tar" for i in range(len(layers))]
    manifest = [{"Config": config_name, "RepoTags": ["app:1"], "Layers": paths}]
    return tar(
        *(symlink(path, f"../{paths[layers.index(layer)]}") if layers.index(layer) < i
          else file(path, layer) for i, (path, layer) in enumerate(zip(paths, layers))),
        file(config_name, config_text), file("manifest.json", json.dumps(manifest).encode()),
    )


@one_runtime
def test_a_saved_docker_image_is_checked_and_read_from_a_pipe(images, saved):
    layers = [*marked(b"saved"), tar(file("mark", b"between")), tar(file("mark", b"saved"))]
    config = image_config(layers, User="sandbox")
    assert "DiffID" in images.refusal(saved(docker_archive([*layers[:3], tar()], config)))
    archive = docker_archive(layers, config)
    assert "its digest" in images.refusal(saved(archive.replace(b'"User"', b'"Usex"')))
    with subprocess.Popen(["gzip", "-1c", saved(archive)], stdout=subprocess.PIPE) as pipe:
        assert images.add("-", stdin=pipe.stdout)["config"] == {"user": "sandbox"}
    assert images.start().read("/mark") == b"saved"


@one_runtime
@pytest.mark.parametrize("transport, flags", [
    ("docker-archive", []), ("oci-archive", ["--dest-compress-format=zstd"]),
])
def test_what_skopeo_writes_is_read(images, tmp_path, transport, flags):
    layout = layout_of(tmp_path / "layout", marked(transport.encode()))
    subprocess.run(["skopeo", "--insecure-policy", "copy", "--quiet", *flags, f"oci:{layout}",
                    f"{transport}:{tmp_path}/copy.tar"], check=True)
    images.add(tmp_path / "copy.tar")
    assert images.start().read("/mark") == transport.encode()


@one_runtime
def test_the_image_for_this_machine_and_tag_is_chosen(images, tmp_path):
    layout = Layout(tmp_path)
    layers = [tar(file("a"))]

    def variant(label, architecture=ARCHITECTURE, **platform):
        config = {**image_config(layers, Env=[f"WHICH={label}"]), "architecture": architecture}
        platform = {"os": "linux", "architecture": architecture, **platform}
        return {**layout.manifest(layers, config), "platform": platform}

    variants = [variant("other", "s390x"), variant("newer", variant="v3"), variant("ours")]
    layout.publish(layout.document("index", manifests=variants), "multi")
    layout.publish(variant("single"), "single")
    layout.publish({**variants[0], "platform": None}, "foreign")

    assert "--tag (it has: multi, single, foreign)" in images.refusal(tmp_path)
    assert "no image with that tag" in images.refusal(tmp_path, "--tag", "absent")
    assert "it is for linux/s390x" in images.refusal(tmp_path, "--tag", "foreign")
    assert images.add(tmp_path, "--tag", "multi")["config"]["env"] == {"WHICH": "ours"}
    assert images.add(tmp_path, "--tag", "single")["config"]["env"] == {"WHICH": "single"}


@one_runtime
def test_commands_start_with_the_images_settings_unless_overridden(images, tmp_path):
    layers = [busybox_layer()]
    config = image_config(layers, Env=["A=1=2", "B=image"], User="sandbox", WorkingDir="/srv/app")
    layout = layout_of(tmp_path, layers, config)
    report = 'touch writable; echo "$A $B $(id -u):$(id -g) $PWD"'

    images.add(layout)
    assert images.start().sh(report) == "1=2 image 1000:1000 /srv/app\n"
    images.add(layout, "--env", "B=flag", "--user", "1234:nogroup", "--workdir", "/other")
    assert images.start().sh(report) == "1=2 flag 1234:65534 /other\n"


@one_runtime
def test_an_image_brings_its_start_command_unless_the_request_has_one(images, tmp_path):
    layers = [busybox_layer()]
    layout = layout_of(tmp_path, layers, image_config(layers))
    images.add(layout, "--start", "echo image >/tmp/by", "--ready", "test -s /tmp/by")
    assert images.start().sh("cat /tmp/by") == "image\n"
    own = images.start(start="echo own >/tmp/own", ready="test -s /tmp/own")
    assert own.sh("ls /tmp") == "own\n"


@one_runtime
def test_replacing_or_removing_an_image_spares_what_uses_it(images, api, cli, tmp_path):
    old = images.add(layout_of(tmp_path / "old", marked(b"old")))
    running = images.start()
    snapshot = running.snapshot(keep_running=True)

    new = images.add(layout_of(tmp_path / "new", marked(b"new")))
    assert [image["id"] for image in images.listed()] == [new["id"]] != [old["id"]]
    assert new["id"] in cli("image", "ls").stdout
    later = images.start()

    cli("image", "rm", images.name)
    cli("gc")
    assert images.listed() == []
    assert images.name in cli("create", "--image", images.name, status=1).stderr
    assert running.read("/mark") == b"old"
    assert later.read("/mark") == b"new"
    assert api.restore(snapshot["id"]).read("/mark") == b"old"


@one_runtime
def test_the_route_takes_only_a_whole_upload_from_the_operator(images, daemon, api):
    size = 16 << 20
    disk = b"FHSPARSE" + struct.pack("<IQ", 1, size) + struct.pack("<QI", 0, 1) + b"x"
    end = struct.pack("<QI", size, 0)

    def put(client, body):
        return client.request("PUT", "/operator/images", data=body, query={"name": images.name})

    for body, cause in [
        (b"{}\n" + disk, "cut short"),
        (b"{\n" + disk + end, "not JSON"),
        (b'{"user": 1}\n' + disk + end, "user"),
        (b" " * 300_000, "longer than"),
    ]:
        response = put(daemon.operator, body)
        assert (response.status, cause in response.message) == (400, True), response.body
    assert put(api, b"{}\n" + disk + end).status in (403, 404)
    assert images.listed() == []
    assert put(daemon.operator, b"{}\n" + disk + end).json()["image"]["diskSize"] == size


@one_runtime
def test_the_default_image_has_what_sdk_code_expects(api, debian):
    sandbox = api.create(image=debian, persistent=False)
    assert sandbox.session["cwd"] == "/vercel/sandbox"
    assert sandbox.sh("touch mine; echo $(id -un) $HOME $LANG") == "sandbox /vercel C.UTF-8\n"
    as_root = sandbox.run("sudo", "-n", "id", "-u")
    assert (as_root.stdout, as_root.stderr) == ("0\n", "")
    sandbox.sh("for tool in node npm python pip git gcc getfattr curl; do command -v $tool; done")
