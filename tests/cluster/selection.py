"""A pytest plug-in: leaves out the end-to-end tests that would not touch PostgreSQL or S3."""

from harness import RUNTIMES


def is_wanted(item):
    needed = item.get_closest_marker("runtime")
    return not item.get_closest_marker("local_backends") and (
        not needed or set(needed.args) <= set(RUNTIMES))


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
