"""The functions of ``roctx.libpyroctx``.

They call our library if it is in the process, or else AMD's, so that AMD's profilers still get the
markers. With neither, they only return what a library would.
"""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import os
import sys
import threading
from ctypes import c_char_p, c_int, c_uint64
from typing import Any

from ._library import SONAME
from ._markers import encode

_AMDS_NAMES = ["librocprofiler-sdk-roctx.so.1", "librocprofiler-sdk-roctx.so.0"]


def _find_library() -> ctypes.CDLL | None:
    if sys.platform == "linux":
        rocm = os.path.join(os.environ.get("ROCM_PATH") or "/opt/rocm", "lib")
        loaded = [(name, os.RTLD_NOLOAD) for name in [SONAME, *_AMDS_NAMES]]
        paths = [*_AMDS_NAMES, *(os.path.join(rocm, name) for name in _AMDS_NAMES)]
        for name, mode in [*loaded, *((path, os.RTLD_LOCAL) for path in paths)]:
            with contextlib.suppress(OSError):
                return ctypes.CDLL(name, mode=mode)
    return None


class _OpenRanges(threading.local):
    """Counts a thread's open ranges, in a process that has no library to do so."""

    count = 0

    def push(self, text: bytes) -> int:
        self.count += 1
        return self.count - 1

    def pop(self) -> int:
        level = self.count - 1
        self.count = max(level, 0)
        return level


_library, _open_ranges, _range_ids = _find_library(), _OpenRanges(), itertools.count(1)


def _bind(name: str, result: Any, *parameters: Any, otherwise: Any = lambda *_: 0) -> Any:
    """Returns the library's function, which keeps the GIL, or ``otherwise`` if there is none."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, _library)) if _library else otherwise


_mark = _bind("roctxMarkA", None, c_char_p)
_push = _bind("roctxRangePushA", c_int, c_char_p, otherwise=lambda text: _open_ranges.push(text))
_pop = _bind("roctxRangePop", c_int, otherwise=lambda: _open_ranges.pop())
_start = _bind("roctxRangeStartA", c_uint64, c_char_p, otherwise=lambda _: next(_range_ids))
_stop = _bind("roctxRangeStop", None, c_uint64)
_pause = _bind("roctxProfilerPause", c_int, c_uint64)
_resume = _bind("roctxProfilerResume", c_int, c_uint64)
_name_thread = _bind("roctxNameOsThread", c_int, c_char_p)
_name_device = _bind("roctxNameHipDevice", c_int, c_char_p, c_int)


def roctxMark(msg: str | bytes) -> None:
    _mark(encode(msg))


def roctxRangePush(msg: str | bytes) -> int:
    """Opens a range on this thread, and returns how many were open before it."""
    return int(_push(encode(msg)))


def roctxRangePop() -> int:
    """Closes this thread's innermost range. Returns how many are left, or -1 if there was none."""
    return int(_pop())


def roctxRangeStart(msg: str | bytes) -> int:
    return int(_start(encode(msg)))


def roctxRangeStop(id: int) -> None:
    _stop(id)


def roctxProfilerPause(tid: int = 0) -> int:
    """Stops recording one thread, or with 0 the whole process."""
    return int(_pause(tid))


def roctxProfilerResume(tid: int = 0) -> int:
    """Ends the pause of one thread, or with 0 that of the whole process."""
    return int(_resume(tid))


def roctxGetThreadId() -> int:
    """Returns this thread's ID, as the two functions for pauses take it."""
    return threading.get_native_id()


def roctxNameOsThread(name: str | bytes) -> int:
    """Gives this thread a name in the trace."""
    return int(_name_thread(encode(name)))


def roctxNameHipDevice(name: str | bytes, device_id: int = 0) -> int:
    """Gives a HIP device a name in the trace."""
    return int(_name_device(encode(name), device_id))
