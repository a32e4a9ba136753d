"""XML, YAML and messages in a job's output are marked, and stay valid."""

import datetime
import gzip
import json
import re
import subprocess
from xml.etree import ElementTree

import pytest
import yaml

WORD = "fh[a-z2-7]{12}"
JUNIT = """\
<?xml version="1.0" encoding="UTF-8"?>
<!-- size=1048576 -->
<testsuites xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="j">
  <testsuite name='V' tests="2">
    <testcase classname = "V &amp; &lt;V>" name="é&#10;V"/>
    <testcase name="V">
      <failure message="V">
        1 &lt; V
      </failure>
      <system-out><![CDATA[a=b <V>
]]></system-out>
    </testcase>
  </testsuite>
</testsuites>
"""


def marked_names(audit):
    return {name for name, mark in audit.recorded().items() if mark}


def xml_values(text):
    return [(e.tag, e.attrib, e.text, e.tail) for e in ElementTree.fromstring(text).iter()]


def test_junit_keeps_its_declaration_and_all_but_its_values(audit):
    marked = audit.mark_text(JUNIT)
    assert re.sub(WORD, "", marked) == JUNIT.replace("&lt;V>", "&lt;V&gt;")
    assert marked_names(audit) == {"testsuites.testsuite." + name for name in (
        "name", "testcase.classname", "testcase.name", "testcase.failure.message",
        "testcase.failure", "testcase.system-out")}
    assert list(audit.reasons()) == ["comments", "testsuites.xmlns:xsi",
                                     "testsuites.xsi:noNamespaceSchemaLocation",
                                     "testsuites.testsuite.tests"]


def test_the_junit_file_of_a_real_test_run_is_marked_and_found_again(audit, state, tmp_path):
    (tmp_path / "test_a.py").write_text(
        "def test_b():\n    print('<x> & ]]>')\n    assert 1 == 2\n")
    subprocess.run(["/usr/bin/python3", "-m", "pytest", "-c", "/dev/null", "--junitxml=j.xml", "-p",
                    "no:cacheprovider", "test_a.py"], cwd=tmp_path, capture_output=True)
    suite = ElementTree.fromstring(audit.mark_text((tmp_path / "j.xml").read_text()))[0]
    assert float(suite.get("time")) >= 0 and suite.get("failures") == "1"
    (state / "row").write_text(json.dumps([suite[0].get("name"), suite[0][0].text]))
    assert set(audit.stored("state")) == {"testsuites.testsuite.testcase." + name
                                          for name in ("name", "failure")}


def test_xml_in_another_encoding_stays_in_it(audit):
    text = '<?xml version="1.0" encoding="ISO-8859-1"?><a b="é">é</a>'.encode("latin-1")
    marked = audit.mark_text(text.decode(errors="surrogateescape"))
    root = ElementTree.fromstring(marked.encode(errors="surrogateescape"))
    assert re.fullmatch(f"é{WORD}", root.get("b")) and re.fullmatch(f"é{WORD}", root.text)


def test_xml_inside_json_stays_xml(audit):
    inner = audit.mark({"junit": JUNIT})["junit"]
    assert xml_values(re.sub(WORD, "", inner)) == xml_values(JUNIT) != xml_values(inner)


LAUGHS = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">\n' for i in range(12))


@pytest.mark.parametrize("text, why", [
    (f'<?xml version="1.0"?>\n<!DOCTYPE a [<!ENTITY e0 "ha">\n{LAUGHS}]>\n<a b="c">&e12;</a>\n',
     "declares entities"),
    ('<!DOCTYPE a [<!ENTITY e SYSTEM "file:///etc/passwd">]>\n<a>&e;</a>', "declares entities"),
    (JUNIT[:-60], "not well-formed XML"),
    ('<?xml version="1.0"?>\n<a\n  b="c">\n</b>\nsize=1048576\n', "not well-formed XML"),
    ("<a>" * 200 + "x" + "</a>" * 200, "nested too deeply"),
    ("---\na: [1, 2\nb: }\n", "not valid YAML"),
    ("a: " + "[" * 5000 + "\n", "not in a known format"),
    (JUNIT.encode("utf-16"), "not UTF-8 text"),
    (gzip.compress(b"\na=b\n" * 9, 0, mtime=0), "not UTF-8 text"),
])
def test_what_is_not_understood_passes_unchanged_and_is_named(audit, text, why):
    data = text if isinstance(text, bytes) else text.encode()
    done = subprocess.run([audit.cli.program, "audit", "mark", "--marks", audit.marks], input=data,
                          capture_output=True)
    assert (done.returncode, done.stdout) == (1, data)
    assert why in audit.reasons()["unmarked lines"] and why in done.stderr.decode()


YAML = """\
# résumé
name: V  # stays
"quoted key": 'it''s V'
list:
- {a: V, b: [V, "V"]}
- &shared V
- *shared
- !!str 12 V
text: |
  one: V
  two

folded: >-
  V
  V
size: 1048576
ratio: 0.5
at: 2030-01-02T03:04:05Z
ok: yes
mode: 0x1F
empty:
none: []
"""


@pytest.mark.parametrize("text", [YAML, f"---\n{YAML}...\n", f"%YAML 1.1\n---\n{YAML}",
                                  "\ufeff" + YAML.replace("\n", "\r\n")])
