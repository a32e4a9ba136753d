"""Where the sources and the build are, and what this machine can run."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FIRSTHAND_BUILD", ROOT / "build")).resolve()

# What runs the `vm` runtime. Firecracker needs KVM, which tests/kvm/run gives it.
VMM = os.environ.get("FIRSTHAND_TEST_VMM") or "qemu"
_EVERY_RUNTIME = "container,vm" if VMM == "qemu" else "vm"
# The quickest comes first. FIRSTHAND_TEST_RUNTIMES=vm narrows them.
RUNTIMES = (os.environ.get("FIRSTHAND_TEST_RUNTIMES") or _EVERY_RUNTIME).replace(",", " ").split()


def available_runtimes() -> list[str]:
    """Those of RUNTIMES that this user may start."""
    return [name for name in RUNTIMES if name != "container" or os.geteuid() == 0]


def is_cut_off() -> bool:
    """Whether we are in a network namespace that has no device but loopback up."""
    listing = subprocess.check_output(["ip", "-brief", "link", "show", "up"], text=True)
    return all(line.startswith("lo ") for line in listing.splitlines())


def clean_environment() -> dict[str, str]:
    """Ours, without whatever would point a program at a developer's own daemon."""
    steering = {"URL", "TOKEN", "DATA_DIR", "LISTEN", "RUNTIME", "STORE", "DATABASE"}
    dropped = {f"FIRSTHAND_{name}" for name in steering}
    return {name: value for name, value in os.environ.items() if name not in dropped}
