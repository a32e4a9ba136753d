"""Finding marks in compressed files, in archives and in Redis."""

import base64
import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import random
import sqlite3
import struct
import subprocess
import tarfile
import zipfile
import zlib
from contextlib import closing

import pytest
import redis


def piped(*command):
    return lambda data: subprocess.check_output(command, input=data)


def tar(data, name="member"):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def zipped(data, name="member", comment=b""):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
        archive.comment = comment
    return out.getvalue()


PACKERS = {
    "gzip": gzip.compress, "zlib": zlib.compress, "bzip2": bz2.compress, "xz": lzma.compress,
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE), "zstd": piped("zstd"),
    "lz4": piped("lz4"), "tar": tar, "zip": zipped,
    "joined gzip": lambda data: gzip.compress(data[:-7]) + gzip.compress(data[-7:]) + bytes(512),
}
# More than any one read takes, and hardly compressible.
FILLER = random.Random(1).randbytes(300_000).hex().encode()


def unread(report):
    return {item["place"]: item["why"] for item in report["unread"]}


@pytest.mark.parametrize("packer", PACKERS)
def test_a_mark_is_found_in_a_packed_file_or_value_and_in_one_inside_it(audit, state, packer):
    pack = PACKERS[packer]
    marks = {k: v.encode()
             for k, v in audit.mark({"small": "", "large": "", "deep": "", "cell": ""}).items()}
    (state / "small").write_bytes(pack(marks["small"] * 9))
    (state / "large").write_bytes(pack(FILLER + marks["large"]))
    (state / "deep").write_bytes(gzip.compress(tar(pack(FILLER + marks["deep"]), "inner")))
    with closing(sqlite3.connect(state / "db")) as db, db:
        db.execute("CREATE TABLE t AS SELECT ? AS body", [pack(marks["cell"] * 9)])
    member = "!member" if packer in ("tar", "zip") else ""
    assert audit.stored("state") == {
        "small": f"state/small{member}", "large": f"state/large{member}",
        "deep": f"state/deep!inner{member}", "cell": f"t.body{member}"}
    audit.scan("state", "--strict")


def test_names_comments_and_databases_in_an_archive_are_searched(audit, state, tmp_path):
    marks = audit.mark({"name": "", "comment": "", "size": 1048576})
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT {marks['size']} n")
    (state / "a.zip").write_bytes(
        zipped((tmp_path / "db").read_bytes(), f"é/{marks['name']}", marks["comment"].encode()))
    assert audit.stored("state") == {"name": "state/a.zip!", "comment": "state/a.zip",
                                     "size": "t.n"}