def test_yaml_keeps_its_structure_its_types_and_its_comments(audit, text):
    done = subprocess.run([audit.cli.program, "audit", "mark", "--marks", audit.marks],
                          input=text.encode(), capture_output=True, check=True)
    marked = done.stdout.decode()
    before, after = yaml.safe_load(text), yaml.safe_load(re.sub(WORD, "", marked))
    for key, kind in [("size", int), ("ratio", float), ("at", datetime.datetime)]:
        assert isinstance(after[key], kind) and after.pop(key) != before.pop(key)
    assert after == before and re.search(f"name: V{WORD}  # stays", marked) and not done.stderr
    assert marked_names(audit) == {"name", "quoted key", "list.a", "list.b", "list", "text",
                                   "folded", "size", "ratio", "at"}
    assert set(audit.reasons()) == {"comments", "list", "ok", "mode", "empty", "none"}


@pytest.mark.parametrize("text", ['cmd: "make CC=gcc"\nn: x\n', "env: {a: x CC=gcc}\n",
                                  "- 'make CC=gcc'\n"])
def test_yaml_whose_first_value_looks_like_a_pair_is_still_yaml(audit, text):
    marked = audit.mark_text(text)
    assert yaml.safe_load(re.sub(WORD, "", marked)) == yaml.safe_load(text)
    assert yaml.safe_load(marked) != yaml.safe_load(text)
    assert audit.reasons() == {}


def test_pairs_in_a_log_that_starts_like_yaml_keep_their_names(audit):
    audit.mark_text("status: started\nworker: size=1048576 url=/a/b\n")
    assert marked_names(audit) == {"status", "size", "url"}


def test_yaml_that_goes_on_after_a_pause_is_left_whole_and_named(audit):
    with audit.cli.start("audit", "mark", "--marks", audit.marks, stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0) as process:
        process.stdin.write(b"job:\n  a: x\n")
        process.stdout.readline()
        rest, _ = process.communicate(b"  env: {b: x CC=gcc}\n")
    assert rest.endswith(b"  env: {b: x CC=gcc}\n") and "pause" in audit.reasons()["unmarked lines"]


def test_a_report_in_yaml_is_answered_though_nothing_ends_it(audit):
    with audit.cli.start("audit", "mark", "--marks", audit.marks, stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE, bufsize=0) as process:
        for report in (b"a: x\n", b"---\na: x\n", b"<a> is a tag\nb=x\n"):
            process.stdin.write(report)
            while not re.search(WORD, process.stdout.readline().decode()):
                assert process.poll() is None


def test_a_long_report_that_comes_in_pieces_is_marked_whole(audit):
    text = f'<?xml version="1.0"?>\n<a>{"<b c=%rV%r/>" * 30000}</a>\n'.replace("%r", '"')
    assert len(re.findall(WORD, audit.mark_text(text))) == 30000


@pytest.mark.parametrize("line, names", [
    ("::set-output name=url::V%0A100%25 V", ["set-output.url"]),
    ("::error file=V%2CV,title=V::V", ["error.file", "error.title", "error"]),
    ("##[set-output name=url;]V", ["set-output.url"]),
    ("##vso[task.setvariable variable=url;isOutput=true]V%AZP25", ["task.setvariable.url"]),
    ("##vso[artifact.upload artifactname=V%3BV]V",
     ["artifact.upload.artifactname", "artifact.upload"]),
    ("##teamcity[setParameter name='url' value='|[V|]|'s || |0x00e9 V']", ["setParameter.url"]),
    ("##teamcity[buildNumber 'V']", ["buildNumber"]),
    ('RESULT: {"url": "V", "more": {"a": "x=V"}}', ["RESULT.url", "RESULT.more.a"]),
    ('12:00:00 worker RESULT {\n  "url": "V"\n}', ["RESULT.url"]),
    ('data: ["V"]', ["data"]),
    ("INFO: started\nINFO: a=V b=V", ["a", "b"]),
])
def test_a_message_in_a_jobs_output_is_marked_within_its_syntax(audit, line, names):
    text = f"building\n{line}\ndone\n"
    marked = audit.mark_text(text)
    assert re.sub(WORD, "", marked) == text and len(re.findall(WORD, marked)) == len(names)
    assert marked_names(audit) == set(names)


def test_teamcity_can_still_pair_the_start_and_the_end_of_a_test(audit):
    lines = [f"##teamcity[test{event} name='{test}' flowId='f']\n"
             for test in "ab" for event in ("Started", "Finished")]
    marks = [re.findall(WORD, line) for line in audit.mark_text("".join(lines)).splitlines()]
    assert marks[0] == marks[1] and marks[2] == marks[3]
    assert marks[0][0] != marks[2][0] and marks[0][1] == marks[2][1]


@pytest.mark.parametrize("line", ["job 17 ended a=b", "# a=b", "17 ##teamcity[buildNumber 'V']",
                                  'job 17 RESULT: {"a": "b"}'])
def test_text_beside_the_fields_is_named(audit, line):
    audit.mark_text(f"{line}\nc=d\n")
    assert list(audit.reasons()) == ["other text"]
