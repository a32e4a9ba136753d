"""An S3 server that checks signatures and misbehaves on request. Usage: s3_server.py DIR STYLE

It prints its port. Each line of DIR/orders, "OPERATION BEHAVIOUR", is obeyed by the next request
of that operation and then removed. DIR/skew holds the seconds by which its clock is off, and
DIR/secret may replace the secret key. It logs each request to DIR/requests. The objects
of its one bucket live in memory. Like a bucket with Object Lock, it takes no upload without a
checksum.
"""

import base64
import calendar
import hashlib
import hmac
import itertools
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote
from xml.etree import ElementTree

FOLDER, STYLE = Path(sys.argv[1]), sys.argv[2]
BUCKET = "dotted.bucket"
PAGE_SIZES = [1000, 0, 1, 0, 0, 337]

objects, uploads, upload_numbers = {}, {}, itertools.count()
lock, company = threading.Lock(), threading.Barrier(3)


def now():
    skew = FOLDER / "skew"
    return time.time() + (int(skew.read_text()) if skew.exists() else 0)


def secret():
    path = FOLDER / "secret"
    return path.read_text().strip() if path.exists() else "secret"


def take_order(operation):
    path = FOLDER / "orders"
    with lock:
        orders = path.read_text().splitlines() if path.exists() else []
        for order in orders:
            if order.split()[0] == operation:
                orders.remove(order)
                path.write_text("".join(f"{line}\n" for line in orders))
                return order.split()[1]
    return None


def element(name, *children, **fields):
    inner = "".join([*children, *(f"<{key}>{value}</{key}>" for key, value in fields.items())])
    return f"<{name}>{inner}</{name}>"


def etag(content):
    return f'"{hashlib.md5(content).hexdigest()}"'


