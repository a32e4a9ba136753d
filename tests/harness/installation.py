"""A daemon whose programs and configuration file a test may replace."""

import contextlib
import shutil
from typing import Any, Optional

from . import unprivileged
from .daemon import Daemon
from .places import BUILD


class Installation(contextlib.ExitStack):
    """Use it in a `with` block. The keywords are Daemon's."""

    # It never answers the daemon, and ends when the daemon stops waiting.
    HANGING_PROGRAM = b"#!/bin/sh\necho hanging >&2\nexec cat <&3 >/dev/null\n"

    def __init__(self, runtime: str, **options: Any) -> None:
        super().__init__()
        directory = self.enter_context(unprivileged.open_directory())
        self.program = directory / "firsthand"
        self.config = directory / "settings"
        self.reset()
        flags = ["--config", str(self.config)]
        self.daemon = self.enter_context(
            Daemon(runtime, build=directory, flags=flags, local=True, **options))

    def reset(self) -> None:
        """Puts back the build's programs and the first settings."""
        self.install(None)
        for program in BUILD.glob("firsthand*"):
            if program.is_file() and not self.program.with_name(program.name).exists():
                shutil.copy(program, self.program.parent)
        self.configure("")

    def configure(self, settings: str) -> None:
        self.config.write_text(f"metrics-listen = 127.0.0.1:0\n{settings}\n")

    def install(self, content: Optional[bytes], mode: int = 0o755) -> None:
        """Replaces `firsthand` with a new file, as a package manager does. None removes it."""
        self.program.unlink(missing_ok=True)
        if content is not None:
            self.program.write_bytes(content)
            self.program.chmod(mode)
