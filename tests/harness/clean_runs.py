"""Clean runs and their receipts, as a tenant sees them."""

import base64
import json
from dataclasses import dataclass
from typing import Any

from .api import SMALL, Api
from .client import Json, Response
from .sandbox import Result


@dataclass
class CleanRun:
    result: Result
    envelope: Json

    @property
    def statement(self) -> Json:
        statement: Json = json.loads(base64.b64decode(self.envelope["payload"]))
        return statement

    @property
    def receipt(self) -> Json:
        predicate: Json = self.statement["predicate"]
        return predicate


def copy_of(snapshot: Json, path: str, target: str = "") -> Json:
    return {"snapshotId": snapshot["id"], "path": path, **({"target": target} if target else {})}


def request_run(api: Api, script: str, **fields: Any) -> Response:
    """The keywords are the API's own fields."""
    body = {"command": "sh", "args": ["-c", script], "resources": SMALL, **fields}
    return api.request("POST", "/v1/runs", body)


def clean_run(api: Api, script: str, **fields: Any) -> CleanRun:
    lines = request_run(api, script, **fields).ok().lines()
    return CleanRun(Result.from_stream(lines), lines[-1]["receipt"])
