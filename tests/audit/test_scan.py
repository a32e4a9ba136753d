"""Finding marks in files, SQLite and traces, and comparing them with a ledger."""

import base64
import hashlib
import json
import os
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from urllib.parse import quote

import pytest
import yaml

REPORT = {"url": "s3://bucket/disk.img", "size": 1048576, "sum": "ab" * 32, "ratio": 0.5}
ENCODINGS = {
    "json": lambda data: json.dumps(data.decode()).encode(),
    "upper case": bytes.upper,
    "url": lambda data: quote(data, safe="").encode(),
    "every byte escaped": lambda data: b"".join(b"%%%02X" % byte for byte in data),
    "hex": lambda data: data.hex().encode(),
    "base64": base64.b64encode,
    "base64url": base64.urlsafe_b64encode,
    "wrapped base64": base64.encodebytes,
}


def database(path, script):
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript("PRAGMA synchronous = OFF;" + script)
    return closing(db)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_marks_are_found_at_every_alignment(audit, state, encoding):
    reports = audit.mark({f"at{shift}": REPORT for shift in range(58)})
    for shift, report in enumerate(reports.values()):
        shifted = b" " * shift + json.dumps(report).encode()
        (state / str(shift)).write_bytes(ENCODINGS[encoding](shifted))
    assert audit.stored("state") == {
        f"at{shift}.{key}": f"state/{shift}" for shift in range(58) for key in REPORT}


def test_a_digest_is_found_as_bytes_cut_short_or_split(audit, state):
    sums = audit.mark({name: "ab" * 32 for name in ("raw", "base64", "cut", "split", "hashed")})
    (state / "raw").write_bytes(bytes.fromhex(sums["raw"]))
    (state / "base64").write_bytes(base64.urlsafe_b64encode(bytes.fromhex(sums["base64"])))
    (state / "cut").write_text(sums["cut"][:16])
    (state / "split").write_text(f"{sums['split'][:2]}/{sums['split'][2:]}")
    (state / "hashed").write_text(hashlib.sha256(sums["hashed"].encode()).hexdigest())
    report = audit.scan("--state", "state")
    assert [field["name"] for field in report["fields"]] == ["raw", "base64", "cut", "split"]
    assert [item["name"] for item in report["untraced"]] == ["hashed"]


def test_a_number_inside_a_longer_one_is_not_a_mark(audit, state):
    size = audit.mark({"size": 1048576})["size"]
    others = f"1{size} {size}1 0.{size} a{size}f".encode()
    (state / "others").write_bytes(b"\n".join(encode(others) for encode in ENCODINGS.values()))
    assert audit.stored("state") == {}


def test_a_short_number_comes_with_a_warning(audit, state):
    (state / "row").write_text(json.dumps(audit.mark({"port": 8080, "size": 1048576})))
    port, size = audit.scan("--state", "state")["fields"]
    assert "coincidence" in port["note"] and "coincidence" not in size["note"]


def test_a_mark_is_found_wherever_a_read_ends(audit, state):
    marks = audit.mark({f"f{i}": "" for i in range(60)})
    for i, mark in enumerate(marks.values()):
        (state / str(i)).write_text(" " * (256 * 1024 - 5 * i) + mark + " " * (i % 2 * 999))
    assert set(audit.stored("state")) == set(marks)


def test_names_links_and_sparse_files_are_searched_and_nothing_outside(audit, state, tmp_path):
    marks = audit.mark({name: "" for name in ("name", "target", "sparse", "outside")})
    (state / "a/b" / marks["name"]).mkdir(parents=True)
    (state / "link").symlink_to(marks["target"])
    with open(state / "disk", "wb") as disk:
        disk.seek(1 << 40)
        disk.write(marks["sparse"].encode())
    (tmp_path / "outside").write_text(marks["outside"])
    (state / "out").symlink_to("../outside")
    (state / "up").symlink_to("..")
    os.mkfifo(state / "pipe")
    os.link(audit.marks, state / "marks")
    assert audit.stored("state") == {
        "name": "state/a/b/", "target": "state/link", "sparse": "state/disk"}


def test_sqlite_values_of_every_type_are_placed_by_column(audit, state):
    marks = audit.mark({**REPORT, "deep": ""})
    with database(state / "a?b#.db", '''CREATE TABLE "my ""t" (url, size, sum, ratio, doc);
                                        CREATE VIRTUAL TABLE search USING fts5(body)''') as db:
        db.execute('INSERT INTO "my ""t" VALUES (?, ?, ?, ?, ?)', [
            marks["url"], marks["size"], bytes.fromhex(marks["sum"]), marks["ratio"],
            json.dumps({"padding": "x" * 50_000, "deep": marks["deep"]})])
    assert audit.stored("state") == {
        **{key: f'my "t.{key}' for key in REPORT}, "deep": 'my "t.doc'}


def test_a_live_databases_log_is_read_and_a_closed_one_is_untouched(audit, state):
    marks = audit.mark({"url": "/a/b"})
    with database(state / "live.db", "PRAGMA journal_mode = WAL; CREATE TABLE t (url)") as db:
        db.execute("INSERT INTO t VALUES (:url)", marks)
        assert audit.stored("state") == {"url": "t.url"}
    before = (state / "live.db").read_bytes()
    assert audit.stored("state/live.db") == {"url": "t.url"}
    assert os.listdir(state) == ["live.db"] and (state / "live.db").read_bytes() == before


