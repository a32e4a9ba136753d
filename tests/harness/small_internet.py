"""A host and an internet for it: two new network namespaces, joined only to each other.

Every address below belongs to one of the two, so no packet of a test can reach a real machine.
"""

import contextlib
import ctypes
import http.server
import os
import socket
import socketserver
import struct
import subprocess
import threading
from pathlib import Path
from typing import Any, Callable, Optional, Sequence, TypeVar

from .waiting import in_background

T = TypeVar("T")

CLONE_NEWNET = 0x40000000
A, TXT, AAAA, PTR, CNAME = 1, 16, 28, 12, 5

HOST_PUBLIC, HOST_PRIVATE = "11.0.0.1", "10.1.0.1"
ROUTER = "11.0.0.2"
ONE, TWO, THREE = PUBLIC = ["11.0.1.1", "11.0.1.2", "11.0.2.1"]
SPECIAL = ["10.9.9.9", "172.16.0.9", "192.168.0.9", "169.254.7.7", "100.64.0.9", "198.18.0.9"]
OPENED_RANGE, OPENED = "10.1.0.0/16", "10.1.0.2"
CLOSED = ["10.1.0.3", "11.0.3.1"]

ZONE = {
    "one.test": [ONE],
    "two.test": [TWO],
    "www.two.test": [THREE],
    "deep.www.two.test": [THREE],
    "nottwo.test": [ONE],
    "opened.test": [OPENED],
    "private.test": [SPECIAL[0]],
    "host.test": [HOST_PUBLIC],
    "mixed.test": [SPECIAL[1], ONE],
}
ALIASES = {"alias.test": "two.test"}
LONG_TEXT = [letter * 200 for letter in "abcd"]  # too long for a datagram


