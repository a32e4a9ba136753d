"""`audit probe` on small hosts, each of which hides one kind of effect or sets one trap."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap

import pytest
import yaml

from audit import servers
from harness import wait_until

# A host's own lines follow these. `run` counts from 1, and `r` is the report as it arrived.
PRELUDE = """
import json, os, subprocess, sys, time
with open("runs", "a+") as counter:
    counter.write(".")
    run = counter.tell()
subprocess.run(["rm", "-rf", "state"])
os.mkdir("state")
def keep(value, name="row"):
    with open(f"state/{name}", "a") as file:
        print(json.dumps(value), file=file)
def report(values, *flags):
    return json.loads(subprocess.check_output(
        [sys.argv[1], "audit", "mark", "--marks", "marks", *flags],
        input=json.dumps(values).encode()))
"""


def host(audit, script):
    (audit.directory / "host.py").write_text(PRELUDE + textwrap.dedent(script))
    return ["--state", "state", "--", sys.executable, "-S", "host.py", audit.cli.program]


def probe(audit, script, *flags, status=0):
    return audit.probe(*flags, *host(audit, script), status=status)


def notes(report):
    return {field["name"]: field["note"] for field in report["fields"]}


def listed(items):
    return {item.get("name") or item["place"]: item.get("problem") or item["why"] for item in items}


def test_each_kind_of_value_is_altered_far_enough_to_show(audit):
    report = probe(audit, """
        r = report({"ok": True, "error": None, "failures": [], "labels": {}, "size": 2048,
                    "ratio": 0.5, "day": "2030-01-02", "flags": [True, False], "log": "it broke",
                    "sum": "ab" * 32, "big": 2**70, "unused": 7})
        keep([r["ok"], r["error"] is None, len(r["failures"]), len(r["labels"]), r["size"] % 512,
              r["ratio"] < 0.1, r["day"][:4], sum(r["flags"]), bool(r["log"]), r["sum"][0] == "a",
              r["big"] > 2**64])
    """)
    assert notes(report) == dict.fromkeys(
        "ok error failures labels size ratio day flags log sum big".split(),
        "only influenced state/row")
    assert list(listed(report["unchanged"])) == ["unused"]


def test_every_part_of_a_reference_is_altered_one_way_or_the_other(audit):
    report = probe(audit, """
        r = report({"url": "s3://ann/disks/" + "ab" * 16,
                    "image": "hub.test/app@sha256:" + "c4" * 32,
                    "address": "10.0.0.5:8080", "sum": "sha256:" + "ab" * 32})
        keep([r["url"][5:8], r["image"].split("@")[0], r["address"].split(":")[1], r["sum"][:6]])
    """)
    assert list(notes(report)) == ["url", "image", "address", "sum"]


def test_a_line_that_is_only_added_to_a_log_of_varying_length_is_found(audit):
    report = probe(audit, """
        r = report({"exempt": False, "trial": False, "credit": 5, "other": True})
        keep(["waiting"] * (run % 7 + 1))
        keep("billing waived") if r["exempt"] or r["trial"] else None
        keep("out of credit") if r["credit"] < 1 else None
    """)
    assert list(notes(report)) == ["exempt", "trial", "credit"]


def test_punctuation_a_files_time_and_a_queues_order_count(audit, redis_url):
    report = probe(audit, f"""
        r = report({{"public": False, "age": 10**9, "urgent": False}})
        keep([os.urandom(8).hex(), "acl", "*" if r["public"] else "", os.urandom(8).hex()])
        keep(1, "old"), os.utime("state/old", (0, r["age"]))
        job = os.urandom(8).hex()
        push = "LPUSH" if r["urgent"] else "RPUSH"
        subprocess.run(["redis-cli", "-u", "{redis_url}"], check=True, text=True,
                       input=f"FLUSHALL\\nRPUSH q a b\\n{{push}} q {{job}}")
    """, "--state", redis_url)
    assert {field["name"]: field["stored_in"] for field in report["fields"]} == {
        "public": "state/row", "age": "state/old", "urgent": "q"}


def test_a_lifetime_that_is_added_to_the_clock_is_found(audit):
    report = probe(audit, """
        keep({"expires": time.time() + report({"ttl": 60, "other": 60})["ttl"]})
    """)
    assert list(notes(report)) == ["ttl"]


def test_a_place_that_every_field_changes_can_be_left_out_but_not_its_copies(audit):
    report = probe(audit, """
        r = report({"a": "x", "b": "x"})
        keep([len(str(r)), r["b"]], "access.log")
    """, "--ignore", "*.log")
    assert list(notes(report)) == ["b"] and "--ignore" in listed(report["not_judged"])["*.log"]


def test_a_true_ledger_survives_noise_that_comes_twice_with_one_field(audit):
    probe(audit, """
        altered = report({"a": True})["a"] is False
        open("altered", "a").write("." * altered)
        keep("slow" if altered and os.path.getsize("altered") < 4 else "quick")
    """, "--ledger", audit.ledger({"a": "derived"}))


def test_a_changed_exit_status_is_a_finding_and_so_is_a_run_that_never_ends(audit):
    report = probe(audit, """
        r = report({"ok": True, "wait": 0})
        time.sleep(r["wait"])
        sys.exit(0 if r["ok"] else 3)
    """, "--timeout", "3s")
    assert notes(report) == {"ok": "changed the command's exit status from 0 to 3",
                             "wait": "kept the command from ending in time"}


def test_an_effect_on_what_exists_or_on_a_files_mode_is_found(audit):
    report = probe(audit, """
        r = report({"keep": True, "flag": False, "public": False, "size": 4096, "name": "a"})
        keep(1, "kept") if r["keep"] else None
        keep(1, "flagged") if r["flag"] else None
        keep(1, "shared"), os.chmod("state/shared", 0o644 if r["public"] else 0o600)
        keep(1, "disk"), os.truncate("state/disk", 1 << 20 if r["size"] < 10**6 else 1 << 30)
        os.mkdir("state/" + r["name"])
    """)
    found = {field["name"]: field["stored_in"].split(", ") for field in report["fields"]}
    assert "state/kept" in found["keep"] and "state/flagged" in found["flag"]
    assert (found["public"], found["size"]) == (["state/shared"], ["state/disk"])
    assert notes(report)["name"].startswith("copied in a file's name")


def test_rows_that_only_swap_their_values_are_noticed(audit):
    report = probe(audit, """
        import sqlite3
        first = report({"first": True})["first"]
        with sqlite3.connect("state/db") as db:
            db.execute("CREATE TABLE queue (id, tenant, is_next)")
            db.executemany("INSERT INTO queue VALUES (random(), ?, ?)",
                           [("ann", first), ("bob", not first)])
    """)
    assert notes(report) == {"first": "only influenced queue.is_next"}


@pytest.mark.parametrize("kept", ['hashlib.md5(r["id"].encode()).hexdigest()',
                                  'zlib.crc32(r["id"].encode())'])
def test_the_hash_of_a_value_that_differs_in_every_run_is_found(audit, kept):
    report = probe(audit, f"""
        import hashlib, zlib
        r = report({{name: os.urandom(16).hex() for name in ("id", "sum", "other")}})
        keep([os.urandom(16).hex(), {kept}, hashlib.md5(r["sum"].encode()).hexdigest()])
    """, "--ledger", audit.ledger({"id": "none", "sum": "none", "other": "derived"}))
    assert notes(report) == dict.fromkeys(["id", "sum"], "only influenced state/row")
    assert list(listed(report["unchanged"])) == ["other"]


@pytest.mark.parametrize("noise", ["run > 4", "run == 4", "run in (3, 7)", "run not in (1, 2, 6)"],
                         ids=["a clock that ticks late", "a rare accident", "one that repeats",
                              "honest runs that agree by chance"])
def test_what_changes_by_itself_is_held_against_no_field(audit, noise):
    report = probe(audit, f"""
        r = report({{"a": 1, "b": 2, "c": 3}})
        keep({{"noise": "yes" if {noise} else "no", "large": r["c"] > 10}})
    """)
    assert list(notes(report)) == ["c"]
    assert "the rest was judged" in listed(report["not_judged"])["state/row"]


def test_a_run_that_fails_by_accident_does_not_turn_effects_into_noise(audit):
    report = probe(audit, """
        r = report({"a": True, "b": True})
        if not r["a"] and os.path.exists("altered before"):
            sys.exit(1)
        open("altered before", "w") if not r["a"] else None
        keep([r["a"], r["b"]])
    """)
    assert set(notes(report)) == {"a", "b"} and report["not_judged"] == []
    assert "accident" in notes(report)["a"]


def test_fields_that_matter_only_together_cannot_be_called_derived(audit):
    script = """
        r = report({"a": True, "b": True, "c": True})
        keep(r["a"] or r["b"])
    """
    guards = dict.fromkeys("abc", "derived")
    report = probe(audit, script, "--ledger", audit.ledger(guards), status=1)
    assert listed(report["problems"]) == dict.fromkeys("abc", "unconfirmed")
    probe(audit, script, "--ledger", audit.ledger({**guards, "a": "none", "b": "none"}))


@pytest.mark.parametrize("lines, gap, why", [
    ('report({"secret": "x"}, "--skip", "secret")', "secret", "--skip"),
    ('report({f"key{run}": 1})', "key1", "not in every honest run"),
    ('open("state/sealed", "wb").write(os.urandom(4096))', "state/sealed", "encrypted"),
    ('open("state/cut", "wb").write(b"\\x1f\\x8b\\x08\\0")', "state/cut", "cut short"),
    ('keep(1, "rare") if run == 2 else None', "state/rare", "how many values"),
    ('keep(r["a"], "../old"), os.link("old", "state/old")', "state/old", "does not reset"),
])
def test_a_gap_fails_any_ledger_until_it_is_allowed(audit, lines, gap, why):
    script = f'r = report({{"a": "x"}})\n{lines}'
    ledger = ["--ledger", audit.ledger({"*": "none"})]
    report = probe(audit, script, *ledger, status=1)
    gaps = listed(report["untraced"] + report["unread"])
    assert why in gaps[gap] and "agrees" not in report["summary"]["conclusion"]
    (audit.directory / "runs").unlink()
    probe(audit, script, *ledger, "--allow-gap", ",".join(gaps))


def test_a_ledger_may_own_up_to_a_value_worked_out_from_the_guests(audit):
    (audit.directory / "ledger").write_text("name,guard,value_from_guest\nsize,derived,yes\n")
    probe(audit, 'keep(report({"size": 5})["size"] > 9)', "--ledger", "ledger")


def test_it_says_how_far_it_is_and_prints_a_ledger(audit):
    done = audit("probe", "--marks", "marks",
                 *host(audit, 'keep(report({"a: b": 5, "c": 1})["a: b"])'))
    assert "2 fields to alter; that needs at least 5 runs" in done.stderr
    assert "run 3 of up to 12: altering a: b" in done.stderr
    assert [field["name"] for field in yaml.safe_load(done.stdout)["fields"]] == ["a: b"]
    for ledger in (done.stdout, json.dumps(probe(audit, 'keep(report({"a": 5}))'))):
        assert "unanswered" in audit("check", "-", input=ledger, status=1).stdout


@pytest.mark.parametrize("script, hint", [
    ('print("no database\\x1b"); sys.exit(4)', r"| no database\x1b"),
    ("pass", "no report passed through"),
    ('os.remove("marks"); report({"a": 1})', "removed or emptied"),
    ('report({"a": 1}); os.rmdir("state")', "No such file"),
    ('report({f"f{i}": 1 for i in range(1001)})', "a probe takes 1000"),
])
def test_an_experiment_that_cannot_work_says_why(audit, script, hint):
    done = audit("probe", "--marks", "marks", *host(audit, script), status=1)
    assert hint in done.stderr and done.stdout == ""


@pytest.mark.parametrize("words, hint", [
    (["--state", "s", "--", "true"], "--marks"), (["--marks", "m", "--", "true"], "--state"),
    (["--marks", "m", "--state", "s"], "after --"),
    (["--marks", "m", "--state", "s", "--timeout", "soon", "--", "true"], "--timeout"),
])
def test_a_wrong_call_names_what_it_lacks(audit, words, hint):
    assert hint in audit("probe", *words, status=2).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_marks_of_an_earlier_scan_outlast_a_probe_however_it_ends(audit, tmp_path, number):
    audit.mark({"earlier": "x"})
    before, pid_file = audit.marks.read_text(), tmp_path / "pid"
    command = host(audit, """
        report({"a": 1})
        open("pid", "w").write(f"{os.getpid()}\\n"), time.sleep(60)
    """)
    with audit.cli.start("audit", "probe", "--marks", "marks", *command, cwd=tmp_path,
                         stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: pid_file.exists() and pid_file.read_text(), "the first run")
        assert "another probe" in audit("probe", "--marks", "marks", *command, status=1).stderr
        process.send_signal(number)
    if number == signal.SIGKILL:
        os.kill(int(pid_file.read_text()), signal.SIGKILL)
        assert "probe" in audit("scan", "--marks", "marks", "state", status=1).stderr
        probe(audit, 'report({"a": 1})')
    else:
        assert process.returncode == 130
        assert not os.path.exists(f"/proc/{int(pid_file.read_text())}")
    assert audit.marks.read_text() == before


def test_a_word_of_a_path_is_a_value_unless_the_host_refuses_another(audit, state):
    def answer(request):
        _, users, user, jobs, job = request.path.split("/")
        if (users, jobs) != ("users", "jobs"):
            return 404, b""
        (state / "row").write_text(user)
        return 200 if job == "17" else 403, b""

    with servers.http_server(answer) as upstream, audit.relay(upstream, "--paths") as relay:
        report = audit.probe("state", "--", "curl", "-s", "--noproxy", "*", "-A", "", "-d", "",
                             f"{relay}/users/ann/jobs/17")
    assert notes(report) == {"path.users": "copied as it is to state/row",
                             "path.jobs": "made the host answer 403"}
    assert list(listed(report["untraced"])) == ["path.1", "path.ann"]
    assert report["summary"]["gaps"] == 0


def test_the_type_of_an_uploaded_file_is_a_field_if_the_host_keeps_it(audit, state):
    def answer(request):
        (state / "row").write_bytes(re.search(b"Content-Type: (.*)", request.body)[1])
        return 200, b""

    with servers.http_server(answer) as upstream, audit.relay(upstream) as relay:
        report = audit.probe("state", "--", "curl", "-s", "--noproxy", "*", "-A", "", "-F",
                             "f=@/dev/null;type=text/html", relay)
    assert list(notes(report)) == ["f.header.content-type"]
