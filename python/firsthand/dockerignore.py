"""A .dockerignore file, by Docker's rules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

# One for each part of a path; None stands for `**`.
Parts = Sequence[re.Pattern[str] | None]


@dataclass(frozen=True)
class _Rule:
    is_exception: bool
    parts: Parts


def _literal(found: re.Match[str]) -> str:
    return re.escape(found[0][-1])


def _translate(found: re.Match[str]) -> str:
    token = found[0]
    if token in ("*", "?"):
        return ".*" if token == "*" else "."
    if len(token) < 3:
        return _literal(found)
    negation = "^" if token[1] in "!^" else ""
    members = token[1 + len(negation):-1]
    return "[" + negation + re.sub(r"\\.|[^-]", _literal, members) + "]"


def _compile(part: str) -> re.Pattern[str]:
    try:
        return re.compile(re.sub(r"\[(?:\\.|[^\]])+\]|\\.|.", _translate, part), re.DOTALL)
    except re.error as cause:
        raise ValueError(f".dockerignore: {part!r} is not a pattern") from cause


def _parse_rule(line: str) -> _Rule:
    parts: list[re.Pattern[str] | None] = []
    for part in line.removeprefix("!").strip().split("/"):
        if part == ".." and parts:
            parts.pop()
        elif part.startswith("**"):
            parts += [None] if part == "**" else [None, _compile(part[1:])]
        elif part not in ("", "."):
            parts.append(_compile(part))
    return _Rule(line.startswith("!"), parts)


def _matches_start(parts: Parts, names: Sequence[str]) -> bool:
    """Whether the pattern matches the path, or a directory above it."""
    if not parts:
        return True
    first, rest = parts[0], parts[1:]
    if first is None:
        return any(_matches_start(rest, names[skipped:]) for skipped in range(len(names)))
    return bool(names and first.fullmatch(names[0])) and _matches_start(rest, names[1:])


def _may_match_beneath(parts: Parts, names: Sequence[str]) -> bool:
    if not parts:
        return False
    if parts[0] is None or not names:
        return True
    return bool(parts[0].fullmatch(names[0])) and _may_match_beneath(parts[1:], names[1:])


class IgnoreRules:
    def __init__(self, text: str) -> None:
        lines = [line for line in re.split("[\r\n]", text) if not line.startswith("#")]
        self._rules = [rule for line in lines if (rule := _parse_rule(line.strip())).parts]

    def excludes(self, path: str) -> bool:
        """The last rule that matches decides."""
        matching = [rule for rule in self._rules if _matches_start(rule.parts, path.split("/"))]
        return bool(matching) and not matching[-1].is_exception

    def reach_into(self, directory: str) -> bool:
        """Whether an exception could bring back something beneath a directory that is left out."""
        return any(rule.is_exception and _may_match_beneath(rule.parts, directory.split("/"))
                   for rule in self._rules)
