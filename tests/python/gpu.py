"""Loads the library that launches kernels, and prints what a test is to expect of them."""

import ctypes
import json
import sys
import traceback
from pathlib import Path

PATH = str(Path(__file__).resolve().parents[2] / "target/tests/libpython_launches.so")
# Its calls release the GIL. It is global, so that a PyTorch that is loaded later uses its `dgemm_`.
library = ctypes.CDLL(PATH, ctypes.RTLD_GLOBAL)
library.start()


def valid(text: str) -> str:
    return "".join("\ufffd" if "\ud800" <= each <= "\udfff" else each for each in text)


def expect(case: str, kernels: int | list[int], depth: int = 1) -> None:
    """Says that the kernels with these numbers were launched from the caller's current line."""
    frames = []
    for frame, line in traceback.walk_stack(sys._getframe(depth)):
        function = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        frames.append([valid(function), valid(frame.f_code.co_filename), line])
    numbers = [kernels] if isinstance(kernels, int) else kernels
    print(json.dumps({"case": case, "kernels": numbers, "frames": frames[::-1]}))
