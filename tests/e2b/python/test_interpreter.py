import base64

import pytest
from e2b import NotFoundException, TimeoutException

from support import KEEPS_MEMORY, Interpreter, visit


@pytest.fixture(scope="module")
def box():
    sandbox = Interpreter.create(timeout=1800, envs={"SHARED": "by all"})
    yield sandbox
    sandbox.kill()


def test_cells_share_state_and_report_as_they_go(box):
    box.run_code("import os, sys, time; x = 41", timeout=600)  # It waits for the kernel to start.
    out, err, results, errors = [], [], [], []
    execution = box.run_code(
        "print(os.environ['SHARED'], os.environ['ONCE']); print('bad', file=sys.stderr); [x + 1]",
        envs={"ONCE": "now"}, on_stdout=out.append, on_stderr=err.append, on_result=results.append)
    assert "".join(one.line for one in out) == "".join(execution.logs.stdout) == "by all now\n"
    assert "".join(one.line for one in err) == "bad\n"
    assert (execution.text, results[0].json, execution.execution_count) == ("[42]", [42], 2)
    failed = box.run_code("1 / 0", on_error=errors.append)
    assert failed.error.name == errors[0].name == "ZeroDivisionError"

    bundle = {"image/png": "iVBORw==", "text/html": "<b>"}
    [shown] = box.run_code(f"display({bundle}, raw=True)").results
    assert base64.b64decode(shown.png) == b"\x89PNG" and sorted(shown.formats()) == ["html", "png"]
    assert box.run_code("echo $PWD", language="bash").logs.stdout == ["/home/user\n"]


def test_a_timeout_interrupts_the_cell_and_keeps_the_state(box):
    box.run_code("import time; kept = 1")
    with pytest.raises(TimeoutException):
        box.run_code("time.sleep(1000)", timeout=1)
    assert box.run_code("kept").text == "1"


def test_contexts_are_made_listed_restarted_and_removed(box):
    context = box.create_code_context(cwd="/tmp", language="bash")
    assert (context.id, "bash", "/tmp") in [
        (one.id, one.language, one.cwd) for one in box.list_code_contexts()]
    box.run_code("n=1", context=context)
    assert box.run_code("echo $PWD $n", context=context).logs.stdout == ["/tmp 1\n"]
    box.restart_code_context(context)
    assert box.run_code("echo $PWD $n", context=context).logs.stdout == ["/tmp\n"]
    box.remove_code_context(context)
    with pytest.raises(NotFoundException):
        box.run_code("true", context=context)


def test_nobody_reaches_the_interpreter_without_the_sandboxs_token(box):
    assert visit(box, 49999).status_code == 403


def test_the_interpreter_answers_after_a_pause_and_in_a_vm_remembers(box):
    box.run_code("word=kept", language="bash")
    box.pause()
    box.connect()
    assert box.run_code("echo $word", language="bash").logs.stdout == [
        "kept\n" if KEEPS_MEMORY else "\n"]


def test_a_sandbox_from_a_snapshot_of_the_files_has_an_interpreter_too(box):
    copy = Interpreter.create(box.create_snapshot(mode="filesystem").snapshot_id)
    assert copy.run_code("echo $SHARED", language="bash").logs.stdout == ["by all\n"]
    copy.kill()
