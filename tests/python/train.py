"""Runs PyTorch operators that launch kernels, and prints where each kernel should lead."""

import _thread
import collections
import ctypes
import json
import os
import sys
import time
from typing import Any

from gpu import expect, library

# isort: split
import torch
from torch import Tensor
from torch.profiler import profile

seen = 0


def note(case: str, result: Any = None) -> Any:
    """Says that the kernels since the last note are of this case, and gives the caller's stack."""
    global seen
    expect(case, list(range(seen + 1, library.last_number() + 1)), depth=2)
    seen = library.last_number()
    return result


def matrix() -> Tensor:
    return torch.ones(2, 2, dtype=torch.double, requires_grad=True)


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        library.launch()
        return x * 2

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        library.launch()
        return gradient * 2


def forward(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    x = note("linear", torch.nn.functional.linear(x, weight, bias))
    x = note("mm", torch.mm(x, weight))
    return note("custom", Scale.apply(x)).sum()


def backward_with_no_python_frames(loss: Tensor) -> None:
    """As on a GPU, where the engine's own threads run the backward pass."""
    before = _thread._count()
    arguments = (loss,), (torch.ones_like(loss),), False, False, (), True, True
    _thread.start_new_thread(torch._C._ImperativeEngine().run_backward, arguments)
    while library.last_number() == seen or _thread._count() > before:
        time.sleep(0.001)


def train(steps: int) -> float:
    x, weight, bias = matrix(), matrix(), torch.ones(2, dtype=torch.double, requires_grad=True)
    for step in range(steps):
        loss = forward(x, weight, bias)
        if step % 2:
            backward_with_no_python_frames(loss)
        else:
            loss.backward()
        note("backward")
    return float(weight.grad.sum())


def beside_the_profiler() -> dict[str, Any]:
    """Returns what torch.profiler has counted between two marks of ours."""
    with profile() as profiler:
        torch.erf(torch.tensor(0.0))
        train(1)
        torch.erfc(torch.tensor(0.0))
    # `profiler.events()` would merge an operator with an only child of the same name.
    events = sorted(profiler.profiler.kineto_results.events(), key=lambda it: it.start_ns())
    names = [event.name() for event in events]
    return collections.Counter(names[names.index("aten::erf") + 1 : names.index("aten::erfc")])


def throws() -> None:
    try:
        torch.mm(matrix(), torch.ones(3, 3))
    except RuntimeError:
        note("outside", library.launch())


def graph() -> None:
    library.begin_capture()
    with torch.no_grad():
        note("graph", matrix().addmm_(matrix(), matrix()))
    library.end_capture()


class Pauses(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        ctypes.CDLL(None).roctxProfilerPause(ctypes.c_uint64(0))
        return torch.cosh(x)


class Resumes(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        ctypes.CDLL(None).roctxProfilerResume(ctypes.c_uint64(0))
        return torch.tanh(x)


class Forks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        sys.stdout.flush()
        return torch.tensor(os.fork())


def forks_in_an_operator() -> None:
    child = int(Forks.apply(matrix()))
    if child == 0:
        torch.sinh(matrix())
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


torch.set_num_threads(1)
results = {"gradient": train(4), "profiler": beside_the_profiler()}
throws()
graph()
library.replay()
library.finish()
Pauses.apply(matrix())
Resumes.apply(matrix())
forks_in_an_operator()
print(json.dumps(results))
