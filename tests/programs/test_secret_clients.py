"""Real clients use servers that need a secret, which the guest never has."""

import base64
import contextlib
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from harness import wait_until
from harness.memory import readable_memory
from harness.proxied import set_secret, transform

CLIENTS = Path(__file__).with_name("clients")
PLACEHOLDER = "placeholder-5b1e77d0"
OPENAI, ANTHROPIC, PRIVATE = "one.test", "two.test", "www.two.test"
KEYS = {"OPENAI": "sk-proj-91d3c6e04a7f", "ANTHROPIC": "sk-ant-08be52f7c319",
        "PRIVATE": "ghp_6a40e9d2b17c"}
LOGIN = base64.b64encode(f"git:{KEYS['PRIVATE']}".encode()).decode()
SLOW = {"timeout": 1_200_000}

# Each tells the server of its first word, and only then is it sent the second.
IN_NODE = """
import OpenAI from "openai";
import Anthropic from "@anthropic-ai/sdk";
const messages = [{ role: "user", content: "hi" }];
const ask = { model: "m", max_tokens: 9, stream: true, messages };
async function show(word) {
  if (word) console.log(word), await fetch("https://one.test/heard");
}
for await (const part of await new OpenAI().chat.completions.create(ask))
  await show(part.choices[0].delta.content);
for await (const part of await new Anthropic().messages.create(ask)) await show(part.delta?.text);
"""
IN_PYTHON = """
import urllib.request, anthropic, openai
ask = dict(model="m", max_tokens=9, stream=True, messages=[{"role": "user", "content": "hi"}])
def show(word):
    print(word)
    urllib.request.urlopen("https://one.test/heard").read()
for part in openai.OpenAI().chat.completions.create(**ask):
    show(part.choices[0].delta.content)
for part in anthropic.Anthropic().messages.create(**ask):
    show(part.delta.text)
"""


def needing(header, value, serve):
    return lambda site, seen: (serve(site, seen) if seen.headers.get_all(header) == [value] else
                               site.reply(b"", status=401))


def serve_models(sites):
    heard = []

    def model(event):
        def stream(site, seen):
            heard.clear()
            site.begin_stream()
            site.send_chunk(event("first").encode())
            wait_until(lambda: heard, "the client to have the first word")
            site.send_chunk(event("second").encode())
            site.send_chunk(b"")

        return stream

    def of_openai(word):
        return f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': word}}]})}\n\n"

    def of_anthropic(word):
        event = {"type": "content_block_delta", "index": 0,
                 "delta": {"type": "text_delta", "text": word}}
        return f"event: content_block_delta\ndata: {json.dumps(event)}\n\n"

    sites.routes.update({
        "/heard": lambda site, seen: (site.reply(b""), heard.append(True)),
        "/v1/chat": needing("Authorization", f"Bearer {KEYS['OPENAI']}", model(of_openai)),
        "/v1/messages": needing("X-Api-Key", KEYS["ANTHROPIC"], model(of_anthropic)),
    })


def npm_documents():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in {"package.json": b'{"name": "@ours/answer", "version": "1.0.0"}',
                           "index.js": b"module.exports = 42"}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text))
    digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
    version = {"name": "@ours/answer", "version": "1.0.0", "dist": {
        "tarball": f"https://{PRIVATE}/npm/answer.tgz", "integrity": f"sha512-{digest}"}}
    return {"/npm/answer.tgz": packed.getvalue(), "/npm/@ours%2fanswer": json.dumps(
        {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}).encode()}


def serve_private_things(sites, internet):
    repository = Path(internet.files) / "git" / "private.git"
    shutil.rmtree(repository, ignore_errors=True)
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", repository], check=True)
    subprocess.run(["git", "-C", repository, "config", "http.receivepack", "true"], check=True)
    wheels = {f"/wheels/{path.name}": path.read_bytes()
              for path in Path(os.environ["CLIENT_WHEELS"]).iterdir()}
    documents = {**npm_documents(), **wheels,
                 "/wheels/": "".join(f'<a href="{path}">.</a>' for path in wheels).encode()}

    def document(site, seen):
        kind = b"Content-Type: text/html\r\n" if seen.target.endswith("/") else b""
        site.reply(documents.get(seen.target, b""), kind, 200 if seen.target in documents else 404)

    for path, serve in {"/npm/": document, "/wheels/": document,
                        "/git/": lambda site, seen: site.git(seen.body)}.items():
        sites.routes[path] = needing("Authorization", f"Basic {LOGIN}", serve)


