"""A pytest plug-in that chooses among the release's tests, which are themselves never edited.

Each test runs under containers, unless not-public.txt names it. Those in vm-sample.txt, and those
that are only for VMs, run under VMs. Those in no-longer-apply.txt run too, and must fail.

A line of a list names a file, a test, or one case of a test, and must match something.
"""

import re
from pathlib import Path

import pytest

REASON = re.compile(r"(a corrected result|a refusal that has become a feature): \S")


def read_list(file_name):
    """Maps each name to its reason, which is the indented text beneath it."""
    text = re.sub(r"(?m)^#.*\n", "", Path(__file__).with_name(file_name).read_text())
    return {name: " ".join(reason.split())
            for name, reason in re.findall(r"(?m)^(\S.*)\n((?: .*\n)*)", text)}


def listed_in(file_name, items):
    """Maps each of `items` that the list names to its reason."""
    listed = {}
    for name, reason in read_list(file_name).items():
        prefixes = (f"tests/{name}::", f"tests/{name}[")
        matches = [item for item in items
                   if item.nodeid == f"tests/{name}" or item.nodeid.startswith(prefixes)]
        if not matches:
            raise pytest.UsageError(f"{file_name} names {name}, and there is no such test")
        listed.update(dict.fromkeys(matches, reason))
    return listed


def uses_vm(item):
    return hasattr(item, "callspec") and item.callspec.params.get("runtime") == "vm"


@pytest.fixture
def without_takeover(monkeypatch):
    from harness import Daemon  # It is the release's, which is not on the path until now.
    make = Daemon.__init__

    def make_with_flag(daemon, *words, flags=(), **options):
        make(daemon, *words, flags=[*flags, "--unattended-for", "0"], **options)

    monkeypatch.setattr(Daemon, "__init__", make_with_flag)


# It comes first, so that the lists are checked against all tests, whatever -k leaves of them.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    not_public = listed_in("not-public.txt", items)
    public = [item for item in items if item not in not_public]
    vm_sample = listed_in("vm-sample.txt", public)
    chosen = [item for item in public
              if item in vm_sample or not uses_vm(item) or item.get_closest_marker("runtime")]

    for item, reason in listed_in("no-longer-apply.txt", public).items():
        if not REASON.match(reason):
            raise pytest.UsageError(f"no-longer-apply.txt has no valid reason for {item.nodeid}")
        item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
    for item in listed_in("without-takeover.txt", public):
        item.fixturenames.insert(0, "without_takeover")
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = chosen


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    """An expected failure is no skip, and must come from the test itself and not its fixtures."""
    report = (yield).get_result()
    if hasattr(report, "wasxfail") and call.excinfo:
        report.outcome = "skipped" if call.when == "call" else "failed"
        if report.failed:
            del report.wasxfail
