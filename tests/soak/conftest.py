"""The soak tests' sizes, seed and figures."""

import secrets

import pytest

SHORT_SEED = 1


def pytest_addoption(parser):
    parser.addoption("--short", action="store_true", help="small sizes and a fixed seed")
    parser.addoption("--seed", type=int, help="decides what the clients do and who is killed")


def pytest_configure(config):
    config.addinivalue_line("markers", "not_short: it has no small size, so --short leaves it out")


def pytest_collection_modifyitems(config, items):
    if config.getoption("short"):
        items[:] = [item for item in items if not item.get_closest_marker("not_short")]


@pytest.fixture
def size(request):
    """Picks between a test's full size and its short one."""
    return lambda full, short: short if request.config.getoption("short") else full


@pytest.fixture
def figure(request):
    """Notes a line for the end of the run. Speeds are reported, and never asserted."""
    return lambda text: request.node.user_properties.append(("figure", text))


@pytest.fixture
def seed(request, size, figure):
    chosen = request.config.getoption("seed")
    if chosen is None:
        chosen = size(secrets.randbelow(1_000_000), SHORT_SEED)
    figure(f"seed {chosen}")
    return chosen


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures")
    for outcome in ("passed", "failed"):
        for report in terminalreporter.getreports(outcome):
            for _, text in report.user_properties:
                terminalreporter.line(f"{report.head_line}: {text}")
