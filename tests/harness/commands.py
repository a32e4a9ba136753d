"""Following, feeding and signalling a command that was started without waiting."""

import base64
import json
from typing import Any

from .client import Json, Response
from .sandbox import Sandbox


def path_of(sandbox: Sandbox, command: Json) -> str:
    return f"{sandbox.session_path}/cmd/{command['id']}"


def await_end(sandbox: Sandbox, command: Json) -> Json:
    ended: Json = sandbox.client.get(path_of(sandbox, command), wait=True)["command"]
    return ended


def logs_of(sandbox: Sandbox, command: Json, **query: Any) -> list[Json]:
    response = sandbox.client.request("GET", f"{path_of(sandbox, command)}/logs", query=query).ok()
    assert response.headers["Content-Type"] == "application/x-ndjson"
    return response.lines()


def text_of(lines: list[Json], stream: str = "stdout") -> str:
    return "".join(line["data"] for line in lines if line.get("stream") == stream)


def await_output(sandbox: Sandbox, command: Json) -> str:
    """Returns the first piece of it."""
    with sandbox.client.stream("GET", f"{path_of(sandbox, command)}/logs") as response:
        return next(str(json.loads(line)["data"]) for line in response if line.strip())


def send_input(sandbox: Sandbox, command: Json, data: bytes = b"", **fields: Any) -> Response:
    body = {"data": base64.b64encode(data).decode(), **fields} if data else fields
    return sandbox.client.request("POST", f"{path_of(sandbox, command)}/stdin", body)


def kill(sandbox: Sandbox, command: Json, signal: int) -> Json:
    reply = sandbox.client.post(f"{path_of(sandbox, command)}/kill", {"signal": signal})
    killed: Json = reply["command"]
    return killed


def commands_of(sandbox: Sandbox) -> dict[str, Json]:
    """Those of its session, by id."""
    listed = sandbox.client.get(f"{sandbox.session_path}/cmd")["commands"]
    return {command["id"]: command for command in listed}
