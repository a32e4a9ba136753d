"""One project at one daemon."""

import json
import os
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, cast
from urllib.parse import quote

from . import types
from .attestation import verify_snapshot_record
from .builds import OnEvent, build_body, follow_build, read_text
from .clean_runs import CleanRun, check_request, read_run
from .connection import Connector, Upload, json_lines, records, with_query, without_none
from .types import Json

_CHANGES: dict[bytes, Literal["added", "deleted", "modified"]] = {
    b"A /": "added", b"D /": "deleted", b"M /": "modified"}


def _escape(part: str) -> str:
    return quote(part, safe="")


def _snapshot_path(snapshot_id: str, route: str = "") -> str:
    return f"/v2/sandboxes/snapshots/{_escape(snapshot_id)}{route}"


def _image_path(name: str) -> str:
    return with_query("/v1/image", {"name": name})


def _as_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def _setting(given: str | None, variable: str) -> str:
    value = given or os.environ.get(variable)
    if not value:
        raise ValueError(f"{variable} is not set, and nothing was given in its place")
    return value


def _parse_change(record: bytes) -> types.Change:
    if record[:3] not in _CHANGES:
        raise ValueError("the reader's list of changes is malformed")
    return {"change": _CHANGES[record[:3]], "path": record[2:].decode(errors="surrogateescape")}


