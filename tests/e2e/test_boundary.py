"""The boundary table, and everything that is made from it."""

import json
import re
import shlex
import subprocess

import pytest

from harness import BUILD, ROOT, Cli


@pytest.fixture(scope="module")
def ledger():
    return Cli().json("audit", "self")["fields"]


def test_our_own_ledger_passes_the_audit(ledger):
    for form in ("yaml", "json"):
        text = Cli()("audit", "self", "--format", form).stdout
        verdicts = Cli().json("audit", "check", "-", input=text)["fields"]
        assert {field["name"]: field["verdict"] for field in verdicts} == {
            field["name"]: "ok" for field in ledger}


def audit_with_planted_row(variant):
    """`audit self | audit check`, with a row for a storage URL that the guest reports."""
    printed = subprocess.run([BUILD / "tests" / "agents" / "leaky-firsthand", "audit", "self"],
                             env={"PLANTED_ROW": variant}, capture_output=True, text=True)
    return printed, Cli()("audit", "check", "-", "--json", input=printed.stdout, status=None)


@pytest.mark.parametrize("variant, verdict", [
    ("unguarded", "guest-chosen"), ("called-derived", "laundered")])
def test_the_audit_fails_on_a_storage_url_that_the_guest_reports(variant, verdict):
    _, checked = audit_with_planted_row(variant)
    defects = [(field["name"], field["verdict"], field["severity"])
               for field in json.loads(checked.stdout)["fields"] if field["verdict"] != "ok"]
    assert (checked.returncode, defects) == (1, [("snapshot.reportedUrl", verdict, "high")])


@pytest.mark.parametrize("key", ["used_for", "guard", "affects", "bounded", "bound_to_tenant"])
def test_a_row_that_leaves_out_an_answer_gets_no_default(key):
    printed, checked = audit_with_planted_row(f"without-{key}")
    assert f"row snapshot.reportedUrl does not state `{key}`" in printed.stderr
    assert printed.returncode != 0 and checked.returncode != 0


def test_every_row_names_a_test_that_exists(ledger):
    for field in ledger:
        path, name = field["evidence"].split("::")
        pattern = rf"^def {name}\(|_test\({name}\)"
        assert re.search(pattern, (ROOT / path).read_text(), re.MULTILINE), field["evidence"]


def test_the_manual_has_the_current_table():
    tables = Cli()("audit", "self", "--format", "markdown").stdout
    written = (ROOT / "docs" / "boundary.md").read_text().partition("-->\n\n")[2]
    assert written == tables, "replace its end with `firsthand audit self --format markdown`"


@pytest.mark.one_runtime
def test_the_api_lists_the_same_rows(api, ledger):
    rows = api.get("/v1/boundary")["fields"]
    assert [(row["name"], row["guard"], row["test"]) for row in rows] == [
        (field["name"], field["guard"], field["evidence"]) for field in ledger]
    kinds = {row["name"]: row["kind"] for row in rows}
    assert (kinds["snapshot.checksum"], kinds["frame.exit_code"], kinds["telemetry.*"]) == (
        "boundary value", "claim", "telemetry")


def build_steps(layer):
    steps = json.loads((BUILD / "compile_commands.json").read_text())
    return [step for step in steps if f"src/{layer}/" in step["file"]]


def compile_with_header(step, header):
    """Compiles one of the product's files as the build does, as if it included `header`."""
    words = shlex.split(step["command"])
    flags = [word for word in words if word.startswith(("-I", "-isystem", "-D", "-std"))]
    return subprocess.run(["cc", *flags, "-fsyntax-only", "-include", header, step["file"]],
                          cwd=step["directory"], capture_output=True, text=True)


@pytest.mark.parametrize("layer", ["records", "snapshot", "store"])
def test_the_build_fails_if_hearsay_reaches_platform_state(layer):
    steps = build_steps(layer)
    assert all("-DFIRSTHAND_PLATFORM_STATE" in step["command"] for step in steps)
    assert compile_with_header(steps[0], "guest/guest.h").returncode == 0
    for header in ("guest/hearsay.h", "guest/commands.h"):
        attempt = compile_with_header(steps[0], header)
        assert attempt.returncode != 0 and "must not reach platform state" in attempt.stderr


def test_no_platform_code_links_to_hearsay_behind_the_headers_back():
    def symbols(option, steps):
        listing = subprocess.check_output(
            ["nm", "-g", option, *(step["output"] for step in steps)], cwd=BUILD, text=True)
        return set(re.findall(r" [A-Z] ([a-z]\w+)$", listing, re.MULTILINE))

    of_guest = symbols("--defined-only", build_steps("guest"))
    assert "hearsay_new" in of_guest
    for layer in ("records", "snapshot", "store", "disk"):
        assert not symbols("--undefined-only", build_steps(layer)) & of_guest
    lifecycle = set(re.findall(r"\b(guest_\w+)\(", (ROOT / "src/guest/guest.h").read_text()))
    assert symbols("--undefined-only", build_steps("sandbox")) & of_guest <= lifecycle
