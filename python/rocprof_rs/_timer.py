"""Measures the GPU's time between two points of a HIP stream."""

from __future__ import annotations

import contextlib
import ctypes
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import _library
from ._streams import Stream, address_of


@dataclass(frozen=True)
class Reading:
    """Holds a timer's totals. The times are of the ``count`` intervals that have been measured."""

    count: int = 0
    pending: int = 0
    """The number of intervals that have been ended, and that the GPU has not finished."""
    failed: int = 0
    total_ns: int = 0
    min_ns: int = 0
    max_ns: int = 0
    last_ns: int = 0
    """The time of the interval that was ended last."""
    failure: str | None = None
    """Why the latest of the failed intervals was not measured."""


class StreamTimer:
    """Adds up intervals, which may overlap and be on any streams. Any thread may use it.

    An interval that cannot be measured raises nothing, and counts in :attr:`Reading.failed`. A
    timer that was made with no library loaded reads as zero. A copy of a timer is a new one.
    """

    def __init__(self) -> None:
        self._functions = _library.functions
        if self._functions:
            self._handle = self._functions.create()
            # The timer is not destroyed at exit, when a daemon thread may still be using it.
            weakref.finalize(self, self._functions.destroy, self._handle).atexit = False

    def __reduce__(self) -> tuple[type[StreamTimer], tuple[()]]:
        return type(self), ()

    def begin(self, stream: Stream = None) -> int:
        """Begins an interval without waiting for the GPU, and returns it for :meth:`end`."""
        address, interval = address_of(stream), ctypes.c_uint64()
        if self._functions:
            self._functions.begin(self._handle, address, interval)
        return interval.value

    def end(self, interval: int) -> None:
        """Ends an interval without waiting for the GPU. Ignores one that is not open."""
        if self._functions:
            self._functions.end(self._handle, interval)

    @contextlib.contextmanager
    def measure(self, stream: Stream = None) -> Iterator[None]:
        """Measures one interval, as a context manager or a decorator."""
        interval = self.begin(stream)
        try:
            yield
        finally:
            self.end(interval)

    def poll(self) -> Reading:
        """Returns the totals of the intervals that have finished so far, without waiting."""
        return self._read(self._functions, self._functions.poll) if self._functions else Reading()

    def wait(self) -> Reading:
        """Waits for the intervals that were ended before this call, and returns the totals."""
        return self._read(self._functions, self._functions.wait) if self._functions else Reading()

    def _read(self, functions: _library.Functions, read: Any) -> Reading:
        raw = _library.RawReading()
        read(self._handle, raw)
        failure = functions.status_text(raw.failure).decode() if raw.failed else None
        times = raw.total_ns, raw.min_ns, raw.max_ns, raw.last_ns
        return Reading(raw.count, raw.pending, raw.failed, *times, failure)
