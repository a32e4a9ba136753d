"""HTTPS servers for a SmallInternet, with an authority of their own, that note what they get."""

import base64
import contextlib
import hashlib
import socket
import socketserver
import ssl
import threading
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from email.message import Message
from pathlib import Path
from typing import Any, Callable, Optional

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from .small_internet import SmallInternet, Web

VOUCHED_FOR = ["one.test", "two.test", "*.two.test", "deep.www.two.test", "nottwo.test",
               "private.test", "host.test"]
PORTS = [443, 8443]
CLOSED_PORT, GREETING_PORT, POSTGRES_PORT = 444, 25, 5432
POSTGRES_TLS_REQUEST = b"\0\0\0\x08\x04\xd2\x16\x2f"
WEBSOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
PIECE = bytes(1 << 20)


@dataclass
class Seen:
    address: str
    server_name: Optional[str]
    method: str
    target: str
    headers: Message
    body: bytes
    connection: int


class Certified:
    """A key and its certificate. With no names it is an authority's."""

    def __init__(self, names: list[str], issuer: Optional["Certified"] = None,
                 days: int = 2) -> None:
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"O=Tests,OU={x509.random_serial_number():x}")
        issuer, now = issuer or self, datetime.now(timezone.utc)
        builder = (x509.CertificateBuilder().subject_name(self.name).issuer_name(issuer.name)
                   .public_key(self.key.public_key()).serial_number(x509.random_serial_number())
                   .not_valid_before(now - timedelta(2)).not_valid_after(now + timedelta(days))
                   .add_extension(x509.BasicConstraints(not names, None), True))
        for extension in [
            x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer.key.public_key()),
            x509.SubjectAlternativeName(map(x509.DNSName, names)) if names else
            x509.KeyUsage(False, False, False, False, False, True, False, False, False),
        ]:
            builder = builder.add_extension(extension, False)
        self.certificate = builder.sign(issuer.key, SHA256())

    def serving(self, directory: Path) -> ssl.SSLContext:
        path, context = directory / "server.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        key = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        path.write_bytes(self.certificate.public_bytes(Encoding.PEM) + key)
        context.load_cert_chain(path)
        return context


class Site(Web):
    """Any path that is not one of its own, or of `SecureSites.routes`, answers with the address."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    connection: Any
    rfile: Any

    def reply(self, body: bytes, headers: bytes = b"", status: int = 200) -> None:
        self.wfile.write(b"HTTP/1.1 %d -\r\n%bContent-Length: %d\r\n\r\n%b" % (
            status, headers, len(body), b"" if self.command == "HEAD" else body))

    def begin_stream(self) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
                         b"Transfer-Encoding: chunked\r\n\r\n")

    def send_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def read_chunk(self) -> bytes:
        return bytes(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])

    def read_body(self) -> bytes:
        if self.headers["Transfer-Encoding"]:
            return b"".join(iter(self.read_chunk, b""))
        return bytes(self.rfile.read(int(self.headers["Content-Length"] or 0)))

    def echo_websocket(self) -> None:
        key = self.headers["Sec-WebSocket-Key"].encode() + WEBSOCKET_GUID
        self.wfile.write(b"HTTP/1.1 101 -\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                         b"Sec-WebSocket-Accept: %b\r\n\r\n"
                         % base64.b64encode(hashlib.sha1(key).digest()))
        while len(head := self.rfile.read(6)) == 6:
            masked = self.rfile.read(head[1] & 0x7f)
            self.wfile.write(bytes([head[0], len(masked)])
                             + bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(masked)))
        self.close_connection = True

    def echo_chunks(self) -> None:
        self.begin_stream()
        for chunk in iter(self.read_chunk, b""):
            self.send_chunk(chunk)
        self.send_chunk(b"")

    def send_mebibytes(self) -> None:
        count = int(self.path.partition("?")[2])
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (count * len(PIECE)))
        for _ in range(count):
            self.wfile.write(PIECE)

    def discard(self) -> None:
        left, room = int(self.headers["Content-Length"]), memoryview(bytearray(len(PIECE)))
        while left and (count := self.rfile.readinto(room[:left])):
            left -= count
        self.reply(b"%d left" % left)

    def serve(self) -> None:
        sites, path = self.server.internet.sites, self.path.partition("?")[0]
        streamed = {"/websocket": self.echo_websocket, "/echo-chunks": self.echo_chunks,
                    "/mebibytes": self.send_mebibytes, "/discard": self.discard}.get(path)
        address = self.connection.getsockname()[0]
        seen = Seen(address, self.connection.server_name, self.command, self.path, self.headers,
                    b"" if streamed else self.read_body(), self.client_address[1])
        sites.seen.append(seen)
        route = next((act for start, act in sites.routes.items() if path.startswith(start)), None)
        if streamed:
            streamed()
        elif route:
            route(self, seen)
        else:
            self.reply(address.encode())

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_TRACE = do_CONNECT = serve


class Greeting(socketserver.StreamRequestHandler):
    """Speaks first, and then repeats each line."""

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            self.wfile.write(b"hello\n")
            for line in self.rfile:
                self.wfile.write(line)


class SecureSites:
    """Each address of the internet serves `Site` on PORTS, and after PostgreSQL's request for TLS.

    The authority vouches for VOUCHED_FOR, so not for alias.test. The certificate of mixed.test
    is signed by nobody else, and that of opened.test has expired.
    """

    def __init__(self, internet: SmallInternet, directory: Path) -> None:
        self.seen: list[Seen] = []
        self.routes: dict[str, Callable[[Site, Seen], None]] = {}
        self.authority = directory / "authority.pem"
        root = Certified([])
        self.authority.write_bytes(root.certificate.public_bytes(Encoding.PEM))
        self._context = Certified(VOUCHED_FOR, root).serving(directory)
        self._others = {
            "mixed.test": Certified(["mixed.test"]).serving(directory),
            "opened.test": Certified(["opened.test"], root, days=-1).serving(directory),
        }
        self._context.sni_callback = self._choose
        setattr(internet, "sites", self)
        for port in [*PORTS, POSTGRES_PORT]:
            internet.serve(internet.outside, TcpServer, ("", port), self._handle)
        internet.serve(internet.host, TcpServer, ("", 443), self._handle)
        internet.serve(internet.outside, TcpServer, ("", GREETING_PORT), Greeting)

    def _choose(self, stream: Any, name: Optional[str], context: ssl.SSLContext) -> None:
        stream.server_name = name
        stream.context = self._others.get(name or "", context)

    def _handle(self, plain: socket.socket, client: Any, server: Any) -> None:
        with contextlib.suppress(OSError, ValueError):
            if plain.getsockname()[1] == POSTGRES_PORT:
                plain.sendall(b"S" if plain.recv(8) == POSTGRES_TLS_REQUEST else b"N")
            with self._context.wrap_socket(plain, server_side=True) as stream:
                Site(stream, client, server)

    def values_of(self, header: str) -> list[tuple[Optional[str], Optional[list[str]]]]:
        """Each request's server name, with all that it had for that header."""
        return [(seen.server_name, seen.headers.get_all(header)) for seen in self.seen]

    def hold(self, path: str, first: bytes, last: bytes) -> threading.Event:
        """Has the path send one event, and the other only once the returned event is set."""
        release = threading.Event()

        def stream(site: Site, seen: Seen) -> None:
            site.begin_stream()
            site.send_chunk(first)
            release.wait(600)
            site.send_chunk(last)
            site.send_chunk(b"")

        self.routes[path] = stream
        return release


class TcpServer(socketserver.ThreadingTCPServer):
    request_queue_size = 1024
