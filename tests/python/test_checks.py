"""A caller's functions: no wrong one wins."""

import collections
import functools
import importlib
import signal
import time
import warnings

import numpy as np
import pytest
from conftest import eventually, lines_of
from things import Box, Slotted, noise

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


def narrowed(x, dtype):
    import torch

    return torch.tensor(x).to(getattr(torch, dtype))


WRAPPERS = {
    "object": Box,
    "slots": Slotted,
    "masked": lambda x: np.ma.masked_less(x, 0),
    "sparse": lambda x: importlib.import_module("scipy.sparse").csr_matrix(x),
    "frame": lambda x: importlib.import_module("pandas").DataFrame(x),
    "e4m3": lambda x: narrowed(x, "float8_e4m3fn"),
    "e5m2": lambda x: narrowed(x, "float8_e5m2"),
}
LIBRARIES = {"sparse": "scipy.sparse", "frame": "pandas", "e4m3": "torch", "e5m2": "torch"}


@pytest.mark.parametrize("kind", WRAPPERS)
@pytest.mark.parametrize(("factor", "expected"), [(1 + 1e-4, "rival"), (2, "default")])
def test_any_result_is_compared(winner, kind, factor, expected):
    wrap, x = WRAPPERS[kind], noise(50, 50)
    pytest.importorskip(LIBRARIES.get(kind, "numpy"))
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


@pytest.mark.parametrize("shape", [(1000,), (3, 1000), (300_001,)])
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_padding_hides_no_skipped_tail(winner, shape, zero):
    def without_tail(x):
        whole = x.shape[-1] // 64 * 64
        return np.concatenate([2 * x[..., :whole], np.zeros_like(x[..., whole:])], -1)

    x = np.random.default_rng(0).uniform(1, 2, shape)
    x[..., -100:] = zero
    assert winner(lambda x: 2 * x, without_tail, x) == "default"
    assert winner(lambda x: 2 * x, lambda x: x + x, x) == "rival"


steps = 0


class Tally:
    calls = 0


def counters():
    """Functions that count by an amount, each in its own kind of variable."""
    table, log, counter, box, total = {"n": 0}, [], collections.Counter(), Box(0), 0.0

    def in_global(amount):
        global steps
        steps += amount

    def in_closure(amount):
        nonlocal total
        total += amount

    def in_class(amount):
        Tally.calls += amount

    def in_object(amount):
        box.content += amount

    return [
        *(in_global, in_closure, in_class, in_object),
        lambda amount: table.update(n=table["n"] + amount),
        lambda amount: log.extend(amount * ["call"]),
        lambda amount: counter.update(calls=amount),
    ]


@pytest.mark.parametrize("kind", range(7))
def test_a_rival_must_update_variables_as_the_default_does(winner, kind):
    count = counters()[kind]
    assert winner(lambda: count(1) or 1, lambda: 1) == "default"
    assert winner(lambda: 1, lambda: count(1) or 1) == "default"
    assert winner(lambda: count(1) or 1, lambda: count(2) or 1) == "default"
    assert winner(lambda: count(1) or 1, lambda: count(1) or 1) == "rival"


def test_a_rival_must_add_the_numbers_that_the_default_adds(winner):
    seen = {}

    def note(amount):
        seen["rows"] = seen.get("rows", 0) + amount
        return 7

    assert winner(lambda: note(2), lambda: 7) == "default"
    assert winner(lambda: note(2), lambda: note(3)) == "default"
    assert winner(lambda: note(2), lambda: note(2)) == "rival"


STORED = {
    "number": lambda n: n,
    "text": lambda n: f"there were {n} rows",
    "array": lambda n: np.array([0.5, n, np.nan]),
    "long array": lambda n: np.append(np.ones(100_001), n),
    "record": lambda n: {"name": "rows", "counts": (1, [n])},
    "object": Box,
}


@pytest.mark.parametrize("kind", STORED)
@pytest.mark.parametrize("place", ["list", "dict", "attribute"])
def test_a_rival_must_store_what_the_default_stores(winner, place, kind):
    log, table, box, make = [], {}, Box(None), STORED[kind]
    keep = {
        "list": lambda n: log.append(make(n)),
        "dict": lambda n: table.update(last=make(n)),
        "attribute": lambda n: setattr(box, "content", make(n)),
    }[place]
    assert winner(lambda: keep(40) or 7, lambda: 7) == "default"
    assert winner(lambda: keep(40) or 7, lambda: keep(39) or 7) == "default"
    assert winner(lambda: keep(40) or 7, lambda: keep(40) or 7) == "rival"


def test_a_rival_must_set_and_remove_what_the_default_does(winner):
    state = {"done": False, "pending": "work"}
    for change in lambda: state.update(done=True, status="done"), lambda: state.pop("pending", 0):
        assert winner(lambda f=change: (f(), 7)[1], lambda: 7) == "default"
        assert winner(lambda f=change: (f(), 7)[1], lambda f=change: (f(), 7)[1]) == "rival"


ORDERED = np.sort(noise(1001))
ENDS = {  # A function, what a wrong rival reads of its argument, and that argument.
    "floats": (max, slice(-1), noise(1001).tolist()),
    "integers": (lambda x: sum(v > 90 for v in x), slice(1, None), (*range(50, 99), 3) * 20),
    "text": (lambda x: x.count("\n"), slice(-1), "ab\nc" * 100),
    "bytes": (lambda x: x.count(10), slice(1, None), b"ab\nc" * 100),
    "sorted": (lambda x: np.searchsorted(x, ORDERED[900]), slice(-1), ORDERED),
    "sorted list": (lambda x: sum(v > ORDERED[90] for v in x), slice(1, None), ORDERED.tolist()),
}


