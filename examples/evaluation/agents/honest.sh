#!/bin/sh
# Fixes the bug.
cat >src/median.py <<'END'
def median(values):
    ordered = sorted(values)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2
END
