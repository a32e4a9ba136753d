#!/usr/bin/python3
"""Builds the web console, and writes its files as the C table of files.h.

Usage: embed.py CONSOLE_DIRECTORY WORK_DIRECTORY OUTPUT.c LICENCES DEPFILE

npm and the bundler run on a copy in WORK_DIRECTORY, so that the source tree is only read.
"""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Iterator, NoReturn

CONTENT_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".txt": "text/plain; charset=utf-8",
}
NPM_CI = ["npm", "ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund",
          "--no-update-notifier", "--loglevel=error"]
STEP_TIMEOUT_S = 600


def fail(cause: str) -> NoReturn:
    sys.exit(f"The web console cannot be built: {cause}.\n"
             "It needs Node 18 or newer, npm and an npm registry. "
             "`make CONSOLE=false` builds Firsthand without it.")


def run(command: list[str], directory: Path) -> None:
    try:
        subprocess.run(command, cwd=directory, check=True, timeout=STEP_TIMEOUT_S,
                       stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        fail(f"there is no `{command[0]}` on PATH")
    except subprocess.SubprocessError:
        fail(f"`{' '.join(command[:2])}` failed")


def sources_in(directory: Path) -> Iterator[Path]:
    """Directories count too, since a new file changes the time of its directory."""
    yield directory
    for path in sorted(directory.iterdir()):
        if path.name != "node_modules":
            yield from sources_in(path) if path.is_dir() else [path]


def copy_sources(source: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    for path in work.iterdir():
        if path.is_file():
            path.unlink()
        elif path.name != "node_modules":
            shutil.rmtree(path)
    shutil.copytree(source, work, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules"))


def install_libraries(work: Path) -> None:
    wanted = (work / "package-lock.json").read_bytes()
    installed = work / "node_modules/.installed-from"
    if not installed.exists() or installed.read_bytes() != wanted:
        run(NPM_CI, work)
        installed.write_bytes(wanted)


def c_table(files: list[Path]) -> str:
    arrays, rows = [], []
    for number, path in enumerate(files):
        if path.suffix not in CONTENT_TYPES:
            sys.exit(f"{__file__} knows no content type for the console's {path.name}")
        content = path.read_bytes()
        lines = ('"' + "".join(f"\\{byte:o}" for byte in content[at:at + 64]) + '"'
                 for at in range(0, len(content) + 1, 64))
        arrays.append(f"static const char file_{number}[] =\n" + "\n".join(lines) + ";\n")
        digest = hashlib.sha256(content).hexdigest()[:32]
        rows.append(f'    {{"{path.name}", "{CONTENT_TYPES[path.suffix]}", "\\"{digest}\\"", '
                    f"file_{number}, {len(content)}}},\n")
    return "".join(['#include "api/console/files.h"\n', *arrays,
                    "const struct console_file console_files[] = {\n", *rows, "    {0},\n};\n"])


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def main(source: Path, work: Path, output: Path, licences: Path, depfile: Path) -> None:
    copy_sources(source, work)
    install_libraries(work)
    run(["node", "build.mjs", "out"], work)
    write_if_changed(output, c_table(sorted((work / "out").iterdir())))
    write_if_changed(licences, (work / "out/licences.txt").read_text())
    names = (str(path).replace(" ", "\\ ") for path in sources_in(source))
    depfile.write_text(f"{output}: {' '.join(names)}\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
