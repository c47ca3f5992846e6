"""Arguments and results for the tests of callers' functions."""

import numpy as np


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("f4")


class Box:
    def __init__(self, content):
        self.content = content


class Slotted:
    __slots__ = ("content",)
    __init__ = Box.__init__
