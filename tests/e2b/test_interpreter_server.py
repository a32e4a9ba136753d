"""The code interpreter's own server, through an exposed port and with none of E2B's clients."""

import base64
import contextlib
import http.client
import json
from urllib.parse import urlsplit

import pytest

from harness.client import Response
from harness.visits import route_of
from harness.waiting import TIMEOUT_S, in_background, wait_until

one_runtime = pytest.mark.one_runtime


class Interpreter:
    def __init__(self, service):
        self.sandbox = service.api.create(
            image="code-interpreter-v1", ports=[49999], persistent=False,
            env={"INHERITED": "yes"}, resources={"vcpus": 2, "memory": 1024})
        self._address = urlsplit(route_of(self.sandbox, 49999)["url"])
        self._host = service.internet.host

    @contextlib.contextmanager
    def open(self, method, path, body=None):
        """Yields the unread response. Leaving hangs up."""
        connection = http.client.HTTPConnection("127.0.0.1", self._address.port, TIMEOUT_S)
        data = body if isinstance(body, bytes) or body is None else json.dumps(body).encode()
        with contextlib.closing(connection):
            self._host.call(connection.connect)
            connection.request(method, path, data, {"Host": self._address.netloc})
            with connection.getresponse() as response:
                yield response

    def request(self, *words):
        with self.open(*words) as response:
            return Response(response.status, response.headers, response.read())

    def new_context(self, language, **fields):
        return self.request("POST", "/contexts", {"language": language, **fields}).ok().json()["id"]

    def run(self, code, **fields):
        lines = self.request("POST", "/execute", {"code": code, **fields}).ok().lines()
        assert lines[-1] == {"type": "end_of_execution"}
        return Outcome(lines)

    @contextlib.contextmanager
    def running(self, code, **fields):
        """Yields the remaining lines once the cell has printed something."""
        with self.open("POST", "/execute", {"code": code, **fields}) as response:
            lines = map(json.loads, response)
            assert any(line["type"] == "stdout" for line in lines)
            yield lines


class Outcome:
    def __init__(self, lines):
        self.lines = list(lines)
        self.stdout, self.stderr = (
            "".join(line["text"] for line in self.of(name)) for name in ("stdout", "stderr"))
        self.results = self.of("result")
        self.text = next((one["text"] for one in self.results if one["is_main_result"]), None)
        [self.error] = self.of("error") or [None]

    def of(self, kind):
        return [line for line in self.lines if line["type"] == kind]


@pytest.fixture(scope="module")
def server(services, runtime):
    interpreter = Interpreter(services(runtime))
    yield interpreter
    interpreter.sandbox.delete()


CELLS = {
    "python": {
        "set": "import os, sys, time; x = 41", "get": "print(x + 1)",
        "variables": "print(os.getenv('ONCE', '-'), os.getenv('INHERITED'))",
        "both": "print('é'); print('bad', file=sys.stderr)",
        "spin": "print('on', flush=True)\nwhile True: pass",
        "wait": "print('on', flush=True); time.sleep(1000)",
        "die": "os._exit(7)", "cwd": "import os; print(os.getcwd())",
    },
    "javascript": {
        "set": "const x = await Promise.resolve(41)", "get": "console.log(x + 1)",
        "variables": "console.log(process.env.ONCE ?? '-', process.env.INHERITED)",
        "both": "console.log('é'); console.error('bad')",
        "spin": "console.log('on'); for (;;);",
        "wait": "console.log('on'); await new Promise(() => {})",
        "die": "process.exit(7)", "cwd": "console.log(process.cwd())",
    },
    "bash": {
        "set": "declare x=41", "get": "echo $((x + 1))",
        "variables": """sh -c 'echo "${ONCE:--}" $INHERITED'""",
        "both": "echo é; echo bad >&2",
        "spin": "spin() { while :; do :; done; }; echo on; spin; x=0",
        "wait": "echo on; sleep 1000; x=0",
        "die": "exit 7", "cwd": "pwd",
    },
}
each_language = pytest.mark.parametrize("language", CELLS)


@each_language
def test_state_outlasts_a_cell_and_an_interrupt_but_variables_do_not(server, language):
    def run(name, **fields):
        return server.run(CELLS[language][name], language=language, **fields)

    assert run("set").error is None
    both = run("both")
    assert (both.stdout, both.stderr) == ("é\n", "bad\n")
    variables = {"ONCE": "it's $(here)\n!", "INHERITED": "hidden"}
    assert run("variables", env_vars=variables).stdout == "it's $(here)\n! hidden\n"
    for name in ("spin", "wait"):
        with server.running(CELLS[language][name], language=language, env_vars=variables):
            pass
        assert run("get").stdout == "42\n"
        assert run("variables").stdout == "- yes\n"


