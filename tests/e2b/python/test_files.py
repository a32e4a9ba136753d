import io
import os
from datetime import datetime, timedelta, timezone

import httpx
import pytest
from e2b import FileNotFoundException, FilesystemEventType, FileType, InvalidArgumentException

from support import IS_ASYNC, joined, sh, until

NOISE = os.urandom(1_500_000)


@pytest.mark.parametrize("options", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_bytes_come_back_as_they_were_written(box, options):
    for data in (NOISE, io.BytesIO(NOISE)):
        box.files.write("deep/noise", b"", **options)
        assert box.files.read("deep/noise") == ""
        written = box.files.write("deep/noise", data, **options)
        assert (written.name, written.path) == ("noise", "/home/user/deep/noise")
        assert box.files.read("~/deep/noise", "bytes", gzip="gzip" in options) == NOISE
    assert joined(box.files.read("deep/noise", "stream")) == NOISE


def test_several_files_are_written_at_once_with_their_owner_and_metadata(box):
    paths = ["/tmp/many/a b.txt", "/tmp/many/sub/é&?.txt"]
    written = box.files.write_files([{"path": path, "data": path} for path in paths], user="root",
                                    metadata={"Kind": "note"})
    assert [one.path for one in written] == [box.files.read(path) for path in paths] == paths
    info = box.files.get_info(paths[1])
    assert (info.owner, info.group, info.mode, info.permissions, info.size, info.metadata) == (
        "root", "root", 0o644, "-rw-r--r--", len(paths[1].encode()), {"kind": "note"})
    assert abs(info.modified_time - datetime.now(timezone.utc)) < timedelta(minutes=10)


def test_directories_are_made_listed_moved_and_removed(box):
    assert box.files.make_dir("tree/b/c") and not box.files.make_dir("tree/b")
    sh(box, "touch tree/a; ln -s b tree/link")
    assert [(one.name, one.type, one.owner) for one in box.files.list("tree")] == [
        ("a", FileType.FILE, "user"), ("b", FileType.DIR, "user"),
        ("link", FileType.SYMLINK, "user")]
    assert [one.path for one in box.files.list("tree", depth=2)] == [
        f"/home/user/tree/{name}" for name in ("a", "b", "b/c", "link")]
    link = box.files.get_info("tree/link")
    assert (link.symlink_target, link.symlink_target_type) == ("/home/user/tree/b", FileType.DIR)

    assert box.files.rename("tree/a", "tree/new/a").path == "/home/user/tree/new/a"
    assert box.files.exists("tree/new/a") and not box.files.exists("tree/a")
    for _ in range(2):
        box.files.remove("tree")
    assert not box.files.exists("tree")


def test_wrong_paths_raise_their_own_errors(box):
    for call in (box.files.read, box.files.get_info, box.files.list):
        with pytest.raises(FileNotFoundException):
            call("missing")
    with pytest.raises(FileNotFoundException):
        box.files.rename("missing", "other")
    with pytest.raises(InvalidArgumentException, match="is a directory"):
        box.files.read("/tmp")
    with pytest.raises(InvalidArgumentException):
        box.files.list("/etc/passwd")


def test_a_watch_reports_changes_beneath_its_directory(box):
    events = []
    listener = [events.append] if IS_ASYNC else []
    box.files.make_dir("watched/sub")
    watch = box.files.watch_dir("watched", *listener, recursive=True, include_entry=True)

    def arrived(name, kind):
        if not IS_ASYNC:
            events.extend(watch.get_new_events())
        return next((one for one in events if (one.name, one.type) == (name, kind)), None)

    box.files.write("watched/sub/a", "text")
    assert until(lambda: arrived("sub/a", FilesystemEventType.WRITE)).entry.name == "a"
    sh(box, "cd watched; chmod 600 sub/a; mv sub/a b; rm b")
    until(lambda: arrived("b", FilesystemEventType.REMOVE))
    for name, kind in [("sub/a", "CREATE"), ("sub/a", "CHMOD"), ("sub/a", "RENAME"),
                       ("b", "CREATE")]:
        assert arrived(name, FilesystemEventType[kind])
    watch.stop()
    with pytest.raises(FileNotFoundException):
        box.files.watch_dir("missing", *listener)


def test_a_signed_url_allows_one_operation_on_one_path_until_it_expires(box):
    upload = box.upload_url("signed file", use_signature_expiration=600)
    assert httpx.post(upload, files={"file": b"signed"}).json()[0]["name"] == "signed file"
    download = box.download_url("signed file")
    assert httpx.get(download).text == "signed"
    assert httpx.get(upload).status_code == 401
    assert httpx.get(download.replace("signed", "other")).status_code == 401
    assert httpx.get(box.download_url("signed file", use_signature_expiration=-60)).json() == {
        "code": 401, "message": "signature is already expired"}
