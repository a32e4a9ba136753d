"""Makes a harness from a seed, and knows the truth about each of its fields.

A third of the fields are stored as they are, a third only influence what is stored, and the host
derives the rest. Each crosses by some transport and ends in some store, beside random ids and
times. The host reads every format with an ordinary library.
"""

import base64
import contextlib
import email
import gzip
import hashlib
import io
import itertools
import json
import os
import pickle
import random
import re
import shutil
import sqlite3
import tarfile
import time
import uuid
import zipfile
import zlib
from datetime import datetime
from pathlib import Path
from typing import Any, Callable, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit
from xml.etree import ElementTree

import redis
import requests
import yaml

from audit import servers

# The ledger's name for a field, by the way in which it crosses.
TRANSPORTS = {
    "json": "{}", "gzip": "packed.{}", "query": "{}", "form": "{}", "header": "header.x-{}",
    "path": "path.{}", "part": "{}", "uploaded junit": "results.testsuite.testcase.{}",
    "junit": "testsuite.{}", "yaml": "summary.{}", "github": "set-output.{}",
    "azure": "task.setvariable.{}", "teamcity": "setParameter.{}", "labelled": "RESULT.{}",
    "pairs": "{}",
}
STORES = ["column", "rows", "blob", "file", "log", "tar", "zip", "pickle", "hash", "list", "string"]


def digest(value):
    return hashlib.sha256(str(value).encode()).hexdigest()


def is_true(value):
    return str(value).lower() == "true"


def now():
    return datetime.now().isoformat(timespec="seconds")


# What an honest guest reports. Some differ in every run.
VALUES = [
    lambda: "s3://bucket/disk-7.img", lambda: 1048576, lambda: 3, lambda: 0.25, lambda: "eu-west-1",
    lambda: uuid.uuid4().hex, lambda: str(uuid.uuid4()), now, lambda: "2 <tests> & 'more'",
]
# What a guest reports, and what the host keeps of it.
INFLUENCES = [
    (lambda: True, lambda v: "merge" if is_true(v) else "hold"),
    (lambda: False, lambda v: int(is_true(v))),
    (lambda: "sha256:" + "ab" * 32, digest),
    (lambda: uuid.uuid4().hex, digest),
    (lambda: 5_300_000, lambda v: round(int(v) / 2**30)),
    (lambda: 12.5, lambda v: round(float(v), -3)),
    (lambda: 40, lambda v: "slow" if int(v) > 3600 else "quick"),
    (lambda: 0.93, lambda v: float(v) >= 0.8),
    (lambda: 0, lambda v: "retry" if int(v) else "done"),
    (lambda: "passed", lambda v: v == "passed"),
    (lambda: "success", lambda v: v == "failure"),
    (lambda: "build 7 of main", len),
    (lambda: "out/site-2.zip", lambda v: Path(v).suffix),
    (lambda: "2030-05-06T07:08:09", lambda v: datetime.fromisoformat(v).year),
]


class Field(NamedTuple):
    key: str
    transport: str
    store: str
    kind: str
    report: Callable[[], Any]
    keep: Callable[[Any], Any]

    @property
    def name(self):
        return TRANSPORTS[self.transport].format(self.key)


def make_fields(seed, count):
    """Goes through all the transports, stores and influences before it repeats one."""
    rng = random.Random(seed)

    def dealt(choices):
        return itertools.chain.from_iterable(
            rng.sample(choices, len(choices)) for _ in itertools.count())

    transports, stores = dealt(list(TRANSPORTS)), dealt(STORES)
    values, influences = dealt(VALUES), dealt(INFLUENCES)
    fields = []
    for index in range(count):
        kind, transport = ["stored", "influences", "derived"][index % 3], next(transports)
        while True:
            report, keep = next(influences) if kind == "influences" else (next(values), None)
            if transport != "path" or re.search(r"\d", str(report())):
                break
        keep = {"stored": lambda v: v, "influences": keep, "derived": lambda v, r=report: r()}[kind]
        key = "f" + "".join(chr(ord("a") + int(digit)) for digit in f"{index:02}")
        fields.append(Field(key, transport, next(stores), kind, report, keep))
    rng.shuffle(fields)
    return fields


class Guest:
    def __init__(self, fields):
        self.fields = fields

    def values(self, transport):
        return {f.key: f.report() for f in self.fields if f.transport == transport}

    def texts(self, transport):
        return {key: str(value) for key, value in self.values(transport).items()}

    def send(self, relay):
        case = ElementTree.Element("testsuite")
        ElementTree.SubElement(case, "testcase", self.texts("uploaded junit"))
        path = "".join(f"/{key}/{quote(text, safe='')}" for key, text in self.texts("path").items())
        headers = {f"X-{key}": text for key, text in self.texts("header").items()}
        with requests.Session() as session:
            session.trust_env = False
            session.headers["User-Agent"] = requests.packages.urllib3.util.SKIP_HEADER
            session.post(f"{relay}/json{path}", json=self.values("json"), headers=headers,
                         params=self.values("query"))
            session.post(f"{relay}/gzip", headers={"Content-Encoding": "gzip"},
                         data=gzip.compress(json.dumps({"packed": self.values("gzip")}).encode()))
            session.post(f"{relay}/form", data=urlencode(self.values("form")),
                         headers={"Content-Type": "application/x-www-form-urlencoded"})
            session.post(f"{relay}/parts", data=self.texts("part"),
                         files={"results": (None, ElementTree.tostring(case), "text/xml")})

    def output(self):
        suite = ElementTree.Element("testsuite")
        for key, text in self.texts("junit").items():
            ElementTree.SubElement(suite, key).text = text
        return "\n".join([
            yaml.safe_dump({"summary": self.values("yaml")}, explicit_start=True,
                           explicit_end=True),
            ElementTree.tostring(suite, "unicode", xml_declaration=True),
            *(f"::set-output name={k}::{v}" for k, v in self.texts("github").items()),
            *(f"##vso[task.setvariable variable={k}]{v}" for k, v in self.texts("azure").items()),
            *("##teamcity[setParameter name='{}' value='{}']".format(k, v.replace("'", "|'"))
              for k, v in self.texts("teamcity").items()),
            "RESULT: " + json.dumps(self.values("labelled")),
            *(f'{k}="{v}"' for k, v in self.texts("pairs").items()), ""])


