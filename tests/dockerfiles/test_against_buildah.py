"""Each Dockerfile gives the files, owners, modes and settings that buildah gives."""

import re

import pytest

from harness.buildah import Buildah
from harness.builds import files_of, list_archive, write_context
from harness.registry import REGISTRY_BY_ADDRESS
from harness.small_internet import TWO

from .cases import CASES

# Each tool makes these for its own sandboxes. Whatever lies beneath them is still compared.
MOUNT_POINTS = {"/", "/dev", "/proc", "/sys", "/run", "/tmp", "/etc", "/lost+found",
                "/run/firsthand"}
WRITTEN_AT_BOOT = {"/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "/etc/machine-id"}
# buildah leaves an empty file or directory wherever it has mounted something.
LEFT_BY_BUILDAH = {"/run/.containerenv", "/run/secrets", "/run/secrets/token",
                   "/home/sandbox/.npmrc"}


@pytest.fixture(scope="module")
def buildah(internet, tmp_path_factory):
    return Buildah(tmp_path_factory.mktemp("buildah"), internet.host.prefix)


def comparable(files, left_out=frozenset()):
    assert not any(files[path][-1] for path in left_out & files.keys())
    return {path: about for path, about in files.items()
            if path not in MOUNT_POINTS | WRITTEN_AT_BOOT | left_out}


def settings_from_docker(image):
    config = image["config"]
    check = (config.get("Healthcheck") or {}).get("Test") or ["NONE"]
    start = (config.get("Entrypoint") or []) + (config.get("Cmd") or [])
    settings = {
        "env": dict(entry.split("=", 1) for entry in config["Env"]), "user": config.get("User"),
        "workdir": config.get("WorkingDir") or ("/" if start else None),
        "entrypoint": config.get("Entrypoint"), "cmd": config.get("Cmd"), "start": start,
        "ready": {"NONE": None, "CMD": check[1:], "CMD-SHELL": check[-1]}[check[0]],
        "shell": config.get("Shell"), "labels": config.get("Labels"),
        "ports": sorted(config.get("ExposedPorts") or []),
        "volumes": sorted(config.get("Volumes") or []), "stopSignal": config.get("StopSignal"),
        "onBuild": config.get("OnBuild"), "author": image.get("author"),
    }
    return {key: value for key, value in settings.items() if value}


def write_case(folder, case, dockerfile):
    """Returns the flags for it."""
    dockerfile = re.sub(r"\bBASE\b", f"{REGISTRY_BY_ADDRESS}/busybox", dockerfile)
    flags = [flag.replace("CONTEXT", str(folder)) for flag in case.flags]
    name = flags[flags.index("-f") + 1] if "-f" in flags else "Dockerfile"
    write_context(folder, {**case.files, name: dockerfile.replace("WEB", f"http://{TWO}")})
    return flags


@pytest.mark.parametrize("name", CASES)
def test_the_image_is_the_same_as_buildahs(online, buildah, tmp_path, name):
    case, tag = CASES[name], f"case-{list(CASES).index(name)}"
    flags = write_case(tmp_path / "ours", case, case.dockerfile)
    image = online.cli_for(online.api).json(
        "image", "build", tag, tmp_path / "ours", *flags, "--vcpus", "1", "--memory", "256M",
        "--insecure-registry", REGISTRY_BY_ADDRESS)
    flags = write_case(tmp_path / "theirs", case, case.for_buildah or case.dockerfile)
    buildah.build(tag, tmp_path / "theirs", *flags)

    settings = {key: sorted(value) if key in ("ports", "volumes") else value
                for key, value in image["config"].items()}
    assert settings == settings_from_docker(buildah.describe(tag))
    theirs = comparable(list_archive(buildah.files(tag)), LEFT_BY_BUILDAH)
    ours = comparable(files_of(online.api, image))
    assert {path: (ours.get(path), theirs.get(path)) for path in ours | theirs
            if ours.get(path) != theirs.get(path)} == {}
    assert "/bin/busybox" in theirs
