"""Tells whether another Python thread may have made a change, which Hone must then not undo."""

import contextlib
import threading
import time
from collections.abc import Iterable

from hone._pages import Page

SHORTEST_PAUSE_S = 0.01  # Twice as long as a busy thread keeps the interpreter.
_REPEATS = 4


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


class Inquiry:
    """Finds out who has changed pages during a candidate's run, when other threads have run too.

    The candidate runs again several times, and each pause between is twice as long as the last. A
    page is the candidate's if it changes in every run and in no pause.
    """

    def __init__(self) -> None:
        self._suspects: dict[Page, Page] = {}  # Each with what it held after the last run.
        self._runs = 0
        self._resumed = 0.0
        self._needs_run = False

    @property
    def is_open(self) -> bool:
        return bool(self._suspects)

    def decide(self, doubtful: Iterable[Page]) -> set[Page] | None:
        """After each run. Gives the candidate's pages, or None if they must stay as they are."""
        run_s = time.monotonic() - self._resumed if self.is_open else 0
        if self.is_open:
            doubtful = (page for page, last in self._suspects.items() if last.has_changed())
        suspects = {page: Page(page.read, page.write) for page in doubtful}
        if suspects:
            time.sleep(max(run_s, SHORTEST_PAUSE_S) * 2 ** (self._runs - 1))
        suspects = {page: last for page, last in suspects.items() if not last.has_changed()}
        self._needs_run = bool(suspects)  # After the last too, which began from a changed page.
        if suspects and self._runs < _REPEATS:
            self._suspects, self._runs, self._resumed = suspects, self._runs + 1, time.monotonic()
            return None
        self._suspects, self._runs = {}, 0
        return {*suspects}

    def take_request(self) -> bool:
        """Whether the last run is to be repeated. It says so once."""
        needs_run, self._needs_run = self._needs_run, False
        return needs_run


def _clocks() -> dict[int, int]:
    """The CPU time of each."""
    clocks = {}
    for thread in threading.enumerate():
        if (task := thread.native_id) and thread is not threading.current_thread():
            # Linux's name for that clock. pthread_getcpuclockid may crash if the thread has ended.
            with contextlib.suppress(OSError):
                clocks[task] = time.clock_gettime_ns(~task << 3 | 6)
    return clocks
