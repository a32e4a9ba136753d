"""As much of an npm registry as `npm install` needs, serving a directory of packed packages."""

import base64
import contextlib
import hashlib
import http.server
import json
import subprocess
import tarfile
import threading

# Given to our own namespace's loopback. Sandboxes can never reach 127.0.0.0/8.
ADDRESS = "10.1.0.1"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.documents.get(self.path)
        if body is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def documents_for(package, url):
    content = package.read_bytes()
    with tarfile.open(package) as archive:
        top = archive.getnames()[0].split("/")[0]
        manifest = json.load(archive.extractfile(f"{top}/package.json"))
    name, version = manifest["name"], manifest["version"]
    manifest["dist"] = {
        "tarball": f"{url}/{package.name}",
        "integrity": "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode(),
    }
    listing = {"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}}
    return {f"/{name}": json.dumps(listing).encode(), f"/{package.name}": content}


@contextlib.contextmanager
def serving(directory):
    """Yields the registry's URL."""
    subprocess.run(["ip", "address", "replace", f"{ADDRESS}/32", "dev", "lo"], check=True)
    with http.server.ThreadingHTTPServer((ADDRESS, 0), Handler) as server:
        url = f"http://{ADDRESS}:{server.server_port}"
        server.documents = {}
        for package in directory.glob("*.tgz"):
            server.documents.update(documents_for(package, url))
        threading.Thread(target=server.serve_forever, args=[0.1]).start()
        try:
            yield url
        finally:
            server.shutdown()