@one_runtime
@each_language
def test_a_context_has_its_own_state_until_it_dies_or_restarts(server, language):
    context = server.new_context(language, cwd="/code")

    def run(name):
        return server.run(CELLS[language][name], context_id=context)

    assert run("cwd").stdout == "/code\n"
    assert run("get").stdout != "42\n"
    run("set")
    death = run("die").error
    assert death["name"] == "DeadKernelError" and "exited with status 7" in death["value"]
    assert run("get").stdout != "42\n"

    run("set")
    with server.running(CELLS[language]["wait"], context_id=context) as lines:
        server.request("POST", f"/contexts/{context}/restart").ok()
        assert "was restarted" in Outcome(lines).error["value"]
    fresh = run("get")
    assert fresh.stdout != "42\n" and fresh.of("number_of_executions")[0]["execution_count"] == 1

    listed = {"id": context, "language": language, "cwd": "/code"}
    assert listed in server.request("GET", "/contexts").json()
    server.request("DELETE", f"/contexts/{context}").ok()
    assert listed not in server.request("GET", "/contexts").json()
    wait_until(lambda: "/code" not in server.sandbox.run("sh", "-c", "pwdx $(pgrep .)").stdout)


@one_runtime
def test_python_gives_rich_results(server):
    figure = server.run("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()")
    [shown] = figure.results
    assert base64.b64decode(shown["png"]).startswith(b"\x89PNG") and not shown["is_main_result"]
    assert figure.stderr == ""

    [frame] = server.run("import pandas; pandas.DataFrame({'a': [1, None], 7: ['x', 'y']})").results
    assert "<table" in frame["html"] and frame["data"] == {"a": [1, None], "7": ["x", "y"]}
    assert server.run("{'a': [1]}").results[0]["json"] == {"a": [1]}
    for code in ("[object()]", "[float('nan')]"):
        plain = server.run(code)
        assert "json" not in plain.results[0] and plain.stderr == ""
    assert server.run("'text'").text == "text"
    [other] = server.run("display({'text/markdown': '*', 'x/y': 'z'}, raw=True)").results
    assert (other["markdown"], other["extra"]) == ("*", {"x/y": "z"})

    error = server.run("def divide(): 1 / 0\ndivide()").error
    assert (error["name"], error["value"]) == ("ZeroDivisionError", "division by zero")
    assert "divide()" in error["traceback"] and "\x1b" not in error["traceback"]
    assert server.run("input()").error["name"] == "StdinNotImplementedError"


@one_runtime
def test_a_running_kernel_finds_what_pip_installs(server):
    server.run("1")
    server.sandbox.sh("pip install --no-index /usr/share/python-wheels/setuptools-*.whl -I")
    assert server.run("import setuptools; setuptools.__file__").text.startswith("/home/user/")


@one_runtime
def test_javascript_imports_modules_and_describes_values_and_errors(server):
    def run(code, language="js"):
        return server.run(code, language=language)

    server.sandbox.write("node_modules/local/index.js", "exports.n = 5")
    assert run("""import fs, { existsSync as has } from 'node:fs';
import * as path from "path"
import { n } from 'local'
const source = `
import a from 'b'`;
[has === fs.existsSync, path.sep, n, require('local').n, (await import('local')).n, source]
""").results[0]["json"] == [True, "/", 5, 5, 5, "\nimport a from 'b'"]
    assert run("({ import(a) { return a } }).import('import(x)')").text == "import(x)"
    assert [run(f"const again = {n}; again").text for n in ("1n", "null")] == ["1n", "null"]
    assert run("Promise.resolve('later')").text == "later"
    assert run("const n: number = 2; n * 2", "ts").text == "4"
    assert len(run("console.log('x'.repeat(1e6))").stdout) == 1_000_001

    error = run("await 1; null.field").error
    assert error["name"] == "TypeError" and "field" in error["value"]
    assert run("let let").error["name"] == "SyntaxError"
    stray = run("setImmediate(() => { throw Error('stray') }); await new Promise(setImmediate)")
    assert "stray" in stray.stderr and stray.error is None


