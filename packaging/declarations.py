"""The commands and flags that a built `firsthand` declares."""

import json
import subprocess
from typing import Optional, TypedDict


class Flag(TypedDict):
    name: str
    letter: Optional[str]
    value: Optional[str]
    help: str
    variable: Optional[str]
    repeatable: bool


class Command(TypedDict):
    name: str
    section: str
    operands: Optional[str]
    summary: str
    details: Optional[str]
    flags: list[Flag]


def read_commands(program: str) -> list[Command]:
    commands: list[Command] = json.loads(subprocess.check_output([program, "commands", "--json"]))
    return commands


def spellings(flag: Flag) -> list[str]:
    return ([f"-{flag['letter']}"] if flag["letter"] else []) + [f"--{flag['name']}"]
