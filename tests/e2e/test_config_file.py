"""The daemon's configuration file."""

import pytest

from harness import Cli

TEXT = """\
# Two settings and a switch.
max-sandboxes = 7
close-range = 203.0.113.0/24
close-range = 198.51.100.0/24
cold-boots = yes
"""
READ_AS = """\
close-range = 203.0.113.0/24
close-range = 198.51.100.0/24
max-sandboxes = 7
cold-boots = yes
"""


@pytest.fixture
def check(tmp_path):
    def run(content, *flags, **options):
        (tmp_path / "conf").write_bytes(content if isinstance(content, bytes) else content.encode())
        done = Cli()("serve", "--check", "--config", tmp_path / "conf", *flags, **options)
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize("text", [
    TEXT,
    TEXT.rstrip(),
    "\ufeff" + TEXT.replace("\n", "\r\n"),
    TEXT.replace("\n", "\r"),
    TEXT.replace(" = ", "="),
    TEXT.replace(" = ", "\t=\t").replace("\n", "  \n\n\t"),
    TEXT.replace("\n", " # remark\n"),
    TEXT.replace("7", '"7" # remark').replace("yes", "'True'") + "no-network = off\n",
], ids=range(8))
def test_it_reads_the_same_however_it_was_typed_or_saved(check, text):
    assert check(text) == READ_AS


def test_a_value_may_hold_spaces_and_hashes(check):
    assert check("data-dir = /a b#c # remark\nstore = '/d #e '") == (
        "data-dir = /a b#c\nstore = /d #e \n"
    )


def test_a_flag_wins_over_the_file_and_the_file_over_a_variable(check):
    env = {"FIRSTHAND_DATA_DIR": "/variable"}
    assert check("", env=env) == "data-dir = /variable\n"
    assert check("data-dir = /file", env=env) == "data-dir = /file\n"
    assert check("data-dir = /file", "--data-dir", "/flag", env=env) == "data-dir = /flag\n"


@pytest.mark.parametrize("line, complaint", [
    ("max_memory = 4G", "did you mean max-memory?"),
    ("config = other", 'unknown setting "config"'),
    ("[daemon]", "unknown setting"),
    ("spares: 4", "write it as `spares = N`"),
    ("spares =", "write it as `spares = N`"),
    ("spares = 1,000", 'spares: "1,000" is not a whole number'),
    ("max-memory = 4096", "give a unit"),
    ("lease = 30", "lease: "),
    ("runtime = docker", "vm or container"),
    ("store = gs://bucket", "s3://"),
    ("store = s3:/b", "s3://bucket/prefix"),
    ("store = s3://B_", "a bucket's name"),
    ("database = mysql://localhost/db", "postgres://"),
    ("database = postgres:/localhost/db", "postgres://"),
    ("user = no-such-account", 'no account "no-such-account"'),
    ("user = root", "other than root"),
    ("data-dir = ~/fh", "`~` is not expanded"),
    ("store = file://~/fh", "`~` is not expanded"),
    ("open-range = 10.0.0.0/33", "open-range: "),
    ("close-range = 10.0.0/8", "not a range"),
    ("resolver = 10.0.0.1:dns", "resolver: "),
    ("cache-size = 1,5G", "not a size"),
    ("insecure-http = maybe", "yes or no"),
    ("max-sandboxes = 8", "already set on line 2"),
    ('store = "/srv', "quotes"),
    ("store = “/srv”", "typographic"),
])
def test_a_mistake_is_named_with_its_line(check, line, complaint):
    output = check(TEXT + line, status=2)
    assert "conf, line 6: " in output and complaint in output


def test_unusual_values_that_are_right_pass(check):
    text = "data-dir = ./~/fh\nstore = /srv/a:/b\nuser = nobody\nmax-memory = 4 GB\nlease = 1m30s\n"
    assert check(text) == text


def test_utf_16_is_refused(check):
    assert "not UTF-8" in check(TEXT.encode("utf-16"), status=2)


@pytest.mark.parametrize("separator", [" = ", ": ", " ", ":"])
def test_a_password_is_never_shown(check, separator):
    output = check(f"database{separator}postgres://user:hunter2@localhost/db", status=None)
    assert "database" in output and "hunter2" not in output


@pytest.mark.one_runtime
def test_a_daemon_runs_with_its_settings(new_daemon, tmp_path):
    (tmp_path / "conf").write_text(TEXT)
    daemon = new_daemon(flags=["--config", str(tmp_path / "conf")], busybox=False)
    assert daemon.cli.json("node", "ls")[0]["maxSandboxes"] == 7
