"""A registry on HTTPS whose every answer a test can choose, for the outside of a small internet."""

import gzip
import http.server
import json
import ssl
import subprocess
import threading

from .container_image import OCI, digest, image_config

CERTIFIED = ["one.test", "two.test", "www.two.test", "private.test", "host.test"]


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        registry, host = self.server.registry, self.headers["Host"]
        credentials = self.headers["Authorization"]
        registry.requests.append((host, self.path, credentials))
        answer = registry.answers.get((host, self.path.partition("?")[0]), (404, {}, b""))
        status, headers, body = answer(credentials) if callable(answer) else answer
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class MadeRegistry:
    """`answers` maps (host, path) to (status, headers, body), or to a function that gives one."""

    def __init__(self, internet, folder):
        self.certificate, key = folder / "certificate.pem", folder / "key.pem"
        self.answers, self.requests = {}, []
        subprocess.run([
            "openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
            "-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in CERTIFIED),
            "-keyout", key, "-out", self.certificate], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)
        for namespace in (internet.outside, internet.host):
            server = internet.enter_context(
                namespace.call(http.server.ThreadingHTTPServer, ("", 443), Handler))
            server.registry = self
            server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
            internet.callback(server.shutdown)

    def put(self, repository, kind, media_type, content):
        self.answers["one.test", f"/v2/{repository}/{kind}/{digest(content)}"] = 200, {}, content
        return {"mediaType": f"{OCI}.{media_type}", "digest": digest(content), "size": len(content)}

    def publish(self, repository, layers, **settings):
        """Puts an image at one.test/REPOSITORY, beside another platform's. Returns its manifest."""
        config = image_config(layers, **settings)
        manifest = {
            "config": self.put(repository, "blobs", "config.v1+json", json.dumps(config).encode()),
            "layers": [self.put(repository, "blobs", "layer.v1.tar+gzip",
                                gzip.compress(layer, 1, mtime=0)) for layer in layers]}
        ours = self.put(repository, "manifests", "manifest.v1+json", json.dumps(manifest).encode())
        index = {"manifests": [
            {**ours, "digest": digest(b"absent"),
             "platform": {"os": "linux", "architecture": "s390x"}},
            {**ours, "platform": {"os": "linux", "architecture": config["architecture"]}}]}
        self.answers["one.test", f"/v2/{repository}/manifests/latest"] = (
            200, {}, json.dumps(index).encode())
        return {**manifest, "digest": ours["digest"]}
