"""Dockerfile builds beside buildah with layers, from a registry in namespaces of their own."""

import shutil
import tempfile
from pathlib import Path
from typing import Callable

from harness import Api, Daemon
from harness.buildah import Buildah
from harness.builds import build, write_context
from harness.container_image import image_config, layout_of
from harness.debian_image import debian_tar
from harness.registry import REGISTRY_BY_ADDRESS, running_registry
from harness.small_internet import SmallInternet

from .rig import Rig, quiesce, timed
from .rows import US

BASE = f"{REGISTRY_BY_ADDRESS}/debian"
DOCKERFILE = f"""FROM {BASE}
RUN useradd --create-home app
WORKDIR /app
RUN python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
COPY native native
RUN gcc -O2 -o /usr/local/bin/tool native/tool.c
COPY --chown=app src src
USER app
CMD ["python", "src/main.py"]
"""
FILES = {"Dockerfile": DOCKERFILE, "native/tool.c": "int main(void) { return 0; }\n",
         **{f"src/package{n // 20}/module{n}.py": f"value = {n}\n" * 400 for n in range(200)}}
REBUILDS, IMAGES = 5, 100


def time_builds(rig: Rig, subject: str, context: Path, pull: Callable[[], object],
                build_it: Callable[[], object]) -> None:
    quiesce()
    pulling = timed(pull)
    quiesce()
    first = timed(build_it)
    rig.record("build-first", first, subject)
    rig.record("build-and-pull", pulling + first, subject)
    for number in range(REBUILDS):
        quiesce()
        rig.record("build-unchanged", timed(build_it), subject)
        (context / "src/main.py").write_text(f"print({number})\n")
        rig.record("build-last-copy", timed(build_it), subject)


def measure_storage(rig: Rig, api: Api) -> None:
    """The project holds only the base when this begins."""
    def stored() -> int:
        return int(api.get("/v1/project")["usage"]["storedBytes"])

    rig.record("images-stored", stored(), "the base alone")
    for number in range(IMAGES):
        dockerfile = f"FROM {BASE}\nCOPY task /task\nRUN cp /task /prepared"
        assert build(api, dockerfile, {"task": f"task {number}"}, name=f"task:{number}").image
    rig.record("images-stored", stored())


def measure_round(rig: Rig, internet: SmallInternet, folder: Path, with_storage: bool) -> None:
    if rig.has_peers:
        buildah = Buildah(folder / "buildah", internet.host.prefix)
        theirs = write_context(folder / "theirs", FILES)
        time_builds(rig, "buildah", theirs, lambda: buildah.pull(BASE),
                    lambda: buildah.build("app", theirs))
    ours = write_context(folder / "ours", FILES)
    with Daemon(rig.runtime, flags=["--resolver", internet.resolver], build=rig.build, local=True,
                prefix=internet.host.prefix, network=True, by_socket=True, busybox=False) as daemon:
        cli, pull = daemon.cli_for(daemon.api), ["image", "pull", "--private", "--insecure", BASE]
        time_builds(rig, US, ours, lambda: cli(*pull), lambda: cli("image", "build", "app", ours))
        if with_storage:
            api = daemon.new_project()
            daemon.cli_for(api)(*pull)
            measure_storage(rig, api)


def measure(rig: Rig) -> None:
    folder = Path(tempfile.mkdtemp(dir=rig.scratch))
    layers = [debian_tar().read_bytes()]
    config = {**image_config(layers), "history": [{"created": "2020-01-01T00:00:00Z"}]}
    with SmallInternet(folder) as internet, running_registry(internet, folder) as push:
        push(f"oci:{layout_of(folder / 'layout', layers, config)}", "debian")
        for number in rig.each_round("builds"):
            measure_round(rig, internet, folder / "round", number == 0 and rig.wants("images-stored"))
            shutil.rmtree(folder / "round")
    shutil.rmtree(folder)
