"""E2B's volumes on the wire: with no sandbox, and in the one that mounts them."""

import json
import os
import threading

import pytest

from harness import in_background, wait_until
from harness.console import is_inert
from harness.e2b import Rest, Volume, killed_afterwards
from harness.memory import MIB, memory_growing_less_than

# A call in a VM costs a boot, so tests/cluster has those.
pytestmark = pytest.mark.one_runtime


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture
def rest(project):
    return Rest(project)


def owner_and_mode(response):
    entry = response.ok().json()
    return entry["uid"], entry["gid"], entry["mode"]


def test_files_pass_between_calls_and_sandboxes(api):
    rest, earlier = Rest(api), api.get("/v2/sandboxes")
    volume = Volume(rest, "passed-around")
    assert volume.entries() == {}
    written = volume.write("a/b", b"from a call", force="true", gid=7, mode=0o664)
    assert (written.status, owner_and_mode(written)) == (201, (1000, 7, 0o664))
    assert len(api.get("/v2/sandboxes")["sandboxes"]) == len(earlier["sandboxes"])
    with killed_afterwards(rest, volumeMounts=volume.mounts()) as box:
        assert box.sh("cat /data/a/b; printf guest > /data/c") == "from a call"
        box.sh("touch /data/any", user="4321")
        assert volume.read("/c").body == b"guest"
        volume.write("/d", b"live").ok()
        assert box.sh("cat /data/d") == "live"
        second = rest.request("POST", "/v2/sandboxes",
                              {"templateID": "default", "volumeMounts": volume.mounts()})
        for refused in second, rest.request("DELETE", f"/volumes/{volume.id}"):
            assert refused.status == 409 and box.id in refused.json()["message"]
    assert list(volume.entries(depth=2)) == ["/a", "/a/b", "/any", "/c", "/d"]
    read = volume.read("/d")
    assert read.body == b"live" and is_inert(read)
    rest.request("DELETE", f"/volumes/{volume.id}").ok()


def test_calls_act_on_the_volume_alone_and_name_their_faults(rest):
    other, volume = Volume(rest, "other"), Volume(rest, "work")
    with killed_afterwards(rest, volumeMounts=other.mounts("/other") + volume.mounts()) as box:
        box.sh("printf outside > /tmp/file; cd /data; ln -s /tmp/file absolute; ln -s .. up;"
               "mkdir etc; mkfifo etc/passwd; printf inside > file")
        for path in "/absolute", "/up/tmp/file", "../tmp/file":
            assert volume.read(path).status == volume.write(path, b"x").status == 404
            assert volume.call("PATCH", "path", path, {"mode": 0}).status == 404
        assert volume.call("DELETE", "path", "/up/tmp/file").status == 404
        assert (box.sh("cat /tmp/file"), volume.read("/up/file").body) == ("outside", b"inside")
        assert other.entries() == {}
        entries = volume.entries(depth=9)
        assert {path: entry["type"] for path, entry in entries.items()} == {
            "/absolute": "symlink", "/etc": "directory", "/etc/passwd": "unknown", "/file": "file",
            "/up": "symlink"}
        assert entries["/up"]["target"] == ".."

        assert owner_and_mode(volume.call("POST", "dir", "/d", uid=5)) == (5, 1000, 0o755)
        assert owner_and_mode(volume.call("POST", "dir", "/d", force="true"))[0] == 5
        changed = volume.call("PATCH", "path", "/file", {"uid": 0, "mode": 0o600})
        assert owner_and_mode(changed) == owner_and_mode(volume.write("/file", b"")) == (
            0, 1000, 0o600)
        for status, cause, answer in [
            (409, "exists", volume.call("POST", "dir", "/d")),
            (409, "exists", volume.write("/file", b"x", force="false")),
            (404, "/x/y", volume.call("POST", "dir", "/x/y")),
            (404, "/x", volume.call("GET", "dir", "/x")),
            (400, "is a directory", volume.write("/d", b"x")),
            (400, "regular file", volume.read("/etc/passwd")),
            (400, "not a directory", volume.call("GET", "dir", "/file")),
            (400, "cannot be removed", volume.call("DELETE", "path", "/d/..")),
            (400, "`path`", volume.read("")),
            (400, "`mode`", volume.write("/file", b"x", mode=0o10000)),
            (400, "`uid`", volume.call("PATCH", "path", "/file", {"uid": -1})),
        ]:
            assert answer.status == status and cause in answer.json()["message"], answer.body
        assert volume.call("DELETE", "path", "/etc").status == 204
        assert volume.call("GET", "path", "/etc").status == 404


