"""One project's view of the API."""

from typing import Any, Callable

from .client import Address, Client, Json
from .sandbox import Sandbox

# A VM boots once for each project and shape, and is resumed after that: so tests share a shape.
SMALL = {"vcpus": 1, "memory": 256}
# Long enough that no sandbox times out under a test on a loaded machine.
TIMEOUT_MS = 30 * 60 * 1000


class Api(Client):
    def __init__(self, locate: Callable[[], Address], project: Json) -> None:
        """`project` is what `firsthand project create --json` printed."""
        super().__init__(locate, project["token"])
        self.project_id: str = project["id"]
        self.project_name: str = project["name"]
        self.team_id: str = project["teamId"]

    def create(self, **fields: Any) -> Sandbox:
        """A small sandbox. The keywords are the API's own fields; None leaves one out."""
        body = {"resources": SMALL, "timeout": TIMEOUT_MS, **fields}
        body = {name: value for name, value in body.items() if value is not None}
        return Sandbox(self, self.post("/v3/sandboxes", body))

    def restore(self, snapshot_id: str, **fields: Any) -> Sandbox:
        return self.create(source={"type": "snapshot", "snapshotId": snapshot_id}, **fields)

    def sandbox(self, name: str) -> Sandbox:
        return Sandbox(self, self.get(f"/v2/sandboxes/{name}"))

    def snapshot(self, snapshot_id: str) -> Json:
        record: Json = self.get(f"/v2/sandboxes/snapshots/{snapshot_id}")["snapshot"]
        return record

    def sandboxes(self, **query: Any) -> list[Json]:
        return self.all_pages("/v2/sandboxes", "sandboxes", **query)

    def sessions(self, **query: Any) -> list[Json]:
        return self.all_pages("/v2/sandboxes/sessions", "sessions", **query)

    def snapshots(self, **query: Any) -> list[Json]:
        return self.all_pages("/v2/sandboxes/snapshots", "snapshots", **query)
