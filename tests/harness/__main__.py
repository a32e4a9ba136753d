"""`python3 -m harness` fetches what tests need, so that they can then run with no network."""

from .daemon import prepare_vm
from .debian_image import debian_tar
from .places import BUILD, available_runtimes

debian_tar()
if "vm" in available_runtimes():
    prepare_vm(BUILD)
