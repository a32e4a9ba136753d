"""Runs the `firsthand` program."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any, Mapping, Optional, Union

from .places import BUILD, clean_environment
from .waiting import SLOWNESS

Word = Union[str, Path]

TIMEOUT_S = 240 * SLOWNESS
SANITIZER_REPORT = re.compile(r"==\d+==\s*(ERROR|WARNING): \w+Sanitizer|:\d+: runtime error: ")


def check_for_sanitizer_report(output: str) -> None:
    if found := SANITIZER_REPORT.search(output):
        start = output.rfind("\n", 0, found.start()) + 1
        raise AssertionError(f"a sanitizer reported:\n{output[start:start + 8000]}")


class Cli:
    def __init__(self, env: Optional[Mapping[str, str]] = None, build: Path = BUILD) -> None:
        self.program = build / "firsthand"
        self.env = {**clean_environment(), **(env or {})}

    def __call__(
        self,
        *words: Word,
        status: Optional[int] = 0,
        env: Optional[Mapping[str, str]] = None,
        **options: Any,
    ) -> "subprocess.CompletedProcess[str]":
        """Fails unless it exits with `status`; None takes any. Options go to subprocess.run."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("timeout", TIMEOUT_S)
        done = subprocess.run(
            [self.program, *words], env={**self.env, **(env or {})}, capture_output=True,
            encoding="utf-8", errors="surrogateescape", **options,
        )
        check_for_sanitizer_report(done.stderr)
        if status is not None and done.returncode != status:
            raise AssertionError(
                f"firsthand {' '.join(map(str, words))} exited with {done.returncode}, "
                f"not {status}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
            )
        return done

    def json(self, *words: Word, **options: Any) -> Any:
        """Adds --json, and parses the output."""
        return json.loads(self(*words, "--json", **options).stdout)

    def start(self, *words: Word, **options: Any) -> "subprocess.Popen[bytes]":
        """Starts it without waiting. Options go to subprocess.Popen."""
        options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.Popen([self.program, *words], env=self.env, **options)
