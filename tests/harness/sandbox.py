"""A sandbox, as a tenant uses it. Unlike the SDK, nothing here resumes or retries by itself."""

import io
import posixpath
import tarfile
from dataclasses import dataclass
from typing import Any, Mapping, Union

from .client import Client, Json

Content = Union[bytes, str]


def tar_gz(files: Mapping[str, Content], mode: int = 0o644) -> bytes:
    """An upload, as the SDK makes them."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), mode
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


@dataclass
class Result:
    exit_code: int
    stdout: str
    stderr: str
    command: Json  # its final record

    @classmethod
    def from_stream(cls, lines: list[Json]) -> "Result":
        command = lines[-1].get("command") if lines else None
        if not command or command["exitCode"] is None:
            raise AssertionError(f"the stream ended without an exit code: {lines[-1:]}")
        stdout, stderr = (
            "".join(line["data"] for line in lines if line.get("stream") == name)
            for name in ("stdout", "stderr")
        )
        return cls(command["exitCode"], stdout, stderr, command)


class Sandbox:
    def __init__(self, client: Client, envelope: Json) -> None:
        self.client = client
        self.envelope = envelope
        self.name: str = envelope["sandbox"]["name"]
        self.path = f"/v2/sandboxes/{self.name}"

    # As of the last call that returned them.

    @property
    def record(self) -> Json:
        record: Json = self.envelope["sandbox"]
        return record

    @property
    def session(self) -> Json:
        session: Json = self.envelope["session"]
        return session

    @property
    def session_id(self) -> str:
        return str(self.session["id"])

    @property
    def session_path(self) -> str:
        return f"/v2/sandboxes/sessions/{self.session_id}"

    def _absorb(self, reply: Json) -> Json:
        self.envelope.update({key: reply[key] for key in self.envelope.keys() & reply.keys()})
        return reply

    def refresh(self) -> "Sandbox":
        self.envelope = self.client.get(self.path)
        return self

    def status(self) -> str:
        """Asks the daemon."""
        return str(self.refresh().record["status"])

    def run(self, program: str, *args: str, **fields: Any) -> Result:
        """Waits for a command. The keywords are the API's own: sudo, env, cwd, timeout."""
        body = {"command": program, "args": args, "wait": True, "logs": True, **fields}
        response = self.client.request("POST", f"{self.session_path}/cmd", body)
        return Result.from_stream(response.ok().lines())

    def sh(self, script: str, **fields: Any) -> str:
        """Runs a script that must succeed, and returns its output."""
        result = self.run("sh", "-ec", script, **fields)
        if result.exit_code != 0:
            raise AssertionError(f"{script!r} exited with {result.exit_code}: {result.stderr}")
        return result.stdout

    def start(self, program: str, *args: str, **fields: Any) -> Json:
        """Starts a command without waiting, and returns its record."""
        body = {"command": program, "args": args, **fields}
        command: Json = self.client.post(f"{self.session_path}/cmd", body)["command"]
        return command

    def upload(self, archive: Any, directory: str = "/") -> None:
        """Unpacks a tar.gz, given as bytes, a file or an iterable."""
        headers = {"Content-Type": "application/gzip", "x-cwd": directory}
        path = f"{self.session_path}/fs/write"
        self.client.request("POST", path, data=archive, headers=headers).ok()

    def write(self, path: str, content: Content, mode: int = 0o644) -> None:
        name = posixpath.join(self.session["cwd"], path).lstrip("/")
        self.upload(tar_gz({name: content}, mode))

    def read(self, path: str) -> bytes:
        return self.client.request("POST", f"{self.session_path}/fs/read", {"path": path}).ok().body

    def snapshot(self, keep_running: bool = False, **fields: Any) -> Json:
        """Returns the Snapshot. As in the API, this stops the sandbox unless told otherwise."""
        body = {"keepRunning": True, **fields} if keep_running else fields
        reply = self.client.post(f"{self.session_path}/snapshot", body)
        snapshot: Json = self._absorb(reply)["snapshot"]
        return snapshot

    def stop(self) -> Json:
        return self._absorb(self.client.post(f"{self.session_path}/stop"))

    def pause(self) -> Json:
        """Stops it with its processes, and returns the Snapshot."""
        reply = self.client.post(f"{self.session_path}/stop", {"processes": True})
        snapshot: Json = self._absorb(reply)["snapshot"]
        return snapshot

    def resume(self, **query: Any) -> "Sandbox":
        self.envelope = self.client.get(self.path, resume=True, **query)
        return self

    def fork(self, **fields: Any) -> "Sandbox":
        return Sandbox(self.client, self.client.post(f"{self.path}/fork", fields))

    def update(self, **fields: Any) -> Json:
        return self._absorb(self.client.patch(self.path, fields))

    def delete(self, **query: Any) -> Json:
        return self.client.delete(self.path, **query)
