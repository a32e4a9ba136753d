"""The README and the tutorial do what they show, and the pages lead where they say."""

import os
import re

import pytest

from harness import BUILD, ROOT, manual, unprivileged
from harness.debian_image import debian_tar
from harness.places import clean_environment

pytestmark = pytest.mark.local_backends

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md"),
         ROOT / "sdk/README.md", ROOT / "python/README.md"]

# A reader is slower than the daemon's start; a script has to wait for it.
PRELUDE = """
ip link set lo up
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
await_daemon() { until [ -s "$FIRSTHAND_DATA_DIR/url" ]; do kill -0 $! || exit; sleep 0.05; done; }
"""


def as_tested(command):
    if command.endswith("&"):
        return f"{command} await_daemon"
    if command == "images/install-default":  # the same archive, built once for all tests
        return f"{command} --from {debian_tar()}"
    return command


@pytest.mark.runtime("container")
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_commands_print_what_the_page_shows(runtime, page, tmp_path):
    steps = [(as_tested(command), shown) for command, shown in manual.steps_of(ROOT / page)]
    assert len(steps) > 3
    (tmp_path / "images").symlink_to(ROOT / "images")
    (tmp_path / "build").symlink_to(BUILD)
    with unprivileged.open_directory() as scratch:
        env = {**clean_environment(), "FIRSTHAND": str(BUILD / "firsthand"),
               "FIRSTHAND_DATA_DIR": str(scratch / "data")}
        # With only a loopback, the default port is free and no packet can leave.
        manual.check_steps(steps, PRELUDE, ["unshare", "--net"], cwd=tmp_path, env=env)


def test_each_make_target_that_a_page_names_exists():
    makefile = (ROOT / "Makefile").read_text()
    targets = set(re.search(r"(?m)^\.PHONY:((?:.*\\\n)*.*)", makefile)[1].split())
    named = {target for page in PAGES
             for target in re.findall(r"(?m)(?:^|`|sudo )make ([a-z][a-z-]*)(?:`|$| [A-Z #])",
                                      page.read_text())}
    assert {"demo", "test"} <= named <= targets


def anchors_of(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: os.path.relpath(page, ROOT))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r'\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)[^)]*\)', page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in readme]
