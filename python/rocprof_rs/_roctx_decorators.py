"""The classes of ``roctx.context_decorators``. Each is a context manager and a decorator."""

from __future__ import annotations

from contextlib import ContextDecorator

from . import _roctx_functions as functions


class RoctxRange(ContextDecorator):
    """Makes a range on this thread, unless ``msg`` is ``None``."""

    def __init__(self, msg: str | bytes | None = None) -> None:
        self.msg = msg

    def __enter__(self) -> int | RoctxRange:
        return self if self.msg is None else functions.roctxRangePush(self.msg)

    def __exit__(self, *exception: object) -> None:
        if self.msg is not None:
            functions.roctxRangePop()


class RoctxProfiler(ContextDecorator):
    """Resumes recording, and pauses it at the end. A ``tid`` of 0 means the whole process."""

    def __init__(self, tid: int = 0) -> None:
        self.tid = tid

    def __enter__(self) -> int:
        return functions.roctxProfilerResume(self.tid)

    def __exit__(self, *exception: object) -> None:
        functions.roctxProfilerPause(self.tid)