class Refusal(Exception):
    pass


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def date_time_string(self, timestamp=None):
        return super().date_time_string(now())

    def reply(self, status, body=b"", **headers):
        body = body.encode() if isinstance(body, str) else body
        with lock, (FOLDER / "requests").open("a") as log:
            print(self.operation, status, self.headers["Range"], file=log)
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.order == "hang-up":
            body, self.close_connection = body[: len(body) // 2], True
        if self.command != "HEAD":
            self.wfile.write(body)

    def check_signature(self, path):
        scope, names, signature = re.fullmatch(
            r"AWS4-HMAC-SHA256 Credential=key/(\S+), ?SignedHeaders=(\S+), ?Signature=(\S+)",
            self.headers["Authorization"],
        ).groups()
        date = self.headers["X-Amz-Date"]
        canonical = "\n".join([
            self.command, path,
            "&".join(f"{name}={quote(self.query[name], safe='')}" for name in sorted(self.query)),
            "".join(f"{name}:{self.headers[name]}\n" for name in sorted(names.split(";"))),
            names, hashlib.sha256(self.body).hexdigest(),
        ])
        digest = hashlib.sha256(canonical.encode()).hexdigest()
        key = f"AWS4{secret()}".encode()
        for text in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{date}\n{scope}\n{digest}"]:
            key = hmac.digest(key, text.encode(), "sha256")
        if key.hex() != signature:
            raise Refusal(403, "SignatureDoesNotMatch")
        if abs(calendar.timegm(time.strptime(date, "%Y%m%dT%H%M%SZ")) - now()) > 900:
            raise Refusal(403, "RequestTimeTooSkewed")

    def check_checksum(self):
        if "Content-MD5" not in self.headers:
            raise Refusal(400, "InvalidRequest")
        if base64.b64decode(self.headers["Content-MD5"]) != hashlib.md5(self.body).digest():
            raise Refusal(400, "BadDigest")

    def name_operation(self):
        if not self.key:
            return "list_uploads" if "uploads" in self.query else "list"
        if "uploadId" in self.query:
            return {"PUT": "part", "POST": "complete", "DELETE": "abort"}[self.command]
        return "begin" if "uploads" in self.query else self.command.lower()

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        bucket, _, self.key = path[1:].partition("/")
        if STYLE == "virtual":
            bucket, self.key = self.headers["Host"].partition(".localhost")[0], path[1:]
        self.operation = self.name_operation()
        self.order = take_order(self.operation)
        try:
            if self.order and self.order.startswith("clock="):
                (FOLDER / "skew").write_text(self.order.partition("=")[2])
            self.check_signature(path)
            if self.command == "PUT":
                self.check_checksum()
            if self.order and self.order[:3].isdigit():
                raise Refusal(int(self.order[:3]), self.order[3:])
            if not bucket:
                return self.reply(200, element("ListAllMyBucketsResult"))
            if bucket != BUCKET:
                raise Refusal(404, "NoSuchBucket")
            if self.order == "in-threes":
                company.wait(60)
            getattr(self, f"serve_{self.operation}")()
        except Refusal as refusal:
            status, code = refusal.args
            self.reply(status, element("Error", Code=code))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def serve_put(self):
        objects[self.key] = self.body, etag(self.body)
        self.reply(200, ETag=etag(self.body))

    def serve_get(self):
        if self.key not in objects:
            raise Refusal(404, "NoSuchKey")
        content, tag = objects[self.key]
        if self.headers.get("If-Match", tag) != tag and self.order != "ignore-if-match":
            raise Refusal(412, "PreconditionFailed")
        if not self.headers["Range"] or self.order == "ignore-range":
            return self.reply(200, content, ETag=tag)
        first, last = (int(number) + (self.order == "shift-range")
                       for number in re.findall(r"\d+", self.headers["Range"]))
        self.reply(206, content[first: last + 1], ETag=tag,
                   Content_Range=f"bytes {first}-{last}/{len(content)}")

    serve_head = serve_get

    def serve_delete(self):
        objects.pop(self.key, None)
        self.reply(204)

    def serve_begin(self):
        upload_id = f"up+/={next(upload_numbers)}"
        age = 8 * 86400 if self.order == "long-ago" else 0
        uploads[upload_id] = {"key": self.key, "started": now() - age, "parts": {}}
        self.reply(200, element("InitiateMultipartUploadResult", UploadId=upload_id))

    def upload(self):
        if self.query["uploadId"] not in uploads:
            raise Refusal(404, "NoSuchUpload")
        return uploads[self.query["uploadId"]]

    def serve_part(self):
        tag = etag(self.body)
        self.upload()["parts"][self.query["partNumber"], tag] = self.body
        self.reply(200, ETag=tag)

    def serve_complete(self):
        result = element("CompleteMultipartUploadResult", ETag="whole")
        lies = {"blank": " \n ", "empty": "", "cut": result[:-9], "other": element("Other"),
                "hollow": element("CompleteMultipartUploadResult")}
        if self.order in lies:
            return self.reply(200, lies[self.order])
        parts = self.upload()["parts"]
        content = b"".join(parts[part.findtext("{*}PartNumber"), part.findtext("{*}ETag")]
                           for part in ElementTree.fromstring(self.body))
        objects[self.key] = content, etag(content)
        del uploads[self.query["uploadId"]]
        self.reply(200, f' \n <?xml version="1.0"?>{result}')

    def serve_abort(self):
        self.upload()
        del uploads[self.query["uploadId"]]
        self.reply(204)

    def serve_list_uploads(self):
        waiting = sorted(name for name in uploads if name > self.query.get("upload-id-marker", ""))
        page = [
            element("Upload", Key=uploads[name]["key"], UploadId=name, Initiated=time.strftime(
                "%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(uploads[name]["started"])))
            for name in waiting[:1]
        ]
        self.reply(200, element("ListMultipartUploadsResult", *page, NextKeyMarker="any",
                                NextUploadIdMarker="".join(waiting[:1]),
                                IsTruncated=str(len(waiting) > 1).lower()))

    def serve_list(self):
        prefix, token = self.query["prefix"], self.query.get("continuation-token")
        if self.order == "fill":
            objects.update({f"{prefix}{number:04}": (b"x", "x") for number in range(2501)})
            objects[f"{prefix}not ours"] = b"", "x"
        page, start = map(int, base64.b64decode(token)[3:].split()) if token else (0, 0)
        start -= self.order == "overlap"
        keys = sorted(key for key in objects if key.startswith(prefix) and self.order != "nothing")
        end = start + PAGE_SIZES[page % len(PAGE_SIZES)] + (self.order == "overlap")
        fields = {"IsTruncated": str(end < len(keys) and self.order != "claim-last").lower()}
        if end < len(keys) and self.order != "no-token":
            fresh = base64.b64encode(b"\xfb\xff\xfe%d %d" % (page + 1, end)).decode()
            fields["NextContinuationToken"] = token if self.order == "same-token" else fresh
        entries = (element("Contents", Key=key, Size=len(objects[key][0]))
                   for key in keys[start:end])
        self.reply(200, element("ListBucketResult", *entries, **fields))


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


if __name__ == "__main__":
    server = Server(("127.0.0.1", 0), Handler)
    print(f"{server.server_port:5}", end="", flush=True)
    server.serve_forever()