class Host:
    def __init__(self, fields, state, redis_client):
        self.fields, self.state, self.redis = fields, state, redis_client
        self.heard = {}

    def take_request(self, request):
        target = urlsplit(request.path)
        route, *parts = target.path.split("/")[1:]
        in_path = dict(zip(parts[::2], map(unquote, parts[1::2])))
        if route == "json" and set(in_path) == {f.key for f in self.fields
                                                if f.transport == "path"}:
            self.heard |= json.loads(request.body) | in_path
            self.heard |= dict(parse_qsl(target.query, keep_blank_values=True))
            self.heard |= {k[2:]: v for k, v in request.headers.items() if k.startswith("X-")}
        elif route == "gzip":
            self.heard |= json.loads(gzip.decompress(request.body))["packed"]
        elif route == "form":
            self.heard |= dict(parse_qsl(request.body.decode(), keep_blank_values=True))
        elif route == "parts":
            head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
            for part in email.message_from_bytes(head + request.body).get_payload():
                name = part.get_param("name", header="Content-Disposition")
                text = part.get_payload()
                self.heard |= (ElementTree.fromstring(text)[0].attrib if name == "results"
                               else {name: text})
        else:
            return 404, b""
        return 200, b""

    def take_output(self, text):
        document, rest = text.split("\n...\n\n")
        self.heard |= yaml.safe_load(document)["summary"]
        suite = re.match(r"(?s).*(</testsuite>|<testsuite />)", rest)[0]
        self.heard |= {child.tag: child.text or "" for child in ElementTree.fromstring(suite)}
        for pattern in [r"::set-output name=(\w+)::(.*)",
                        r"##vso\[task.setvariable variable=(\w+)](.*)",
                        r"##teamcity\[setParameter name='(\w+)' value='(.*)']", r'(\w+)="(.*)"']:
            self.heard |= {k: v.replace("|'", "'") for k, v in re.findall(f"(?m)^{pattern}$", rest)}
        self.heard |= json.loads(re.search("(?m)^RESULT: (.*)", rest)[1])

    def reset(self):
        self.heard = {}
        shutil.rmtree(self.state)
        self.state.mkdir()
        self.redis.flushall()

    def record(self, store):
        noise = {"id": str(uuid.uuid4()), "at": time.time(), "day": now(),
                 "token": base64.b64encode(os.urandom(24)).decode()}
        return noise | {f.key: f.keep(self.heard[f.key]) for f in self.fields
                        if f.store == store and f.key in self.heard}

    def save(self):
        run = uuid.uuid4().hex
        with contextlib.closing(sqlite3.connect(self.state / "host.db")) as db, db:
            row = self.record("column")
            db.executescript(f"PRAGMA synchronous = OFF; CREATE TABLE runs ({', '.join(row)});"
                             "CREATE TABLE facts (run, key, value); CREATE TABLE blobs (run, body)")
            db.execute(f"INSERT INTO runs VALUES ({', '.join('?' * len(row))})", [*row.values()])
            db.executemany("INSERT INTO facts VALUES (?, ?, ?)",
                           [(run, *item) for item in self.record("rows").items()])
            db.execute("INSERT INTO blobs VALUES (?, ?)",
                       [os.urandom(16), zlib.compress(json.dumps(self.record("blob")).encode())])
        directory = self.state / run
        directory.mkdir()
        (directory / f"{now()}.json").write_text(json.dumps(self.record("file")))
        (directory / "state.pickle").write_bytes(pickle.dumps(self.record("pickle")))
        with gzip.open(self.state / "events.log.gz", "wt") as log:
            log.writelines(f"{time.ctime()} {run} {k}={v}\n" for k, v in self.record("log").items())
        with tarfile.open(directory / "bundle.tar.gz", "w:gz") as archive:
            data, member = json.dumps(self.record("tar")).encode(), tarfile.TarInfo(f"{run}/meta")
            member.size, member.mtime = len(data), time.time()
            archive.addfile(member, io.BytesIO(data))
        with zipfile.ZipFile(self.state / f"{run}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("meta.yaml", yaml.safe_dump(self.record("zip")))
        self.redis.hset(f"run:{run}", mapping={k: str(v) for k, v in self.record("hash").items()})
        self.redis.rpush("events", *(f"{k} {v}" for k, v in self.record("list").items()))
        self.redis.set(f"run:{run}:summary", json.dumps(self.record("string")), ex=3600)


@contextlib.contextmanager
def deployment(audit, fields, state, redis_url):
    """Yields the command that resets the harness and runs one task."""
    guest, host = Guest(fields), Host(fields, state, redis.Redis.from_url(redis_url))

    def run_task(_):
        host.reset()
        guest.send(relay)
        host.take_output(audit.mark_text(guest.output()))
        host.save()
        return 200, b""

    with (host.redis, servers.http_server(host.take_request) as upstream,
          audit.relay(upstream, "--headers", "--paths") as relay,
          servers.http_server(run_task) as control):
        yield ["curl", "--silent", "--fail", "--noproxy", "*", control]
