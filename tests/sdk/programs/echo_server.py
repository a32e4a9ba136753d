"""Runs in a guest. It tells a client its request, or the first message of its WebSocket."""

import base64
import hashlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            return self.echo_message(key)
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.headers["Transfer-Encoding"]:
            sent = self.rfile.read(int(self.rfile.readline(), 16))
        body = f"{self.command} {self.path} ".encode() + sent
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def echo_message(self, key):
        digest = hashlib.sha1((key + WEBSOCKET_GUID).encode()).digest()
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.end_headers()
        length, mask = self.rfile.read(2)[1] & 127, self.rfile.read(4)
        sent = bytes(byte ^ mask[i % 4] for i, byte in enumerate(self.rfile.read(length)))
        message = f"{self.path} ".encode() + sent
        self.wfile.write(bytes([0x81, len(message)]) + message + b"\x88\x00")
        self.close_connection = True


server = ThreadingHTTPServer(("127.0.0.1", 3000), Echo)
print("listening", flush=True)
server.serve_forever()