@one_runtime
@pytest.mark.parametrize("interrupted", [None, "spin", "wait"])
def test_javascript_outlives_a_collection_after_a_cell(server, interrupted):
    context = server.new_context("javascript")
    if interrupted:
        with server.running(CELLS["javascript"][interrupted], context_id=context):
            pass
    code = """require('v8').setFlagsFromString('--expose-gc');
await null; queueMicrotask(() => require('vm').runInNewContext('gc')()); 'survived'"""
    outcome = server.run(code, context_id=context)
    assert outcome.text == "survived", outcome.stderr
    server.request("DELETE", f"/contexts/{context}").ok()


@one_runtime
def test_bash_reports_a_failure_and_outlives_bad_syntax_and_a_noisy_job(server):
    def run(code):
        return server.run(code, language="bash")

    assert run("kept=1; cat; (exit 3)").error["value"] == "3"
    assert "unexpected EOF" in run("echo 'open").stderr
    run("(until test -e /tmp/go; do sleep 0.01; done; seq 200000; touch /tmp/written) &")
    server.sandbox.sh("touch /tmp/go; until test -e /tmp/written; do sleep 0.01; done")
    assert run("echo $kept").stdout.endswith("1\n")


@one_runtime
def test_cells_take_turns_with_keepalives_and_one_whose_caller_left_never_runs(server):
    context = server.new_context("bash")
    with server.running("echo on; until test -e /tmp/turn; do sleep 0.01; done; order=a",
                        context_id=context) as lines:
        with server.open("POST", "/execute", {"code": "order+=gone", "context_id": context}):
            pass
        last = in_background(server.run, "echo ${order}b", context_id=context)
        assert next(lines) == {"type": "keepalive"}
        server.sandbox.sh("touch /tmp/turn")
        assert last.result().stdout == "ab\n"


@one_runtime
def test_a_kernel_that_ignores_an_interrupt_is_killed_and_the_next_cell_is_told(server):
    context = server.new_context("bash")
    with server.running("trap '' INT; echo on; sleep 1000", context_id=context):
        pass
    assert "ignored an interrupt" in server.run("echo 1", context_id=context).error["value"]
    assert server.run("echo 1", context_id=context).stdout == "1\n"


@one_runtime
def test_a_death_between_cells_is_reported_to_the_next(server):
    context = server.new_context("bash")
    pid = server.run("echo $$", context_id=context).stdout.strip()
    server.sandbox.sh(f"kill -9 {pid}; while test -e /proc/{pid}; do sleep 0.01; done")
    assert "has not run" in server.run("echo 1", context_id=context).error["value"]
    assert server.run("echo 1", context_id=context).stdout == "1\n"


@one_runtime
def test_endless_output_is_cut_off(server):
    flood = server.run("kept=2; yes $(seq 100)", language="bash")
    assert flood.error["name"] == "OutputLimitError" and 60 << 20 < len(flood.stdout) < 64 << 20
    assert server.run("echo $kept", language="bash").stdout == "2\n"


@one_runtime
@pytest.mark.parametrize("path, body, status, cause", [
    ("/execute", b"{", 400, "not JSON"),
    ("/execute", b"[" * 100_000, 400, "not JSON"),
    ("/execute", [], 400, "JSON object"),
    ("/execute", {}, 400, "code is required"),
    ("/execute", {"code": 1}, 400, "code must be text"),
    ("/execute", {"code": "\ud800"}, 400, "surrogate"),
    ("/execute", {"code": "x" * (16 << 20)}, 413, "16777216 bytes"),
    ("/execute", {"code": "", "language": "r"}, 400, "no language 'r'"),
    ("/execute", {"code": "", "language": "js", "context_id": "a"}, 400, "not both"),
    ("/execute", {"code": "", "context_id": "a"}, 404, "not found"),
    ("/execute", {"code": "", "env_vars": {"a;b": ""}}, 400, "not the name of a variable"),
    ("/execute", {"code": "", "env_vars": {"a": "\0"}}, 400, "no NUL"),
    ("/execute", {"code": "", "env_vars": []}, 400, "must be an object"),
    ("/contexts", {"cwd": "/root"}, 400, "can enter"),
    ("/contexts/a/restart", None, 404, "not found"),
    ("/other", None, 404, "no route"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_wrong_request_is_told_the_cause(server, path, body, status, cause):
    response = server.request("POST", path, body)
    assert response.status == status and cause in response.body.decode()


@one_runtime
def test_contexts_are_limited(server):
    made = []
    while (response := server.request("POST", "/contexts", {"language": "bash"})).status == 200:
        made.append(response.json()["id"])
        assert len(made) <= 32
    assert b"32 contexts already" in response.body
    for context in made:
        server.request("DELETE", f"/contexts/{context}").ok()
    server.new_context("bash")
