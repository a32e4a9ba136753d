import pytest

from harness.proxied import online_daemon
from harness.secure_sites import SecureSites
from harness.small_internet import SmallInternet

from . import image


@pytest.fixture(scope="session")
def internet(tmp_path_factory):
    with SmallInternet(tmp_path_factory.mktemp("files")) as made:
        SecureSites(made, tmp_path_factory.mktemp("certificates"))
        yield made


@pytest.fixture(scope="session")
def online(runtime, internet):
    with online_daemon(runtime, internet, busybox=False) as daemon:
        image.add_to(daemon, "default")
        yield daemon


@pytest.fixture
def create(online):
    def make(vcpus=2, memory=2048, **fields):
        return online.api.create(resources={"vcpus": vcpus, "memory": memory}, **fields)

    start = online.log_path.stat().st_size
    yield make
    for record in online.api.sandboxes():
        online.api.delete(f"/v2/sandboxes/{record['name']}")
    print(online.log(since=start))  # A guest's console is logged when it ends.
