"""Starts PostgreSQL and SeaweedFS on loopback, in temporary directories. Needs root."""

import contextlib
import hashlib
import hmac
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from http.client import HTTPResponse
from pathlib import Path
from typing import Iterator, Optional
from urllib.parse import quote, urlsplit
from urllib.request import Request, urlopen
from xml.etree import ElementTree

from harness import wait_until
from harness.processes import descendants_of, signal_all

WEED_PREFIX = Path("/var/tmp/firsthand-seaweedfs")
BUCKET = "firsthand"
S3_PORT = 8333
# A server ends with us, even if we are killed.
TETHER = ["setpriv", "--pdeathsig=KILL"]


def enter_private_network(with_s3: bool = True) -> None:
    """Runs this program again in a network namespace that has only loopback."""
    if os.geteuid() != 0:
        sys.exit("This needs root, for the container runtime and a network namespace.")
    if "FIRSTHAND_TEST_WEED" not in os.environ:
        os.environ.update(FIRSTHAND_TEST_WEED=find_weed() if with_s3 else "", no_proxy="*")
        os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.argv])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def find_weed() -> str:
    installed = WEED_PREFIX / "bin" / "weed"
    if found := shutil.which("weed"):
        return found
    if not installed.exists():
        if not shutil.which("micromamba"):
            sys.exit("Put SeaweedFS's `weed` on PATH, or micromamba, to take it from conda-forge.")
        subprocess.run(["micromamba", "create", "-qy", "-p", str(WEED_PREFIX), "-c", "conda-forge",
                        "seaweedfs"], check=True)
    return str(installed)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def psql(url: str, sql: str) -> list[list[str]]:
    output = subprocess.check_output(["psql", "-XAqt", "-F", "\t", url, "-c", sql], text=True)
    return [line.split("\t") for line in output.splitlines()]


