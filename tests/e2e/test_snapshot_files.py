"""Files out of a snapshot, the changes between two, and an archive into one."""

import io
import os
import tarfile

import pytest

from harness import Daemon, available_runtimes, in_background, tar_gz, wait_until
from harness.clean_runs import copy_of, request_run
from harness.console import is_inert

HOME = "/home/sandbox"

BEFORE = """
mkdir -p work/gone work/kept; cd work
echo 1 | tee same edited disguised mode owner becomes-directory gone/file kept/file
ln -s same link; ln -s /etc outside
head -c 300000 /dev/urandom > large
"""

AFTER = """
cd work
echo 22 > edited; chmod 755 mode; chown 5 owner; ln -sfn edited link; touch same; rm -r gone
echo 2 > /tmp/2; touch -r disguised /tmp/2; cp -p /tmp/2 disguised; rm /tmp/2
rm becomes-directory; mkdir becomes-directory; echo 1 > becomes-directory/file
echo 1 > "$(printf 'new\\n\\033[2J')"
mkdir -p /deep/$(printf 'd/%.0s' $(seq 257))
"""

CHANGES = [
    ("modified", "becomes-directory"), ("added", "becomes-directory/file"),
    ("modified", "disguised"), ("modified", "edited"), ("deleted", "gone"),
    ("deleted", "gone/file"), ("modified", "link"), ("modified", "mode"),
    ("added", "new\n\x1b[2J"), ("modified", "owner"),
]


@pytest.fixture(scope="module")
def history(shared_daemon):
    sandbox = shared_daemon.api.create()
    sandbox.sh(BEFORE)
    large = sandbox.read("work/large")
    before = sandbox.snapshot(keep_running=True)["id"]
    sandbox.sh(AFTER, sudo=True)
    after = sandbox.snapshot(keep_running=True)["id"]
    sandbox.delete()
    return before, after, large


def readers_of(daemon):
    return list((daemon.data_dir / "disks").glob("read_*"))


def test_cp_gives_a_file_or_an_archive_and_leaves_no_reader(cli, daemon, history, tmp_path):
    before, _, large = history
    cli("snapshot", "cp", f"{before}:{HOME}/work/large", tmp_path)
    assert (tmp_path / "large").read_bytes() == large

    cli("snapshot", "cp", "--tar", f"{before}:{HOME}/work/", tmp_path)
    with tarfile.open(tmp_path / "work.tar") as archive:
        assert archive.extractfile("work/large").read() == large
        assert archive.getmember("work/kept/file").uid == 1000
        assert [(entry.name, entry.linkname) for entry in archive if "outside" in entry.name] == [
            ("work/outside", "/etc")]
    wait_until(lambda: not readers_of(daemon), "the readers to go")


@pytest.mark.one_runtime
@pytest.mark.parametrize("words, complaint", [
    ([f"{HOME}/work"], "Add --tar"),
    ([f"{HOME}/work/outside/passwd"], "outside is a symbolic link"),
    ([f"{HOME}/work/link"], "link is a symbolic link"),
    (["/absent"], "No such file"),
    (["/../disk1"], 'other than "." and ".."'),
    (["/deep", "--tar"], "over 256 directories deep"),
])
def test_a_cp_that_fails_says_why_and_writes_nothing(cli, history, tmp_path, words, complaint):
    done = cli("snapshot", "cp", f"{history[1]}:{words[0]}", tmp_path / "out", *words[1:], status=1)
    assert complaint in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_diff_lists_every_kind_of_change_even_under_old_times(cli, history):
    assert cli.json("snapshot", "diff", f"{history[1]}:{HOME}") == {
        "changes": [{"change": kind, "path": f"{HOME}/work/{name}"} for kind, name in CHANGES],
        "guestReported": ["changes"]}


@pytest.mark.one_runtime
def test_diff_compares_with_a_parent_an_image_or_any_snapshot(cli, history):
    before, after, _ = history

    def diff(*words):
        return cli("snapshot", "diff", *words).stdout.splitlines()

    assert diff(before, before) == []
    assert f"A {HOME}/work/same" in diff(before)
    assert diff("image", f"{after}:{HOME}/work/same") == [f"A {HOME}/work/same"]
    assert diff(after, f"{before}:{HOME}/work/gone/file") == [f"A {HOME}/work/gone/file"]
    quick = diff("--quick", f"{after}:{HOME}")
    assert len(quick) == len(CHANGES) and "\x1b" not in "".join(quick)
    assert "neither disk has /no/such" in cli(
        "snapshot", "diff", f"{after}:/no/such", status=1).stderr


@pytest.mark.one_runtime
def test_readers_past_a_projects_allowance_take_turns(api, history):
    path = f"/v2/sandboxes/snapshots/{history[1]}/file"
    calls = [in_background(api.request, "GET", path, query={"path": f"{HOME}/work/edited"})
             for _ in range(12)]
    assert [call.result().ok().body for call in calls] == [b"22\n"] * 12
    assert is_inert(calls[0].result())


def test_import_makes_a_snapshot_of_the_project_and_leaves_no_sandbox(cli, api, tmp_path):
    content = os.urandom(400_000)
    (tmp_path / "files.tgz").write_bytes(tar_gz({"app/data": content}))
    sandboxes = api.sandboxes()
    first = cli.json("snapshot", "import", tmp_path / "files.tgz", "--expires", "0")
    assert api.project_id in first["storageUrl"] and "expiresAt" not in first

    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("more"))
    second = cli.json("snapshot", "import", "-", "--snapshot", first["id"], "-C", "/opt/x",
                      "--sudo", input=plain.getvalue().decode())
    assert (second["parentId"], api.sandboxes()) == (first["id"], sandboxes)
    restored = api.restore(second["id"])
    assert restored.read("app/data") == content
    assert restored.sh("stat -c %U app/data /opt/x/more").split() == ["sandbox", "root"]


@pytest.mark.one_runtime
@pytest.mark.parametrize("data, query, complaint", [
    (b"no archive", {}, "not a tar file"),
    (tar_gz({"file": os.urandom(100_000)})[:50_000], {}, "cut short"),
    (tar_gz({"file": ""}), {"directory": "/etc"}, "Permission denied"),
    (tar_gz({"file": ""}), {"expiration": "soon"}, "`expiration`"),
], ids=["not-tar", "cut", "forbidden", "expiration"])
def test_an_import_that_fails_leaves_nothing(api, data, query, complaint):
    before = api.sandboxes(), api.snapshots()
    answer = api.request("POST", "/v2/sandboxes/snapshots/import", data=data, query=query)
    assert answer.status == 400 and complaint in answer.message
    wait_until(lambda: api.sandboxes() == before[0], "its sandbox to go")
    assert api.snapshots() == before[1]


@pytest.mark.runtime("container")
def test_the_hosts_kernel_never_reads_a_disk_that_a_guest_kernel_wrote(runtime):
    if "vm" not in available_runtimes():
        pytest.skip("it needs both runtimes")
    with Daemon("vm") as daemon:
        api = daemon.api
        written = api.create().snapshot()
        daemon.stop()
        daemon.runtime = runtime
        daemon.start()
        own = api.create().snapshot()
        path = "/v2/sandboxes/snapshots"
        answers = [
            *(api.request("GET", f"{path}/{written['id']}/{route}", query={"path": "/etc/passwd"})
              for route in ("file", "archive", "diff")),
            api.request("GET", f"{path}/{own['id']}/diff", query={"from": written["id"]}),
            request_run(api, "true", copyFrom=[copy_of(written, "/etc")]),
        ]
        assert {(answer.status, answer.code) for answer in answers} == {(400, "writer_mismatch")}
