"""envd's files, signed URLs and watches, on the wire."""

import gzip
import json
import time

import pytest

from harness.e2b import Rest, frame, signature
from harness.memory import MIB, memory_growing_less_than

pytestmark = pytest.mark.one_runtime

FORM = {"Content-Type": 'multipart/form-data; boundary="cut here"'}


def part(filename, content, name="file"):
    head = f'--cut here\r\nContent-Disposition: form-data; name="{name}"; filename="{filename}"'
    return head.encode() + b"\r\n\r\n" + content + b"\r\n"


def form(*parts):
    return b"".join(parts) + b"--cut here--\r\n"


def test_a_form_writes_each_file_however_its_bytes_are_split(box):
    tricky = b"\r\n--cut her\r\n--cut\0"
    body = b"preamble\r\n" + form(part("form/a %22b%22; é", tricky), part("x", b"no", "note"),
                                  part("/tmp/../tmp/empty", b""))
    answer = box.envd("POST", "/files", {**FORM, "X-Metadata-Kind": "text"},
                      data=(body[i:i + 1] for i in range(len(body))), query={"username": "root"})
    assert json.loads(answer.ok().body) == [
        {"name": 'a "b"; é', "path": '/root/form/a "b"; é', "type": "file",
         "metadata": {"kind": "text"}},
        {"name": "empty", "path": "/tmp/empty", "type": "file", "metadata": {"kind": "text"}}]
    assert box.read('~/form/a "b"; é', username="root").body == tricky
    assert box.rpc("Stat", path="/tmp/empty").json()["entry"]["metadata"] == {"kind": "text"}
    box.write("/tmp/empty", b"again").ok()
    entry = box.rpc("Stat", path="/tmp/empty").json()["entry"]
    assert (entry["owner"], entry["size"], "metadata" in entry) == ("sandbox", "5", False)