def found_in(pieces, words):
    return {word for piece in pieces for word in words if word.encode() in piece}


def guest_memory(daemon):
    """All that a VM's QEMU has, or a container's processes."""
    for pid, words in daemon.descendants().items():
        if daemon.runtime == "vm":
            is_guest = "qemu" in words.split()[0]
        else:
            is_guest = "agent" in words.split()[0] or words.startswith("node")
        if is_guest:
            yield from readable_memory(pid)


def host_files(daemon):
    """The database, the store, the logs, and the overlays, which have each write to the disk."""
    for folder, _, names in os.walk(daemon.data_dir):
        for path in filter(Path.is_file, (Path(folder, name) for name in names)):
            with contextlib.suppress(FileNotFoundError):  # The daemon is still tidying up.
                yield from data_of(path)


def data_of(path):
    with path.open("rb", buffering=0) as file:
        at, size = 0, path.stat().st_size
        while at < size:
            try:
                at = file.seek(at, os.SEEK_DATA)
            except OSError:
                return
            yield file.read(16 << 20)
            at += (16 << 20) - 256


def test_model_clients_git_npm_and_pip_work_with_a_key_that_is_nowhere_in_the_guest(
        online, internet, create):
    sites = internet.sites
    serve_models(sites)
    serve_private_things(sites, internet)
    set_secret(online.api, "OPENAI", KEYS["OPENAI"], [OPENAI])
    set_secret(online.api, "PRIVATE", KEYS["PRIVATE"], [PRIVATE], username="git")
    sandbox = create(timeout=3_600_000, env={
        "OPENAI_API_KEY": PLACEHOLDER, "OPENAI_BASE_URL": f"https://{OPENAI}/v1",
        "ANTHROPIC_API_KEY": PLACEHOLDER, "ANTHROPIC_BASE_URL": f"https://{ANTHROPIC}",
    }, networkPolicy={"secrets": ["OPENAI", "PRIVATE"], "strictDomains": True, "allow": {
        OPENAI: [], PRIVATE: [], ANTHROPIC: [transform(**{"x-api-key": KEYS["ANTHROPIC"]})]}})
    online.cli_for(online.api)("cp", CLIENTS, f"{sandbox.name}:clients", timeout=900)
    sandbox.write("clients/ask.js", IN_NODE)
    sandbox.write("ask.py", IN_PYTHON)

    assert sandbox.sh("node clients/ask.js", **SLOW).split() == ["first", "second"] * 2
    sandbox.sh(f"pip install -q --target libraries --no-index -f https://{PRIVATE}/wheels/"
               " --no-compile openai anthropic", **SLOW)
    assert sandbox.sh("PYTHONPATH=libraries python3 ask.py", **SLOW).split() == [
        "first", "second"] * 2
    assert sandbox.sh(f"npm install --silent --no-audit --registry https://{PRIVATE}/npm/"
                      " @ours/answer && node -p 'require(\"@ours/answer\")'", **SLOW) == "42\n"
    assert sandbox.sh(f"""
        git clone -q https://{PRIVATE}/git/private.git first && cd first
        head -c 3000000 /dev/urandom >noise && git add noise
        git -c user.name=a -c user.email=a@a.test commit -qm noise && git push -q origin HEAD:main
        cd .. && git clone -q https://{PRIVATE}/git/private.git second
        cmp first/noise second/noise && echo same""", **SLOW) == "same\n"
    sandbox.sh(f"sudo curl -fsS https://{OPENAI}/heard; echo $OPENAI_API_KEY >key; sync")

    sandbox.start("node", "-e", f"fetch('https://{OPENAI}/used'); setInterval(() => 0, 1e6)")
    wait_until(lambda: sites.seen[-1].target == "/used", "a client that stays in memory")
    words = [*KEYS.values(), LOGIN, PLACEHOLDER]
    assert found_in(guest_memory(online), words) == {PLACEHOLDER}
    assert found_in(host_files(online), words) == {PLACEHOLDER}
    snapshot = sandbox.snapshot()
    assert found_in(host_files(online), words) <= {PLACEHOLDER}
    with online.api.stream("GET", f"/v2/sandboxes/snapshots/{snapshot['id']}/archive",
                           query={"path": sandbox.session["cwd"]}) as archive:
        with tarfile.open(fileobj=archive, mode="r|*") as files:
            contents = (files.extractfile(entry).read() for entry in files if entry.isfile())
            assert found_in(contents, words) == {PLACEHOLDER}
