"""Reads and follows a project's lifecycle events."""

import contextlib
import json
from http.client import HTTPResponse
from typing import Any, Iterator

from .client import Client, Json


def events(client: Client, **query: Any) -> list[Json]:
    return client.request("GET", "/v1/events", query=query).ok().lines()


def outline(found: list[Json]) -> list[str]:
    """Each event's type, with its reason if it has one."""
    return [f"{event['type']} {event.get('reason', '')}".strip() for event in found]


class Follower:
    def __init__(self, response: HTTPResponse) -> None:
        assert response.status == 200, response.read()
        self.starts_after = int(response.headers["Firsthand-Last-Event"])
        self._lines = (json.loads(line) for line in response if line.strip())

    def take(self, count: int) -> list[Json]:
        return [next(self._lines) for _ in range(count)]

    def rest(self) -> list[Json]:
        """Waits for the stream's end."""
        return list(self._lines)


@contextlib.contextmanager
def following(client: Client, **query: Any) -> Iterator[Follower]:
    with client.stream("GET", "/v1/events", query={"follow": True, **query}) as response:
        yield Follower(response)
