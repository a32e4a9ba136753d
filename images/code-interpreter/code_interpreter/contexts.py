"""The table of contexts. Each language has a default one, which is made on first use."""

import os
import threading

from . import limits
from .context import LANGUAGES, Context

ALIASES = {"js": "javascript", "ts": "typescript"}


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def find_language(name: str) -> str:
    language = ALIASES.get(name.lower(), name.lower())
    if language not in LANGUAGES:
        raise Refusal(400, f"there is no language {name[:40]!r}; use {', '.join(LANGUAGES)}")
    return language


class Contexts:
    def __init__(self) -> None:
        self.default_cwd = os.getcwd()
        self._lock = threading.Lock()
        self._all: dict[str, Context] = {}
        self._defaults: dict[str, Context] = {}

    def _add(self, language: str, cwd: str) -> Context:
        context = Context(language, cwd)
        self._all[context.id] = context
        return context

    def default(self, language: str) -> Context:
        language = find_language(language)
        with self._lock:
            if language not in self._defaults:
                self._defaults[language] = self._add(language, self.default_cwd)
            return self._defaults[language]

    def create(self, language: str, cwd: str) -> Context:
        language, cwd = find_language(language), os.path.join(self.default_cwd, cwd)
        if not os.path.isdir(cwd) or not os.access(cwd, os.X_OK):
            raise Refusal(400, f"cwd {cwd[:200]!r} is not a directory that this user can enter")
        with self._lock:
            if len(self._all) - len(self._defaults) >= limits.CONTEXTS:
                raise Refusal(400, f"there are {limits.CONTEXTS} contexts already; delete one")
            return self._add(language, cwd)

    def list_all(self) -> list[Context]:
        with self._lock:
            return list(self._all.values())

    def find(self, context_id: str) -> Context:
        if context := self._all.get(context_id):
            return context
        raise Refusal(404, f"context {context_id[:80]!r} was not found")

    def delete(self, context_id: str) -> None:
        with self._lock:
            context = self._all.pop(self.find(context_id).id)
            if self._defaults.get(context.language) is context:
                del self._defaults[context.language]
        context.restart(then_close=True)
