"""Holds one of a daemon's threads at a pause point, through tests/preload/pause.c."""

from pathlib import Path

from .waiting import wait_until


class Pause:
    """Inside its `with` block, the first thread that reaches the point stays there."""

    def __init__(self, directory: Path, point: str) -> None:
        self._armed = directory / f"{point}.armed"
        self._held = directory / f"{point}.held"

    def __enter__(self) -> "Pause":
        self._armed.touch()
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def wait(self) -> None:
        """Returns once a thread is held."""
        wait_until(self._held.exists, f"the daemon to reach {self._held.stem}")

    def release(self) -> None:
        self._armed.unlink(missing_ok=True)
        self._held.unlink(missing_ok=True)