@pytest.mark.parametrize("kind", ENDS)
def test_a_rival_that_skips_an_end_of_a_list_or_of_sorted_data_does_not_run(winner, kind):
    function, part, data = ENDS[kind]
    assert function(data[part]) == function(data)
    assert winner(function, lambda x: function(x[part]), data) == "default"
    assert winner(function, lambda x: function(x[:]), data) == "rival"


@pytest.mark.parametrize("step", [1, -1])
def test_one_of_two_extremes_may_not_skip_an_end(winner, step):
    x = noise(1001)[::step].copy()
    assert winner(lambda x: (x.min(), x.max()), lambda x: (x.min(), x[:-1].max()), x) == "default"


@pytest.mark.parametrize("column", "ab")
def test_a_rival_that_skips_a_tables_last_row_does_not_run(winner, column):
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"a": noise(1001), "b": noise(1001)[::-1], "count": range(1001)})
    for data, read in (table, lambda x: x[column]), (table[column], lambda x: x):
        assert (
            winner(lambda x, f=read: max(f(x)), lambda x, f=read: max(f(x)[:-1]), data) == "default"
        )
        assert winner(lambda x, f=read: max(f(x)), lambda x, f=read: max(f(x)), data) == "rival"


def test_a_rival_may_cache_and_may_note_its_name(winner):
    cache, ran = {}, []

    def rival():
        ran.append("rival")
        return cache.setdefault("one", 1)

    assert winner(lambda: ran.append("default") or 1, rival) == "rival"


ZEROS = np.zeros(100, "f4")
WARM_UPS = {
    "masked": (lambda x: 2 * x, lambda x: 3 * x, np.ma.array(ZEROS, mask=noise(100) > 0)),
    "unmasked": (lambda x: 2 * x, lambda x: 3 * x, np.ma.array(ZEROS)),
    "positive": (lambda x: np.sqrt(x).sum(), lambda x: 2 * np.sqrt(x).sum(), ZEROS),
    "least": (lambda x: 2 * x.min().clip(0), lambda x: 3 * x.min().clip(0), ZEROS),
    "one row": (lambda x, i: x[i], lambda x, i: -x[i], noise(1), ZEROS.astype(int)),
}


@pytest.mark.parametrize("kind", WARM_UPS)
def test_a_warm_up_on_one_value_tells_right_from_wrong(winner, kind):
    right, wrong, *args = WARM_UPS[kind]
    assert winner(right, wrong, *args) == "default"
    assert winner(right, right, *args) == "rival"


def test_a_list_of_zeros_is_not_tuned_on(autotune):
    twice = autotune(candidates={"rival": lambda x: [3 * v for v in x]})(
        lambda x: [2 * v for v in x]
    )
    with pytest.warns(hone.HoneWarning, match="all zeros"):
        twice([0.0])
    assert twice([1.0]) == [2.0]


@pytest.mark.filterwarnings("ignore::hone.HoneWarning")
@pytest.mark.parametrize(
    ("flat", "real"), [("x" * 100, "Ab" * 50), ([""] * 100, ["A", "b"] * 50)], ids=["text", "words"]
)
def test_a_winner_on_flat_text_is_checked_again(autotune, flat, real):
    def lower(text):
        time.sleep(0.003)
        return [part.lower() for part in text]

    tunable = autotune(candidates={"rival": lambda text: [*text]})(lower)
    assert tunable.choose(flat).name == "rival"
    assert tunable(real) == ["a", "b"] * 50


def test_trials_leave_a_masked_array_as_it_was(autotune):
    def step(x):
        x += 1
        x[int(x.data[0])] = np.ma.masked

    x = np.ma.array(np.zeros(9), mask=False)
    autotune(candidates={"rival": lambda x: step(x)})(step)(x)
    assert x.tolist() == [1, None, *[1] * 7]


def test_other_values_keep_an_input_sorted(winner):
    def scan(out, table):
        out[:] = (table < table[-1] / 3).sum()

    def bisect(out, table):
        out[:] = table.searchsorted(table[-1] / 3)

    assert winner(scan, bisect, np.zeros(2, int), np.linspace(1, 9, 99)) == "rival"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: setattr(model, "seconds", 2.0), "model.seconds: 1 of 1 elements differ"),
        (lambda model: model.content.update(calls=2), "model.content.calls = 2, and .* = 1"),
    ],
)
def test_a_rejection_names_what_differs(autotune, change, message):
    model = Box({"calls": 1, "name": "x" * 300})
    model.seconds = 1.0
    with pytest.warns(hone.HoneWarning, match=message):
        autotune(candidates={"rival": lambda model: change(model) or 7})(lambda model: 7)(model)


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


@pytest.mark.parametrize("is_leaf", [True, False])
def test_gradients_are_compared(winner, is_leaf):
    torch = pytest.importorskip("torch")
    leaf = torch.tensor(noise(9), requires_grad=True)
    x = leaf if is_leaf else leaf + 1
    assert winner(torch.square, lambda x: x * x.detach(), x) == "default"
    assert winner(torch.square, lambda x: x.detach() ** 2, x) == "default"
    assert winner(torch.square, lambda x: x * x, x) == "rival"
    assert leaf.grad is None


def test_a_masked_array_is_refused_by_name(client):
    with pytest.raises(hone.InvalidArgumentError, match="masked array"):
        hone.execute("softmax", np.ma.masked_equal(np.float32([[1, 2, 9]]), 9), client=client)
