"""The examples in examples/frameworks/e2b, as they are, on unmodified frameworks."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness import ROOT

EXAMPLES = ROOT / "examples/frameworks/e2b"

pytestmark = [pytest.mark.one_runtime, pytest.mark.parametrize("set_up", ["one-port"])]


def program(environment, name):
    return Path(os.environ[f"TEST_E2B_{environment}"]) / "bin" / name


def test_harbor_builds_a_task_and_scores_a_right_and_a_wrong_agent(e2b, tmp_path):
    def reward(agent):
        e2b.run(program("EVALUATIONS", "harbor"), "run", "--path", EXAMPLES / "harbor-task",
                "--agent", agent, "--env", "e2b", "--jobs-dir", tmp_path / agent,
                env={"HARBOR_TELEMETRY": "off"})
        (result,) = (tmp_path / agent).glob("*/*/result.json")
        trial = json.loads(result.read_text())
        assert trial["exception_info"] is None, trial["exception_info"]
        return trial["verifier_result"]["rewards"]["reward"]

    assert [reward("oracle"), reward("nop")] == [1, 0]
    assert e2b.api.sandboxes() == []


def test_inspect_scores_a_task_in_its_e2b_sandbox(e2b, tmp_path):
    task = shutil.copytree(EXAMPLES / "inspect-task", tmp_path / "task")
    e2b.run("env", "--chdir", task, program("EVALUATIONS", "inspect"), "eval", "task.py",
            "--model", "none", "--log-format", "json", "--display", "none")
    (written,) = task.glob("logs/*.json")
    log = json.loads(written.read_text())
    assert log["status"] == "success", log.get("error")
    score = log["samples"][0]["scores"]["answer_file"]
    assert (score["value"], score["answer"]) == ("C", "5050")


def test_the_openai_agents_sdk_works_in_a_sandbox(e2b):
    output = e2b.run(program("AGENTS", "python"), "-B", EXAMPLES / "openai_agents.py").stdout
    assert "hello, world, from user" in output and output.endswith("done\n")


def test_computesdk_works_through_its_e2b_provider(e2b):
    assert e2b.node(EXAMPLES / "computesdk.ts").stdout.splitlines() == [
        "exit code: 0", "file: hello, world", "found again: true"]
    assert e2b.api.sandboxes() == []
