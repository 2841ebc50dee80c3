"""Lists each GPU's counters for rocprof-compute, which imports this in place of AMD's module."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_uint8, c_uint64
from pathlib import Path
from types import SimpleNamespace

_LIBRARY = "lib/rocprofiler-sdk/librocprofv3-list-avail.so"

# rocprof-compute sets `libname` to where AMD's library would be. Ours is always the one to load.
loadLibrary = SimpleNamespace(libname=None)


def _load() -> ctypes.CDLL:
    for directory in Path(__file__).resolve().parents:
        if (directory / _LIBRARY).exists():
            return ctypes.CDLL(str(directory / _LIBRARY))
    raise OSError(f"no directory above {__file__} has {_LIBRARY}; install rocprof-rs again")


def _text(pointer: c_char_p) -> str:
    return (pointer.value or b"").decode(errors="replace")


def _counter(library: ctypes.CDLL, handle: c_uint64) -> SimpleNamespace:
    name, about, source = c_char_p(), c_char_p(), c_char_p()
    is_derived, is_constant = c_uint8(), c_uint8()
    library.counter_info(handle, byref(name), byref(about), byref(is_derived), byref(is_constant))
    counter = SimpleNamespace(
        counter_handle=handle.value,
        name=_text(name),
        description=_text(about),
        is_hw_constant=bool(is_constant),
    )
    if is_derived:
        library.counter_expression(handle, byref(source))
        counter.expression = _text(source)
    elif not is_constant:
        library.counter_block(handle, byref(source))
        counter.block = _text(source)
    return counter


def get_counters() -> dict[int, list[SimpleNamespace]]:
    """Returns each GPU's counters, which have a `block`, and metrics, with an `expression`."""
    library, found = _load(), {}
    agents = (c_uint64 * library.get_number_of_agents())()
    library.agent_handles(agents, c_size_t(len(agents)))
    for agent in map(c_uint64, agents):
        handles = (c_uint64 * library.get_number_of_agent_counters(agent))()
        library.agent_counter_handles(handles, agent, c_size_t(len(handles)))
        found[agent.value] = [_counter(library, handle) for handle in map(c_uint64, handles)]
    return found
