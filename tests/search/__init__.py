"""The search for leaks: a seeded liar must leave the platform's state as an honest run does.

workloads.py has the tenant's requests, and runner.py runs them for a seed. After each request,
observer.py reads the project's state, and measurements.py checks whatever the host has measured
against store_reader.py, cpu_meter.py and the test's own clock. comparison.py sets the rest beside
the honest run. docs/testing.md describes the method.
"""

from .runner import Search, searching
from .workloads import AGENT_WORKLOADS, DISK_WORKLOADS

__all__ = ["AGENT_WORKLOADS", "DISK_WORKLOADS", "Search", "searching"]
