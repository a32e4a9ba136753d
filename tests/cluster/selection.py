"""A pytest plug-in: leaves out the VMs' turn at each test, and tests of the local backends."""


def is_wanted(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return parameters.get("runtime") != "vm" and not item.get_closest_marker("local_backends")


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
