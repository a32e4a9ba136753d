"""The routes, and the checks of their bodies."""

import json
import re
from typing import Optional, Union

from .cell import Cell, Json
from .contexts import Contexts, Refusal

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def read_object(body: bytes) -> Json:
    try:
        fields = json.loads(body or b"{}")
    except (ValueError, RecursionError) as reason:
        raise Refusal(400, f"the body is not JSON: {reason}") from None
    if not isinstance(fields, dict):
        raise Refusal(400, "the body must be a JSON object")
    return fields


def read_text(fields: Json, name: str) -> Optional[str]:
    value = fields.get(name)
    if value is not None and not isinstance(value, str):
        raise Refusal(400, f"{name} must be text")
    if value and re.search("[\ud800-\udfff]", value):
        raise Refusal(400, f"{name} has half of a surrogate pair")
    return value


def read_variables(fields: Json) -> dict[str, str]:
    variables = {} if fields.get("env_vars") is None else fields["env_vars"]
    if not isinstance(variables, dict):
        raise Refusal(400, "env_vars must be an object")
    for name in variables:
        if not VARIABLE_NAME.fullmatch(name):
            raise Refusal(400, f"{name[:80]!r} in env_vars is not the name of a variable")
        if (value := read_text(variables, name)) is None or "\0" in value:
            raise Refusal(400, f"{name} in env_vars must be text with no NUL")
    return variables


def execute(contexts: Contexts, fields: Json) -> Cell:
    code = read_text(fields, "code")
    context_id, language = read_text(fields, "context_id"), read_text(fields, "language")
    if code is None:
        raise Refusal(400, "code is required")
    if context_id and language:
        raise Refusal(400, "give context_id or language, but not both")
    cell = Cell(code, read_variables(fields))
    context = contexts.find(context_id) if context_id else contexts.default(language or "python")
    if not context.submit(cell):
        raise Refusal(404, f"context {context.id!r} was not found")
    return cell


def create_context(contexts: Contexts, fields: Json) -> Json:
    context = contexts.create(read_text(fields, "language") or "python",
                              read_text(fields, "cwd") or contexts.default_cwd)
    context.warm_up()
    return context.describe()


def answer(contexts: Contexts, method: str, path: str,
           body: bytes) -> Union[Cell, Json, list[Json]]:
    """Returns a cell whose lines are the answer, or else the answer's JSON."""
    match method, *path.strip("/").split("/"):
        case "GET", "health":
            return {}
        case "POST", "execute":
            return execute(contexts, read_object(body))
        case "GET", "contexts":
            return [context.describe() for context in contexts.list_all()]
        case "POST", "contexts":
            return create_context(contexts, read_object(body))
        case "POST", "contexts", context_id, "restart":
            contexts.find(context_id).restart()
            return {}
        case "DELETE", "contexts", context_id:
            contexts.delete(context_id)
            return {}
    raise Refusal(404, f"there is no route {method[:20]} {path[:200]}")
