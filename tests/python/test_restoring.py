"""A caller's functions: their trials leave no trace."""

import contextlib
import contextvars
import functools
import importlib
import io
import itertools
import logging
import os
import random
import socket
import sys
import threading
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from things import Box, Slotted, noise, thread_beside

import hone


@pytest.fixture
def autotune(client):
    return functools.partial(hone.autotune, key=[], client=client)


@pytest.fixture
def tuned(autotune):
    return autotune(space={"way": [0, 1]})


def test_objects_generators_and_buffers_are_stepped_once(tuned, client):
    class Model:
        def __init__(self):
            self.weights, self.steps, self.lock = np.zeros(4), 0, threading.Lock()

        @tuned
        def step(self, generator, log, numbers, *, way):
            with self.lock:
                self.weights -= 1
                self.steps += next(numbers)
            log.write("row\n")
            return generator.random(), random.random(), np.random.rand()

    def seeded():
        random.seed(0)
        np.random.seed(0)
        return np.random.default_rng(0)

    model, log = Model(), io.StringIO()
    drawn = model.step(seeded(), log, iter([1, 2]))
    assert drawn == (seeded().random(), random.random(), np.random.rand())
    assert (model.weights[0], model.steps, log.getvalue()) == (-1, 1, "row\n")
    assert client.stats().verdicts == 1


def test_a_closure_is_stepped_once(tuned, client):
    weights, rows, count, generator = np.ones(3), [], 0, random.Random(0)

    def note():
        rows.append(generator.random())

    @tuned
    def step(*, way):
        nonlocal count
        count += 1
        weights[:] *= 2
        note()

    step()
    assert (weights[0], rows, count) == (2, [random.Random(0).random()], 1)
    assert client.stats().verdicts == 1


def test_a_helper_modules_variables_and_a_default_argument_are_stepped_once(tuned):
    helper = types.ModuleType("helper")
    exec("count, rows = 0, []\ndef note(): rows.append(count)", vars(helper))
    seen = []

    @tuned
    def step(log=seen, *, way):
        helper.count += 1
        helper.note()
        log.append(1)

    assert step.choose().source == "tuned"
    step()
    assert (helper.count, helper.rows, seen) == (1, [1], [1])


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


@pytest.mark.parametrize("kind", COUNTERS)
def test_what_trials_cannot_have_a_copy_of_is_stepped_once(tuned, client, kind):
    step, count = COUNTERS[kind]()
    tunable = tuned(lambda *, way: step())
    assert (tunable(), count()) == (1, 1)
    tunable()
    assert (count(), client.stats().verdicts) == (2, 1)


@pytest.mark.filterwarnings("ignore:.*while other threads run")
@pytest.mark.parametrize("every_s", [None, 0.0005], ids=["idle", "busy"])
@pytest.mark.parametrize("kind", COUNTERS)
def test_it_is_stepped_once_beside_another_thread(tuned, client, kind, every_s):
    step, count = COUNTERS[kind]()
    with thread_beside(every_s=every_s):
        assert (tuned(lambda *, way: time.sleep(0.003) or step())(), count()) == (1, 1)
    is_private = kind in ("context", "thread", "new cache", "new lru_cache")
    assert client.stats().verdicts == is_private


def test_a_module_that_a_candidate_imports_is_loaded_and_stepped_once(tuned, tmp_path, monkeypatch):
    (tmp_path / "tally.py").write_text("calls, rows = 0, []\nprint('loaded')")
    monkeypatch.syspath_prepend(tmp_path)

    @tuned
    def step(*, way):
        import tally
        from tally import rows

        tally.calls += 1
        rows.append(1)
        return tally.calls

    assert (step(), step.choose().source) == (1, "tuned")
    tally = sys.modules.pop("tally")
    assert (tally.calls, tally.rows) == (1, [1])


