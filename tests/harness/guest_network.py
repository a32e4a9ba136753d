"""Sockets in a container's own network namespace, which can send all that root there could."""

import http.client
import os
import socket
import ssl
from pathlib import Path
from typing import Mapping, Optional

from .daemon import Daemon
from .sandbox import Sandbox
from .small_internet import A, Namespace, dns_message
from .waiting import TIMEOUT_S

GATEWAY = "192.0.0.1"
AUTHORITY = "/run/firsthand/authority.pem"


class GuestNetwork:
    """It trusts what the guest does, and `real_authority` for the sites that the proxy lets by."""

    def __init__(self, daemon: Daemon, sandbox: Sandbox, real_authority: Path) -> None:
        own = sandbox.sh("readlink /proc/self/ns/net").strip()
        pid = next(pid for pid, words in daemon.descendants().items()
                   if "agent" in words.split()[0] and os.readlink(f"/proc/{pid}/ns/net") == own)
        self.namespace = Namespace(f"/proc/{pid}/ns/net")
        self.sandbox = sandbox
        self.real_authority = real_authority
        self._context: Optional[ssl.SSLContext] = None

    def close(self) -> None:
        os.close(self.namespace.fd)

    @property
    def context(self) -> ssl.SSLContext:
        if self._context:
            return self._context
        context = ssl.create_default_context(cafile=self.real_authority)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        if authority := self.sandbox.run("cat", AUTHORITY).stdout:
            context.load_verify_locations(cadata=authority)
            self._context = context
        return context

    def new_socket(self, kind: int = socket.SOCK_STREAM) -> socket.socket:
        made = self.namespace.call(socket.socket, socket.AF_INET, kind)
        made.settimeout(TIMEOUT_S)
        return made

    def resolve(self, name: str) -> Optional[str]:
        with self.new_socket(socket.SOCK_DGRAM) as channel:
            channel.sendto(dns_message(name, A), (GATEWAY, 53))
            reply = channel.recv(512)
        return socket.inet_ntoa(reply[-4:]) if reply[7] else None

    def dial(self, address: Optional[str], port: int) -> socket.socket:
        stream = self.new_socket()
        try:
            stream.connect((address, port))
        except OSError:
            stream.close()
            raise
        return stream

    def tls(self, name: str, port: int = 443, address: Optional[str] = None) -> ssl.SSLSocket:
        return self.context.wrap_socket(self.dial(address or self.resolve(name), port),
                                        server_hostname=name)

    def http(self, name: str, port: int = 443,
             address: Optional[str] = None) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(name, port)
        connection.auto_open = False
        connection.sock = self.tls(name, port, address)
        return connection

    def fetch(self, name: str, target: str = "/", method: str = "GET", body: Optional[bytes] = None,
              headers: Optional[Mapping[str, str]] = None, port: int = 443,
              address: Optional[str] = None) -> tuple[int, str]:
        connection = self.http(name, port, address)
        try:
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def send(self, name: str, request: bytes) -> bytes:
        """Returns all that comes back until the connection closes."""
        with self.tls(name) as stream:
            stream.sendall(request)
            return b"".join(iter(lambda: stream.recv(1 << 16), b""))
