"""SARIF, the HTML page and the table."""

import json
from html.parser import HTMLParser
from pathlib import Path

import jsonschema
import pytest

HERE = Path(__file__).parent
SAMPLE = HERE / "ledgers/build_farm.csv"
HOSTILE = '<script>alert(1)</script></title></text>"\'><img src=x onerror=alert(2)>&amp;'


def valid_run(text):
    log = json.loads(text)
    schema = json.loads((HERE / "sarif/sarif-2.1.0-rtm.5.json").read_text(encoding="utf-8-sig"))
    jsonschema.Draft4Validator(schema).validate(log)
    return log["runs"][0]


def test_sarif_is_valid_and_points_at_each_finding(audit, tmp_path):
    (tmp_path / "my ledger.csv").write_bytes(SAMPLE.read_bytes())
    run = valid_run(audit("check", "my ledger.csv", "--format", "sarif", status=1).stdout)
    by_line = {}
    for result in run["results"]:
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
        place = result["locations"][0]["physicalLocation"]
        assert place["artifactLocation"]["uri"] == "my%20ledger.csv"
        by_line[place["region"]["startLine"]] = (result["ruleId"], result["level"])
    assert by_line == {
        2: ("secret-is-not-a-boundary", "error"), 3: ("guest-chosen", "error"),
        4: ("laundered", "error"), 5: ("validated-only", "error"), 8: ("unbounded", "warning"),
        9: ("needless-derivation", "note"),
    }


@pytest.mark.parametrize("until, open_count", [("2999-12-31", 0), ("2001-01-01", 1)])
def test_an_accepted_defect_is_no_result_in_sarif_until_its_date(audit, until, open_count):
    field = {"name": "a", "accepted": "being fixed", "accepted_until": until}
    run = valid_run(audit.check(field, flags=["--format=sarif"]).stdout)
    assert (len(run["results"]), len(run["properties"]["accepted"])) == (open_count, 1 - open_count)


def test_sarif_for_a_clean_ledger_has_no_results(audit):
    done = audit.check({"name": "a", "used_for": "display"}, flags=["--format=sarif"], status=0)
    assert valid_run(done.stdout)["results"] == []


def test_a_name_cannot_become_a_link_in_sarif(audit):
    done = audit.check({"name": "[a](b){0}"}, flags=["--format=sarif"])
    assert valid_run(done.stdout)["results"][0]["message"]["text"].startswith(r"\[a\](b){{0}}:")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_text_from_the_ledger_adds_nothing_to_the_pages_structure(audit):
    def page(text):
        field = dict.fromkeys("name stored_in read_by evidence note accepted".split(), text)
        field["accepted_until"] = "2999-12-31"
        return Page(audit.check(field, harness=text, flags=["--format=html"], status=0).stdout)

    hostile = page(HOSTILE)
    wrapping = {"wbr", "text"}
    assert [tag for tag in hostile.tags if tag[0] not in wrapping] == [
        tag for tag in page("plain").tags if tag[0] not in wrapping
    ]
    assert HOSTILE in hostile.texts


def test_the_page_draws_every_value_and_needs_nothing_else(audit):
    page = Page(audit("check", SAMPLE, "--format", "html", status=1).stdout)
    links = [attributes["href"] for _, attributes in page.tags if "href" in attributes]
    targets = ["#" + attributes["id"] for _, attributes in page.tags if "id" in attributes]
    assert len(links) == 11 and sorted(links) == sorted(targets)
    assert not [tag for tag, attributes in page.tags if tag == "script" or "src" in attributes]
    assert {"snapshots.url", "locates a path, URL or key", "From the guest"} <= set(page.texts)


def test_the_page_shows_what_each_field_can_reach(audit):
    fields = [{"name": "a", "affects": "host"}, {"name": "b"},
              {"name": "c", "used_for": "display", "affects": "own-sandbox"}]
    texts = Page(audit.check(*fields, flags=["--format=html"]).stdout).texts
    assert [texts.count(reach) for reach in
            ("the host", "other tenants (assumed)", "its own sandbox")] == [2, 2, 1]


def test_a_long_label_is_wrapped_between_characters_and_then_cut(audit):
    field = {"name": "雪" * 50, "used_for": "display", "stored_in": "word " * 9 + "end"}
    page = Page(audit.check(field, flags=["--format=html"], status=0).stdout)
    assert {"雪" * 19, "雪" * 18 + "…", "word word end"} <= set(page.texts)


def test_a_long_ledger_is_listed_whole_and_drawn_in_part(audit):
    fields = [{"name": f"f{i}", "used_for": "display", "stored_in": [f"s{i}.{j}" for j in range(9)]}
              for i in range(300)]
    page = Page(audit.check(*fields, {"name": "bad"}, flags=["--format=html"], status=1).stdout)
    links = [attributes["href"] for _, attributes in page.tags if "href" in attributes]
    assert len(links) == 200 and "#field-300" in links and "f299" in page.texts


def test_a_name_cannot_steer_the_terminal(audit):
    field = {"name": "a\x1b[2J\nb", "accepted": "\x1b[2J", "accepted_until": "2999-12-31"}
    shown = audit.check(field, status=0).stdout
    assert "\x1b" not in shown and r"a\x1b[2J\nb" in shown


def test_a_name_cannot_reorder_a_report(audit):
    field = {"name": "a\u202eb", "used_for": "display"}
    for flags in ([], ["--format=html"]):
        shown = audit.check(field, flags=flags, status=0).stdout
        assert "\u202e" not in shown and r"a\u202eb" in shown
