"""The Python package and the npm package install from a git URL, as the manual says."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT


def run(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def git_url(cut_off, tmp_path):
    """A repository with the packages' sources as they are now, and nothing that was built."""
    repository = tmp_path / "repository"
    listing = run("git", "-c", f"safe.directory={ROOT}", "ls-files", "-coz", "--exclude-standard",
                  ".gitignore", "package.json", "sdk", "python", cwd=ROOT)
    for name in listing.split("\0")[:-1]:
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, repository / name)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.test"]
    for words in (["init"], ["add", "."], ["commit", "--message", "Sources"]):
        run(*git, *words, cwd=repository)
    return f"git+{repository.as_uri()}"


def test_pip_installs_the_python_package_with_its_types(git_url, tmp_path):
    tools, target = Path(os.environ["TEST_PYTHON_ENV"]), tmp_path / "installed"
    run(tools / "bin/pip", "install", "--no-index", "--find-links", tools / "wheels",
        "--no-compile", "--target", target, f"{git_url}#subdirectory=python")
    program = "import firsthand; print(firsthand.Firsthand('http://a.test', 'token').url)"
    assert run(tools / "bin/python", "-S", "-c", program, cwd=target) == "http://a.test\n"
    assert (target / "firsthand/py.typed").exists()


def test_npm_installs_the_package_with_its_types_and_its_preload(git_url, tmp_path):
    application = tmp_path / "application"
    application.mkdir()
    (application / "package.json").write_text("{}")
    run("npm", "install", "--no-audit", "--no-fund", git_url, cwd=application)
    program = "import { Firsthand } from 'firsthand-sdk'; console.log(new Firsthand().url)"
    shown = run("node", "--import", "firsthand-sdk/register", "--input-type=module", "-e", program,
                cwd=application, env={**os.environ, "FIRSTHAND_URL": "http://a.test"})
    assert shown == "http://a.test\n"
    assert (application / "node_modules/firsthand-sdk/sdk/dist/index.d.ts").exists()


def test_the_root_manifest_describes_the_package_in_sdk():
    root = json.loads((ROOT / "package.json").read_text().replace("./sdk/", "./"))
    inner = json.loads((ROOT / "sdk/package.json").read_text())
    for key in ("name", "version", "license", "engines", "exports", "dependencies"):
        assert root.get(key) == inner.get(key)
