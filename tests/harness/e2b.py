"""E2B's API on the wire, for the tests that its own clients cannot make."""

import base64
import contextlib
import hashlib
import http.client
import json
import struct
from typing import IO, Any, Iterator, Mapping, Optional

from .api import Api
from .client import Client, Json, Response

STREAM_TYPE = "application/connect+json"
END = 2


def frame(message: Any, flags: int = 0) -> bytes:
    text = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(text)) + text


def read_frames(source: IO[bytes]) -> Iterator[Json]:
    """Yields each message, and the end frame as {"end of stream": ...}."""
    while prefix := source.read(5):
        flags, length = struct.unpack(">BI", prefix)
        message = json.loads(source.read(length))
        yield {"end of stream": message} if flags == END else message


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def signature(token: str, path: str, operation: str, user: str = "",
              expiration: Optional[int] = None) -> str:
    parts = [path, operation, user, token, *([] if expiration is None else [str(expiration)])]
    return "v1_" + encoded(hashlib.sha256(":".join(parts).encode()).digest()).rstrip("=")


class Run:
    """The frames of a process's stream, sorted by kind."""

    def __init__(self, frames: Iterator[Json]) -> None:
        *messages, last = frames
        self.events = [message["event"] for message in messages]
        self.error: Json = last["end of stream"].get("error", {})
        self.end: Json = self.events[-1].get("end", {}) if self.events else {}

    def output(self, stream: str = "stdout") -> bytes:
        return b"".join(base64.b64decode(event.get("data", {}).get(stream, ""))
                        for event in self.events)


class Rest:
    """The REST API, under one key."""

    def __init__(self, api: Api, key: Optional[str] = None) -> None:
        self.client = api.with_token(None)
        self.key = key or str(api.token)

    def request(self, method: str, path: str, body: Any = None,
                headers: Optional[Mapping[str, str]] = None, **query: Any) -> Response:
        return self.client.request(method, path, body, query=query,
                                   headers={"X-API-Key": self.key, **(headers or {})})

    def create(self, **fields: Any) -> "Box":
        """A small BusyBox sandbox."""
        body = {"templateID": "default", "cpuCount": 1, "memoryMB": 256, "timeout": 1800, **fields}
        return Box(self, self.request("POST", "/v2/sandboxes", body).ok().json())

    def ids(self, **query: Any) -> list[str]:
        listed = json.loads(self.request("GET", "/v2/sandboxes", **query).ok().body)
        return [sandbox["sandboxID"] for sandbox in listed]


