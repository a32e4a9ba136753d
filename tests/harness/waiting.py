"""Waiting for things that happen elsewhere, without assuming how fast the machine is."""

import os
import threading
import time
from concurrent.futures import Future
from typing import Any, Callable, Optional, TypeVar

T = TypeVar("T")

# How many times as long as usual things may take, as in an emulated host.
SLOWNESS = int(os.environ.get("FIRSTHAND_TEST_SLOWNESS", "1"))
TIMEOUT_S = 120.0 * SLOWNESS


def wait_until(check: Callable[[], Optional[T]], what: str = "", timeout: float = TIMEOUT_S) -> T:
    """Polls until `check` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (outcome := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or 'a condition'}")
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    return outcome


def in_background(call: Callable[..., T], *args: Any, **keywords: Any) -> "Future[T]":
    """Starts `call` on a thread of its own."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call(*args, **keywords))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