@contextlib.contextmanager
def holding(database: str, statement: str) -> Iterator[None]:
    """Inside the block, another client is in a transaction that has run the statement."""
    with subprocess.Popen(["psql", "-XAqt", database], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as other:
        print(f"BEGIN; {statement}; SELECT 'held';", file=other.stdin, flush=True)
        assert other.stdout
        while other.stdout.readline() != "held\n":
            assert other.poll() is None
        yield


def new_database(server_url: str, name: str, checks_locks: bool = True) -> str:
    """Its locale sorts unlike SQLite, as most servers' do, and that must make no difference."""
    psql(f"{server_url}/postgres",
         f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'")
    if checks_locks:
        psql(f"{server_url}/{name}", Path(__file__).with_name("lock_check.sql").read_text())
    return f"{server_url}/{name}"


class Postgres:
    def __init__(self, *settings: str) -> None:
        """Each setting is "name=value"."""
        self._settings = ["fsync=off", "max_connections=200", *settings]
        versions = Path("/usr/lib/postgresql").glob("*/bin/initdb")
        self._programs = max(versions, key=lambda path: float(path.parts[-3])).parent
        self._directory = tempfile.mkdtemp(prefix="firsthand-postgres-")
        self._as_owner = [*TETHER, "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        self._port = free_port()
        self._process: Optional[subprocess.Popen[bytes]] = None
        self.log_path = Path(self._directory) / "log"
        self.url = f"postgres://postgres@127.0.0.1:{self._port}"

    def __enter__(self) -> "Postgres":
        shutil.chown(self._directory, "postgres")
        subprocess.run(
            [*self._as_owner, self._programs / "initdb", "--no-sync", "--auth=trust", "--no-locale",
             "--encoding=UTF8", self._directory], check=True, stdout=subprocess.DEVNULL, cwd="/")
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.crash()
        shutil.rmtree(self._directory)

    def start(self) -> None:
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(
                [*self._as_owner, self._programs / "postgres", "-D", self._directory, "-k", "",
                 "-h", "127.0.0.1", "-p", str(self._port), *(f"--{s}" for s in self._settings)],
                stderr=log, cwd="/")
        probe = ["pg_isready", "-qd", f"{self.url}/postgres"]
        wait_until(lambda: subprocess.run(probe).returncode == 0, "PostgreSQL to start")

    def cpu_ms(self) -> dict[int, float]:
        """What each of its processes that serves a client has used so far."""
        assert self._process
        used = {}
        for pid, title in descendants_of(self._process.pid).items():
            with contextlib.suppress(OSError):
                if "127.0.0.1" in title:
                    used[pid] = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6
        return used

    def _signal_all(self, number: int) -> None:
        assert self._process
        self._process.send_signal(number)  # first, so that it starts no more processes
        signal_all(descendants_of(self._process.pid), number)

    def go_silent(self) -> None:
        """Until crash(), its kernel accepts connections and bytes, and nothing answers."""
        self._signal_all(signal.SIGSTOP)

    def follow(self, primary: "Postgres") -> None:
        """Drops its own data, and starts again as a streaming standby."""
        self.crash()
        shutil.rmtree(self._directory)
        os.mkdir(self._directory, 0o700)
        shutil.chown(self._directory, "postgres")
        subprocess.run(
            [*self._as_owner, self._programs / "pg_basebackup", "--no-sync", "--checkpoint=fast",
             "--no-manifest", "--write-recovery-conf", "-d", primary.url, "-D", self._directory],
            check=True, cwd="/")
        self.log_path.unlink()
        self.start()

    def crash(self) -> None:
        """Without a checkpoint, so that the next start has to recover."""
        if self._process:
            self._signal_all(signal.SIGCONT)
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
        self._process = None


def weed_command(directory: str, identity: dict[str, str]) -> list[str]:
    """Its ports are the usual ones, which are free in a private network.

    Its parts also meet at fixed sockets in /tmp, so it sees `directory` there.
    """
    config = Path(directory) / "identities.json"
    config.write_text(json.dumps({"identities": [
        {"name": "tests", "credentials": [identity], "actions": ["Admin"]}]}))
    return [
        "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /tmp && cd /tmp && exec "$@"',
        directory, os.environ["FIRSTHAND_TEST_WEED"], "server", "-ip=127.0.0.1", "-dir=/tmp",
        "-master.telemetry=false", "-master.electionTimeout=1s", "-master.raftHashicorp",
        "-volume.max=16", "-volume.minFreeSpace=100MiB",
        "-s3", f"-s3.port={S3_PORT}", f"-s3.config=/tmp/{config.name}",
        "-s3.port.iceberg=0", "-s3.domainName=localhost",
    ]


@contextlib.contextmanager
def s3_server() -> Iterator[dict[str, str]]:
    """Yields the AWS variables that reach it. It has one bucket, BUCKET."""
    identity = {"accessKey": "firsthand", "secretKey": secrets.token_hex(16)}
    variables = {
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{S3_PORT}", "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": identity["accessKey"], "AWS_SECRET_ACCESS_KEY": identity["secretKey"],
        "AWS_SESSION_TOKEN": "",
        "AWS_CONFIG_FILE": "/dev/null", "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    }
    with tempfile.TemporaryDirectory(prefix="firsthand-s3-") as directory:
        log = Path(directory) / "log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*TETHER, *weed_command(directory, identity)], stdout=output,
                stderr=output, env={"PATH": os.environ["PATH"]})

        def accepts(key: str, content: bytes) -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"SeaweedFS exited:\n{log.read_text()[-4000:]}")
            with contextlib.suppress(OSError):
                Bucket("start", variables).write(key, content)
                return True
            return False

        try:
            wait_until(lambda: accepts("", b""), "SeaweedFS to make a bucket")
            wait_until(lambda: accepts("probe", b"probe"), "SeaweedFS to take an object")
            yield variables
        finally:
            process.kill()
            process.wait()


class Bucket:
    """The objects under one prefix of BUCKET, reached without Firsthand's own S3 code."""

    def __init__(self, name: str, variables: Optional[dict[str, str]] = None) -> None:
        self.url = f"s3://{BUCKET}/{name}"
        self._prefix = f"{name}/"
        self._variables = variables or dict(os.environ)

    def signed_headers(self, method: str, path: str, query: str = "") -> dict[str, str]:
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = f"{now[:8]}/us-east-1/s3/aws4_request"
        headers = {"host": urlsplit(self._variables["AWS_ENDPOINT_URL_S3"]).netloc,
                   "x-amz-content-sha256": "UNSIGNED-PAYLOAD", "x-amz-date": now}
        lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
        canonical = "\n".join([method, path, query, lines, ";".join(headers), "UNSIGNED-PAYLOAD"])
        digest = hashlib.sha256(canonical.encode()).hexdigest()
        key = f"AWS4{self._variables['AWS_SECRET_ACCESS_KEY']}".encode()
        for text in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{digest}"]:
            key = hmac.digest(key, text.encode(), "sha256")
        return {**headers, "authorization": (
            f"AWS4-HMAC-SHA256 Credential={self._variables['AWS_ACCESS_KEY_ID']}/{scope},"
            f"SignedHeaders={';'.join(headers)},Signature={key.hex()}")}

    def path(self, key: str) -> str:
        return f"/{BUCKET}/{self._prefix}{key}" if key else f"/{BUCKET}"

    def _open(self, method: str, key: str, body: Optional[bytes], query: str) -> HTTPResponse:
        url = f"{self._variables['AWS_ENDPOINT_URL_S3']}{self.path(key)}?{query}"
        headers = self.signed_headers(method, self.path(key), query)
        answer: HTTPResponse = urlopen(Request(url, body, headers, method=method))
        return answer

    def request(
        self, method: str, key: str, body: Optional[bytes] = None, query: str = ""
    ) -> bytes:
        with self._open(method, key, body, query) as answer:
            return answer.read()

    def discard_download(self, key: str) -> None:
        room = bytearray(1 << 20)
        with self._open("GET", key, None, "") as answer:
            while answer.readinto(room):
                pass

    def read(self, key: str) -> bytes:
        return self.request("GET", key)

    def write(self, key: str, content: bytes) -> None:
        self.request("PUT", key, content)

    def sizes(self, prefix: str = "") -> dict[str, int]:
        """Of up to a thousand objects."""
        query = f"list-type=2&prefix={quote(self._prefix + prefix, safe='')}"
        page = ElementTree.fromstring(self.request("GET", "", query=query))
        assert page.findtext("{*}IsTruncated") == "false"
        return {entry.findtext("{*}Key", "").removeprefix(self._prefix):
                int(entry.findtext("{*}Size", "")) for entry in page.iterfind("{*}Contents")}
