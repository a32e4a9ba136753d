"""Runs inside the Python kernel: variables for one cell, and the formats `json` and `data`."""

import json
import os
from typing import Any, Optional

from IPython.core.formatters import BaseFormatter

COLUMNS = "application/vnd.firsthand.columns+json"
MAX_VALUES = 100_000


class CellVariables:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._earlier: dict[str, Optional[str]] = {}
        self._depth = 0  # A magic such as %%capture runs a cell within the cell.

    def enter(self, _info: object) -> None:
        self._depth += 1
        if self._depth == 1:
            variables = self._shell.get_parent()["metadata"].get("variables", {})
            self._earlier = {name: os.environ.get(name) for name in variables}
            os.environ.update(variables)

    def leave(self, _result: object) -> None:
        self._depth = max(self._depth - 1, 0)  # An empty cell ends without having begun.
        while self._depth == 0 and self._earlier:
            name, value = self._earlier.popitem()
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def as_json(value: object) -> object:
    """Returns None, which means no such format, for what JSON cannot hold."""
    try:
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return None
    return json.loads(text) if len(text) <= 10 * MAX_VALUES else None


def as_columns(frame: Any) -> object:
    if frame.size > MAX_VALUES:
        return None
    return {
        str(name): json.loads(column.to_json(
            orient="values", date_format="iso", double_precision=15, default_handler=str))
        for name, column in frame.items()
    }


def load_ipython_extension(shell: Any) -> None:
    variables = CellVariables(shell)
    shell.events.register("pre_run_cell", variables.enter)
    shell.events.register("post_run_cell", variables.leave)

    formatters = shell.display_formatter.formatters
    for kind in (list, dict):
        formatters["application/json"].for_type(kind, as_json)
    columns = formatters[COLUMNS] = BaseFormatter(
        format_type=COLUMNS, print_method="_repr_columns_")
    columns._return_type = dict
    # Naming the class spares the kernel an import of pandas, whose version 3 has moved it.
    for module in ("pandas.core.frame", "pandas"):
        columns.for_type_by_name(module, "DataFrame", as_columns)
