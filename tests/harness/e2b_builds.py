"""The builds of E2B's templates, on the wire."""

from typing import Any, Mapping, Optional
from urllib.parse import urlsplit

from .client import Json, Response
from .e2b import Rest
from .waiting import wait_until


def step(kind: str, *args: str, **fields: Any) -> Json:
    return {"type": kind, "args": args, **fields}


def put(rest: Rest, url: str, data: Any, headers: Optional[Mapping[str, str]] = None) -> Response:
    """Sends an upload as the clients do, with no key."""
    parts = urlsplit(url)
    return rest.client.request("PUT", f"{parts.path}?{parts.query}", data=data, headers=headers)


class TemplateBuild:
    """One build on BusyBox. Set `rest` to send its later calls to another host."""

    def __init__(self, rest: Rest, name: str, **fields: Any) -> None:
        body = {"name": name, "cpuCount": 1, "memoryMB": 256, **fields}
        answer = rest.request("POST", "/v3/templates", body)
        assert answer.status == 202, answer.body
        self.rest = rest
        self.template, self.id = answer.json()["templateID"], answer.json()["buildID"]
        self.path = f"/templates/{self.template}/builds/{self.id}"
        self.status = "waiting"
        self.reason: Json = {}
        self.entries: list[Json] = []

    @property
    def messages(self) -> list[str]:
        return [entry["message"] for entry in self.entries]

    def offer(self, name: str) -> Json:
        answer = self.rest.request("GET", f"/templates/{self.template}/files/{name}")
        assert answer.status == 201, answer.body
        return answer.json()

    def upload(self, name: str, data: Any) -> Response:
        return put(self.rest, self.offer(name)["url"], data)

    def start(self, *steps: Json, **fields: Any) -> Response:
        body = {"fromImage": "default", "steps": steps, **fields}
        return self.rest.request("POST", "/v2" + self.path, body)

    def poll(self) -> bool:
        """Returns whether it has ended, and all of its log is here."""
        answer = self.rest.request("GET", self.path + "/status", logsOffset=len(self.entries))
        news = answer.ok().json()
        self.status, self.reason = news["status"], news.get("reason", {})
        self.entries += news["logEntries"]
        return self.status in ("ready", "error") and not news["logEntries"]

    def await_message(self, message: str) -> None:
        wait_until(lambda: self.poll() or message in self.messages, message)
        assert self.status == "building", self.reason

    def wait(self) -> "TemplateBuild":
        wait_until(self.poll, "the build to end")
        return self

    def run(self, *steps: Json, **fields: Any) -> "TemplateBuild":
        answer = self.start(*steps, **fields)
        assert answer.status == 202, answer.body
        return self.wait()
