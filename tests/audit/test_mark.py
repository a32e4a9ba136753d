"""Marks keep a value's shape, and the filter keeps everything else."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

WORD = "fh[a-z2-7]{12}"
SHAPES = [
    ("ab" * 32, "[0-9a-f]{64}"),
    ("0" * 64, "[0-9a-f]{64}"),
    ("sha256:" + "C4" * 32, "sha256:[0-9A-F]{64}"),
    ("snap_0123abcd", "snap_[0-9a-f]{8}"),
    ("123e4567-e89b-42d3-a456-426614174000", "123e4567-e89b-42d3-a456-[0-9a-f]{12}"),
    ("s3://bucket/a/b.tar.gz?v=1/2", rf"s3://bucket/a/{WORD}\.tar\.gz\?v=1/2"),
    ("https://example.test:8443", f"https://example.test:8443/{WORD}"),
    ("/var/my snapshots/one/", f"/var/my snapshots/{WORD}/"),
    ("/blobs/" + "ab" * 20, "/blobs/[0-9a-f]{40}"),
    ("C:\\disks\\one.vhd", rf"C:\\disks\\{WORD}\.vhd"),
    ("10.0.0.7:8080", r"127\.\d+\.\d+\.\d+:8080"),
    ("2030-01-02T03:04:05Z", r"2030-01-02T03:04:05\.\d{6}Z"),
    ("ann@example.test", f"ann{WORD}@example.test"),
    ("n4bQgYhMfWWaL+qgxVrQFaO/TxsrC4Is0V1sFbDwCgg=", WORD + "[A-Za-z0-9+/]{29}="),
    ("1048576", r"\d{7}"),
    ('dit "café"\n', f'dit "café"{WORD}\n'),
    ("", WORD),
]


@pytest.mark.parametrize("value, shape", SHAPES)
def test_text_keeps_its_shape_and_is_found_again(audit, tmp_path, value, shape):
    mark = audit.mark({"v": value})["v"]
    assert mark != value and re.fullmatch(shape, mark)
    assert json.loads(audit.marks.read_text())["mark"] == mark
    (tmp_path / "honest").write_text(json.dumps({"v": value}))
    (tmp_path / "marked").write_text(json.dumps({"v": mark}))
    assert audit.stored("honest", "marked") == {"v": "marked"}


@pytest.mark.parametrize("value", [1000, 9999, 65535, -20000, 10**7, 10**8, 2**63 - 1, 2**64,
                                   10**8 - 1, 0.0, 0.29, 1.0, -3.5, 1e-7, 1.9e9 + 0.5])
def test_a_number_becomes_a_nearby_one_of_its_type(audit, value):
    for mark in audit.mark({"v": [value] * 20})["v"]:
        assert type(mark) is type(value) and mark != value
        assert abs(mark - value) <= (0.0101 if isinstance(value, float) else abs(value) / 20)
        assert isinstance(value, float) or len(str(mark)) == len(str(value))


def test_what_cannot_be_unique_is_left_and_named(audit, tmp_path):
    report = {"ok": True, "code": 137, "error": None, "day": "2030-01-02", "big": 1e300}
    assert audit.mark(report) == report
    (tmp_path / "state").mkdir()
    assert {item["name"] for item in audit.scan("--state", "state")["untraced"]} == set(report)


def test_filters_that_share_a_file_never_repeat_a_number(audit):
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda i: audit.mark({f"f{i}": [5000] * 150}), range(4)))
    marks = [mark for i, report in enumerate(reports) for mark in report[f"f{i}"]]
    changed = [mark for mark in marks if mark != 5000]
    assert 400 < len(changed) == len(set(changed)) < len(marks)


def test_everything_but_the_values_stays_byte_for_byte(audit):
    text = ('\ufeff{\n\t"z" : "V" ,\n  "a": [ {"b": "V"}, true, 1.0E+400, NaN ], "e": {}\n}\n'
            'a line of prose\n[INFO] starting\n\n# a=comment\n{"cut": "short\n{"n":"V"}{"n":"V"}\n'
            'export A=V\nlevel=V msg="V" empty= tail=two words V\nb = \'V\'')
    done = audit("mark", "--marks", audit.marks, input=text)
    assert re.sub(WORD, "", done.stdout) == text
    assert len(re.findall(WORD, done.stdout)) == text.count("V") + 1
    assert "3 lines unmarked, first line 5" in done.stderr
    lines = map(json.loads, audit.marks.read_text().splitlines())
    names = [line["name"] for line in lines if "mark" in line]
    assert names == ["z", "a.b", "n", "n", "A", "level", "msg", "empty", "tail", "b"]


def test_json_inside_a_string_stays_json(audit):
    inner = json.loads(audit.mark({"payload": json.dumps({"url": "/a/b"})})["payload"])
    assert re.fullmatch(f"/a/{WORD}", inner["url"])
    assert json.loads(audit.marks.read_text())["name"] == "payload.url"


@pytest.mark.parametrize("flags, marked", [
    (["--only", "snap"], {"url", "sum"}),
    (["--only", "snap.url,id", "--only", "ty*"], {"url", "id", "type"}),
    (["--skip", "type,*.sum"], {"url", "id"}),
    (["--only", "snap", "--skip", "snap.sum"], {"url"}),
])
def test_only_and_skip_choose_fields(audit, flags, marked):
    report = audit.mark({"type": "x", "id": "x", "snap": {"url": "x", "sum": "x"}}, *flags)
    report |= report.pop("snap")
    assert {key for key, value in report.items() if value != "x"} == marked


def test_each_report_is_answered_and_recorded_before_the_next(audit):
    with audit.cli.start("audit", "mark", "--marks", audit.marks, stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE, bufsize=0) as process:
        for pieces in ([b'{"a": "x"}\n'], [b'{"a":\n', b'"x', b'"}\n'], [b"a=", b"x\n"]):
            for piece in pieces:
                process.stdin.write(piece)
            while not (mark := re.search(WORD, process.stdout.readline().decode())):
                assert process.poll() is None
            assert mark[0] in audit.marks.read_text()
    assert process.returncode == 0


def test_a_running_filter_notices_a_marks_file_that_was_started_over(audit):
    with audit.cli.start("audit", "mark", "--marks", audit.marks, stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"a=x\n")
        process.stdout.readline()
        audit.marks.write_text("")
        audit.mark({"a much longer name": "x"})
        process.communicate(b"b=x\n")
    assert process.returncode == 0 and list(audit.recorded()) == ["a much longer name", "b"]


def test_input_with_nothing_to_mark_passes_through_and_fails(audit):
    text = "<report/>\n" + "[" * 1000 + "\n"
    assert audit.mark_text(text, status=1) == text


def test_another_file_is_never_taken_for_the_marks(audit):
    audit.marks.write_text("fields: []\n")
    assert "line 1" in audit("mark", "--marks", audit.marks, input="a=b", status=1).stderr
    assert audit.marks.read_text() == "fields: []\n"
