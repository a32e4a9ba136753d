"""Makes a guest use CPU time, and reads the metering."""

from typing import Any

from .client import Client, Json
from .sandbox import Sandbox

AMOUNTS = ("cpuMs", "vcpuMs", "memoryMibMs", "ingressBytes", "egressBytes", "sessions")


def burn(milliseconds: int) -> str:
    """A script that spins until the guest's kernel has counted that much for its shell."""
    return (f'until [ "$(cut -d" " -f14 /proc/$$/stat)" -ge {milliseconds // 10} ]; do i=0;'
            " while [ $((i+=1)) -lt 9999 ]; do :; done; done")


def usage_of(sandbox: Sandbox) -> Json:
    return sandbox.client.get(sandbox.session_path)["session"]["usage"]


def report(client: Client, path: str = "/v1/usage", **query: Any) -> list[Json]:
    """From the beginning, unless `from` is given, so that the turn of a month does not matter."""
    rows: list[Json] = client.get(path, **{"from": 0, **query})["rows"]
    return rows


def added_up(rows: list[Json]) -> dict[str, int]:
    return {name: sum(row[name] for row in rows) for name in AMOUNTS}


def traffic(session: Json, direction: str) -> int:
    ways = ("networkTransfer", "portTransfer")
    return sum(session.get(way, {}).get(direction, 0) for way in ways)


def used_by(sessions: list[Json]) -> dict[str, int]:
    """What the metering must hold for these ended sessions."""
    return added_up([{
        "cpuMs": session["activeCpuDurationMs"], "vcpuMs": session["duration"] * session["vcpus"],
        "memoryMibMs": session["duration"] * session["memory"], "sessions": 1,
        "ingressBytes": traffic(session, "ingress"),
        "egressBytes": traffic(session, "egress")} for session in sessions])
