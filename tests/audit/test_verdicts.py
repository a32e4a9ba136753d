"""Each row of the verdict table, and what changes a defect's weight."""

import datetime
import json

import pytest
import yaml

ROWS = [
    ("guard: derived", "unanswered", "medium"),
    ("used_for: [], bounded: no", "unanswered", "medium"),
    ("used_for: display, bounded: no", "unbounded", "low"),
    ("used_for: observe, bounded: no, guard: derived", "unbounded", "low"),
    ("used_for: display, guard: derived", "needless-derivation", "note"),
    ("used_for: [display, observe]", "ok", "none"),
    ("used_for: display, guard: signed, claim: yes", "ok", "none"),
    ("used_for: locate", "unanswered", "high"),
    ("used_for: [display, verify], guard: unknown", "unanswered", "medium"),
    ("used_for: decide, guard: derived", "unanswered", "medium"),
    ("used_for: verify, guard: signed, value_from_guest: yes", "unanswered", "medium"),
    ("used_for: verify, guard: rerun", "unanswered", "medium"),
    ("used_for: verify, guard: rerun, evidence: n/a", "unanswered", "medium"),
    ("used_for: locate, guard: derived, value_from_guest: yes", "laundered", "high"),
    ("used_for: verify, guard: signed, value_from_guest: yes, key_in_guest: yes",
     "laundered", "medium"),
    ("used_for: authorize, guard: signed, key_in_guest: yes", "key-in-guest", "high"),
    ("used_for: locate, guard: derived", "unbound", "high"),
    ("used_for: authorize, guard: signed, key_in_guest: no, bound_to_tenant: no",
     "unbound", "high"),
    ("used_for: locate, guard: derived, bound_to_tenant: yes, key_in_guest: yes", "ok", "none"),
    ("used_for: verify, guard: signed, key_in_guest: no", "ok", "none"),
    ("used_for: [decide, locate], guard: rerun, claim: yes, evidence: a test", "ok", "none"),
    ("used_for: decide, guard: none, claim: yes, affects: own-sandbox, bounded: yes", "ok", "none"),
    ("used_for: decide, guard: validated, claim: yes", "claim-decides", "medium"),
    ("used_for: locate, guard: secret, claim: yes", "claim-decides", "high"),
    ("used_for: decide, guard: validated, claim: no", "validated-only", "medium"),
    ("used_for: locate, guard: secret", "secret-is-not-a-boundary", "medium"),
    ("used_for: verify, guard: secret", "secret-is-not-a-boundary", "low"),
    ("used_for: authorize, guard: none, bounded: yes", "guest-chosen", "high"),
    # Nothing is worse than what reaches the host.
    ("used_for: verify, guard: none, affects: host", "guest-chosen", "high"),
    ("used_for: verify, guard: secret, affects: host", "secret-is-not-a-boundary", "high"),
    ("used_for: observe, bounded: no, affects: host", "unbounded", "high"),
    ("used_for: display, guard: derived, affects: host", "needless-derivation", "note"),
    # A missing bound is a defect, whatever else is right.
    ("used_for: verify, guard: derived, bounded: no", "unbounded", "low"),
    ("used_for: locate, guard: none, affects: own-sandbox, bounded: no", "guest-chosen", "low"),
    # What reaches only its own tenant is a note, with three exceptions.
    ("used_for: locate, guard: none, affects: own-sandbox", "guest-chosen", "note"),
    ("used_for: locate, guard: derived, affects: own-tenant", "unbound", "note"),
    ("used_for: locate, guard: secret, affects: own-tenant, bounded: yes",
     "secret-is-not-a-boundary", "note"),
    ("used_for: locate, affects: own-sandbox, bounded: yes", "unanswered", "high"),
    ("used_for: display, affects: own-sandbox, bounded: no", "unbounded", "low"),
    ("used_for: decide, guard: none, claim: yes, affects: own-tenant", "claim-decides", "low"),
]
CHOSEN = {"name": "url", "used_for": ["locate"], "guard": "none"}


@pytest.mark.parametrize("keys, verdict, severity", ROWS)
def test_the_first_row_that_fits_decides(audit, keys, verdict, severity):
    done = audit("check", "-", "--format", "json", input=f"fields:\n- {{name: a, {keys}}}",
                 status=0 if severity in ("none", "note") else 1)
    [field] = json.loads(done.stdout)["fields"]
    assert (field["verdict"], field["severity"]) == (verdict, severity)


def test_a_single_tenant_is_told_what_a_second_would_change(audit):
    assert "second tenant this becomes a high defect" in " ".join(
        audit.check(CHOSEN, tenancy="single", status=0).stdout.split())
    audit.check(CHOSEN, flags=["--tenancy", "single"], status=0)
    audit.check(CHOSEN, tenancy="single", flags=["--tenancy", "multi"], status=1)
    audit.check({**CHOSEN, "affects": "host"}, tenancy="single", status=1)


