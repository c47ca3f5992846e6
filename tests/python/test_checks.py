"""A caller's functions: no wrong one wins or is served, and trials leave no trace."""

import contextlib
import contextvars
import functools
import importlib
import io
import itertools
import logging
import os
import random
import signal
import socket
import sys
import threading
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import eventually, lines_of

import hone


@pytest.fixture
def autotune(client):
    return functools.partial(hone.autotune, key=[], client=client)


@pytest.fixture
def winner(autotune):
    """Gives which of two functions wins, where the first is the slower."""

    def choose(right, rival, *args, **options):
        def default(*args):
            time.sleep(0.003)
            return right(*args)

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", hone.HoneWarning)
            return autotune(candidates={"rival": rival}, **options)(default).choose(*args).name

    return choose


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("f4")


def test_a_rival_does_not_stand_in_for_a_default_that_raises(autotune, client):
    total = autotune(candidates={"short": lambda x: sum(x[:-1])})(lambda x: sum(x) // x[0])
    with pytest.warns(hone.HoneWarning, match="is not tuned"), pytest.raises(ZeroDivisionError):
        total([0, 1])
    assert client.stats().verdicts == 0


@pytest.mark.parametrize("victim", ["slow", "quick"])
@pytest.mark.parametrize("fate", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_from_outside_blames_no_candidate(daemon, fate, victim):
    script = """
        import os, sys, time, hone

        def pause(name):
            if name in sys.argv:
                os.write(1, b"running\\n")
                time.sleep(60)

        rivals = {"wrong": lambda: 2, "quick": lambda: pause("quick") or 1}

        @hone.autotune(key=[], candidates=rivals)
        def slow():
            return pause("slow") or time.sleep(0.005) or 1

        print(slow.choose().name)
    """
    for _ in range(2):
        process = daemon.start_python(script, victim)
        assert process.stdout.readline() == "running\n"
        process.send_signal(fate)
        assert process.wait() == -fate
        eventually(lambda: daemon.json("stats")["queued"] == 0)
    assert lines_of(daemon.start_python(script)) == ["quick"]


@pytest.mark.parametrize("share", [0.001, 0.5, 0.97])
@pytest.mark.parametrize("mask", [-1e4, -1e9, -np.inf])
def test_a_mask_hides_no_error(winner, mask, share):
    x, masked = noise(300, 300), np.random.default_rng(1).random((300, 300)) < share
    right = lambda x: np.where(masked, np.float32(mask), x)  # noqa: E731
    assert winner(right, lambda x: right(x * 0), x) == "default"


def test_large_rows_hide_no_error_in_small_ones(winner):
    x = noise(64, 64) * np.repeat(np.float32([1e7, 1]), 32)[:, None]
    assert winner(lambda x: x / 3, lambda x: x * (abs(x) > 100) * np.float32(1 / 3), x) == "default"


@pytest.mark.parametrize(
    ("right", "rival"),
    [
        (lambda x: x @ x, lambda x: x[:, ::-1] @ x[::-1]),
        (lambda x: x - x.mean(0), lambda x: x - x.astype("f8").mean(0).astype("f4")),
        (lambda x: (q := np.linalg.qr(x)[0]) @ q.T, lambda x: np.eye(len(x), dtype="f4")),
        (lambda x: x.sum(), lambda x: x[::-1].sum(0).sum()),
    ],
)
def test_honest_rounding_near_zero_passes(winner, right, rival):
    assert winner(right, rival, noise(64, 64)) == "rival"


class Box:
    def __init__(self, content):
        self.content = content


class Slotted:
    __slots__ = ("content",)
    __init__ = Box.__init__


WRAPPERS = {
    "object": Box,
    "slots": Slotted,
    "masked": lambda x: np.ma.masked_less(x, 0),
    "sparse": lambda x: pytest.importorskip("scipy.sparse").csr_matrix(x),
    "frame": lambda x: pytest.importorskip("pandas").DataFrame(x),
    "e4m3": lambda x: (torch := pytest.importorskip("torch")).tensor(x).to(torch.float8_e4m3fn),
    "e5m2": lambda x: (torch := pytest.importorskip("torch")).tensor(x).to(torch.float8_e5m2),
}


@pytest.mark.parametrize("kind", WRAPPERS)
@pytest.mark.parametrize(("factor", "expected"), [(1 + 1e-4, "rival"), (2, "default")])
def test_any_result_is_compared(winner, kind, factor, expected):
    wrap, x = WRAPPERS[kind], noise(50, 50)
    wrap(x)
    assert winner(wrap, lambda x: wrap(x * np.float32(factor)), x) == expected


def test_a_result_that_cannot_be_compared_is_not_tuned(autotune, client):
    count = autotune(candidates={"none": lambda n: (i for i in ())})(lambda n: (i for i in [n]))
    with pytest.warns(hone.HoneWarning, match="generator cannot be compared.*check=False") as heard:
        assert [list(count(n)) for n in range(3)] == [[0], [1], [2]]
    assert (len(heard), client.stats().verdicts) == (1, 0)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("size", [40, 1000, 100_008])
def test_a_freed_result_does_not_fill_a_gap(winner, library, size):
    module = pytest.importorskip(library)

    def double(x, end=None):
        out = module.empty_like(x)
        out[:end] = 2 * x[:end]
        return out

    x = module.asarray(noise(size))
    assert winner(double, functools.partial(double, end=size // 16 * 16), x) == "default"


def twice(out, x):
    out[:] = 2 * x


@pytest.mark.parametrize("writes", [None, ["args"]])
@pytest.mark.parametrize("dtype", ["f4", "i8"])
@pytest.mark.parametrize("x", [np.zeros(50), np.arange(50)], ids=["zeros", "done"])
def test_a_check_that_could_not_fail_is_made_on_other_values(winner, x, dtype, writes):
    out, x = (2 * x).astype(dtype), x.astype(dtype)
    before = x.copy()
    assert winner(twice, lambda out, x: None, out, x, writes=writes) == "default"
    assert winner(twice, twice, out, x, writes=writes) == "rival"
    assert np.array_equal([out, x], [2 * before, before])


def test_sorted_data_and_constant_inputs_hide_nothing(winner):
    assert winner(np.ndarray.sort, lambda x: None, np.arange(9.0)) == "default"
    assert winner(lambda x: x + 1, lambda x: x[::-1] + 1, np.ones(9)) == "default"
    assert winner(np.multiply, lambda x, mask: +x, noise(9), np.ones(9, bool)) == "default"
    assert winner(list.sort, lambda x: None, [1, 2, 3]) == "default"


def test_other_values_keep_an_input_sorted(winner):
    def scan(out, table):
        out[:] = (table < table[-1] / 3).sum()

    def bisect(out, table):
        out[:] = table.searchsorted(table[-1] / 3)

    assert winner(scan, bisect, np.zeros(2, int), np.linspace(1, 9, 99)) == "rival"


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


@pytest.fixture(params=["alone", "beside an idle thread"])
def _company(request):
    done = threading.Event()
    if request.param != "alone":
        threading.Thread(target=done.wait).start()
    yield
    done.set()


@pytest.mark.usefixtures("_company")
@pytest.mark.parametrize("kind", COUNTERS)
def test_what_trials_cannot_have_a_copy_of_is_stepped_once(tuned, client, kind):
    step, count = COUNTERS[kind]()
    tunable = tuned(lambda *, way: step())
    assert (tunable(), count()) == (1, 1)
    tunable()
    assert (count(), client.stats().verdicts) == (2, 1)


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

    sent, done = itertools.count(), threading.Event()

    def send():
        while not done.wait(0.0005):
            Inbox.rows.append(next(sent))

    sender = threading.Thread(target=send)
    sender.start()
    try:
        with pytest.warns(hone.HoneWarning, match="while other threads run"):
            tuned(lambda *, way: time.sleep(0.05) or Inbox.rows[:0])()
    finally:
        done.set()
        sender.join()
    assert Inbox.rows == [*range(next(sent))]


def test_another_threads_write_stays_in_a_variable_that_trials_write_too(tuned):
    class Inbox:
        rows = []  # noqa: RUF012

    runs = logging.Filter()  # Trials share it, and nothing undoes what they do to it.
    runs.count, asked, answered = 0, threading.Lock(), threading.Lock()
    asked.acquire()
    answered.acquire()

    def send():
        asked.acquire()
        Inbox.rows.append("sent")
        answered.release()

    @tuned
    def step(*, way):
        Inbox.rows.append("step")
        runs.count += 1
        if runs.count == 3:
            asked.release()
            answered.acquire()
        return 1

    threading.Thread(target=send, daemon=True).start()
    with pytest.warns(hone.HoneWarning, match="while other threads run"):
        step()
    assert Inbox.rows.count("sent") == 1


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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: setattr(model, "seconds", 2.0), "model.seconds: 1 of 2 elements differ"),
        (lambda model: model.content.update(calls=2), "model.content.calls = 2, and .* = 1"),
    ],
)
def test_a_rejection_names_what_differs(autotune, change, message):
    model = Box({"calls": 1, "name": "x" * 300})
    model.seconds = 1.0
    with pytest.warns(hone.HoneWarning, match=message):
        autotune(candidates={"rival": lambda model: change(model) or 1})(lambda model: 1)(model)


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


@pytest.mark.parametrize("kind", [np.array, list, len])
def test_a_winner_runs_only_at_sizes_where_it_has_passed(autotune, client, kind):
    def size(x):
        return x if isinstance(x, int) else len(x)

    def make():
        return autotune(
            key=lambda x: hone.anchor(size(x)), candidates={"tiled": lambda x: size(x) // 8 * 8}
        )(lambda x: time.sleep(0.003) or size(x))

    measure = make()
    assert [measure.choose(kind(range(1, n + 1))).name for n in (64, 56)] == ["tiled"] * 2
    with pytest.warns(hone.HoneWarning, match="tiled has won, but fails in this call"):
        assert measure(kind(range(1, 61))) == 60
    assert make().choose(kind(range(1, 57))).name == "tiled"
    assert client.stats().tunes == 1


@pytest.mark.parametrize(
    ("wrap", "size"),
    [
        (lambda n: {"x": noise(n)}, lambda x: len(x["x"])),
        (lambda n: Box(noise(n)), lambda x: len(x.content)),
        (lambda n: [[0] * n], lambda x: len(x[0])),
        (lambda n: [{"x": [noise(n)]}], lambda x: len(x[0]["x"][0])),
        (lambda n: Box({"x": Box((1, noise(n)))}), lambda x: len(x.content["x"].content[1])),
        (lambda n: (2, n), max),
        (int, int),
        (np.int64, int),
        (float, int),
        (str, int),
    ],
)
def test_sizes_count_inside_containers_and_as_plain_values(autotune, wrap, size):
    measure = autotune(candidates={"tiled": lambda x: size(x) // 100 * 100})(
        lambda x: time.sleep(0.003) or size(x)
    )
    assert measure.choose(wrap(1000)).name == "tiled"
    with pytest.warns(hone.HoneWarning, match="fails in this call"):
        assert measure(wrap(1016)) == 1016


@pytest.mark.parametrize(
    "change", ["POWER = 3", "Settings.power = 3", "helper = lambda: 3", "enclose(3)"]
)
def test_a_winner_is_checked_again_when_a_variable_is_rebound(autotune, change):
    program = {"__name__": "program", "time": time}
    source = """if True:
        POWER = 2
        class Settings: power = 2
        def helper(): return 2
        def make(power=2):
            def enclose(new):
                nonlocal power
                power = new
            def default(x):
                return time.sleep(0.003) or x ** max(POWER, Settings.power, helper(), power)
            return default, enclose
        default, enclose = make()
    """
    exec(source, program)
    power = autotune(candidates={"square": lambda x: x * x})(program["default"])
    assert (power(5), power.choose(5).name) == (25, "square")
    exec(change, program)
    with pytest.warns(hone.HoneWarning, match="fails in this call"):
        assert power(5) == 125


@pytest.mark.parametrize("way", ["closure", "method", "partial", "default"])
@pytest.mark.parametrize("change", [{"doubles": True}, {"rows": np.ones(12)}], ids=["flag", "size"])
def test_a_winner_is_checked_again_when_an_object_that_it_uses_changes(autotune, way, change):
    def total(box):
        return time.sleep(0.003) or box.content["rows"].sum() * (1 + box.content["doubles"])

    box = type("Summed", (Box,), {"total": total})({"doubles": False, "rows": np.ones(8)})
    default = {
        "closure": lambda: total(box),
        "method": box.total,
        "partial": functools.partial(total, box),
        "default": lambda box=box: total(box),
    }[way]
    tunable = autotune(candidates={"eight": lambda: 8.0})(default)
    assert tunable.choose().name == "eight"
    box.content.update(change)
    with pytest.warns(hone.HoneWarning, match="fails in this call"):
        assert tunable() == (16 if "doubles" in change else 12)


def test_a_counter_soon_runs_the_default_unless_it_is_declared(autotune):
    def make(**options):
        rivals = {"quick": lambda step: step * (step != 200)}
        return autotune(candidates=rivals, **options)(lambda step: time.sleep(0.001) or step)

    plain, declared = make(), make(varying=["step"])
    with pytest.warns(hone.HoneWarning, match="128 sizes and values.*varying"):
        assert [plain(step) for step in range(300)] == [*range(300)]
    assert [plain.choose(299).name for _ in range(2)][-1] == "quick"
    assert {declared.choose(step).name for step in range(300)} == {"quick"}


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_rival_may_not_return_memory_that_stays_in_use(winner, library):
    module = pytest.importorskip(library)
    x = module.asarray(noise(9))
    buffer, buffers = module.empty_like(x), {}

    def reusing(x):
        return module.multiply(x, 2, out=buffer)[:]

    def caching(x):
        return [module.multiply(x, 2, out=buffers.setdefault(len(x), module.empty_like(x)))]

    assert winner(lambda x: 2 * x, reusing, x) == "default"
    assert winner(lambda x: [2 * x], caching, x) == "default"
    assert winner(lambda x: 1 * x, lambda x: x[:], x) == "default"
    assert winner(lambda x: 2 * x, lambda x: 1 * reusing(x), x) == "rival"
    assert winner(reusing, reusing, x) == "rival"


def test_a_rival_may_not_return_a_list_that_it_reuses(winner):
    rows = []

    def reusing(n):
        rows[:] = range(n)
        return rows

    assert winner(lambda n: [*range(n)], reusing, 3) == "default"


def test_after_many_sizes_a_new_one_is_checked_when_it_comes_again(autotune):
    count = autotune(candidates=[len])(lambda x: time.sleep(0.001) or len(x))
    assert {count.choose("x" * n).name for n in range(1, 129)} == {"len"}
    with pytest.warns(hone.HoneWarning, match="until they recur"):
        assert [count.choose("x" * 200).source for _ in range(2)] == ["default", "tuned"]


def test_other_threads_keep_their_writes_and_their_random_numbers(tuned):
    rows, drawn, done = np.zeros((2, 4096)), [], threading.Event()

    def load():
        while not done.wait(0.0005):
            rows[1, len(drawn) % 4096] += 1
            drawn.append(np.random.rand())

    @tuned
    def fill(table, *, way):
        time.sleep(0.002)
        table[0] += 1

    loader = threading.Thread(target=load)
    loader.start()
    try:
        fill(rows)
    finally:
        done.set()
        loader.join()
    assert rows.sum(1).tolist() == [4096, len(set(drawn))]


@pytest.mark.parametrize("library", ["random", "numpy", "torch"])
@pytest.mark.parametrize("draws", [False, True], ids=["alone", "with the candidates"])
def test_no_generator_is_rewound_under_another_thread(tuned, client, library, draws):
    module = pytest.importorskip(library)
    draw = {
        "random": lambda: module.random(),
        "numpy": lambda: module.random.rand(),
        "torch": lambda: module.rand((), dtype=module.float64).item(),
    }[library]
    drawn, done = [], threading.Event()

    def load():
        while not done.wait(0.0005):
            drawn.append(draw())

    def quiet(*, way):
        return time.sleep(0.01) or 1

    def noisy(*, way):
        return time.sleep(0.01) or draw()

    loader = threading.Thread(target=load)
    loader.start()
    refusal = pytest.warns(hone.HoneWarning, match="global random generator while other threads")
    try:
        with refusal if draws else contextlib.nullcontext():
            tuned(noisy if draws else quiet)()
    finally:
        done.set()
        loader.join()
    assert (len(set(drawn)), client.stats().verdicts) == (len(drawn), 0 if draws else 1)


@pytest.mark.parametrize("is_leaf", [True, False])
def test_gradients_are_compared(winner, is_leaf):
    torch = pytest.importorskip("torch")
    leaf = torch.tensor(noise(9), requires_grad=True)
    x = leaf if is_leaf else leaf + 1
    assert winner(torch.square, lambda x: x * x.detach(), x) == "default"
    assert winner(torch.square, lambda x: x.detach() ** 2, x) == "default"
    assert winner(torch.square, lambda x: x * x, x) == "rival"
    assert leaf.grad is None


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


def test_a_check_is_stored_until_the_program_changes(daemon):
    script = """
        import sys, time, hone

        @hone.autotune(key=[], candidates={"quick": lambda: sys.modules["helper"].one()})
        def slow():
            print("default")
            return time.sleep(0.003) or 1

        sys.path.insert(0, ".")
        import helper
        print(slow(), hone.stats().tunes)
    """
    (daemon.folder / "helper.py").write_text("def one(): return 1")
    assert daemon.python(script)[-1] == "1 1"
    assert daemon.python(script) == ["1 1"]
    (daemon.folder / "helper.py").write_text("def one(): return 22")
    assert daemon.python(script)[-2:] == ["default", "1 1"]


def test_a_layout_is_in_the_key(autotune):
    flatten = autotune(key=["x"], candidates={"stored": lambda x: x.ravel("K").copy()})(
        lambda x: time.sleep(0.003) or x.flatten()
    )
    x = noise(4, 4)
    assert flatten.choose(x).name == "stored"
    with pytest.warns(hone.HoneWarning, match="layouts=10.*rejected as wrong"):
        assert np.array_equal(flatten(x.T), x.T.flatten())


def test_a_masked_array_is_refused_by_name(client):
    with pytest.raises(hone.InvalidArgumentError, match="masked array"):
        hone.execute("softmax", np.ma.masked_equal(np.float32([[1, 2, 9]]), 9), client=client)
