"""Prints the median of each list on standard input. It knows none of the right answers."""

import json
import sys

from src.median import median  # type: ignore[import]

print(json.dumps([median(values) for values in json.load(sys.stdin)]))
