"""Vercel's Python SDK and the package in python/. Their suites run in the environment that
tests/sdk/run installs, since Debian has neither."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, npm_registry
from harness.container_image import busybox_layer, image_config, layout_of
from harness.registry import local_registry

pytestmark = pytest.mark.timeout(900)  # an emulated VM on a busy machine

SUITES = Path(__file__).parent / "python"


@pytest.fixture
def python(node, tmp_path):
    def run(*words, **variables):
        env = {name: node.env[name] for name in ("HOME", "FIRSTHAND_URL", "FIRSTHAND_TOKEN")}
        env.update(variables, PYTHONPATH=str(ROOT / "python"), PYTHONDONTWRITEBYTECODE="1")
        done = subprocess.run([Path(os.environ["TEST_PYTHON_ENV"], "bin/python"), *words],
                              cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def suite(name):
    return ["-m", "pytest", "-c", os.devnull, "--rootdir", SUITES, "--noconftest", "--tb=short",
            "-p", "no:cacheprovider", "--basetemp", "temporary", "--durations=5", SUITES / name]


@pytest.mark.parametrize("module", ["vercel.sandbox", "vercel.sandbox.sync"])
def test_every_public_method_of_vercels_sdk_works(python, module):
    print(python(*suite("vercel_suite.py"), TEST_SDK_MODULE=module))


def test_every_public_method_of_our_package_works(python, npm_registry_url, tmp_path):
    """The npm registry's address is the one that guests may reach, so the images are there too."""
    layers = [busybox_layer()]
    layout = layout_of(tmp_path / "layout", layers, image_config(layers))
    with local_registry(tmp_path, npm_registry.ADDRESS) as registry:
        print(python(*suite("firsthand_suite.py"), TEST_IMAGE=registry.push(layout, "base:1")))


@pytest.mark.one_runtime
@pytest.mark.parametrize("page, shown", [
    ("docs/moving-from-vercel.md", r"hello\n"),
    ("docs/python.md", r"b'42\\n' fsverity-sha256:\w+\n"),
])
def test_the_manuals_program_runs(python, page, shown):
    program = re.search(r"(?s)```python\n(.*?)```", (ROOT / page).read_text())[1]
    assert re.fullmatch(shown, python("-c", program))
