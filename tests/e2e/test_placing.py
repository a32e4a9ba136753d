"""Whatever a reader sends, the clean run's agent keeps it inside the target."""

import io
import itertools
import os
import subprocess
import tarfile

import pytest

from harness import BUILD

FILE, DIRECTORY = tarfile.REGTYPE, tarfile.DIRTYPE
LINK, HARD_LINK = tarfile.SYMTYPE, tarfile.LNKTYPE
TOP = (".", DIRECTORY, "")


def place(target, *entries, excluded=()):
    """Each entry is (name, type, link). Returns the complaint, or None."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, kind, link in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode = kind, link, 0o755
            archive.addfile(entry)
    done = subprocess.run([BUILD / "tests/agents/place-archive", target, *excluded],
                          input=packed.getvalue(), capture_output=True)
    return done.stderr.decode() if done.returncode else None


@pytest.mark.parametrize("entries, complaint", [
    ([TOP, ("./../canary", FILE, "")], 'holds ".."'),
    ([TOP, ("../canary", FILE, "")], "not part of the copy"),
    ([TOP, (".-beside", FILE, "")], "not part of the copy"),
    ([TOP, ("./././link", LINK, "../canary")], "not part of the copy"),
    ([TOP, (".///link", LINK, "../canary")], "not part of the copy"),
    ([TOP, ("./a", LINK, "."), ("./a/link", LINK, "../canary")], "is a symbolic link"),
    ([TOP, ("./a", LINK, "b"), ("./a", FILE, "")], "File exists"),
    ([TOP, ("./a", HARD_LINK, "../canary")], "may lead out"),
    ([(".", LINK, "canary")], "may lead out"),
    ([TOP, ("./device", tarfile.CHRTYPE, "")], "not a file, a directory or a link"),
])
def test_an_entry_that_no_honest_reader_sends_is_refused(tmp_path, entries, complaint):
    canary = tmp_path / "canary"
    canary.write_text("untouched")
    before = canary.stat()
    assert complaint in place(tmp_path / "target", *entries)
    assert {path.name for path in tmp_path.iterdir()} <= {"canary", "target"}
    assert (canary.stat(), canary.read_text()) == (before, "untouched")


def test_every_short_link_that_is_accepted_resolves_inside(tmp_path):
    target = tmp_path / "target"
    tree = [TOP, ("./d", DIRECTORY, ""), ("./d/up", LINK, ".."), ("./up", LINK, ".")]
    accepted = set()
    for length in (1, 2, 3):
        for parts in itertools.product(["..", ".", "d", "up"], repeat=length):
            for name, start in [("./link", ""), ("./d/link", ""), ("./link", f"{target}/")]:
                link = start + "/".join(parts)
                if place(target, *tree, (name, LINK, link)) is None:
                    accepted.add((name, link))
                    assert f"{os.path.realpath(target / name)}/".startswith(f"{target}/"), link
    assert {("./d/link", "../d/up"), ("./link", f"{target}/d")} <= accepted


@pytest.mark.parametrize("entry, complaint", [
    (("./conftest.py", FILE, ""), "not part of the copy"),
    (("./lib/.venv/planted", FILE, ""), "not part of the copy"),
    (("./way", LINK, "lib/.venv/root/etc"), "may lead out"),
    (("./lib", LINK, "."), "File exists"),
])
def test_a_reader_can_neither_send_nor_lead_into_what_is_excluded(tmp_path, entry, complaint):
    kept = tmp_path / "target/lib/.venv"
    kept.mkdir(parents=True)
    (kept / "root").symlink_to("/")
    assert complaint in place(tmp_path / "target", TOP, entry, excluded=[".venv", "conftest.py"])
    assert os.listdir(kept) == ["root"]
