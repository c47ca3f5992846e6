"""Tells whether another Python thread may have made a change, which Hone must then not undo."""

import contextlib
import threading
import time


def are_threads_about() -> bool:
    return threading.active_count() > 1


class OtherThreads:
    def __init__(self) -> None:
        self.mark()

    def mark(self) -> None:
        self._clocks = _clocks()

    def have_run(self) -> bool:
        """Since the last mark."""
        return _clocks() != self._clocks


def _clocks() -> dict[int, int]:
    """The CPU time of each."""
    clocks = {}
    for thread in threading.enumerate():
        if (task := thread.native_id) and thread is not threading.current_thread():
            # Linux's name for that clock. pthread_getcpuclockid may crash if the thread has ended.
            with contextlib.suppress(OSError):
                clocks[task] = time.clock_gettime_ns(~task << 3 | 6)
    return clocks
