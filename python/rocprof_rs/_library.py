"""The C functions, from the library if it is in the process."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from ctypes import POINTER, c_char_p, c_int, c_int32, c_uint32, c_uint64, c_void_p
from typing import Any

_SONAME = "librocprof_rs.so"


class RawReading(ctypes.Structure):
    """A ``rocprof_rs_reading_t``."""

    _fields_ = (
        ("count", c_uint64),
        ("pending", c_uint64),
        ("failed", c_uint64),
        ("total_ns", c_uint64),
        ("min_ns", c_uint64),
        ("max_ns", c_uint64),
        ("last_ns", c_uint64),
        ("failure", c_int32),
        ("reserved", c_uint32 * 9),
    )


class Functions:
    def __init__(self, library: ctypes.CDLL) -> None:
        def brief(name: str, result: Any, *parameters: Any) -> Any:
            """Keeps the GIL: another thread's turn would count toward the range."""
            return ctypes.PYFUNCTYPE(result, *parameters)((name, library))

        def slow(name: str, result: Any, *parameters: Any) -> Any:
            return ctypes.CFUNCTYPE(result, *parameters)((f"rocprof_rs_{name}", library))

        self.mark = brief("roctxMarkA", None, c_char_p)
        self.push = brief("roctxRangePushA", c_int, c_char_p)
        self.pop = brief("roctxRangePop", c_int)
        self.start = brief("roctxRangeStartA", c_uint64, c_char_p)
        self.pause = brief("roctxProfilerPause", c_int, c_uint64)
        self.resume = brief("roctxProfilerResume", c_int, c_uint64)
        self.name_thread = brief("roctxNameOsThread", c_int, c_char_p)
        self.mark_after = slow("mark_after", c_int32, c_char_p, c_int32, c_void_p)
        self.pop_after = slow("range_pop_after", c_int32, c_int32, c_void_p)
        self.stop_after = slow("range_stop_after", c_int32, c_uint64, c_int32, c_void_p)
        self.status_text = slow("status_text", c_char_p, c_int32)
        self.create = slow("timer_create", c_void_p)
        self.destroy = slow("timer_destroy", None, c_void_p)
        self.begin = slow("timer_begin", c_int32, c_void_p, c_void_p, POINTER(c_uint64))
        self.end = slow("timer_end", c_int32, c_void_p, c_uint64)
        self.poll = slow("timer_poll", c_int32, c_void_p, POINTER(RawReading))
        self.wait = slow("timer_wait", c_int32, c_void_p, POINTER(RawReading))


functions: Functions | None = None

if sys.platform == "linux":
    # A library that is older than this package lacks some of the functions.
    with contextlib.suppress(OSError, AttributeError):
        functions = Functions(ctypes.CDLL(_SONAME, mode=os.RTLD_NOLOAD))


def is_loaded() -> bool:
    """Whether this package's calls reach the library."""
    return functions is not None


def _library_of_wheel() -> str | None:
    site = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    # With `pip install --target`, the packages' directory is the environment too.
    for environment in [".", "../../.."] if site.endswith("-packages") else ["."]:
        library = os.path.normpath(os.path.join(site, environment, "opt/rocprof-rs/lib", _SONAME))
        if os.path.exists(library):
            return library
    return None


def load(path: str | os.PathLike[str] | None = None) -> None:
    """Loads the library, unless it is loaded. That starts no trace, and makes new timers work.

    With no path it is the one that came in this package's wheel, or else the loader's choice.
    Raises ``OSError`` if it cannot be loaded.
    """
    global functions
    if functions is None:
        if path is None:
            path = _library_of_wheel() or _SONAME
        try:
            functions = Functions(ctypes.CDLL(os.fspath(path)))
        except AttributeError as error:
            raise OSError(f"not a recent {_SONAME}: {error}") from None