@pytest.mark.parametrize("days, status, said", [(2, 0, "Accepted until"), (-1, 1, "expired")])
def test_an_accepted_defect_is_shown_and_fails_once_its_date_has_passed(audit, days, status, said):
    until = datetime.datetime.now(datetime.timezone.utc).date() + datetime.timedelta(days)
    field = {**CHOSEN, "accepted": "being fixed", "accepted_until": str(until)}
    shown = " ".join(audit.check(field, status=status).stdout.split())
    assert "guest-chosen" in shown and said in shown


def test_a_claim_is_low_for_a_single_tenant_until_there_is_a_second(audit):
    claim = {"name": "passed", "used_for": "decide", "guard": "none", "claim": True}
    shown = " ".join(audit.check(claim, tenancy="single", status=1).stdout.split())
    assert "claim-decides, low" in shown and "a second tenant would raise severities" in shown


BY_HARM = [
    {"name": "on-host", "used_for": "verify", "guard": "none", "affects": "host"},
    CHOSEN,
    {"name": "size", "used_for": "verify", "guard": "none"},
    {"name": "passed", "used_for": "decide", "guard": "none", "claim": True,
     "affects": "own-tenant"},
    {"name": "shown", "used_for": "display", "guard": "derived"},
]


@pytest.mark.parametrize("form", ["table", "html", "sarif"])
def test_findings_come_in_the_order_of_their_harm(audit, form):
    shown = audit.check(*reversed(BY_HARM), flags=["--format", form], status=1).stdout
    spelling = {"table": "\n{} (line", "html": "<code>{}</code>", "sarif": '"text": "{}: '}[form]
    places = [shown.index(spelling.format(field["name"])) for field in BY_HARM]
    assert places == sorted(places)


@pytest.mark.parametrize("threshold, failing",
                         [("high", 2), ("Medium", 3), ("low", 4), ("note", 5)])
def test_fail_on_sets_the_least_severity_that_fails(audit, threshold, failing):
    flags = ["--json", "--fail-on", threshold]
    summary = json.loads(audit.check(*BY_HARM, flags=flags, status=1).stdout)["summary"]
    assert (summary["defects"], summary["failing"]) == (4, failing)
    audit.check(*BY_HARM[failing:], {"name": "ok", "used_for": "display"}, flags=flags, status=0)
    assert "--fail-on is" in audit.check(CHOSEN, flags=["--fail-on", "bad"], status=2).stderr


ONE_OF_EACH = {verdict: keys for keys, verdict, _ in ROWS
               if "bounded" not in keys or verdict == "unbounded"}


@pytest.mark.parametrize("keys", ONE_OF_EACH.values())
def test_advice_names_the_field_its_store_and_its_reader_and_any_missing_bound(audit, keys):
    field = {"name": "a%s", "stored_in": "t.c", "read_by": "biller",
             **yaml.safe_load(f"{{{keys}}}")}
    for bound in ({}, {"bounded": False}):
        [judged] = json.loads(audit.check({**field, **bound}, flags=["--json"]).stdout)["fields"]
        if bound or judged["verdict"] != "ok":
            assert all(name in judged["finding"]["fix"] for name in ("a%s", "t.c", "biller"))
    assert "unbounded" in judged["verdict"] + judged["finding"]["why"]
    assert "deadline" in judged["finding"]["fix"]


def test_a_clean_report_says_what_it_covers(audit):
    done = audit.check({"name": "progress", "used_for": "display"}, status=0)
    assert "covers the listed fields only" in done.stdout


def test_a_finding_says_why_and_what_to_do(audit):
    report = json.loads(audit.check({"name": "cost", "used_for": "decide", "guard": "none"},
                                    flags=["--json"]).stdout)
    finding = report["fields"][0]["finding"]
    assert "answer for claim" in finding["why"] and finding["fix"]


@pytest.mark.parametrize("form", ["yaml", "csv", "json"])
def test_questions_fail_until_they_are_answered(audit, form):
    blank = audit("questions", "--format", form).stdout
    fields = json.loads(audit("check", "-", "--json", input=blank, status=1).stdout)["fields"]
    assert "snapshot.storage_url" in [field["name"] for field in fields]
    assert {field["verdict"] for field in fields} == {"unanswered"}


def test_answered_questions_are_judged(audit):
    answers = audit("questions").stdout
    for key, value in [("used_for", "locate"), ("guard", "derived"), ("bound_to_tenant", "yes")]:
        answers = answers.replace(f"    {key}:\n", f"    {key}: {value}\n")
    audit("check", "-", input=answers, status=0)


def test_the_starter_is_a_ledger_and_never_replaces_a_file(audit, tmp_path):
    audit("init", "ledger.yaml")
    assert yaml.safe_load((tmp_path / "ledger.yaml").read_text())["fields"]
    assert "unanswered" in audit("check", "ledger.yaml", status=1).stdout
    (tmp_path / "ledger.yaml").write_text("mine")
    assert "exists" in audit("init", "ledger.yaml", status=1).stderr
    assert (tmp_path / "ledger.yaml").read_text() == "mine"