def test_a_call_fails_once_the_volumes_path_leads_elsewhere(rest):
    volume = Volume(rest, "moved")
    with killed_afterwards(rest, volumeMounts=volume.mounts("/srv/a/data")) as box:
        box.sh("mv /srv/a /srv/b; mkdir /srv/a; ln -s / /srv/a/data", user="root")
        for answer in volume.read("/etc/passwd"), volume.write("/file", b"x"):
            assert answer.status == 400 and b"no longer where it was mounted" in answer.body


def test_a_writer_waits_for_another_and_a_reader_does_not(daemon, project, rest):
    volume, may_end = Volume(rest, "work"), threading.Event()
    volume.write("/file", b"saved").ok()

    def slowly():
        yield from [bytes(MIB)] * 48
        may_end.wait(60)

    with memory_growing_less_than(24 * MIB, daemon.pid):
        first = in_background(volume.write, "/file", slowly())
        wait_until(lambda: project.get("/v1/drives/work")["drive"].get("currentSandboxName"))
        second = in_background(volume.write, "/second", b"")
        assert volume.read("/file").body == b"saved"
        assert not second.done()
        may_end.set()
        assert (first.result().status, second.result().status) == (201, 201)
        assert volume.read("/file").body == bytes(48 * MIB)


def test_an_upload_that_is_cut_off_lets_go_of_the_volume(project, rest):
    volume = Volume(rest, "work")

    def cut_off():
        yield b"part"
        wait_until(lambda: project.get("/v2/sandboxes")["sandboxes"])
        raise InterruptedError

    with pytest.raises(InterruptedError):
        volume.write("/file", cut_off())
    assert volume.write("/file", b"whole").json()["size"] == 5
    wait_until(lambda: not project.get("/v2/sandboxes")["sandboxes"])


def test_a_write_that_cannot_be_saved_is_refused(daemon):
    volume = Volume(Rest(daemon.new_project(None, "--stored", "1M")), "work")
    answer = volume.write("/file", os.urandom(4 * MIB))
    assert answer.status == 429 and "stored" in answer.json()["message"]


def test_a_volume_is_only_for_its_project_and_its_token(daemon, project, rest, new_project):
    stranger = Rest(new_project())
    volume, theirs = Volume(rest, "work"), Volume(stranger, "work")
    path, unknown = f"/volumes/{volume.id}", "drv_" + "0" * 32
    assert json.loads(rest.request("GET", "/volumes").body) == [
        {"volumeID": volume.id, "name": "work"}]
    assert rest.request("POST", "/volumes", {"name": "work"}).status == 409
    assert rest.request("GET", path).json()["token"] == volume.token
    key = daemon.cli.json("token", "create", project.project_name, "--read-only")["token"]
    assert Rest(project, key).request("GET", path).json()["token"] == ""
    for method in "GET", "DELETE":
        answer = stranger.request(method, path)
        assert (answer.status, answer.body.replace(volume.id.encode(), unknown.encode())) == (
            404, stranger.request(method, f"/volumes/{unknown}").body)
    answers = set()
    for theirs.id, theirs.token in [(volume.id, theirs.token), (unknown, theirs.token),
                                    (volume.id, rest.key)]:
        answer = theirs.read("/file")
        answers.add((answer.status, answer.body))
    assert [status for status, _ in answers] == [401]
    assert rest.request("DELETE", path).status == 204
    Volume(rest, "work")
    assert volume.call("GET", "dir", "/").status == 404
