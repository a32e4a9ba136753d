#!/usr/bin/python3 -B
"""Writes the manual pages. Usage: manual.py PROGRAM CONFIGURATION_FILE DIRECTORY"""

import itertools
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from declarations import Command, Flag, read_commands, spellings

INTRODUCTION = """\
Firsthand runs untrusted code in sandboxes, snapshots their disks, and restores or forks them.
What a sandbox reports, such as an exit status, is handed on as its word and never becomes the
platform's state.

Each command has a page of its own, such as `man firsthand-snapshot-create`."""

STATUSES = {
    "0": "Success.",
    "1": "A failure or a finding.",
    "2": "A wrong call.",
    "125": "Firsthand itself failed, in a command that otherwise passes on a program's status.",
}

FILES = {
    "/etc/firsthand/firsthand.conf": "The service's settings.",
    "/var/lib/firsthand": "Root's data directory.",
    "~/.local/state/firsthand": "Other users' data directory.",
    "/usr/share/doc/firsthand": "The rest of the manual; under /usr/local after `make install`.",
}

SYNTAX = """\
Each line is `name = value`, with the name of a flag of `firsthand serve`. A switch takes yes or
no. # starts a comment, unless it is inside a word or inside quotes. A flag wins over the file.

`firsthand serve --check --config FILE` checks a file. A change takes effect at the next start."""


def roff(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-")
    escaped = re.sub(r"`([^`]+)`", r"\\fB\1\\fR", escaped)
    return re.sub(r"^[.']", r"\\&\g<0>", escaped, flags=re.M).replace("\n\n", "\n.PP\n")


def item(term: str, text: str) -> str:
    return f".TP\n{roff(term)}\n{roff(text)}"


def items(table: dict[str, str]) -> list[str]:
    return [item(f"`{term}`", text) for term, text in table.items()]


def flag_item(flag: Flag) -> str:
    term = ", ".join(f"`{spelling}`" for spelling in spellings(flag))
    variable = f" [${flag['variable']}]" if flag["variable"] else ""
    return item(f"{term} {flag['value'] or ''}".strip(), flag["help"] + variable)


def command_page(command: Command) -> dict[str, list[str]]:
    usage = f"`firsthand {command['name']}` [FLAGS] {command['operands'] or ''}"
    settings = [".BR firsthand.conf (5)"] if command["name"] == "serve" else []
    return {
        "SYNOPSIS": [roff(usage.strip())],
        "DESCRIPTION": [roff(f"{command['summary']}.\n{command['details'] or ''}".strip())],
        "OPTIONS": [flag_item(flag) for flag in command["flags"]],
        "SEE ALSO": [".BR firsthand (1)", *settings],
    }


def main_page(commands: list[Command]) -> dict[str, list[str]]:
    listing = []
    for section, members in itertools.groupby(commands, lambda command: command["section"]):
        listing += [f".SS {section}", *items({each["name"]: each["summary"] for each in members})]
    variables = {
        flag["variable"]: f"Stands in for `--{flag['name']}`."
        for command in commands for flag in command["flags"] if flag["variable"]
    }
    return {
        "SYNOPSIS": [roff("`firsthand` COMMAND [FLAGS]"), ".br", roff("`firsthand --version`")],
        "DESCRIPTION": [roff(INTRODUCTION)],
        "COMMANDS": listing,
        "ENVIRONMENT": items(variables),
        "FILES": items(FILES),
        "EXIT STATUS": items(STATUSES),
        "SEE ALSO": [".BR firsthand.conf (5)"],
    }


def settings_page(example: str) -> dict[str, list[str]]:
    """From the example file's headings, and its paragraphs of comment that end in settings."""
    listing = []
    for paragraph in example.split("\n\n")[1:]:
        if paragraph.startswith("## "):
            listing.append(f".SS {paragraph[3:]}")
            continue
        settings = re.findall(r"^#(\S.*)", paragraph, re.M)
        text = "\n".join(re.findall(r"^# (.*)", paragraph, re.M))
        term = ", ".join(f"`{setting}`" for setting in settings)
        listing.append(item(term, text.replace("For example:", "(The value is an example.)")))
    return {
        "DESCRIPTION": [roff(SYNTAX)],
        "SETTINGS": [roff("Each value is the default, unless it is an example."), *listing],
        "SEE ALSO": [r".BR firsthand\-serve (1)"],
    }


def main(program: str, example: str, directory: str) -> None:
    commands = read_commands(program)
    version = subprocess.check_output([program, "--version"], text=True).strip()
    date = time.strftime("%F", time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))))
    pages = [
        ("firsthand", 1, "Run untrusted code in sandboxes", main_page(commands)),
        ("firsthand.conf", 5, "The daemon's settings", settings_page(Path(example).read_text())),
        *((f"firsthand-{command['name'].replace(' ', '-')}", 1, command["summary"],
           command_page(command)) for command in commands),
    ]
    for number in (1, 5):
        shutil.rmtree(Path(directory, f"man{number}"), ignore_errors=True)
        Path(directory, f"man{number}").mkdir()
    for name, number, summary, sections in pages:
        lines = [f'.TH {name.upper()} {number} {date} "{version}" "Firsthand Manual"', ".SH NAME",
                 roff(f"{name} - {summary[0].lower()}{summary[1:]}")]
        for heading, body in sections.items():
            lines += [f".SH {heading}", *body]
        Path(directory, f"man{number}", f"{name}.{number}").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
