"""A daemon thread launches a kernel after finalization has freed its state."""

import ctypes
import threading

from gpu import expect, library

expect("before", library.launch())
threading.Thread(target=library.launch_when_told, args=[1], daemon=True).start()
library.await_launcher()
ctypes.pythonapi.Py_AtExit(library.tell_to_launch)
