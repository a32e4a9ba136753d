"""One daemon for each runtime, with `base` and `code-interpreter-v1`."""

import contextlib

import pytest

from harness.places import is_cut_off

from .service import SET_UPS, Service

collect_ignore = ["python"]  # Those tests run in the packages' own environment.


def pytest_configure(config):
    config.addinivalue_line("markers", "slow_in_a_vm: there it runs only in the set-up `domain`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    left_out = []
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        runtime, set_up = params.get("runtime"), params.get("set_up")
        if runtime:  # A runtime's tests stay on one worker, since importing the images is slow.
            item.add_marker(pytest.mark.xdist_group(runtime))
        if item.get_closest_marker("slow_in_a_vm") and (runtime, set_up) == ("vm", "one-port"):
            left_out.append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    """Gives the one for a runtime, started on first use."""
    if not is_cut_off():
        pytest.fail("run these through tests/e2b/run, which cuts them off from the network")
    started = {}
    with contextlib.ExitStack() as stack:
        def get(runtime):
            if runtime not in started:
                directory = tmp_path_factory.mktemp(runtime)
                started[runtime] = stack.enter_context(Service(runtime, directory))
            return started[runtime]

        yield get


@pytest.fixture(params=SET_UPS)
def set_up(request):
    """To have only one, mark the test: parametrize("set_up", ["one-port"])."""
    return request.param


@pytest.fixture
def e2b(services, runtime, set_up):
    """The Service. The test's sandboxes are deleted afterwards."""
    service = services(runtime)
    service.use(set_up)
    start = service.daemon.log_path.stat().st_size
    yield service
    print(service.daemon.log(since=start)[-6000:])
    for record in service.api.sandboxes():
        service.api.delete(f"/v2/sandboxes/{record['name']}")
