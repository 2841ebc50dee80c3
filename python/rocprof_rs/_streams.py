"""Gets the ``hipStream_t`` out of the objects in which Python libraries hold one."""

from __future__ import annotations

import ctypes
from typing import Protocol, SupportsIndex, Union


class _TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class _CupyStream(Protocol):
    @property
    def ptr(self) -> int: ...


Stream = Union[None, SupportsIndex, ctypes.c_void_p, _TorchStream, _CupyStream]
"""A live stream: its address, a PyTorch or CuPy stream, or ``None`` for the null stream."""


def address_of(stream: Stream) -> int:
    if stream is None:
        return 0
    if isinstance(stream, ctypes.c_void_p):
        return stream.value or 0
    address = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    to_int = getattr(address, "__index__", None)
    if to_int is None:
        raise TypeError(f"a {type(stream).__name__} is not a HIP stream or the address of one")
    return int(to_int())
