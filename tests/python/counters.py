"""Steps that count in places which trials cannot have a copy of. Each comes with its count."""

import contextvars
import functools
import os
import threading

import numpy as np
from things import Slotted


def count_in_a_class():
    class Base:
        calls = 0

    class Counter(Base):
        def step(self):
            Base.calls += 1
            return self.calls

    return lambda: Counter().step(), lambda: Base.calls


def count_in_a_classes_objects():
    class Counter:
        rows, total, box = {"log": []}, np.zeros(2), Slotted(0)
        generator = np.random.default_rng(0)

    def step():
        Counter.rows["log"].append(Counter.generator.random())
        Counter.total += 1
        Counter.box.content += 1
        return len(Counter.rows["log"])

    def count():
        calls = Counter.box.content
        assert Counter.rows["log"] == np.random.default_rng(0).random(calls).tolist()
        assert Counter.total.tolist() == [calls] * 2
        return calls

    return step, count


def count_through_a_method():
    rows = []

    class Log:
        @staticmethod
        def note():
            rows.append(1)
            return len(rows)

    return lambda: Log.note(), lambda: len(rows)


def count_in_a_thread():
    local = threading.local()

    def step():
        local.calls = getattr(local, "calls", 0) + 1
        return local.calls

    return step, lambda: local.calls


def count_in_a_singleton(cache, exists):
    rows = cache(lambda: [])
    if exists:
        rows()
    return lambda: rows().append(1) or 1, lambda: len(rows())


def count_in_a_context():
    calls = contextvars.ContextVar("calls", default=0)
    return lambda: calls.set(calls.get() + 1) and calls.get(), lambda: calls.get()


def count_in_the_environment():
    def step():
        os.environ["CALLS"] = str(int(os.environ.get("CALLS", "0")) + 1)
        return int(os.environ["CALLS"])

    os.environ.pop("CALLS", None)
    return step, lambda: int(os.environ["CALLS"])


def count_in_a_cache_that_has_entries():
    rows = functools.lru_cache(lambda name: {"calls": 0})
    rows("old")

    def step():
        rows("old")["calls"] += 1
        return rows("old")["calls"]

    return step, lambda: rows("old")["calls"]


COUNTERS = {
    "context": count_in_a_context,
    "environment": count_in_the_environment,
    "cached dict": count_in_a_cache_that_has_entries,
    "class": count_in_a_class,
    "objects": count_in_a_classes_objects,
    "method": count_through_a_method,
    "thread": count_in_a_thread,
    "new cache": lambda: count_in_a_singleton(functools.cache, False),
    "cache": lambda: count_in_a_singleton(functools.cache, True),
    "new lru_cache": lambda: count_in_a_singleton(functools.lru_cache, False),
    "lru_cache": lambda: count_in_a_singleton(functools.lru_cache, True),
}
