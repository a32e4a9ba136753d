"""Fixtures for every test that needs a daemon.

A test that uses one of them runs once for each runtime, unless it is marked `one_runtime` (any
will do) or `runtime("vm")` (only that one).
"""

import contextlib
import os
import signal
import threading

import pytest

from harness import RUNTIMES, Daemon, available_runtimes
from harness.cli import check_for_sanitizer_report
from harness.e2b import Rest, killed_afterwards


def heed_signals():
    # A shell's background job ignores Ctrl-C, and so would every program that a test sends it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The same goes for SIGHUP under nohup. A handler, unlike the ignoring, is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_configure(config):
    # A worker of xdist is sometimes on another thread. It has inherited what its parent set here.
    if threading.current_thread() is threading.main_thread():
        heed_signals()
    config.addinivalue_line("markers", "one_runtime: the runtime makes no difference to this test")
    config.addinivalue_line("markers", "runtime(name): this test is about that runtime")
    config.addinivalue_line("markers", "local_backends: it runs only on SQLite and a directory")


def pytest_generate_tests(metafunc):
    if "runtime" not in metafunc.fixturenames:
        return
    names = RUNTIMES
    if marker := metafunc.definition.get_closest_marker("runtime"):
        names = marker.args
    elif metafunc.definition.get_closest_marker("one_runtime"):
        names = (available_runtimes() or RUNTIMES)[:1]
    metafunc.parametrize("runtime", names, indirect=True)


def pytest_collection_modifyitems(config, items):
    def left_out(item):
        runtime = item.callspec.params.get("runtime") if hasattr(item, "callspec") else None
        return runtime and runtime not in RUNTIMES

    config.hook.pytest_deselected(items=[item for item in items if left_out(item)])
    items[:] = [item for item in items if not left_out(item)]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("FIRSTHAND_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"FIRSTHAND_TEST_NO_SKIPS is set, and this was skipped: {report.longrepr}"


@pytest.fixture(scope="session")
def runtime(request):
    if request.param not in available_runtimes():
        pytest.skip("the container runtime needs root")
    return request.param


@pytest.fixture(scope="session")
def running_daemons():
    """By runtime. They outlast pytest's switches from one runtime to the other."""
    daemons = {}
    with contextlib.ExitStack() as stack:
        yield daemons
        for daemon in daemons.values():
            stack.push(daemon)


@pytest.fixture(scope="session")
def shared_daemon(running_daemons, runtime):
    """What `daemon` gives, for fixtures of a wider scope."""
    daemon = running_daemons.get(runtime)
    if not daemon:
        daemon = running_daemons[runtime] = Daemon(runtime).__enter__()
    return daemon


@pytest.fixture
def daemon(shared_daemon):
    """This worker's daemon. Other tests use it too, so leave it running and unharmed."""
    start = shared_daemon.log_path.stat().st_size
    yield shared_daemon
    log = shared_daemon.log(since=start)
    print(log)  # shown only if the test failed
    check_for_sanitizer_report(log)


@pytest.fixture
def new_daemon(runtime):
    """Starts a daemon for this test alone; takes Daemon's keywords."""
    with contextlib.ExitStack() as stack:
        def start(**options):
            daemon = stack.enter_context(Daemon(runtime, **options))
            stack.callback(lambda: print(daemon.log()))
            return daemon

        yield start


@contextlib.contextmanager
def deleting_new_sandboxes(api):
    earlier = {record["name"] for record in api.sandboxes()}
    yield api
    for name in {record["name"] for record in api.sandboxes()} - earlier:
        api.delete(f"/v2/sandboxes/{name}")


@pytest.fixture
def api(daemon):
    """The shared project. Sandboxes that the test makes in it are deleted afterwards."""
    with deleting_new_sandboxes(daemon.api) as shared:
        yield shared


@pytest.fixture
def new_project(daemon):
    """Makes an empty project. Each costs a VM's first boot, so prefer `api`."""
    with contextlib.ExitStack() as stack:
        yield lambda *words: stack.enter_context(deleting_new_sandboxes(daemon.new_project(*words)))


@pytest.fixture
def cli(daemon, api):
    """The command line, in the shared project. The operator's commands work too."""
    return daemon.cli_for(api)


@pytest.fixture
def sandbox(api):
    """A fresh BusyBox sandbox."""
    return api.create()


@pytest.fixture(scope="module")
def shared_sandbox(shared_daemon):
    """One BusyBox sandbox for a module's tests that leave it running."""
    sandbox = shared_daemon.api.create()
    yield sandbox
    sandbox.delete()


@pytest.fixture(scope="session")
def debian(shared_daemon):
    """The name of the full Debian image, for api.create(image=debian)."""
    return shared_daemon.debian()


@pytest.fixture
def rest(api):
    """E2B's REST API, in the shared project."""
    return Rest(api)


@pytest.fixture(scope="module")
def box(shared_daemon):
    """One BusyBox sandbox of E2B's API, for a module's tests that leave it running."""
    with killed_afterwards(Rest(shared_daemon.api)) as made:
        yield made
