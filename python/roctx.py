"""ROCTx with the interface of AMD's Python module, for rocprof-rs and for AMD's profilers alike.

This is one file and AMD's module is a package. So they can be installed in the same directory,
where Python prefers AMD's.
"""

from __future__ import annotations

import sys

from rocprof_rs import _roctx_decorators as context_decorators
from rocprof_rs import _roctx_functions as libpyroctx

__all__ = [
    "context_decorators",
    "getThreadId",
    "mark",
    "nameHipDevice",
    "nameOsThread",
    "profilerPause",
    "profilerResume",
    "rangePop",
    "rangePush",
    "rangeStart",
    "rangeStop",
    "version_info",
]

# Programs import these two as submodules.
sys.modules[f"{__name__}.context_decorators"] = context_decorators
sys.modules[f"{__name__}.libpyroctx"] = libpyroctx

version_info = {"version": "1.0.0", "major": 1, "minor": 0, "patch": 0}
"""The version of rocprofiler-sdk whose module this one matches."""

getThreadId = libpyroctx.roctxGetThreadId
rangePop = libpyroctx.roctxRangePop
rangePush = libpyroctx.roctxRangePush
nameOsThread = libpyroctx.roctxNameOsThread
nameHipDevice = libpyroctx.roctxNameHipDevice
profilerPause = libpyroctx.roctxProfilerPause
profilerResume = libpyroctx.roctxProfilerResume


def mark(msg: str | bytes | None) -> None:
    """Marks a moment. Does nothing for ``None``."""
    if msg is not None:
        libpyroctx.roctxMark(msg)


def rangeStart(msg: str | bytes | None) -> int | None:
    """Opens a range that any thread may stop, and returns its ID. Does nothing for ``None``."""
    return None if msg is None else libpyroctx.roctxRangeStart(msg)


def rangeStop(id: int | None = 0) -> None:
    """Closes a range that :func:`rangeStart` opened."""
    if id is not None:
        libpyroctx.roctxRangeStop(id)
