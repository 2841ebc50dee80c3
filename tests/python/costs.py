"""costs.py frames|operators [floor]: prints the CPU ns that each adds, for scripts/benchmark.py.

Each figure is a difference between two loops that take turns in this process.
"""

import ctypes
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

from gpu import library

FRAMES, ROUNDS, COUNT = 40, 25, 4000


def under_frames(work: Callable[[], int], depth: int = FRAMES - 3) -> int:
    return under_frames(work, depth - 1) if depth > 1 else work()


def difference(more: Callable[[], int], less: Callable[[], int]) -> float:
    differences = []
    for _ in range(ROUNDS):
        differences.append(under_frames(more) - under_frames(less))
    return statistics.median(differences) / COUNT


def of_frames() -> dict[str, float]:
    loops = library.time_calls, library.time_calls_without_python
    return {"frames": difference(*(partial(loop, ctypes.c_long(COUNT)) for loop in loops))}


def of_operators() -> dict[str, float]:
    import torch

    if "floor" in sys.argv:
        add = ctypes.CDLL("libtorch_cpu.so")._ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE
        library.add_empty_callbacks(add)

    def loop(operator: Callable[[], object], has_callbacks: bool) -> int:
        torch.autograd._enable_record_function(has_callbacks)
        start = time.thread_time_ns()
        for _ in range(COUNT):
            operator()
        return time.thread_time_ns() - start

    costs = {}
    for name, has_node in [("plain", False), ("with_node", True)]:
        operator = torch.ones(1, requires_grad=has_node).neg
        costs[name] = difference(partial(loop, operator, True), partial(loop, operator, False))
    return costs


print(json.dumps({"workload": 0} | (of_frames() if sys.argv[1] == "frames" else of_operators())))
