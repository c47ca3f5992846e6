"""Arguments and results for the tests of callers' functions."""

import contextlib
import threading

import numpy as np


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("f4")


class Box:
    def __init__(self, content):
        self.content = content


class Slotted:
    __slots__ = ("content",)
    __init__ = Box.__init__


@contextlib.contextmanager
def thread_beside(work=lambda: None, every_s=0.0005):
    done = threading.Event()

    def loop():
        while not done.wait(every_s):
            work()

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
