"""Python's garbage collector, in the processes that are ksigma's own: a command and its workers."""

import atexit
import gc


def collect_rarely() -> None:
    """Searching the libraries' objects, as they load and at exit, is a fifth of a short command."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
