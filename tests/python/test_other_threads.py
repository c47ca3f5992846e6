"""A caller's functions beside other threads: trials leave no trace, and undo nothing of theirs."""

import contextlib
import itertools
import logging
import threading
import time

import numpy as np
import pytest
from counters import COUNTERS
from things import thread_beside

import hone


@pytest.fixture
def tuned(client):
    return hone.autotune(key=[], space={"way": [0, 1]}, client=client)


@pytest.mark.filterwarnings("ignore:.*while other threads run")
@pytest.mark.parametrize("every_s", [None, 0.0005], ids=["idle", "busy"])
@pytest.mark.parametrize("kind", COUNTERS)
def test_it_is_stepped_once_beside_another_thread(tuned, client, kind, every_s):
    step, count = COUNTERS[kind]()
    with thread_beside(every_s=every_s):
        assert (tuned(lambda *, way: time.sleep(0.003) or step())(), count()) == (1, 1)
    is_private = kind in ("context", "thread", "new cache", "new lru_cache")
    assert client.stats().verdicts == is_private


def test_what_another_thread_writes_to_a_class_stays(tuned):
    class Inbox:
        rows = []  # noqa: RUF012

    sent = itertools.count()
    refusal = pytest.warns(hone.HoneWarning, match="while other threads run")
    with thread_beside(lambda: Inbox.rows.append(next(sent))), refusal:
        tuned(lambda *, way: time.sleep(0.05) or Inbox.rows[:0])()
    assert Inbox.rows == [*range(next(sent))]


def test_no_trial_writes_a_variable_that_another_thread_keeps_writing(tuned):
    class Inbox:
        rows = []  # noqa: RUF012

    sent = itertools.count()
    refusal = pytest.warns(hone.HoneWarning, match="while other threads run")
    with thread_beside(lambda: Inbox.rows.append(next(sent))), refusal:
        tuned(lambda *, way: Inbox.rows.append("step") or 1)()
    Inbox.rows.remove("step")
    assert Inbox.rows == [*range(next(sent))]


def test_other_threads_keep_their_writes_and_their_random_numbers(tuned):
    rows, drawn = np.zeros((2, 4096)), []

    def load():
        rows[1, len(drawn) % 4096] += 1
        drawn.append(np.random.rand())

    @tuned
    def fill(table, *, way):
        time.sleep(0.002)
        table[0] += 1

    with thread_beside(load):
        fill(rows)
    assert rows.sum(1).tolist() == [4096, len(set(drawn))]


@pytest.mark.parametrize("options", [{}, {"check": False}, {"writes": []}, {"agree": list}])
@pytest.mark.parametrize("library", ["random", "numpy", "torch"])
def test_a_seeded_program_gets_its_numbers_beside_a_busy_thread(client, library, options):
    module = pytest.importorskip(library)
    seed, draw = {
        "random": lambda: (module.seed, lambda: module.gauss(0, 1)),
        "numpy": lambda: (module.random.seed, lambda: module.random.normal()),
        "torch": lambda: (module.manual_seed, lambda: module.empty(()).normal_().item()),
    }[library]()

    @hone.autotune(key=[], space={"way": [0, 1]}, client=client, **options)
    def noisy(*, way):
        return time.sleep(0.003) or draw()

    seed(7)
    expected = draw(), draw()
    seed(7)
    with thread_beside():
        assert (noisy(), draw()) == expected
    assert [trial.failure for trial in noisy.choose().trials] == ["", ""]


def test_a_single_draw_of_another_thread_during_a_trial_stays(tuned):
    gate, drawn = logging.Filter(), []  # Trials share it, and nothing undoes what they do to it.
    gate.thread = threading.Thread(target=lambda: gate.lock.acquire() and drawn.append(draw()))
    gate.lock, draw = threading.Lock(), np.random.normal
    gate.lock.acquire()

    @tuned
    def step(*, way):
        if gate.thread.is_alive():
            gate.lock.release()
            gate.thread.join()
        return 1

    np.random.seed(7)
    expected = [draw(), draw()]
    np.random.seed(7)
    gate.thread.start()
    step()
    assert [*drawn, draw()] == expected


@pytest.mark.parametrize("library", ["random", "numpy", "torch"])
@pytest.mark.parametrize("draws", [False, True], ids=["alone", "with the candidates"])
def test_no_generator_is_rewound_under_another_thread(tuned, client, library, draws):
    module = pytest.importorskip(library)
    draw = {
        "random": lambda: module.random(),
        "numpy": lambda: module.random.rand(),
        "torch": lambda: module.rand((), dtype=module.float64).item(),
    }[library]
    drawn = []

    def quiet(*, way):
        return time.sleep(0.01) or 1

    def noisy(*, way):
        return time.sleep(0.01) or draw()

    refusal = pytest.warns(hone.HoneWarning, match="global random generator while other threads")
    loader = thread_beside(lambda: drawn.append(draw()))
    with loader, refusal if draws else contextlib.nullcontext():
        tuned(noisy if draws else quiet)()
    assert (len(set(drawn)), client.stats().verdicts) == (len(drawn), 0 if draws else 1)
