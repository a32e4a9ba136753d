"""A daemon with both of E2B's templates, and the way that E2B's clients are run against it.

The daemon and its clients share the host's namespace of a SmallInternet, which leads nowhere else.
"""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding

from harness.proxied import online_daemon
from harness.secure_sites import Certified, SecureSites
from harness.small_internet import ROUTER, SmallInternet

HERE = Path(__file__).parent
NAME, PORT = "e2b.test", 7420
DOMAIN = f"{NAME}:{PORT}"
SET_UPS = ["one-port", "domain"]


class Internet(SmallInternet):
    """Its DNS server also answers for every name under NAME, with loopback."""

    def addresses_of(self, name):
        return ["127.0.0.1"] if name.endswith(f".{NAME}") else super().addresses_of(name)


def reply_with_headers(site, seen):
    site.reply(json.dumps({name.lower(): value for name, value in seen.headers.items()}).encode())


class Service(contextlib.ExitStack):
    def __init__(self, runtime, directory):
        super().__init__()
        self.directory = directory
        self.set_up = "one-port"
        with contextlib.ExitStack() as stack:
            self.internet = stack.enter_context(Internet(directory))
            self.sites = SecureSites(self.internet, directory)
            self.sites.routes["/headers"] = reply_with_headers
            self.daemon = online_daemon(runtime, self.internet, "--listen", f"127.0.0.1:{PORT}",
                                        busybox=False)
            self._common_flags = self.daemon.flags
            self.daemon.flags = self._flags(self.set_up)
            stack.enter_context(self.daemon)
            self.daemon.debian("default")
            self.daemon.import_interpreter()
            self.push(stack.pop_all())
        self.api = self.daemon.api
        self.key = self.daemon.cli.json("token", "create", self.api.project_name, "--e2b")["token"]

        authority = Certified([])
        (directory / "clients.pem").write_bytes(authority.certificate.public_bytes(Encoding.PEM))
        Certified([f"*.{NAME}"], authority).serving(directory)
        (directory / "resolv.conf").write_text(f"nameserver {ROUTER}\n")

    def _flags(self, set_up):
        """Under TLS the daemon learns its domain from each request's Host."""
        pem = str(self.directory / "server.pem")
        own = {"one-port": ["--e2b-domain", DOMAIN],
               "domain": ["--tls-cert", pem, "--tls-key", pem]}
        return [*self._common_flags, *own[set_up]]

    def use(self, set_up):
        """Restarts the daemon if it has the other set-up."""
        if set_up != self.set_up:
            self.daemon.flags = self._flags(set_up)
            self.daemon.restart()
            self.set_up = set_up

    def environment(self):
        """All that a client gets. The names that start with TEST_ are for our own programs."""
        if self.set_up == "domain":
            authority = str(self.directory / "clients.pem")
            address = {"SSL_CERT_FILE": authority, "NODE_EXTRA_CA_CERTS": authority}
        else:
            urls = ["E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"]
            address = dict.fromkeys(urls, f"http://127.0.0.1:{PORT}")
        return {
            "PATH": os.environ["PATH"], "HOME": str(self.directory), "TMPDIR": str(self.directory),
            "NO_COLOR": "1", "NO_UPDATE_NOTIFIER": "1",
            "NODE_COMPILE_CACHE": str(self.directory / "compiled"),
            "E2B_API_KEY": self.key, "E2B_DOMAIN": DOMAIN, **address,
            "TEST_RUNTIME": self.daemon.runtime,
            "TEST_SCHEME": "https" if self.set_up == "domain" else "http",
        }

    def command(self, *words):
        """Puts a client beside the daemon, with a mount namespace for its own resolv.conf."""
        return [*self.internet.host.prefix, "unshare", "--mount", "sh", "-ec",
                'mount --bind "$0" /etc/resolv.conf; exec "$@"', self.directory / "resolv.conf",
                *words]

    def run(self, *words, status=0, env=None, input=""):
        done = subprocess.run(self.command(*words), env={**self.environment(), **(env or {})},
                              cwd=HERE, input=input, capture_output=True, text=True)
        if status is not None and done.returncode != status:
            raise AssertionError(f"it exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def node(self, *words, **options):
        return self.run("node", "--no-warnings", *words, **options)

    def python(self, *words, **options):
        return self.run(f"{os.environ['TEST_E2B_VENV']}/bin/python", *words, **options)

    def cli(self, *words, **options):
        return self.node("node_modules/.bin/e2b", *words, **options)
