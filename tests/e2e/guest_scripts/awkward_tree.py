"""Runs in a sandbox, as root. `make` builds a tree of awkward files; `list` describes it."""

import hashlib
import os
import socket
import stat
import sys
from pathlib import Path

ODD_NAMES = [
    "雪 ☃.txt".encode(), b'a "quote"\nand a newline', b"\xff\xfe not utf-8", b"-rf", b"n" * 255,
]


def make():
    for name in ODD_NAMES:
        Path(os.fsdecode(name)).write_bytes(name)
    deep = Path(*["deep"] * 80)
    deep.mkdir(parents=True)
    (deep / "random").write_bytes(os.urandom(300_000))
    os.link(deep / "random", "hard-link")
    os.mkfifo("fifo", 0o620)
    socket.socket(socket.AF_UNIX).bind("socket")
    os.symlink("/etc/passwd", "absolute")
    os.symlink("../nowhere", "dangling")
    with open("sparse", "wb") as sparse:
        for offset in (0, 70_000, 1 << 30, 5 << 30):
            sparse.seek(offset)
            sparse.write(b"island")
    for name, mode in {"setuid": 0o4755, "closed": 0}.items():
        Path(name).touch()
        os.chown(name, 1234, 5678)
        os.chmod(name, mode)
    os.setxattr("hard-link", "user.note", b"\0binary\xff")
    os.setxattr("deep", "user.long", b"x" * 2000)
    os.utime("setuid", ns=(1, 1_234_567_890_123_456_789))


def extents(path):
    """Each run of data between the holes, with its digest."""
    found = []
    with open(path, "rb", buffering=0) as file:
        end, size = 0, os.fstat(file.fileno()).st_size
        while end < size:
            start = file.seek(end, os.SEEK_DATA)
            end = file.seek(start, os.SEEK_HOLE)
            data = os.pread(file.fileno(), end - start, start)
            found.append((start, end, hashlib.sha256(data).hexdigest()))
    return found


def describe(path):
    about = path.lstat()
    facts = [str(path), stat.filemode(about.st_mode), about.st_uid, about.st_gid, about.st_nlink,
             about.st_ino, about.st_size, about.st_mtime_ns]
    if path.is_symlink():
        return [*facts, os.readlink(path)]
    xattrs = {name: os.getxattr(path, name) for name in sorted(os.listxattr(path))}
    return [*facts, xattrs, extents(path) if path.is_file() else None]


os.makedirs("/srv/tree", exist_ok=True)
os.chdir("/srv/tree")
if sys.argv[1] == "make":
    make()
for directory, folders, files in sorted(os.walk(".")):
    for name in sorted(folders + files):
        print(ascii(describe(Path(directory, name))))
