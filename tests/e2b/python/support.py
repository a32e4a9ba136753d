"""Lets one set of tests drive the sync classes or the async ones, and notes what it has called."""

import asyncio
import importlib
import inspect
import os
import threading
import time
from pathlib import Path

import e2b
import e2b_code_interpreter
import httpx

FLAVOUR = os.environ["TEST_FLAVOUR"]
IS_ASYNC = FLAVOUR == "async"
KEEPS_MEMORY = os.environ["TEST_RUNTIME"] == "vm"

called = set()
loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()


def client_classes():
    """Each class that talks to a server has a sync module and an async one."""
    for package in (e2b, e2b_code_interpreter):
        folder = Path(package.__file__).parent
        for path in folder.rglob("[a-z]*.py"):
            name = ".".join(path.relative_to(folder.parent).with_suffix("").parts)
            if f"_{FLAVOUR}" in name:
                for _, kind in inspect.getmembers(importlib.import_module(name), inspect.isclass):
                    if kind.__module__ == name and not kind.__name__.startswith("_"):
                        yield kind


CLASSES = tuple(client_classes())


def label(kind, name):
    owner = next(base for base in kind.__mro__ if name in vars(base))
    return f"{owner.__name__.removeprefix('Async')}.{name}"


def public_methods():
    return {
        label(kind, name) for kind in CLASSES for name in dir(kind)
        if not name.startswith("_") and callable(getattr(kind, name))
    }


def on_loop(call):
    async def run():
        result = call()
        return await result if inspect.isawaitable(result) else result

    return asyncio.run_coroutine_threadsafe(run(), loop).result()


class Driven:
    """Stands for a client's class or object. Its methods block, even if they are async."""

    def __init__(self, real):
        self.real = real

    def __getattr__(self, name):
        value = getattr(self.real, name)
        if not callable(value):
            return driven(value)

        def call(*args, **keywords):
            called.add(label(self.real if inspect.isclass(self.real) else type(self.real), name))
            if IS_ASYNC:
                return driven(on_loop(lambda: value(*args, **keywords)))
            return driven(value(*args, **keywords))

        return call


def driven(value):
    if isinstance(value, list):
        return [driven(one) for one in value]
    return Driven(value) if isinstance(value, CLASSES) else value


def flavoured(package, name):
    return Driven(getattr(package, f"Async{name}" if IS_ASYNC else name))


Sandbox, Secret, Volume = (flavoured(e2b, name) for name in ("Sandbox", "Secret", "Volume"))
Interpreter = flavoured(e2b_code_interpreter, "Sandbox")


def joined(stream):
    async def gather():
        return [piece async for piece in stream]

    return b"".join(on_loop(gather) if IS_ASYNC else stream)


def pages(paginator):
    found = []
    while paginator.has_next:
        found.append(paginator.next_items())
    return found


def until(check):
    deadline = time.monotonic() + 120
    while not (outcome := check()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return outcome


def sh(sandbox, script, **options):
    return sandbox.commands.run(script, **options).stdout


def serve(sandbox):
    with open("echo-server") as program:
        sandbox.files.write("echo-server", program.read())
    server = sandbox.commands.run("python3 -IS echo-server", background=True, timeout=0)
    sh(sandbox, "until nc -z 127.0.0.1 8000; do sleep 0.05; done")
    server.disconnect()


def visit(sandbox, port=8000, **options):
    return httpx.get(f"{os.environ['TEST_SCHEME']}://{sandbox.get_host(port)}/page", timeout=120,
                     **options)
