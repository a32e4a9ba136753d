"""What a scan did not test is named, and never counts as agreement."""

import gzip
import json

import pytest
import requests

from audit import servers


def compare(audit, guards, *flags, status):
    """Returns each problem by its field, and whether the report says that the ledger agrees."""
    words = ["--state", "state", "--ledger", audit.ledger(guards), *flags]
    text = audit("scan", "--marks", audit.marks, *words, status=status).stdout
    problems = {item["name"]: item["problem"]
                for item in audit.scan(*words, status=status)["problems"]}
    assert all(f"{name}: {problem}\n" in text for name, problem in problems.items())
    return problems, "agrees" in text


@pytest.mark.parametrize("value, flags", [
    (True, []), (3, []), (None, []), ([], []), ("2030-01-02", []), ("x", ["--skip", "v"]),
    (["marked", 3], [])])
def test_an_unmarked_field_cannot_be_confirmed_as_derived(audit, state, value, flags):
    audit.mark({"v": value, "url": "/a/b"}, *flags)
    guards = {"v": "derived", "url": "derived"}
    assert compare(audit, guards, status=0) == ({"v": "unconfirmed"}, False)
    assert compare(audit, guards, "--strict", status=1) == ({"v": "unconfirmed"}, False)
    compare(audit, guards, "--strict", "--allow-gap", "v", status=1)


def test_strict_fails_on_a_gap_that_the_ledger_lists_until_it_is_allowed(audit, state):
    audit.mark({"code": 0, "url": "/a/b"})
    guards = {"code": "none", "url": "derived", "never.asked": "derived"}
    assert compare(audit, guards, status=0) == ({}, True)
    assert compare(audit, guards, "--strict", status=1) == ({}, False)
    assert compare(audit, guards, "--strict", "--allow-gap", "co*", status=0) == ({}, True)
    report = audit.scan("state", "--allow-gap", "code", "--ledger", "ledger.json")
    *_, code, unseen = report["untraced"]
    assert code["allowed"] and unseen["name"] == "never.asked"


def test_a_field_that_was_not_seen_may_lie_in_what_was_not_understood(audit, state):
    audit.mark_text("url=/a/b\nthe size is 1048576\n")
    guards = {"url": "derived", "size": "derived", "*": "none"}
    assert compare(audit, guards, status=0) == ({"size": "unconfirmed"}, False)


def test_a_mark_that_was_not_found_may_lie_in_what_could_not_be_read(audit, state):
    packed = gzip.compress(b"filler" * 9 + audit.mark({"url": "/a/b"})["url"].encode())
    (state / "cut.gz").write_bytes(packed[:20])
    assert compare(audit, {"url": "derived"}, status=0) == ({"url": "unconfirmed"}, False)
    assert compare(audit, {"url": "none"}, "--strict", status=1) == ({}, False)
    assert compare(audit, {"url": "derived"}, "--strict", "--allow-gap", "*.gz",
                   status=0) == ({}, True)


def test_a_run_in_which_nothing_was_marked_confirms_nothing(audit, state):
    audit.mark({"ok": True})
    assert compare(audit, {"ok": "none"}, status=0) == ({}, False)
    said = audit("scan", "--marks", "marks", "state", "--strict", "--allow-gap", "*", status=1)
    assert "nothing was marked" in said.stderr


def test_a_marked_request_that_the_host_refused_confirms_nothing(audit, state):
    with servers.http_server(lambda _: (422, b"")) as upstream, audit.relay(upstream) as relay:
        requests.post(f"{relay}/done", json={"url": "/a/b"}, proxies={"http": ""})
    assert "answered 422" in audit.reasons()["POST /done"]
    assert compare(audit, {"url": "derived"}, status=0) == ({"url": "unconfirmed"}, False)


def test_a_trace_with_strings_cut_short_is_a_gap(audit, tmp_path):
    audit.mark({"url": "/a/b"})
    (tmp_path / "trace").write_text('openat(3, "/a/"..., O_RDONLY) = 4\n')
    [gap] = audit.scan("--trace", "trace", "--strict", status=1)["unread"]
    assert "raise its -s" in gap["why"]


def test_the_marks_file_of_the_first_release_is_still_read(audit, state):
    audit.marks.write_text("".join(json.dumps({"version": 1, **line}) + "\n" for line in [
        {"name": "url", "mark": "/a/fhabcdefghijkl", "token": "fhabcdefghijkl"},
        {"name": "ok", "untraced": "a boolean"}]))
    (state / "row").write_text("/a/fhabcdefghijkl")
    assert compare(audit, {"*": "derived"}, status=1) == (
        {"url": "not-derived", "ok": "unconfirmed"}, False)