@pytest.mark.parametrize("statement", ["import plugin", "importlib.import_module('plugin')"])
def test_trials_see_what_a_lazy_import_registers(autotune, tmp_path, monkeypatch, statement):
    (tmp_path / "plugin.py").write_text("import program\nprogram.factors.append(2)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "program", program := types.ModuleType("program"))
    vars(program).update(factors=[1], importlib=importlib)
    exec(f"def scale(x):\n {statement}\n return x * factors[-1]", vars(program))
    scale = autotune(candidates={"stale": lambda x: x})(program.scale)
    with pytest.warns(hone.HoneWarning, match="rejected as wrong, such as stale"):
        assert (scale(3), program.factors) == (6, [1, 2])
    del sys.modules["plugin"]


@pytest.mark.parametrize("maxsize", [None, 2, 128])
def test_what_filling_a_cache_does_happens_once(autotune, client, capsys, maxsize):
    loaded = []
    table = functools.lru_cache(maxsize)(lambda n: print(n) or loaded.append(n) or n)
    look_up = autotune(key=["n"], space={"way": [0, 1]})(lambda n, *, way: table(n))
    assert [look_up(n) for n in (1, 2, 2, 3, 4)] == [1, 2, 2, 3, 4]
    assert (loaded, capsys.readouterr().out.split()) == ([1, 2, 3, 4], [*"1234"])
    assert client.stats().verdicts == 4


def test_a_tuned_functions_own_attribute_is_stepped_once(tuned):
    @tuned
    def step(*, way):
        step.calls += 1
        return step.calls

    step.calls = 0
    assert (step(), step.calls, step.choose().source) == (1, 1, "tuned")


def test_a_librarys_model_in_a_closure_is_stepped_once(tuned, client):
    torch = pytest.importorskip("torch")
    norm = torch.ao.nn.intrinsic.BNReLU2d(torch.nn.BatchNorm2d(3), torch.nn.ReLU())
    tuned(lambda x, *, way: norm(x))(torch.tensor(noise(2, 3, 2, 2)))
    assert (norm[0].num_batches_tracked, client.stats().verdicts) == (1, 1)


class Bar:
    calls = 0

    def __del__(self):
        """A progress bar would draw itself once more."""


def test_what_has_no_copy_and_no_undo_runs_once(autotune):
    bar, done, program = Bar(), threading.Semaphore(0), {"__name__": "program", "rows": []}
    for cause, step in {
        "Bar": lambda: setattr(bar, "calls", bar.calls + 1),
        "Semaphore": lambda: done.release(),
        "globals": eval("lambda: globals()['rows'].append(1)", program),
    }.items():
        with pytest.warns(hone.HoneWarning, match=f"{cause}.* cannot be undone") as heard:
            autotune(name=cause, candidates={"rival": step})(step)()
        assert [warning.filename for warning in heard] == [__file__]
    assert (bar.calls, program["rows"]) == (1, [1])
    assert [done.acquire(blocking=False) for _ in range(2)] == [True, False]


def test_a_strategy_keeps_what_it_caches_in_a_class(autotune):
    class Plans:
        made = {}  # noqa: RUF012

    def planned():
        if "plan" not in Plans.made:
            Plans.made["plan"] = time.sleep(0.02)
        return 1

    one = autotune(candidates=[planned])(lambda: time.sleep(0.003) or 1)
    assert (one.choose().name, Plans.made) == ("planned", {})


def test_a_shared_iterator_is_advanced_once(tuned):
    class Node:
        numbers = itertools.count()

    with pytest.warns(hone.HoneWarning, match="a shared count cannot be undone"):
        assert tuned(lambda *, way: next(Node.numbers))() == 0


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


def test_a_warning_and_a_pools_output_appear_once(tuned, capsys):
    @tuned
    def step(*, way):
        warnings.warn("mine", stacklevel=1)
        warnings.warn(f"way {way}", stacklevel=1)
        return pool.submit(print, "worker").result() or 1

    with ThreadPoolExecutor(1) as pool, warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("default")
        step()
    way = step.choose().parameters["way"]
    assert [str(warning.message) for warning in heard] == ["mine", f"way {way}"]
    assert capsys.readouterr().out == "worker\n"


@pytest.mark.parametrize("writes", [None, []])
def test_log_lines_appear_once(autotune, capsys, caplog, writes):
    @autotune(space={"way": [0, 1]}, writes=writes)
    def step(*, way):
        print("out")
        print("error", file=sys.stderr)
        logging.getLogger("mine").warning("logged")
        return 1

    assert (step(), step.choose().source) == (1, "tuned")
    assert (*capsys.readouterr(), caplog.messages) == ("out\n", "error\n", ["logged"])


def test_a_modules_statistics_and_a_tables_columns_are_stepped_once(tuned, client):
    torch, pandas = pytest.importorskip("torch"), pytest.importorskip("pandas")

    @tuned
    def step(norm, frame, *, way):
        frame["a"] += 1
        return norm(torch.tensor(noise(4, 3)))

    norm, frame = torch.nn.BatchNorm1d(3), pandas.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"]})
    step(norm, frame)
    assert (norm.num_batches_tracked, frame["a"].tolist()) == (1, [2, 3])
    assert client.stats().verdicts == 1


@pytest.mark.parametrize("way", ["argument", "closure", "path", "library", "pool"])
def test_what_writes_to_a_file_runs_once(tuned, client, tmp_path, way):
    path = tmp_path / "rows"

    def append(_, *, way, mode="a"):
        with contextlib.suppress(Exception), path.open(mode) as opened:
            opened.write("row\n")

    def append_in_a_library(_, *, way):
        with contextlib.closing(logging.FileHandler(path)) as handler:
            handler.stream.write("row\n")

    def append_in_a_pool(_, *, way):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(append, None, way=way)

    with path.open("w") as file:
        save, argument = {
            "argument": (lambda to, *, way: to.file.write("row\n"), Box(None)),
            "closure": (lambda _, *, way: file.write("row\n"), None),
            "path": (append, None),
            "library": (append_in_a_library, None),
            "pool": (append_in_a_pool, None),
        }[way]
        if argument:
            argument.file = file
        with pytest.warns(hone.HoneWarning, match="is not tuned"):
            tuned(save)(argument)
    assert (path.read_text(), client.stats().verdicts) == ("row\n", 0)


def test_the_callers_word_lets_such_a_call_be_tuned(autotune, client):
    with socket.socket() as unused:
        for options in ({"scratch": ["handle"]}, {"writes": []}):
            handle = unused if "scratch" in options else memoryview(b"")
            autotune(space={"way": [0, 1]}, **options)(lambda handle, way: 1)(handle)
    assert client.stats().verdicts == 2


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
def test_a_seeded_program_gets_its_numbers_beside_a_busy_thread(autotune, library, options):
    module = pytest.importorskip(library)
    seed, draw = {
        "random": lambda: (module.seed, lambda: module.gauss(0, 1)),
        "numpy": lambda: (module.random.seed, lambda: module.random.normal()),
        "torch": lambda: (module.manual_seed, lambda: module.empty(()).normal_().item()),
    }[library]()

    @autotune(space={"way": [0, 1]}, **options)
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


def test_a_training_step_is_tuned_and_taken_once(tuned, client):
    torch = pytest.importorskip("torch")

    def weight_after(decorate):
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 1)
        optimiser = torch.optim.SGD(model.parameters(), 0.1, 0.9)

        @decorate
        def step(x, *, way=0):
            model(x).square().sum().backward()
            optimiser.step()

        for _ in range(2):
            step(torch.tensor(noise(4, 3)))
        return model.weight.tolist()

    assert weight_after(tuned) == weight_after(lambda step: step)
    assert client.stats().verdicts == 1


def test_it_is_tuned_inside_a_checkpoint(tuned):
    torch = pytest.importorskip("torch")
    x = torch.ones(3, requires_grad=True)
    square = tuned(lambda x, *, way: x * x)
    torch.utils.checkpoint.checkpoint(square, x, use_reentrant=False).sum().backward()
    assert x.grad.tolist() == [2, 2, 2]
