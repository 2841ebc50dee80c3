"""Binds the library's C functions, if the library is in the process."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from ctypes import POINTER, c_char_p, c_int, c_int32, c_uint32, c_uint64, c_void_p
from typing import Any

SONAME = "librocprof_rs.so"


class RawReading(ctypes.Structure):
    """Mirrors ``rocprof_rs_reading_t``."""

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
        def quick(name: str, result: Any, *parameters: Any) -> Any:
            """Binds a call that keeps the GIL, lest another thread's time count in the range."""
            return ctypes.PYFUNCTYPE(result, *parameters)((name, library))

        def blocking(name: str, result: Any, *parameters: Any) -> Any:
            """Binds a call that releases the GIL, since it may wait for the GPU."""
            return ctypes.CFUNCTYPE(result, *parameters)((f"rocprof_rs_{name}", library))

        self.mark = quick("roctxMarkA", None, c_char_p)
        self.push = quick("roctxRangePushA", c_int, c_char_p)
        self.pop = quick("roctxRangePop", c_int)
        self.start = quick("roctxRangeStartA", c_uint64, c_char_p)
        self.pause = quick("roctxProfilerPause", c_int, c_uint64)
        self.resume = quick("roctxProfilerResume", c_int, c_uint64)
        self.name_thread = quick("roctxNameOsThread", c_int, c_char_p)
        self.mark_after = blocking("mark_after", c_int32, c_char_p, c_int32, c_void_p)
        self.pop_after = blocking("range_pop_after", c_int32, c_int32, c_void_p)
        self.stop_after = blocking("range_stop_after", c_int32, c_uint64, c_int32, c_void_p)
        self.status_text = blocking("status_text", c_char_p, c_int32)
        self.create = blocking("timer_create", c_void_p)
        self.destroy = blocking("timer_destroy", None, c_void_p)
        self.begin = blocking("timer_begin", c_int32, c_void_p, c_void_p, POINTER(c_uint64))
        self.end = blocking("timer_end", c_int32, c_void_p, c_uint64)
        self.poll = blocking("timer_poll", c_int32, c_void_p, POINTER(RawReading))
        self.wait = blocking("timer_wait", c_int32, c_void_p, POINTER(RawReading))


functions: Functions | None = None

if sys.platform == "linux":
    # A library that is older than this package lacks some of the functions.
    with contextlib.suppress(OSError, AttributeError):
        functions = Functions(ctypes.CDLL(SONAME, mode=os.RTLD_NOLOAD))


def is_loaded() -> bool:
    """Returns whether this package's calls reach the library."""
    return functions is not None


def _installed_library() -> str | None:
    site = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    # With `pip install --target`, the packages' directory is the environment too.
    directories = ["opt/rocprof-rs/lib"]
    if site.endswith("/lib/python3/site-packages"):
        directories.append("../..")
    if site.endswith("-packages"):
        directories.append("../../../opt/rocprof-rs/lib")
    for directory in directories:
        library = os.path.normpath(os.path.join(site, directory, SONAME))
        if os.path.exists(library):
            return library
    return None


def load(path: str | os.PathLike[str] | None = None) -> None:
    """Loads the library, unless it is loaded. That starts no trace, and makes new timers work.

    With no path, it loads the copy in this package's wheel or prefix, or else searches as
    ``dlopen`` does. Raises ``OSError`` if it cannot be loaded.
    """
    global functions
    if functions is None:
        if path is None:
            path = _installed_library() or SONAME
        try:
            functions = Functions(ctypes.CDLL(os.fspath(path)))
        except AttributeError as error:
            raise OSError(f"not a recent {SONAME}: {error}") from None
