"""State that a BusyBox guest has in its memory alone."""

from .sandbox import Sandbox


def hold_in_memory(sandbox: Sandbox, mebibytes: int = 1) -> str:
    """Makes up new state, and returns what `recall` will say of it."""
    sandbox.sh(f"head -c {mebibytes << 20} /dev/urandom > /dev/shm/held")
    return recall(sandbox)


def recall(sandbox: Sandbox) -> str:
    return sandbox.sh("md5sum /dev/shm/held")
