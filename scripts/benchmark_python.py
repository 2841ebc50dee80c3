"""Measures what Python's frames add to a launch, and what recording a PyTorch operator costs."""

import os
import statistics
import subprocess

from workloads import LIBRARY, ROOT, Environment, run

COLUMNS = ["", "the floor adds", "we add", "beyond the floor"]
TRACED: Environment = {"LD_PRELOAD": LIBRARY, "ROCPROF_TRACE": "default,torch"}


def interpreter(version: str) -> str:
    line = f'. "$0/scripts/environment" && echo "$CPYTHON/{version}/bin/python"'
    return subprocess.check_output(["sh", "-c", line, ROOT], text=True).strip()


def costs(version: str, arguments: str, environment: Environment, runs: int) -> dict[str, float]:
    words = [interpreter(version), "-B", os.fspath(ROOT / "tests/python/costs.py")]
    results = [run([*words, *arguments.split()], environment, True).figures for _ in range(runs)]
    return {name: statistics.median(result[name] for result in results) for name in results[0]}


def rows(runs: int) -> list[list[str]]:
    """Returns CPU ns. An operator's floor is PyTorch's call of callbacks that do nothing."""
    table = []
    for version in ("3.10", "3.12", "3.14"):
        added = costs(version, "frames", TRACED, runs)["frames"]
        table.append([f"40 frames of CPython {version}", "", f"{added:.0f}", ""])
    floor, ours = (
        costs("3.12", "operators floor", {}, runs),
        costs("3.12", "operators", TRACED, runs),
    )
    for key, name in [("plain", "an operator"), ("with_node", "one for autograd, under 40 frames")]:
        table.append(
            [name, *(f"{ns:.0f}" for ns in (floor[key], ours[key], ours[key] - floor[key]))]
        )
    return table