class Firsthand:
    """`url` and `token` default to FIRSTHAND_URL and FIRSTHAND_TOKEN.

    Signatures are checked against `keys`, or else those that the daemon names. A call fails once
    the daemon has been silent for `timeout` seconds, and is never repeated.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        keys: Sequence[types.PublicKey] | None = None,
        timeout: float = 600,
    ) -> None:
        self.url = _setting(url, "FIRSTHAND_URL").rstrip("/")
        self._token = _setting(token, "FIRSTHAND_TOKEN")
        self._keys = keys
        self._daemon = Connector(self.url, self._token, timeout)

    def request(self, method: str, path: str, body: Json | None = None) -> Any:
        """Any call of the API whose answer is one JSON value."""
        with self._daemon.open(method, path, body) as pieces:
            return json.loads(b"".join(pieces))

    def _download(self, path: str) -> Iterator[bytes]:
        with self._daemon.open("GET", path) as pieces:
            yield from pieces

    def _list_all(self, path: str, key: str) -> list[Any]:
        items: list[Any] = []
        query = {"limit": 1000, "sortOrder": "asc"}
        while True:
            page = self.request("GET", with_query(path, query))
            items += page[key]
            query["cursor"] = page["pagination"]["next"]
            if not query["cursor"]:
                return items

    def get_credentials(self) -> types.Credentials:
        """For Vercel's SDK, as `SandboxCredentials(**firsthand.get_credentials())`."""
        project = self.request("GET", "/v1/project")
        return {"token": self._token, "team_id": project["teamId"], "project_id": project["id"]}

    # Snapshots and their signed records

    def live_snapshot(self, session_id: str, *, expiration_ms: int | None = None) -> types.Snapshot:
        """Snapshots a running sandbox, and leaves it running."""
        body = without_none({"keepRunning": True, "expiration": expiration_ms})
        path = f"/v2/sandboxes/sessions/{_escape(session_id)}/snapshot"
        return cast(types.Snapshot, self.request("POST", path, body)["snapshot"])

    def live_fork(self, source: str, fields: Json | None = None) -> str:
        """Forks the named sandbox with its files as they are now, and returns the fork's name."""
        path = f"/v2/sandboxes/{_escape(source)}/fork"
        return str(self.request("POST", path, {**(fields or {}), "live": True})["sandbox"]["name"])

    def get_snapshot(self, snapshot_id: str) -> types.Snapshot:
        return cast(types.Snapshot, self.request("GET", _snapshot_path(snapshot_id))["snapshot"])

    def verify_snapshot(self, snapshot_id: str) -> types.Verification:
        """Has the daemon check every block. A damaged snapshot raises `snapshot_damaged`."""
        path = _snapshot_path(snapshot_id, "/verify")
        return cast(types.Verification, self.request("POST", path))

    def get_keys(self) -> list[types.PublicKey]:
        return cast(list[types.PublicKey], self.request("GET", "/v1/keys")["keys"])

    def _trusted_keys(self) -> Sequence[types.PublicKey]:
        return self.get_keys() if self._keys is None else self._keys

    def get_attestation(self, snapshot_id: str) -> types.Envelope:
        path = _snapshot_path(snapshot_id, "/attestation")
        return cast(types.Envelope, self.request("GET", path))

    def get_signed_snapshot(self, snapshot_id: str) -> types.SignedSnapshot:
        """A snapshot's record, after checking its signature."""
        envelope = self.get_attestation(snapshot_id)
        return verify_snapshot_record(envelope, self._trusted_keys(), snapshot_id)

    # Files in snapshots

    def read_snapshot_file(self, snapshot_id: str, path: str) -> Iterator[bytes]:
        """One file, in pieces. The request is made when the first is asked for."""
        return self._download(with_query(_snapshot_path(snapshot_id, "/file"), {"path": path}))

    def read_snapshot_archive(
        self, snapshot_id: str, path: str, *, exclude: Sequence[str] = ()
    ) -> Iterator[bytes]:
        """The same for a tar archive of a file or a directory, whose names are untrusted."""
        query = {"path": path, "exclude": exclude}
        return self._download(with_query(_snapshot_path(snapshot_id, "/archive"), query))

    def diff_snapshot(
        self, snapshot_id: str, *, since: str | None = None, path: str = "/", quick: bool = False
    ) -> list[types.Change]:
        """What differs from `since`: a snapshot's id, "image", or by default the parent."""
        query = {"from": since, "path": path, "quick": quick}
        pieces = self._download(with_query(_snapshot_path(snapshot_id, "/diff"), query))
        return [_parse_change(record) for record in records(pieces, b"\0")]

    def import_snapshot(
        self,
        archive: Upload,
        *,
        image: str | None = None,
        snapshot_id: str | None = None,
        directory: str | None = None,
        sudo: bool = False,
        expiration_ms: int | None = None,
    ) -> types.Snapshot:
        """Has a guest unpack a tar archive on an image or a snapshot, and keeps its disk."""
        path = with_query("/v2/sandboxes/snapshots/import", {
            "image": image, "snapshotId": snapshot_id, "directory": directory, "sudo": sudo,
            "expiration": expiration_ms})
        with self._daemon.open("POST", path, upload=archive) as pieces:
            return cast(types.Snapshot, json.loads(b"".join(pieces))["snapshot"])

    # Clean runs

    def clean_run(
        self,
        command: str,
        args: Sequence[str] = (),
        *,
        snapshot_id: str | None = None,
        image: str | None = None,
        copy_from: Sequence[types.Copy] = (),
        outputs: Sequence[types.OutputRequest] = (),
        digests: bool = True,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        sudo: bool = False,
        stdin: str | bytes | None = None,
        timeout_ms: int | None = None,
        resources: types.Resources | None = None,
        network_policy: Json | None = None,
        no_sudo: bool | None = None,
        tags: dict[str, str] | None = None,
    ) -> CleanRun:
        """Runs one command on a trusted disk, with only the named paths of other snapshots."""
        if isinstance(args, str):
            raise TypeError("`args` is a list of arguments, and no shell splits them")
        given = None if stdin is None else _as_bytes(stdin)
        body = without_none({
            "command": command, "args": list(args), "snapshotId": snapshot_id, "image": image,
            "copyFrom": list(copy_from), "outputs": list(outputs), "digests": digests, "cwd": cwd,
            "env": env, "sudo": sudo, "timeout": timeout_ms, "resources": resources,
            "networkPolicy": network_policy, "noSudo": no_sudo, "tags": tags,
            "stdin": None if given is None else b64encode(given).decode(),
            "outputEncoding": "base64"})
        with self._daemon.open("POST", "/v1/runs", body) as pieces:
            run = read_run(json_lines(pieces), self._trusted_keys)
        check_request(run.receipt, body, given)
        return run

    # The project's own images

    def build_image(
        self,
        name: str,
        context: str | Path | None = None,
        *,
        dockerfile: str | None = None,
        file: str | Path | None = None,
        target: str | None = None,
        build_args: dict[str, str] | None = None,
        secrets: Mapping[str, str | bytes] | None = None,
        no_cache: bool = False,
        pull: bool = False,
        settings: types.BuildSettings | None = None,
        on_event: OnEvent | None = None,
    ) -> types.Image:
        """Builds from the text `dockerfile`, or else from `file` or the context's Dockerfile.

        A failed step raises `build_failed`. An exception from `on_event` cancels the build.
        """
        directory = None if context is None else Path(context)
        recipe = Path(file) if file else (directory or Path()) / "Dockerfile"
        fields = without_none({
            **(settings or {}), "name": name, "target": target, "buildArgs": build_args,
            "dockerfile": read_text(recipe) if dockerfile is None else dockerfile,
            "secrets": {key: b64encode(_as_bytes(value)).decode()
                        for key, value in (secrets or {}).items()},
            "noCache": no_cache, "pull": pull})
        body = build_body(fields, directory, recipe)
        with self._daemon.open("POST", "/v1/images/build", upload=body) as pieces:
            return follow_build(json_lines(pieces), on_event)

    def pull_image(
        self,
        reference: str,
        *,
        name: str | None = None,
        settings: types.BuildSettings | None = None,
        on_event: OnEvent | None = None,
    ) -> types.Image:
        """Makes a registry's image one of the project's, by default under the same name."""
        body = without_none({**(settings or {}), "reference": reference, "name": name})
        with self._daemon.open("POST", "/v1/images/pull", body) as pieces:
            return follow_build(json_lines(pieces), on_event)

    def tag_image(
        self,
        name: str,
        *,
        snapshot_id: str | None = None,
        image: str | None = None,
        config: Json | None = None,
    ) -> types.Image:
        """Gives a name to a snapshot, or another name to one of the project's images."""
        body = without_none({"snapshotId": snapshot_id, "image": image, "config": config})
        return cast(types.Image, self.request("PUT", _image_path(name), body)["image"])

    def get_image(self, name: str) -> types.Image:
        return cast(types.Image, self.request("GET", _image_path(name))["image"])

    def list_images(self) -> list[types.Image]:
        return self._list_all("/v1/images", "images")

    def delete_image(self, name: str) -> None:
        """Removes the name. Sandboxes that were made from the image go on working."""
        self.request("DELETE", _image_path(name))

    # Secrets

    def set_secret(
        self,
        name: str,
        value: str,
        *,
        domains: list[str],
        header: str | None = None,
        prefix: str | None = None,
        username: str | None = None,
    ) -> types.Secret:
        """The host adds it to a sandbox's HTTPS requests to `domains`, if its policy names it."""
        body = without_none({"value": value, "domains": domains, "header": header,
                             "prefix": prefix, "username": username})
        return cast(types.Secret,
                    self.request("PUT", f"/v1/secrets/{_escape(name)}", body)["secret"])

    def list_secrets(self) -> list[types.Secret]:
        """No call returns a secret's value."""
        return self._list_all("/v1/secrets", "secrets")

    def delete_secret(self, name: str) -> None:
        self.request("DELETE", f"/v1/secrets/{_escape(name)}")