def wire_name(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def record(name: str, kind: int, data: bytes) -> bytes:
    return wire_name(name) + struct.pack(">HHIH", kind, 1, 300, len(data)) + data


def dns_message(name: str, kind: int, records: Sequence[bytes] = (), flags: int = 0x0100) -> bytes:
    header = struct.pack(">6H", 1, flags, 1, len(records), 0, 0)
    return header + wire_name(name) + struct.pack(">HH", kind, 1) + b"".join(records)


class Namespace:
    """Held by a descriptor, so that it goes with this process."""

    def __init__(self, existing: Optional[str] = None) -> None:
        def make() -> int:
            self._check(ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET))
            return os.open("/proc/thread-self/ns/net", os.O_RDONLY)

        self.fd = os.open(existing, os.O_RDONLY) if existing else in_background(make).result()
        self.path = f"/proc/{os.getpid()}/fd/{self.fd}"
        self.prefix = ["nsenter", f"--net={self.path}"]
        if not existing:
            self.ip("link set lo up")

    @staticmethod
    def _check(status: int) -> None:
        if status != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Runs it on a thread inside the namespace. The sockets that it makes stay there."""
        def inside() -> T:
            self._check(ctypes.CDLL(None, use_errno=True).setns(self.fd, CLONE_NEWNET))
            return function(*args)

        return in_background(inside).result()

    def ip(self, *commands: str) -> None:
        subprocess.run([*self.prefix, "ip", "-batch", "-"], input="\n".join(commands) + "\n",
                       text=True, check=True)

    def connections(self) -> str:
        """Its established TCP connections, as `ss` lists them."""
        return subprocess.check_output([*self.prefix, "ss", "-Htn"], text=True)


class Web(http.server.SimpleHTTPRequestHandler):
    """/ names the address that was dialled. /git/ and the other paths are the internet's files."""

    server: Any
    directory: str

    def __init__(self, request: Any, client: Any, server: Any) -> None:
        super().__init__(request, client, server, directory=server.internet.files)

    def log_message(self, *args: Any, **keywords: Any) -> None:
        pass

    def reply(self, body: bytes, headers: bytes = b"") -> None:
        self.wfile.write(b"HTTP/1.0 200 OK\r\n%bContent-Length: %d\r\n\r\n%b"
                         % (headers, len(body), body))

    def do_GET(self) -> None:
        if self.path == "/":
            self.reply(self.connection.getsockname()[0].encode())
        elif self.path.startswith("/git/"):
            self.git(b"")
        else:
            super().do_GET()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.startswith("/git/"):
            self.git(body)
        else:
            self.reply(b"%d" % len(body))

    def git(self, body: bytes) -> None:
        path, _, query = self.path.partition("?")
        credentials = self.headers.get("Authorization")
        self.server.internet.logins.append((self.headers["Host"], credentials))
        if "private" in path and not credentials:
            self.wfile.write(b"HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic\r\n\r\n")
            return
        env = {
            "PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path, "QUERY_STRING": query,
            "REQUEST_METHOD": self.command, "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        output = subprocess.check_output(["git", "http-backend"], input=body, env=env)
        headers, _, content = output.partition(b"\r\n\r\n")
        self.reply(content, headers + b"\r\n")


class DnsOverUdp(socketserver.BaseRequestHandler):
    server: Any

    def handle(self) -> None:
        query, channel = self.request
        answer = self.server.internet.answer(query)
        if len(answer) > 512:
            answer = query[:2] + b"\x83\x80" + query[4:]
        channel.sendto(answer, self.client_address)


class DnsOverTcp(socketserver.StreamRequestHandler):
    server: Any

    def handle(self) -> None:
        length = int.from_bytes(self.rfile.read(2), "big")
        answer = self.server.internet.answer(self.rfile.read(length))
        self.wfile.write(len(answer).to_bytes(2, "big") + answer)


class SmallInternet(contextlib.ExitStack):
    """Web servers answer on port 80 of every address, the host's too. DNS is at `resolver`."""

    resolver = f"{ROUTER}:53"

    def __init__(self, files: Path) -> None:
        super().__init__()
        self.files = str(files)
        # Each (name, type, message) that reached the DNS server.
        self.queries: list[tuple[str, int, bytes]] = []
        # Each (host, credentials) of a request for git; "private" ones need some.
        self.logins: list[tuple[str, Optional[str]]] = []
        self.host, self.outside = Namespace(), Namespace()
        self.callback(os.close, self.host.fd)
        self.callback(os.close, self.outside.fd)
        self.host.ip(
            f"link add wan type veth peer name wan netns {self.outside.path}",
            f"address add {HOST_PUBLIC}/24 dev wan", f"address add {HOST_PRIVATE} dev lo",
            "link set wan up", f"route add default via {ROUTER}",
        )
        self.outside.ip(
            f"address add {ROUTER}/24 dev wan", "link set wan up",
            *(f"address add {one} dev lo" for one in [*PUBLIC, *SPECIAL, OPENED, *CLOSED]),
        )
        self.serve(self.host, socketserver.ThreadingTCPServer, ("", 80), Web)
        self.serve(self.outside, socketserver.ThreadingTCPServer, ("", 80), Web)
        self.serve(self.outside, socketserver.UDPServer, (ROUTER, 53), DnsOverUdp)
        self.serve(self.outside, socketserver.TCPServer, (ROUTER, 53), DnsOverTcp)

    def serve(self, namespace: Namespace, kind: type, address: object, handler: Any) -> None:
        server = self.enter_context(namespace.call(kind, address, handler))
        server.internet, server.daemon_threads = self, True
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        self.callback(server.shutdown)

    def addresses_of(self, name: str) -> list[str]:
        return ZONE.get(name, [])

    def answer(self, query: bytes) -> bytes:
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels), int.from_bytes(query[at + 1:at + 3], "big")
        self.queries.append((name, kind, query))
        target = ALIASES.get(name, name)
        records = [record(name, CNAME, wire_name(target))] if target != name else []
        addresses = self.addresses_of(target)
        if kind == A:
            records += [record(target, A, socket.inet_aton(one)) for one in addresses]
        if kind == TXT:
            records += [record(target, TXT, bytes([len(one)]) + one.encode()) for one in LONG_TEXT]
        flags = 0x8180 if addresses else 0x8183
        return query[:2] + dns_message(name, kind, records, flags)[2:]

    def host_reaches(self, address: str) -> bool:
        """Shows that a sandbox's failure to reach it is the firewall's doing."""
        with self.host.call(socket.create_connection, (address, 80), 60) as stream:
            stream.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return stream.makefile().read().endswith(address)