def test_a_thousand_marks_are_told_from_noise(audit, state):
    marks = audit.mark({f"f{i}": ["/a/b", "ab" * 32, 10**9][i % 3] for i in range(1000)})
    kept = dict(list(marks.items())[::2])
    noise = random.Random(1).randbytes(1 << 20)
    (state / "noise").write_bytes(noise + noise.hex().encode() + base64.encodebytes(noise))
    (state / "kept").write_text(json.dumps(kept))
    assert audit.stored("state") == dict.fromkeys(kept, "state/kept")


def test_what_cannot_be_read_fails_the_scan_and_the_rest_is_reported(audit, state):
    (state / "log").write_text(audit.mark({"a": ""})["a"])
    (state / "broken.db").write_bytes(b"SQLite format 3\0" + b"\xff" * 4096)
    report = audit.scan("--state", "state", status=1)
    assert [item["place"] for item in report["unread"]] == ["state/broken.db"]
    assert [field["name"] for field in report["fields"]] == ["a"]


@pytest.mark.parametrize("words, status, hint", [
    (["--state", "missing"], 1, "No such file"),
    (["--state", "redis://"], 1, "cannot scan a redis URL"),
    (["--trace", "marks"], 1, "shows no system call"),
    ([], 2, "where to look"),
])
def test_a_scan_that_looked_nowhere_does_not_pass(audit, words, status, hint):
    audit.mark({"a": ""})
    assert hint in audit("scan", "--marks", "marks", *words, status=status).stderr


def test_the_printed_ledger_is_one_whatever_the_names(audit, state):
    names = ["a: b", "yes", "# \x1b\n- x", '"q\\', "é", "123"]
    (state / "row").write_text(json.dumps(audit.mark({**dict.fromkeys(names, ""), "\nb": True})))
    printed = audit("scan", "--marks", "marks", "--state", "state").stdout
    assert [field["name"] for field in yaml.safe_load(printed)["fields"]] == names
    for ledger in (printed, json.dumps(audit.scan("--state", "state"))):
        judged = json.loads(audit("check", "-", "--json", input=ledger, status=1).stdout)["fields"]
        assert [(f["name"], f["verdict"]) for f in judged] == [(n, "unanswered") for n in names]


@pytest.mark.parametrize("listed, problems", [
    ({"snap.url": "none", "snap.size": "derived"}, {}),
    ({"snap.*": "none"}, {}),
    ({"snap.size": "none", "snap.u": "none"}, {"snap.url": "unlisted"}),
    ({"*": "none", "snap.*": "derived"}, {"snap.url": "not-derived"}),
    ({"snap.*": "derived", "snap.url": "none"}, {}),
])
def test_a_ledger_is_compared_with_what_was_stored(audit, state, listed, problems):
    (state / "row").write_text(audit.mark({"snap": REPORT})["snap"]["url"])
    (state / "ledger").write_text(json.dumps([{"name": n, "guard": g} for n, g in listed.items()]))
    report = audit.scan("--state", "state", "--ledger", "state/ledger", status=int(bool(problems)))
    assert {item["name"]: item["problem"] for item in report["problems"]} == problems


ORCHESTRATOR = """
import json, os, socket, subprocess, sys
report = json.load(sys.stdin)
os.path.exists(report["path"])
subprocess.run(["true", "--size", str(report["argument"])])
with socket.socket(type=socket.SOCK_DGRAM) as probe:
    probe.bind((report["address"], 0))
    probe.connect(probe.getsockname())
with socket.create_server(("127.0.0.1", 0)) as server:
    with socket.create_connection(server.getsockname()) as client:
        client.send(f"GET {report['url']} HTTP/1.1\\r\\n\\r\\n".encode())
        os.write(client.fileno(), report["sent"].encode())
print(report["printed"])
"""


@pytest.mark.parametrize("flags", [[], ["-y", "-tt"], ["-yy", "-xx"]])
def test_a_trace_shows_what_was_done_with_each_mark(audit, tmp_path, flags):
    marks = audit.mark({"path": "/tmp/é", "argument": 1048576, "address": "10.0.0.1", "url": "/a/b",
                        "sent": "x", "printed": "x"})
    subprocess.run(["strace", "-f", "-s", "4096", *flags, "-o", tmp_path / "trace", sys.executable,
                    "-S", "-c", ORCHESTRATOR], input=json.dumps(marks), text=True, check=True)
    fields = audit.scan("--trace", "trace")["fields"]
    assert {field["name"]: (field["used_for"], field["note"]) for field in fields} == {
        "path": (["locate"], "opened as a path"), "argument": (["locate"], "run as an argument"),
        "address": (["locate"], "connected to"), "url": (["locate"], "requested as a URL"),
        "sent": ([], "sent on"),
    }
    (tmp_path / "ledger").write_text("name,used_for\npath,display\n*,locate\n")
    [problem] = audit.scan("--trace", "trace", "--ledger", "ledger", status=1)["problems"]
    assert (problem["name"], problem["problem"]) == ("path", "understated")