@pytest.mark.parametrize("packer", [name for name in PACKERS if name != "joined gzip"])
def test_a_cut_file_is_named_and_what_precedes_the_cut_is_searched(audit, state, packer):
    filler = FILLER * (12 if packer == "lz4" else 4)  # several of the format's blocks
    packed = PACKERS[packer](audit.mark({"v": ""})["v"].encode() + filler)
    (state / "cut").write_bytes(packed[:len(packed) * 3 // 4])
    report = audit.scan("state", "--strict", status=1)
    assert report["unread"] and all(place.startswith("state/cut") for place in unread(report))
    assert [field["name"] for field in report["fields"]] == ["v"]
    audit.scan("state")


@pytest.mark.parametrize("packer", ["gzip", "bzip2", "xz", "lzma", "zstd", "lz4", "zip"])
def test_a_file_cut_before_its_first_output_is_told_from_an_empty_one(audit, state, packer):
    audit.mark({"v": ""})
    (state / "empty").write_bytes(PACKERS[packer](b""))
    for size in (20, 60):
        (state / str(size)).write_bytes(PACKERS[packer](FILLER[:2000])[:size])
    assert {place.partition("!")[0] for place in unread(audit.scan("state"))} == {
        "state/20", "state/60"}


@pytest.mark.parametrize("bomb", [
    lambda: gzip.compress(gzip.compress(gzip.compress(bytes(1 << 24)) * 64) * 1024),
    lambda: zipped(zipped(bytes(1 << 25))),
    lambda: gzip.compress(tar(b"")[:512] * 100_000),
    lambda: bz2.compress(bz2.compress(b"") * 2_000_000 + b"x"),
    lambda: gzip.compress(gzip.compress(b"") * 1_000_000),
], ids=["a terabyte", "nested zip", "many members", "empty bzip2 streams", "empty gzip streams"])
def test_a_bomb_is_named_and_the_next_file_is_read(audit, state, tmp_path, bomb):
    (state / "bomb").write_bytes(bomb())
    (tmp_path / "next.gz").write_bytes(gzip.compress(audit.mark({"v": ""})["v"].encode()))
    report = audit.scan("state", "next.gz", "--max-unpacked", "16M")
    [(place, why)] = unread(report).items()
    assert place == "state/bomb" and "more than 16" in why
    assert report["fields"][0]["stored_in"] == "next.gz"


def test_a_header_that_asks_for_a_huge_dictionary_is_refused(audit, state):
    audit.mark({"v": ""})
    packed = bytearray(lzma.compress(b"text"))
    packed[16] = 38  # 2 GiB
    packed[20:24] = struct.pack("<I", zlib.crc32(packed[12:20]))
    (state / "greedy.xz").write_bytes(packed)
    options = audit.cli.env.get("ASAN_OPTIONS", "") + ":allocator_may_return_null=1"
    done = subprocess.run([audit.cli.program, "audit", "scan", "--marks", audit.marks,
                           state, "--json"],
                          env={**audit.cli.env, "ASAN_OPTIONS": options}, capture_output=True)
    assert "memory" in unread(json.loads(done.stdout))[f"{state}/greedy.xz"]


def test_layers_are_opened_to_a_stated_depth(audit, state):
    data = audit.mark({"v": ""})["v"].encode() * 999
    for depth in range(1, 10):
        (state / str(depth)).write_bytes(data := zlib.compress(data))
    report = audit.scan("state/8", "state/9")
    assert unread(report) == {"state/9": "packed more than 8 layers deep"}
    assert report["fields"][0]["stored_in"] == "state/8"


def test_what_is_encrypted_or_in_a_format_that_is_not_opened_is_named(audit, state, tmp_path):
    (tmp_path / "plain").write_text(audit.mark({"v": ""})["v"])
    subprocess.run(["openssl", "enc", "-aes-256-cbc", "-pbkdf2", "-k", "secret", "-in", "plain",
                    "-out", "state/sealed"], cwd=tmp_path, check=True)
    locked = bytearray(zipped(b"text" * 9))
    locked[6] = locked[locked.index(b"PK\1\2") + 8] = 1
    (state / "locked.zip").write_bytes(locked)
    (state / "000005.ldb").write_bytes(b"blocks")
    assert set(unread(audit.scan("state"))) == {"state/sealed", "state/locked.zip!member",
                                                "state/000005.ldb"}


def test_gzip_amid_other_data_and_utf16_are_named(audit, state):
    mark = audit.mark({"v": ""})["v"]
    packed = gzip.compress(mark.encode() * 9)
    files = {"json": json.dumps({"log": base64.b64encode(packed).decode()}).encode(),
             "pickle": pickle.dumps({"log": packed}), "utf16": mark.encode("utf-16"),
             "no trailer": gzip.compress(tar(FILLER))[:-8]}
    for name, data in files.items():
        (state / name).write_bytes(data)
    assert set(unread(audit.scan("state"))) == {f"state/{name}" for name in files}


def test_a_zip_after_a_script_and_a_tar_after_another_are_read(audit, state):
    marks = {name: mark.encode() for name, mark in audit.mark({"pyz": "", "second": ""}).items()}
    (state / "app").write_bytes(b"#!/usr/bin/env python3\n" + zipped(marks["pyz"] * 9))
    (state / "two").write_bytes(
        gzip.compress(tar(FILLER)) + gzip.compress(tar(marks["second"], "b")))
    assert audit.stored("state") == {"pyz": "state/app!member", "second": "state/two!b"}


def test_digests_and_text_that_start_like_zlib_are_no_gap(audit, state):
    audit.mark({"v": ""})
    rng = random.Random(1)
    with closing(sqlite3.connect(state / "db")) as db, db:
        db.execute("CREATE TABLE t AS SELECT ? AS v", ["x^2 + y^2 = z^2, " * 9])
        db.executemany("INSERT INTO t VALUES (?)",
                       [[b"x\x9c" + rng.randbytes(30)] for _ in range(999)])
    audit.scan("state", "--strict")


def test_a_pipe_is_unpacked_too(audit):
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:
        pipe.write(gzip.compress(audit.mark({"v": ""})["v"].encode() * 9))
    done = audit("scan", "--marks", audit.marks, "/dev/stdin", stdin=reader)
    os.close(reader)
    assert "Found 1 of 1" in done.stdout


def test_every_type_of_key_in_every_redis_database_is_read_and_none_is_written(audit, redis_url):
    m = audit.mark(dict.fromkeys("key string packed field hash list set zset stream".split(), "")
                   | {"score": 1048576})
    many = [f"item {i}" for i in range(700)]
    with redis.Redis.from_url(redis_url) as first, redis.Redis.from_url(f"{redis_url}/7") as other:
        first.mset({**dict.fromkeys(many, ""), m["key"]: "", "string": m["string"]})
        other.set("packed", gzip.compress(m["packed"].encode() * 9))
        first.hset("hash", mapping={**dict.fromkeys(many, ""), "url": m["hash"], m["field"]: ""})
        first.rpush("list", *many, m["list"])
        first.sadd("set", *many, m["set"])
        first.zadd("zset", {**dict.fromkeys(many, 1), m["zset"]: m["score"]})
        for value in [*many, m["stream"]]:
            first.xadd("stream", {"line": value})
        first.execute_command("ACL", "SETUSER", "reader", "on", ">p@ss", "~*",
                              "+@read", "+select", "+info")
    url = redis_url.replace("//", "//reader:p%40ss@")
    assert audit.stored(url) == {
        **{name: name for name in ("string", "packed", "list", "set", "zset")}, "score": "zset",
        "key": "the names of keys", "field": "hash", "hash": "hash.url", "stream": "stream.line"}
    assert audit.stored(f"{url}/7") == {"packed": "packed"}
    audit.scan(url, "--strict")


def test_redis_keys_that_may_not_be_read_fail_the_scan(audit, redis_url):
    with redis.Redis.from_url(redis_url) as client:
        client.mset({"open": audit.mark({"v": ""})["v"], "closed": ""})
        client.execute_command("ACL", "SETUSER", "reader", "on", ">secret", "~open", "+@all")
    url = redis_url.replace("//", "//reader:secret@")
    report = audit.scan(url, status=1)
    assert list(unread(report)) == ["closed"] and report["fields"][0]["stored_in"] == "open"
    audit.scan(url, "--strict", "--allow-gap", "closed")
    for wrong, hint in [(url.replace("secret", "secrets"), "WRONGPASS"), (f"{url}/x", "number"),
                        (url + "x", "unless it is like")]:
        said = audit("scan", "--marks", "marks", wrong, status=1).stderr
        assert hint in said and "secret" not in said
