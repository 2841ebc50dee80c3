"""Ranges, marks and pauses.

Arguments are checked whether or not the library is loaded, so profiling raises no new errors.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Generator, Iterator
from typing import Any, Literal, TypeVar, cast

from . import _library
from ._streams import Stream, address_of

Sync = Literal["none", "stream", "device"]
"""Chooses the GPU work that a marker waits for. A marker that is not recorded never waits."""

_SYNC_CODES = {"none": 0, "stream": 1, "device": 2}
_WHOLE_PROCESS = 0

_Function = TypeVar("_Function", bound=Callable[..., Any])


def encode(text: str | bytes) -> bytes:
    if isinstance(text, str):
        text = text.encode("utf-8", "backslashreplace")
    elif not isinstance(text, bytes):
        raise TypeError(f"a marker's name is str or bytes, not {type(text).__name__}")
    return text.replace(b"\0", b"\\x00")


def _code_of(sync: Sync) -> int:
    try:
        return _SYNC_CODES[sync]
    except KeyError:
        raise ValueError(f'sync is "none", "stream" or "device", not {sync!r}') from None


def mark(name: str | bytes, *, sync: Sync = "none", stream: Stream = None) -> None:
    """Marks a moment, after the wait that ``sync`` asks for."""
    text, code, address = encode(name), _code_of(sync), address_of(stream)
    if functions := _library.functions:
        if code:
            functions.mark_after(text, code, address)
        else:
            functions.mark(text)


def push(name: str | bytes) -> None:
    """Opens a range on this thread."""
    text = encode(name)
    if functions := _library.functions:
        functions.push(text)


def pop(*, sync: Sync = "none", stream: Stream = None) -> None:
    """Closes this thread's innermost range, if it has one."""
    _pop(_code_of(sync), address_of(stream))


def _pop(code: int, address: int) -> None:
    if functions := _library.functions:
        if code:
            functions.pop_after(code, address)
        else:
            functions.pop()


class Span:
    """A range that starts now, and that any thread or task may stop, in any order."""

    __slots__ = ("_address", "_code", "_id", "_stream")

    def __init__(self, name: str | bytes, *, sync: Sync = "none", stream: Stream = None) -> None:
        text, self._code, self._address = encode(name), _code_of(sync), address_of(stream)
        self._stream = stream  # The HIP stream may be destroyed with this object, so keep it.
        self._id: int = _library.functions.start(text) if _library.functions else 0

    def stop(self) -> None:
        """Ends the range. A second call does nothing."""
        range_id, self._id = self._id, 0
        if range_id and _library.functions:
            _library.functions.stop_after(range_id, self._code, self._address)

    def __enter__(self) -> Span:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


class range:
    """A range of this thread, as a context manager or a decorator. It may be reused and nested.

    A decorator with no name takes the function's. Coroutines and generators do not nest with the
    rest of their thread, so a decorated one gets a :class:`Span`. Use a ``Span`` inside them too.
    """

    __slots__ = ("_address", "_code", "_stream", "_sync", "_text")

    def __init__(
        self, name: str | bytes | None = None, *, sync: Sync = "none", stream: Stream = None
    ) -> None:
        if callable(name):
            raise TypeError("write @range() or @range(name), with parentheses")
        self._text = None if name is None else encode(name)
        self._code, self._address = _code_of(sync), address_of(stream)
        self._sync, self._stream = sync, stream

    def __enter__(self) -> None:
        if functions := _library.functions:
            functions.push(self._text)

    def __exit__(self, *exception: object) -> None:
        _pop(self._code, self._address)

    def __call__(self, function: _Function) -> _Function:
        name: str | bytes | None = self._text
        if name is None:
            name = str(getattr(function, "__qualname__", type(function).__qualname__))
        named = range(name, sync=self._sync, stream=self._stream)
        span = functools.partial(Span, name, sync=self._sync, stream=self._stream)

        def call(*arguments: Any, **keywords: Any) -> Any:
            with named:
                return function(*arguments, **keywords)

        async def run(*arguments: Any, **keywords: Any) -> Any:
            with span():
                return await function(*arguments, **keywords)

        def iterate(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            with span():
                return (yield from function(*arguments, **keywords))

        wrapper: Callable[..., Any] = call
        if inspect.iscoroutinefunction(function):
            wrapper = run
        elif inspect.isgeneratorfunction(function):
            wrapper = iterate
        elif inspect.isasyncgenfunction(function):
            raise TypeError("an asynchronous generator cannot be decorated: use a Span inside it")
        return cast(_Function, functools.wraps(function)(wrapper))


def pause() -> None:
    """Stops recording the work that any thread begins. Pauses do not nest."""
    if functions := _library.functions:
        functions.pause(_WHOLE_PROCESS)


def resume() -> None:
    """Ends a pause, including the one that ``ROCPROF_START_PAUSED`` begins."""
    if functions := _library.functions:
        functions.resume(_WHOLE_PROCESS)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Pauses, and resumes at the end of the block."""
    pause()
    try:
        yield
    finally:
        resume()


def name_thread(name: str | bytes) -> None:
    """Gives this thread a name in the trace."""
    text = encode(name)
    if functions := _library.functions:
        functions.name_thread(text)
