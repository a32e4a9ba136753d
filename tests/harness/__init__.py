"""Drives a real daemon, for the tests and the benchmarks. Needs only the standard library."""

from .api import SMALL, Api
from .cli import Cli
from .client import ApiError, Client, Json, Response
from .daemon import Daemon
from .places import BUILD, ROOT, RUNTIMES, available_runtimes
from .sandbox import Result, Sandbox, tar_gz
from .waiting import in_background, wait_until

# With these flags a daemon's guests end with it.
NO_TAKEOVER = ("--unattended-for", "0")

__all__ = [
    "NO_TAKEOVER",
    "BUILD", "ROOT", "RUNTIMES", "SMALL", "Api", "ApiError", "Cli", "Client", "Daemon", "Json",
    "Response", "Result", "Sandbox", "available_runtimes", "in_background", "tar_gz", "wait_until",
]
