import pytest

from harness import Daemon
from harness.builds import write_context
from harness.container_image import busybox_layer, image_config, layout_of
from harness.registry import running_registry
from harness.small_internet import SmallInternet

from .cases import SERVED


@pytest.fixture(scope="session")
def internet(tmp_path_factory):
    """Its registry has the image "busybox"."""
    folder = tmp_path_factory.mktemp("internet")
    config = image_config([busybox_layer()], Cmd=["/bin/sh"], Env=["PATH=/bin", "FROM_BASE=1"])
    config["history"] = [{"created": "2020-01-01T00:00:00Z", "created_by": "images/busybox"}]
    with SmallInternet(write_context(folder / "files", SERVED)) as made, \
            running_registry(made, folder) as push:
        push(f"oci:{layout_of(folder / 'layout', [busybox_layer()], config)}", "busybox")
        yield made


@pytest.fixture(scope="session")
def online(runtime, internet):
    """It has no image of the operator's."""
    with Daemon(runtime, flags=["--resolver", internet.resolver], prefix=internet.host.prefix,
                network=True, by_socket=True, busybox=False) as daemon:
        yield daemon
