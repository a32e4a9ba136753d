"""Uploads, downloads and directories."""

import gzip
import hashlib
import io
import os
import subprocess
import tarfile
import uuid

import pytest

from harness import tar_gz, wait_until
from harness.memory import MIB, memory_growing_less_than


class Folder:
    """A directory of the test's own, in the module's sandbox."""

    def __init__(self, box):
        self.box, self.path = box, f"/home/sandbox/{uuid.uuid4().hex}"
        self.call("mkdir", path=self.path).ok()

    def call(self, route, **body):
        return self.box.client.request("POST", f"{self.box.session_path}/fs/{route}", body)

    def upload(self, archive):
        return self.box.client.request(
            "POST", f"{self.box.session_path}/fs/write", data=archive, headers={"x-cwd": self.path})

    def read(self, name):
        return self.call("read", path=name, cwd=self.path).ok().body

    def sh(self, script, **fields):
        return self.box.sh(script, cwd=self.path, **fields)


@pytest.fixture
def folder(shared_sandbox):
    return Folder(shared_sandbox)


def entry(name, **attributes):
    made = tarfile.TarInfo(name)
    for key, value in attributes.items():
        setattr(made, key, value)
    return made


def archive_of(*entries, format=tarfile.PAX_FORMAT):
    """A plain tar, whose files hold their own names."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=format) as archive:
        for item in entries:
            item.size = len(item.name.encode()) if item.isreg() else 0
            archive.addfile(item, io.BytesIO(item.name.encode()))
    return packed.getvalue()


def test_files_of_many_sizes_come_back_exactly(folder, runtime):
    sizes = [0, 20 << 10, 129 << 10, (33 if runtime == "container" else 3) * MIB]
    files = {str(size): os.urandom(size) for size in sizes}
    assert folder.upload(tar_gz(files)).ok().json() == {}
    assert all(folder.read(name) == content for name, content in files.items())
    assert folder.sh("md5sum 132096").split()[0] == hashlib.md5(files["132096"]).hexdigest()
    folder.upload(tar_gz({})).ok()


@pytest.mark.one_runtime
def test_a_large_file_streams_in_flat_memory(api, daemon):
    sandbox, block, count = api.create(persistent=False), os.urandom(MIB), 128
    blocks = (index.to_bytes(4, "big") + block[4:] for index in range(count))

    def archive():
        yield entry("large", size=count * MIB).tobuf()
        yield from blocks
        yield bytes(1024)

    with memory_growing_less_than(32 * MIB, daemon.pid):
        sandbox.upload(archive(), "/tmp")
        body = {"path": "/tmp/large"}
        with api.stream("POST", f"{sandbox.session_path}/fs/read", body) as response:
            assert response.headers["Content-Type"] == "application/octet-stream"
            assert sandbox.sh("echo meanwhile") == "meanwhile\n"
            for index in range(count):
                assert response.read(MIB) == index.to_bytes(4, "big") + block[4:]
            assert response.read() == b""


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_odd_and_long_names_round_trip(folder, format):
    names = ["雪 ☃.txt", "a\"b'\nc", "n" * 255, "/".join(["d" * 59] * 5) + "x", "-rf", "$(id)"]
    folder.upload(gzip.compress(archive_of(*map(entry, names), format=format))).ok()
    assert [folder.read(name).decode() for name in names] == names

    split = "p" * 120 + "/" + "q" * 90
    folder.upload(archive_of(entry(split), format=tarfile.USTAR_FORMAT)).ok()
    assert folder.read(split).decode() == split


def test_modes_are_kept_and_files_belong_to_the_default_user(folder):
    folder.upload(tar_gz({"new/dir/run.sh": "#!/bin/sh\necho ran\n"}, 0o755)).ok()
    folder.upload(tar_gz({"key": "old"}, 0o666)).ok()
    folder.upload(tar_gz({"key": "secret"}, 0o600)).ok()
    assert folder.sh("stat -c '%a %U' new new/dir new/dir/run.sh key; new/dir/run.sh; cat key") == (
        "755 sandbox\n755 sandbox\n755 sandbox\n600 sandbox\nran\nsecret")


def test_directories_links_and_old_times_are_unpacked(folder):
    folder.upload(archive_of(
        entry("locked", type=tarfile.DIRTYPE, mode=0o555),
        entry("locked/file", mtime=1_000_000_000),
        entry("hard", type=tarfile.LNKTYPE, linkname="locked/file"),
        entry("soft", type=tarfile.SYMTYPE, linkname="../dangling"),
    )).ok()
    assert folder.sh("stat -c %a locked; stat -c '%h %Y' hard; readlink soft; ls -A").split() == [
        "555", "2", "1000000000", "../dangling", "hard", "locked", "soft"]


def test_a_file_is_written_through_a_link_or_in_a_directory_of_roots(folder):
    folder.sh("mkdir roots; echo old >roots/file; chmod 666 roots/file; ln -s roots/file link",
              sudo=True)
    folder.upload(tar_gz({"link": "new"})).ok()
    assert folder.sh("readlink link; cat roots/file") == "roots/file\nnew"


def test_a_bad_archive_names_its_cause_and_changes_nothing(folder):
    folder.sh("echo old >kept; mkdir directory; chown -R sandbox .; mkdir roots; touch of-root",
              sudo=True)
    listing = "find . | sort; cat kept"
    before = folder.sh(listing)
    good = {"kept": "new", "made/deep/file": "new"}
    whole = tar_gz({**good, "last": os.urandom(MIB)})
    plain = gzip.decompress(tar_gz(good))
    for archive, words in [
        (whole[:len(whole) // 2], "cut short"),
        (whole[:-4], "cut short"),
        (whole[:-8] + bytes(8), "corrupt"),
        (plain[:1024], "cut short"),
        (b"", "cut short"),
        (b"just some text", "not a tar file"),
        (gzip.compress(b"x" * 2000), "checksum"),
        (tar_gz({**good, "n" * 256: ""}), "File name too long"),
        (tar_gz({**good, "d/" * 3000 + "f": ""}), "longer than 4095 bytes"),
        (tar_gz({**good, "directory": ""}), "Is a directory"),
        (tar_gz({**good, "roots/file": bytes(4 * MIB)}), "Permission denied"),
        (tar_gz({**good, "of-root": ""}), "Permission denied"),
        (archive_of(entry("kept"), entry("device", type=tarfile.CHRTYPE)), "not a file"),
    ]:
        refusal = folder.upload(archive)
        assert (refusal.status, refusal.code) == (400, "write_file_failed")
        assert words in refusal.message
    assert folder.sh(listing) == before


LINKED = [entry("first"), entry("real", type=tarfile.DIRTYPE, mode=0o755),
          entry("link", type=tarfile.SYMTYPE, linkname="real"), entry("link/file")]


def test_a_file_can_be_uploaded_by_way_of_a_link_in_the_same_archive(folder):
    folder.sh("echo old >first; mkdir other; ln -s other link")
    folder.upload(archive_of(*LINKED)).ok()
    assert folder.sh("cat first real/file; ls -A . other").split() == [
        "firstlink/file.:", "first", "link", "other", "real", "other:"]


def test_an_upload_that_fails_while_its_files_take_their_places_changes_nothing(folder):
    folder.sh("echo old and longer >first; echo old >shared; ln shared twin; ln -s first link")
    state = "ls -AilR .; cat first shared"
    before = folder.sh(state)
    refusal = folder.upload(archive_of(
        *LINKED, entry("shared"), entry("new"), entry("clash"), entry("clash/file")))
    assert refusal.status == 400 and "Is a directory" in refusal.message
    assert folder.sh(state) == before


def test_a_replaced_file_keeps_its_inode_unless_someone_else_could_tell(folder):
    folder.sh("for name in watched shared open; do echo old >$name; done; ln shared twin")
    reader = folder.box.start("sh", "-c", "exec 3<open; read -r _; cat <&3",
                              cwd=folder.path, attachStdin=True)
    wait_until(lambda: folder.sh("ls -l /proc/*/fd 2>/dev/null | grep -c /open || :") != "0\n")
    inode = folder.sh("stat -c %i watched")
    folder.upload(tar_gz({"watched": "new", "shared": "new", "open": "new"}, 0o755)).ok()
    assert folder.sh("stat -c %i watched") == inode
    assert folder.sh("cat watched shared open twin; stat -c %a watched; ls -A | wc -l") == (
        "newnewnewold\n755\n4\n")
    path = f"{folder.box.session_path}/cmd/{reader['id']}"
    folder.box.client.post(f"{path}/stdin", {"close": True})
    assert folder.box.client.request("GET", f"{path}/logs").lines()[0]["data"] == "old\n"


@pytest.mark.parametrize("flags", ["--format=gnu", "--format=pax --zstd", "--format=pax --xz",
                                   "--format=gnu --bzip2"])
def test_sparse_files_and_each_compression_arrive(folder, tmp_path, flags):
    subprocess.run(f"truncate -s 5M holes; echo middle >>holes; truncate -s 9M holes; mkfifo pipe;"
                   f"tar -cS {flags} -f archive holes pipe", shell=True, cwd=tmp_path, check=True)
    folder.upload((tmp_path / "archive").read_bytes()).ok()
    digest, _, blocks = folder.sh("test -p pipe; md5sum holes; stat -c %b holes").split()
    assert digest == hashlib.md5((tmp_path / "holes").read_bytes()).hexdigest() and int(blocks) < 99


@pytest.mark.one_runtime
def test_gzip_may_have_several_members_and_padding_and_each_member_is_checked(folder):
    plain = archive_of(entry("a"), entry("b"))
    first, second = gzip.compress(plain[:700]), gzip.compress(plain[700:])
    assert "corrupt" in folder.upload(first[:-8] + bytes(4) + first[-4:] + second).message
    folder.upload(first + second + bytes(999)).ok()
    assert folder.sh("cat a b") == "ab"


def test_an_upload_whose_client_leaves_is_undone(folder):
    client = folder.box.client
    with client.connect() as connection:
        connection.sendall(
            f"POST {folder.box.session_path}/fs/write HTTP/1.1\r\nHost: test\r\n"
            f"Authorization: Bearer {client.token}\r\nx-cwd: {folder.path}\r\n"
            f"Content-Length: {100 * MIB}\r\n\r\n".encode()
            + entry("new/file", size=99 * MIB).tobuf() + bytes(MIB))
        wait_until(lambda: folder.sh("ls") == "new\n", "the upload to begin")
    wait_until(lambda: folder.sh("ls -A") == "", "the upload to be undone")


def test_only_a_missing_file_is_a_404(folder):
    folder.sh("mkfifo pipe; touch file; chmod 600 file", sudo=True)
    for path, status, words in [
        ("absent", 404, "No such file or directory"),
        ("file/below", 404, "Not a directory"),
        (".", 400, "Is a directory"),
        ("file", 400, "Permission denied"),
        ("pipe", 400, "Not a regular file"),
        ("/dev/zero", 400, "Not a regular file"),
        ("", 400, "`path`"),
        (7, 400, "`path`"),
        ("d/" * 2040, 400, "longer than 4095 bytes"),
    ]:
        refusal = folder.call("read", path=path, cwd=folder.path)
        assert refusal.status == status and words in refusal.message


def test_mkdir_makes_one_level_unless_it_is_recursive(folder):
    def mkdir(path, **fields):
        return folder.call("mkdir", path=path, cwd=folder.path, **fields)

    missing_parent = mkdir("a/b")
    assert (missing_parent.status, missing_parent.code) == (400, "file_error")
    assert "No such file or directory" in missing_parent.message
    mkdir("a/b/", recursive=True).ok()
    mkdir("a/b", recursive=True).ok()
    mkdir("a/b/c").ok()
    assert "File exists" in mkdir("a").message
    assert "Permission denied" in mkdir("/etc/a/b", recursive=True).message
    assert folder.sh("stat -c '%a %U' a a/b/c") == "755 sandbox\n" * 2