@pytest.mark.parametrize("headers, body, cause", [
    (FORM, part("cut", b"short"), "ends before its closing boundary"),
    (FORM, form(part("twice", b"1"), part("twice", b"2")), "same path"),
    (FORM, form(part("", b"")), "needs a `path`"),
    (FORM, form(), "no part named"),
    (FORM, form(part("/tmp", b"")), "is a directory"),
    (FORM, form(part("/etc/passwd/x", b"")), "is not a directory"),
    (FORM, b"--cut here\r\nX: y\r\n\r\n", "Content-Disposition"),
    (FORM, b'--cut here\r\nContent-Disposition: form-data; name="file\r\n\r\n', "well-formed"),
    (FORM, b"--cut here too\r\n\r\n", "text after a boundary"),
    (FORM, b"--cut here\r\n" + b"X" * 20_000, "longer than"),
    ({"Content-Type": "multipart/form-data"}, b"", "boundary"),
    ({"Content-Type": "text/plain"}, b"", "Content-Type"),
    ({**FORM, "Content-Encoding": "br"}, b"", "Content-Encoding"),
    ({**FORM, "X-Metadata-Big": "x" * 4096}, b"", "metadata"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_malformed_upload_gets_a_400_that_says_why(box, headers, body, cause):
    answer = box.envd("POST", "/files", headers, data=body)
    assert answer.status == answer.json()["code"] == 400 and cause in answer.json()["message"]


def test_gzip_is_inflated_and_a_body_that_is_none_leaves_the_file(box):
    packed, label = gzip.compress(b"text" * 1000), {"Content-Encoding": "gzip"}
    box.write("packed", packed, label).ok()
    assert "not gzip" in box.write("packed", b"plain", label).json()["message"]
    assert box.read("packed").body == b"text" * 1000
    assert "ends early" in box.write("packed", packed[:-9], label).json()["message"]


def test_uploads_and_downloads_stream_in_flat_memory(daemon, box):
    def body():
        yield part("large", b"")[:-2]
        yield from [b"\r\n--cut" * 8192] * 1024
        yield b"\r\n" + form()

    with memory_growing_less_than(16 * MIB, daemon.pid):
        box.envd("POST", "/files", FORM, data=body()).ok()
        assert len(box.read("large").body) == 7 * 8192 * 1024
    box.rpc("Remove", path="large").ok()


def test_each_failure_of_a_file_has_its_own_status(box):
    box.sh("mkdir -p /tmp/small; touch /tmp/small/file")
    assert [box.read(path).status for path in ("missing", "/tmp", "/dev/zero")] == [404, 400, 400]
    assert box.read("/etc/passwd", username="nobody-here").status == 401
    assert [box.rpc("MakeDir", path=path).json()["code"]
            for path in ("/tmp/small", "/tmp/small/file")] == ["already_exists", "invalid_argument"]
    assert box.rpc("ListDir", path="/tmp/small/file").json()["code"] == "invalid_argument"
    assert box.rpc("Move", source="missing", destination="b").json()["code"] == "not_found"
    assert box.rpc("Remove", path="missing/too").status == 200
    assert box.rpc("Remove", path="/tmp/..").json()["code"] == "invalid_argument"
    assert box.write("/dev/shm/full", iter([bytes(MIB)] * 300)).status == 507
    box.rpc("Remove", path="/dev/shm/full").ok()


def test_a_listing_is_depth_first_and_follows_only_the_link_that_it_names(box):
    box.sh(r"mkdir -p tree/b/c/d; touch tree/a tree/b/c/d/e $(printf 'tree/\377');"
           "ln -s b tree/link; ln -s tree top")
    entries = box.rpc("ListDir", path="top", depth=3).json()["entries"]
    assert [each["path"].removeprefix("/home/sandbox/top/") for each in entries] == [
        "a", "b", "b/c", "b/c/d", "link", "\ufffd"]
    link = entries[4]
    assert (link["type"], link["symlinkTarget"]) == ("FILE_TYPE_DIRECTORY", "/home/sandbox/tree/b")
    assert "/tmp" in [each["path"] for each in box.rpc("ListDir", path="/").json()["entries"]]
    box.sh("mkdir many; cd many; seq 3000 | xargs touch")
    assert len(box.rpc("ListDir", path="many").json()["entries"]) == 3000


def test_a_signed_url_opens_one_file_for_one_use_until_it_expires(box):
    def visit(method, token=box.token, signed=("signed", "read"), host=None, **query):
        query = {"path": "signed", **query}
        query.setdefault("signature", signature(token, *signed))
        headers = {"Content-Type": "application/octet-stream", **({"Host": host} if host else {})}
        return box.client.request(method, "/files", data=b"by URL", query=query, headers=headers)

    soon, past = int(time.time()) + 600, int(time.time()) - 5
    assert visit("POST", signed=("signed", "write")).status == 200
    for host in (None, f"49983-{box.id}.localhost"):
        answer = visit("GET", host=host, signed=("signed", "read", "", soon),
                       signature_expiration=soon)
        assert (answer.body, answer.headers["X-Content-Type-Options"]) == (b"by URL", "nosniff")
        late = visit("GET", host=host, signed=("signed", "read", "", past),
                     signature_expiration=past)
        assert late.json() == {"code": 401, "message": "signature is already expired"}
        for wrong in ({"method": "POST"}, {"path": "/etc/passwd"}, {"username": "root"},
                      {"token": "0" * 64}, {"signature_expiration": soon}, {"signature": None},
                      {"signature": "v1_*"}, {"signature_expiration": "soon"}):
            assert visit(**{"method": "GET", "host": host, **wrong}).json() == {
                "code": 401, "message": "invalid signature"}


def test_signatures_that_name_no_sandbox_are_limited_in_rate(new_daemon):
    box = Rest(new_daemon().api).create()
    query = {"path": "/etc/passwd", "signature": signature("wrong", "/etc/passwd", "read")}
    assert any(box.client.request("GET", "/files", query=query).status == 429 for _ in range(5000))
    query["signature"] = signature(box.token, "/etc/passwd", "read")
    assert box.client.request("GET", "/files", query=query,
                              headers={"Host": f"49983-{box.id}.localhost"}).status == 200


def changes(events):
    return [(event["type"].removeprefix("EVENT_TYPE_"), event["name"]) for event in events]


def test_a_watcher_has_every_change_that_came_before_its_poll(box):
    box.sh("mkdir -p watched/old")
    watcher = box.rpc("CreateWatcher", path="watched", recursive=True, includeEntry=True).json()

    def poll(script):
        box.sh(f"cd watched; {script}")
        return box.rpc("GetWatcherEvents", **watcher).json()["events"]

    written = poll("echo text >old/file")
    assert changes(written) == [("CREATE", "old/file"), ("WRITE", "old/file")]
    assert written[1]["entry"]["path"] == "/home/sandbox/watched/old/file"
    assert changes(poll("mv old new")) == [("RENAME", "old"), ("CREATE", "new")]
    assert changes(poll("chmod 600 new/file; rm new/file")) == [
        ("CHMOD", "new/file"), ("REMOVE", "new/file")]
    assert ("CREATE", "a/b/c") in changes(poll("mkdir -p a/b/c"))
    assert changes(poll("mv a ../away")) == [("RENAME", "a")] and poll("touch ../away/b/x") == []
    box.rpc("RemoveWatcher", **watcher).ok()
    assert box.rpc("GetWatcherEvents", **watcher).json()["code"] == "not_found"


def test_a_sandbox_has_a_limit_of_watchers_and_none_of_anothers(rest, box):
    other = rest.create()
    made = [other.rpc("CreateWatcher", path="/tmp").json() for _ in range(33)]
    assert "32 watchers" in made[-1]["message"]
    assert box.rpc("GetWatcherEvents", **made[0]).json()["code"] == "not_found"
    other.rpc("RemoveWatcher", **made[0]).ok()
    with other.stream("/filesystem.Filesystem/WatchDir", frame({"path": "/tmp"})) as frames:
        assert next(frames) == {"start": {}}
        other.sh("mkdir /tmp/seen")
        assert changes([next(frames)["filesystem"]]) == [("CREATE", "seen")]
