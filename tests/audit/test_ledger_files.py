"""Ledgers as people save them give the same verdicts, and a mistake never passes."""

import csv
import io
import json
from pathlib import Path

import pytest
import yaml

SAMPLE = (Path(__file__).parent / "ledgers/build_farm.csv").read_text(encoding="utf-8")
HEADER, *ROWS = csv.reader(io.StringIO(SAMPLE))
FIELDS = [{key: cell for key, cell in zip(HEADER, row) if cell} for row in ROWS]
VERDICTS = {
    "snapshot.storage_url": "secret-is-not-a-boundary", "snapshot.size": "guest-chosen",
    "snapshot.checksum": "laundered", "cache.key": "validated-only",
    "job.exit_code": "claim-decides", "job.test_count": "ok", "job.log": "unbounded",
    "job.progress": "needless-derivation", "sandbox.address": "ok", "sandbox.ready": "ok",
    "metrics.*": "ok",
}


def table(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def respelt(change):
    return table([HEADER] + [[row[0]] + [change(cell) for cell in row[1:]] for row in ROWS])


def answers(yes, no):
    return respelt(lambda cell: {"yes": yes, "no": no}.get(cell, cell))


SAVED = {
    "plain": SAMPLE,
    "semicolons": table([HEADER, *ROWS], delimiter=";"),
    "tabs": table([HEADER, *ROWS], delimiter="\t"),
    "a sep line": "sep=;\n" + table([HEADER, *ROWS], delimiter=";"),
    "all quoted": table([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "a byte-order mark": "\ufeff" + SAMPLE,
    "CRLF": SAMPLE.replace("\n", "\r\n"),
    "CR": SAMPLE.replace("\n", "\r"),
    "UTF-16": SAMPLE.encode("utf-16"),
    "a Windows code page": SAMPLE.encode("cp1252"),
    "title rows": 'Harness: "farm, draft 2,,,\nname,Ann\n\n' + SAMPLE,
    "empty rows": SAMPLE.replace("\n", "\n\n,,,\n"),
    "a row number column": table([["", *HEADER]] + [[i, *row] for i, row in enumerate(ROWS)]),
    "a column of one's own": table([["x-owner", *HEADER]] + [["Ann", *row] for row in ROWS]),
    "a column of remarks": table([[*HEADER, "Remarks"]] + [[*row, "ask Ann"] for row in ROWS]),
    "a code fence": f"```csv\n{SAMPLE}```\n",
    "a code fence around JSON": f"```json\n{json.dumps(FIELDS)}\n```",
    "headings in words": table([[key.replace("_", " ").title() for key in HEADER], *ROWS]),
    "upper case": respelt(str.upper),
    "full-width letters": SAMPLE.replace("locate", "Ｌｏｃａｔｅ"),
    "padding": respelt(lambda cell: f" {cell}\u00a0"),
    "placeholders": respelt(lambda cell: cell or "N/A"),
    "TRUE and FALSE": answers("TRUE", "FALSE"),
    "y and n": answers("y", "N"),
    "1 and 0": answers("1", "0"),
    "commas between uses": SAMPLE.replace("verify decide", '"Verify, decide"'),
    "a German date": SAMPLE.replace("2999-12-31", "31.12.2999"),
    "an American date": SAMPLE.replace("2999-12-31", "12/31/2999 00:00"),
    "JSON": json.dumps({"fields": [{**f, "note": "\U0001f600"} for f in FIELDS]}, indent="\t"),
    "a JSON list": json.dumps(FIELDS, separators=(",", ":")),
    "YAML": yaml.safe_dump({"Tenancy": "Multi", "fields": FIELDS}),
    "YAML from Windows": "\ufeff" + yaml.safe_dump({"fields": FIELDS}).replace("\n", "\r\n"),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_form_makes_no_difference(audit, tmp_path, form):
    saved = SAVED[form]
    (tmp_path / "ledger").write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    report = json.loads(audit("check", "ledger", "--json", status=1).stdout)
    assert {field["name"]: field["verdict"] for field in report["fields"]} == VERDICTS
    assert (report["summary"]["defects"], report["summary"]["accepted"]) == (5, 1)


def test_a_report_reads_back_as_the_same_ledger(audit):
    def without_lines(report):
        return [{**field, "finding": None} for field in json.loads(report)["fields"]]

    first = audit("check", "-", "--json", input=SAMPLE, status=1).stdout
    second = audit("check", "-", "--json", input=first, status=1).stdout
    assert without_lines(second) == without_lines(first)


def test_a_fields_own_keys_override_merged_ones(audit):
    ledger = """
x-shown: &shown {used_for: display, bounded: yes}
fields:
  - {<<: *shown, name: a}
  - {bounded: no, <<: *shown, name: b}
"""
    fields = json.loads(audit("check", "-", "--json", input=ledger, status=1).stdout)["fields"]
    assert [field["verdict"] for field in fields] == ["ok", "unbounded"]


FIELD = "fields:\n  - name: a\n    used_for: display\n"
MISTAKES = [
    (FIELD + "    boundd: no\n", "line 4", '"bounded"'),
    (FIELD + "    guard: derivd\n", "line 4", '"derived"'),
    (FIELD + "    affects: own-tennant\n", "line 4", '"own-tenant"'),
    (FIELD + "    bounded: yse\n", "line 4", '"yes"'),
    (FIELD + "    guard: [none, derived]\n", "line 4", "not a list"),
    (FIELD + "    Used-For: locate\n", "line 4", "twice"),
    (FIELD + "  - name: a\n", "line 4", "already listed on line 2"),
    (FIELD + "  - guard: none\n", "line 4", "no name"),
    (FIELD + "    accepted: later\n", "line 2", "needs a date"),
    (FIELD + "    accepted_until: 2999-01-01\n", "line 2", "needs a reason"),
    (FIELD + "    accepted_until: 01/02/2999\n", "line 4", "ambiguous"),
    (FIELD + "    accepted_until: 2999-02-30\n", "line 4", "not a date"),
    (FIELD + "    accepted_until: 46387\n", "line 4", "format the cell"),
    (FIELD + "    guard: encrypted\n", "line 4", "choices are derived, signed, rerun"),
    ('// draft\n{\n"fields": []}', "line 1", "comment with #"),
    (FIELD + "tenancy: singel\n", "line 4", '"single"'),
    (FIELD + "tenency: single\n", "line 4", '"tenancy"'),
    (FIELD + "---\n" + FIELD, "line 5", "second document"),
    (FIELD + "   guard: none\n", "line 4", "not valid YAML"),
    ("fields:\n- name: a\n  used_for:\n  - display\n  - locat\n", "line 5", '"locate"'),
    ("fields:\n- &a {name: a, <<: *a}\n", "line 2", "merges"),
    ('{"fields": [\n{"name": "a",\n "gaurd": "none"}]}', "line 3", '"guard"'),
    ("[" * 100_000, "line 1", "nested"),
    ("Title\r\n\r\nname;used_for;gaurd\r\n", "line 3", '"guard"'),
    ("name,used_for,Capped\na,display,no\n", "line 1", '"Capped" is not a valid key'),
    ("nmae,used_for\na,display\n", "line 1", '"name"'),
    ('name,note,used_for\na,"two\nlines",display\n\nb,,autorize\n', "line 5", '"authorize"'),
    ("name,used_for\na,display,locate\n", "line 2", "no heading"),
    ("name,used_for,Used For\n", "line 1", "two columns"),
    ('name,used_for,note\na,display,"oops\nb,locate,\n', "line 2", "quotation mark"),
    ('name,used_for,note\na,display,"oops\nb,locate,"fine"\n', "line 2", "quotation mark"),
    ("name,used_for\n", "stdin", "no fields"),
    ("fields: []\n", "stdin", "no fields"),
    ("", "stdin", "empty"),
    ("PK\3\4\0\0", "stdin", "not a text file"),
]


@pytest.mark.parametrize("ledger, where, hint", MISTAKES, ids=[hint for *_, hint in MISTAKES])
def test_a_mistake_is_named_with_its_line(audit, ledger, where, hint):
    done = audit("check", "-", input=ledger, status=1)
    assert f"{where}:" in done.stderr and hint in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("flags", [["--format", "htlm"], ["--tenancy", "few"],
                                   ["--json", "--format", "html"]])
def test_a_wrong_flag_is_a_wrong_call(audit, flags):
    assert audit("check", "-", *flags, input=SAMPLE, status=2).stdout == ""