class Box:
    """One sandbox: its REST routes, its envd and its ports."""

    def __init__(self, rest: Rest, created: Json) -> None:
        self.rest, self.created = rest, created
        self.client: Client = rest.client
        self.id: str = created["sandboxID"]
        self.token: str = created["envdAccessToken"]

    def call(self, method: str, suffix: str = "", body: Any = None, **query: Any) -> Response:
        return self.rest.request(method, f"/sandboxes/{self.id}{suffix}", body, **query)

    def detail(self) -> Json:
        return self.call("GET").ok().json()

    def headers(self, more: Optional[Mapping[str, str]] = None,
                user: Optional[str] = None) -> dict[str, str]:
        login = {"Authorization": "Basic " + encoded(f"{user}:".encode())} if user else {}
        return {"E2b-Sandbox-Id": self.id, "E2b-Sandbox-Port": "49983",
                "X-Access-Token": self.token, **login, **(more or {})}

    def envd(self, method: str, path: str, headers: Optional[Mapping[str, str]] = None,
             **options: Any) -> Response:
        return self.client.request(method, path, headers=self.headers(headers), **options)

    def rpc(self, name: str, user: Optional[str] = None, **message: Any) -> Response:
        """A unary call, such as "Stat". A file's call is told from a process's by its fields."""
        is_process = name == "List" or "process" in message
        service = "process.Process" if is_process else "filesystem.Filesystem"
        return self.client.request("POST", f"/{service}/{name}", message,
                                   headers=self.headers(user=user))

    @contextlib.contextmanager
    def stream(self, path: str, data: Any, headers: Optional[Mapping[str, str]] = None,
               user: Optional[str] = None) -> Iterator[Iterator[Json]]:
        all_headers = self.headers({"Content-Type": STREAM_TYPE, **(headers or {})}, user)
        with self.client.stream("POST", path, data=data, headers=all_headers) as response:
            assert (response.status, response.headers["Content-Type"]) == (200, STREAM_TYPE)
            yield read_frames(response)

    def starting(self, script: str, user: Optional[str] = None,
                 headers: Optional[Mapping[str, str]] = None, config: Optional[Json] = None,
                 **fields: Any) -> contextlib.AbstractContextManager[Iterator[Json]]:
        process = {"cmd": "sh", "args": ["-c", script], **(config or {})}
        return self.stream("/process.Process/Start", frame({"process": process, **fields}),
                           headers, user)

    def run(self, script: str, **options: Any) -> Run:
        options.setdefault("stdin", False)
        with self.starting(script, **options) as frames:
            return Run(frames)

    def sh(self, script: str, **options: Any) -> str:
        run = self.run(script, **options)
        assert run.end.get("exitCode") == 0, (run.end, run.error, run.output("stderr"))
        return run.output().decode()

    def start(self, script: str, **options: Any) -> Json:
        """Hangs up once it runs, and returns its selector."""
        with self.starting(script, **options) as frames:
            selector: Json = next(frames)["event"]["start"]
            return selector

    def write(self, path: str, data: Any, headers: Optional[Mapping[str, str]] = None,
              **query: Any) -> Response:
        return self.envd("POST", "/files", {"Content-Type": "application/octet-stream",
                                            **(headers or {})},
                         data=data, query={"path": path, **query})

    def read(self, path: str, **query: Any) -> Response:
        return self.envd("GET", "/files", query={"path": path, **query})

    def visiting(self, port: int, path: str = "/", method: str = "GET",
                 headers: Optional[Mapping[str, str]] = None,
                 **options: Any) -> contextlib.AbstractContextManager[http.client.HTTPResponse]:
        host = {"Host": f"{port}-{self.id}.{self.created['domain']}"}
        return self.client.stream(method, path, headers={**host, **(headers or {})}, **options)

    def visit(self, port: int, path: str = "/", **options: Any) -> Response:
        with self.visiting(port, path, **options) as response:
            return Response(response.status, response.headers, response.read())


@contextlib.contextmanager
def killed_afterwards(rest: Rest, **fields: Any) -> Iterator[Box]:
    box = rest.create(**fields)
    try:
        yield box
    finally:
        box.call("DELETE")


class Volume:
    """A new volume, and its contents under its own token."""

    def __init__(self, rest: Rest, name: str) -> None:
        created = rest.request("POST", "/volumes", {"name": name}).ok().json()
        self.name, self.id, self.token = name, created["volumeID"], created["token"]
        self.client: Client = rest.client

    def mounts(self, path: str = "/data") -> list[Json]:
        return [{"name": self.name, "path": path}]

    def call(self, method: str, kind: str, path: str, body: Any = None, data: Any = None,
             **query: Any) -> Response:
        return self.client.request(method, f"/volumecontent/{self.id}/{kind}", body, data=data,
                                   query={"path": path, **query},
                                   headers={"Authorization": f"Bearer {self.token}"})

    def write(self, path: str, data: Any, **query: Any) -> Response:
        return self.call("PUT", "file", path, data=data, **query)

    def read(self, path: str) -> Response:
        return self.call("GET", "file", path)

    def entries(self, path: str = "/", **query: Any) -> dict[str, Json]:
        listed = json.loads(self.call("GET", "dir", path, **query).ok().body)
        return {entry["path"]: entry for entry in listed}
