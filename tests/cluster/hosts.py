"""Several daemons on one database and one bucket."""

import contextlib
import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Optional

from harness import Api, Daemon, Json, Sandbox

from .servers import Bucket, new_database, psql


class Cluster(contextlib.ExitStack):
    def __init__(self, postgres_url: Optional[str] = None, checks_locks: bool = True) -> None:
        super().__init__()
        name = f"cluster{secrets.token_hex(6)}"
        self.database = new_database(postgres_url or os.environ["FIRSTHAND_TEST_POSTGRES"], name,
                                     checks_locks)
        self.bucket = Bucket(name)
        self.flags = ["--database", self.database, "--store", self.bucket.url]
        self.hosts: list[Daemon] = []

    def add_host(self, *flags: str, runtime: str = "container", **options: Any) -> Daemon:
        """Takes Daemon's keywords. The first host makes the keys, and the others get a copy."""
        host = Daemon(runtime, flags=[*self.flags, *flags], local=True, busybox=not self.hosts,
                      **options)
        if self.hosts:
            shutil.copytree(self.hosts[0].data_dir / "keys", host.data_dir / "keys")
        self.hosts.append(self.enter_context(host))
        return host

    def tls_settings(self) -> tuple[list[str], dict[str, str]]:
        """The flags of a host that serves TLS, and the variables of one that trusts it."""
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
             "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "cert"],
            cwd=folder, check=True, capture_output=True)
        (folder / "cert").chmod(0o644)
        flags = ["--tls-cert", f"{folder}/cert", "--tls-key", f"{folder}/key"]
        return flags, {"SSL_CERT_FILE": f"{folder}/cert"}

    def api(self, host: Daemon, project: Optional[Api] = None) -> Api:
        """A project, by default the shared one, as reached through `host`."""
        known = project or self.hosts[0].api
        api = Api(lambda: host.url, {"id": known.project_id, "name": known.project_name,
                                     "teamId": known.team_id, "token": known.token})
        self.callback(api.close)
        return api

    def host_of(self, sandbox: Sandbox) -> Daemon:
        query = f"SELECT node_id FROM sessions WHERE id = '{sandbox.session_id}'"
        [[node]] = psql(self.database, query)
        return next(host for host in self.hosts if node_id(host) == node)

    def node(self, host: Daemon, asking: Optional[Daemon] = None) -> Json:
        nodes: list[Json] = (asking or host).cli.json("node", "ls")
        return next(node for node in nodes if node["id"] == node_id(host))


def node_id(host: Daemon) -> str:
    return (host.data_dir / "node").read_text()
