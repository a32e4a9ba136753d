#!/usr/bin/python3 -B
"""Prints a shell's completion script. Usage: completion.py PROGRAM bash|zsh"""

import re
import sys
from shlex import join, quote

from declarations import Command, Flag, read_commands, spellings

BASH = """\
# bash completion for firsthand, made from `firsthand commands --json`.
_firsthand() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local before="${COMP_WORDS[*]:1:COMP_CWORD-1} " flags='' choices=''
    case $before in
    *' -- '*) ;;
@CASES@
    esac
    [[ $word != -* ]] || choices=$flags
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _firsthand firsthand"""

ZSH = """\
#compdef firsthand
# Made from `firsthand commands --json`.
local -a choices
case "${words[2,CURRENT-1]} " in
@CASES@
esac"""


def next_words(commands: list[Command]) -> dict[str, dict[str, str]]:
    """What may follow nothing, and each group's name, with a description."""
    menus: dict[str, dict[str, str]] = {"": {}}
    for command in commands:
        first, _, second = command["name"].partition(" ")
        if second:
            menus.setdefault(first, {})[second] = command["summary"]
        menus[""][first] = ", ".join(menus[first]) if second else command["summary"]
    return menus


def choices_of(flag: Flag) -> str:
    """A placeholder such as vm|container lists its values."""
    listed = re.fullmatch(r"[a-z]+(\|[a-z]+)+", flag["value"] or "")
    return listed[0].replace("|", " ") if listed else ""


def bash_cases(commands: list[Command]) -> list[str]:
    cases = [f"    {quote(group + ' ')}) choices={quote(' '.join(menu))} flags=--help ;;"
             for group, menu in next_words(commands).items()]
    for command in commands:
        flags = " ".join(spelling for flag in command["flags"] for spelling in spellings(flag))
        values = "".join(
            f"; [[ $previous != --{flag['name']} ]] || choices={quote(choices_of(flag))}"
            for flag in command["flags"] if choices_of(flag)
        )
        cases.append(f"    {quote(command['name'] + ' ')}*) flags={quote(flags)}{values} ;;")
    return cases


def zsh_escape(text: str) -> str:
    return re.sub(r"[\\\[\]:]", r"\\\g<0>", text)


def zsh_specifications(flag: Flag) -> list[str]:
    value = flag["value"]
    action = {"FILE": "_files", "DIR": "_files -/"}.get(value or "", " ")
    action = f"({choices_of(flag)})" if choices_of(flag) else action
    argument = f":{zsh_escape(value)}:{action}" if value else ""
    return [f"{'*' * flag['repeatable']}{spelling}[{zsh_escape(flag['help'])}]{argument}"
            for spelling in spellings(flag)]


def zsh_cases(commands: list[Command]) -> list[str]:
    cases = [
        f"{quote(group + ' ')}) choices=({join(f'{word}:{text}' for word, text in menu.items())})\n"
        "    _describe command choices ;;"
        for group, menu in next_words(commands).items()
    ]
    for command in commands:
        skipped = len(command["name"].split())
        specifications = [each for flag in command["flags"] for each in zsh_specifications(flag)]
        cases.append(
            f"{quote(command['name'] + ' ')}*) shift {skipped} words; (( CURRENT -= {skipped} ))\n"
            f"    _arguments -S {join(specifications)} '*: :_default' ;;"
        )
    return cases


def main(program: str, shell: str) -> None:
    template, cases = {"bash": (BASH, bash_cases), "zsh": (ZSH, zsh_cases)}[shell]
    print(template.replace("@CASES@", "\n".join(cases(read_commands(program)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
