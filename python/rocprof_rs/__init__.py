"""Ranges, marks and stream timers for rocprof-rs.

Everything here does nothing unless ``librocprof_rs.so`` is in the process, as it is under
``rocprof-rs``, ``LD_PRELOAD`` or after :func:`load`.
"""

from ._library import is_loaded, load
from ._markers import Span, Sync, mark, name_thread, pause, paused, pop, push, resume
from ._markers import range as range
from ._streams import Stream
from ._timer import Reading, StreamTimer

# `range` is left out, so that `import *` does not hide the built-in.
__all__ = [
    "Reading",
    "Span",
    "Stream",
    "StreamTimer",
    "Sync",
    "is_loaded",
    "load",
    "mark",
    "name_thread",
    "pause",
    "paused",
    "pop",
    "push",
    "resume",
]
