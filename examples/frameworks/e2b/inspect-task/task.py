"""Inspect with its E2B sandbox: a scripted solver works in it, and the scorer reads the result."""
# mypy: allow-untyped-decorators

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import sandbox


@solver
def scripted() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        await sandbox().write_file("/tmp/sum.awk", "{ sum += $1 } END { print sum }")
        result = await sandbox().exec(["awk", "-f", "/tmp/sum.awk", "/usr/local/share/numbers"])
        await sandbox().exec(["tee", "/tmp/answer"], input=result.stdout)
        return state

    return solve


@scorer(metrics=[accuracy()])
def answer_file() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        answer = (await sandbox().read_file("/tmp/answer")).strip()
        return Score(value=CORRECT if answer == target.text else INCORRECT, answer=answer)

    return score


@task
def add_numbers() -> Task:
    return Task(dataset=[Sample("Add up the numbers.", target="5050")], solver=scripted(),
                scorer=answer_file(), sandbox=("e2b", "Dockerfile"))
