"""A real job: restore, install packages, run tests, snapshot, fork ten, and run tests in each."""

import functools
import hashlib
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

from harness import Api, Sandbox
from harness.debian_image import CACHE

from .podman import BASE, Podman
from .rig import ROOMY, Rig, quiesce, timed

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
PYTHON = "3.13"  # the default image's
INSTALL = ("uv venv -q /job && uv pip install -q --python /job --no-index --find-links /wheels"
           " /wheels/*.whl")
TEST = "cd /job && bin/pytest -q --pyargs networkx.algorithms.shortest_paths"
FORKS, FORKS_AT_ONCE = 10, 4


@functools.cache
def wheels() -> Path:
    """Downloads them if they are missing, which takes the package mirror."""
    digest = hashlib.sha256(REQUIREMENTS.read_bytes()).hexdigest()[:12]
    folder = CACHE / f"firsthand-wheels-{digest}"
    if not folder.exists():
        unfinished = folder.with_suffix(".part")
        subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", "--no-deps",
                        "--only-binary", ":all:", "--python-version", PYTHON,
                        "--platform", f"manylinux_2_28_{platform.machine()}",
                        "--requirement", REQUIREMENTS, "--dest", unfinished], check=True)
        unfinished.rename(folder)
    return folder


def in_each_fork(action: Callable[[], object]) -> None:
    with ThreadPoolExecutor(FORKS_AT_ONCE) as pool:
        list(pool.map(lambda _: action(), range(FORKS)))


def prepare_ours(api: Api) -> str:
    sandbox = api.create(resources=ROOMY)
    for wheel in wheels().iterdir():
        sandbox.write(f"/tmp/wheels/{wheel.name}", wheel.read_bytes())
    sandbox.sh("mv /tmp/wheels /", sudo=True)
    return str(sandbox.snapshot()["id"])


def run_ours(api: Api, prepared: str, made: list[Sandbox]) -> None:
    def restore(snapshot: str) -> Sandbox:
        made.append(sandbox := api.restore(snapshot, resources=ROOMY))
        return sandbox

    first = restore(prepared)
    first.sh(INSTALL, sudo=True)
    first.sh(TEST, sudo=True)
    snapshot = first.snapshot(keep_running=True)["id"]
    in_each_fork(lambda: restore(snapshot).sh(TEST, sudo=True))


def prepare_podman(podman: Podman) -> str:
    container = podman.run(BASE, "true")
    podman.put(container, wheels(), "/wheels")
    return podman.commit(container)


def run_podman(podman: Podman, prepared: str) -> None:
    image = podman.commit(podman.run(prepared, f"{INSTALL}; {TEST}"))
    in_each_fork(lambda: podman.run(image, TEST))


def time_commands_alone(podman: Podman, prepared: str) -> float:
    """In one container that is already running, so with no start and no snapshot."""
    container = podman.start(prepared)
    forks = f"seq {FORKS} | xargs -P {FORKS_AT_ONCE} -n 1 sh -c '{TEST}'"
    quiesce()
    return timed(podman.sh, container, f"{INSTALL}; {TEST}; {forks}")


def measure(rig: Rig) -> None:
    api = rig.shared[1]
    ours = prepare_ours(api)
    theirs = prepare_podman(rig.podman) if rig.has_peers else None
    for _ in rig.each_round("job"):
        if theirs:
            quiesce()
            rig.record("job", timed(run_podman, rig.podman, theirs), "podman")
            rig.record("job-alone", time_commands_alone(rig.podman, theirs), "its commands alone")
            rig.podman.remove_all()
        made: list[Sandbox] = []
        quiesce()
        seconds = timed(run_ours, api, ours, made)
        rig.record("job", seconds)
        rig.record("job-alone", seconds)
        for sandbox in made:
            sandbox.delete()
