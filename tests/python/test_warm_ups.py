"""A winner that has passed on flat data is checked again when real data comes."""

import functools
import random
import time
import warnings

import numpy as np
import pytest
from things import Box, noise

import hone

pytestmark = pytest.mark.filterwarnings("ignore::hone.HoneWarning")

ZEROS, ONES, REAL = np.zeros(100, "f4"), np.ones(100, "f4"), 3 * noise(100)
TOKENS = np.arange(1, 101)
PADDED = REAL * (TOKENS < 50)
IN_ONE_ROW = np.outer(np.arange(500) == 100, REAL)


@pytest.fixture(autouse=True)
def _show_the_gpu(hone):
    del hone.variables["CUDA_VISIBLE_DEVICES"]


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("there is no GPU")
    return module


@pytest.fixture(params=["host", "gpu"])
def place(request):
    """Gives a copy of an array."""
    if request.param == "host":
        return np.copy
    return functools.partial(request.getfixturevalue("torch").tensor, device="cuda")


@pytest.fixture
def tuned(client):
    """Gives a function that is slowly right, with a quick rival."""

    def tune(right, rival):
        def default(*args):
            time.sleep(0.005)
            return right(*args)

        return hone.autotune(key=[], candidates={"rival": rival}, client=client)(default)

    return tune


def without_tail(x):
    y = 2 * x
    y[64:] = 0
    return y


def accumulate(out, x):
    out += x
    return 0


def overwrite(out, x):
    out[:] = x
    return 0


def answer(function, place, arrays):
    args = [*map(place, arrays)]
    result = function(*args)
    return (args[0] if isinstance(result, int) else result).tolist()


MISTAKES = {  # The right function, a wrong one, a warm-up's arguments and the real ones.
    "relu": (lambda x: x.clip(0), lambda x: 1 * x, [ZEROS], [REAL]),
    "clip": (lambda x: x.clip(-1, 1), lambda x: 1 * x, [ONES], [REAL]),
    "another value": (abs, lambda x: 1 * x, [ONES], [-ONES]),
    "signed zeros": (abs, lambda x: 1 * x, [0 * REAL], [REAL]),
    "beside weights": (lambda x, w: abs(x) * w, lambda x, w: x * w, [ZEROS, REAL], [REAL, REAL]),
    "indices": (lambda x, i: x[i], lambda x, i: x[0 * i], [REAL, 0 * TOKENS], [REAL, TOKENS - 1]),
    "mask": (lambda x, m: x * m, lambda x, m: x * m**0, [REAL, TOKENS**0], [REAL, TOKENS % 2]),
    "absorbed": (lambda x, m: 2 * x + m, lambda x, m: x + m, [REAL, ONES * -1e9], [REAL, ZEROS]),
    "nan": (lambda x: 2 * x, lambda x: 3 * x, [ZEROS + np.nan], [REAL]),
    "padding": (lambda x: 2 * x, without_tail, [TOKENS * (TOKENS < 9)], [TOKENS * (TOKENS < 90)]),
    "left padding": (lambda x: x.sum(), lambda x: x[4:].sum(), [TOKENS * (TOKENS > 9)], [TOKENS]),
    "scale": (lambda x, s: x * s, lambda x, s: x / s, [REAL, ONES[:1]], [REAL, REAL[:1]]),
    "tiles": (lambda x: 2 * x, lambda x: x + x[0], [np.stack([REAL] * 3)], [noise(3, 100)]),
    "one row": (lambda x: x.clip(0), abs, [np.zeros((500, 100), "f4")], [IN_ONE_ROW]),
    "range": (
        lambda i: REAL[i.tolist()].sum(),
        lambda i: REAL.sum(),
        [TOKENS - 1],
        [TOKENS * 7 % 50],
    ),
    "even floats": (
        lambda x: x.max(),
        lambda x: 1 * x[-1],
        [np.linspace(1, 2, 100)],
        [REAL.astype("f8")],
    ),
    "identity": (
        lambda x, w: x @ w,
        lambda x, w: x @ w.T,
        [noise(9, 3), np.eye(3, dtype="f4")],
        [noise(9, 3), noise(3, 3)],
    ),
    "accumulator": (accumulate, overwrite, [ZEROS, REAL], [REAL, REAL]),
}


@pytest.mark.parametrize("kind", MISTAKES)
def test_a_mistake_that_a_warm_up_hides_gives_no_wrong_result(tuned, place, kind):
    right, wrong, flat, real = MISTAKES[kind]
    for _ in ("this process", "the next"):
        function = tuned(right, wrong)
        assert function.choose(*map(place, flat)).name == "rival"
        for _ in range(200):
            answer(function, place, flat)
        assert answer(function, place, real) == answer(right, place, real)
    assert answer(tuned(right, wrong), place, real) == answer(right, place, real)


def test_a_right_winner_stays_and_its_watch_ends(tuned, place, client):
    function = tuned(lambda x: 2 * x, lambda x: x + x)
    assert [function.choose(place(x)).name for x in (ZEROS, ONES, REAL, ZEROS)] == ["rival"] * 4
    assert client.stats().tunes == 1


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda x: [x], lambda x: x[0]),
        (lambda x: {"batch": (x,)}, lambda x: x["batch"][0]),
        (Box, lambda x: x.content),
        (lambda x: np.ma.array(x, mask=TOKENS % 2), lambda x: x.data),
        (lambda x: pytest.importorskip("pandas").DataFrame(x), lambda x: x[0].to_numpy()),
        (np.ndarray.tolist, np.array),
        (lambda x: {"x": x.tolist()}, lambda x: np.array(x["x"])),
        (lambda x: x.astype("i1").tobytes(), lambda x: np.frombuffer(x, "i1")),
        (lambda x: [[round(v) for v in x]], lambda x: np.array(x[0])),
    ],
    ids=[
        "list",
        "dict",
        "object",
        "masked",
        "frame",
        "floats",
        "floats in a dict",
        "bytes",
        "rows",
    ],
)
def test_a_warm_up_inside_another_object_hides_nothing(tuned, wrap, unwrap):
    function = tuned(lambda x: abs(unwrap(x)), lambda x: +unwrap(x))
    for x in (ONES, ONES, REAL):
        assert function(wrap(x)).tolist() == abs(unwrap(wrap(x))).tolist()


@pytest.mark.parametrize(
    "wrap", [np.array, list, lambda x: pytest.importorskip("pandas").Series(x)]
)
def test_padding_that_shrinks_call_by_call_hides_no_skipped_tail(tuned, wrap):
    function = tuned(lambda x: int(np.sum(x)), lambda x: int(np.sum(x[:99])))
    for length in range(1, 101):
        x = (TOKENS * (length >= TOKENS)).tolist()
        assert function(wrap(x)) == sum(x)


@pytest.mark.parametrize("warm_up", [[*range(101)], np.linspace(1, 9, 101).tolist()])
def test_a_list_that_counts_up_is_a_warm_up(tuned, warm_up):
    function = tuned(lambda x: 5 + sorted(x)[50], lambda x: 5 + x[50])
    real = random.Random(0).sample(warm_up, 101)
    assert function.choose(warm_up).name == "rival"
    assert function(real) == 5 + warm_up[50]


def test_a_list_that_counts_from_zero_hides_no_skipped_head(tuned):
    function = tuned(sum, lambda x: sum(x[1:]))
    assert [function([*range(first, first + 100)]) for first in (0, 5)] == [4950, 5450]


def test_a_flat_variable_is_watched_too(tuned):
    weights = ONES.copy()
    function = tuned(lambda x: x * weights.clip(0), lambda x: x * abs(weights))
    assert function.choose(REAL).name == "rival"
    weights[:] = REAL
    assert function(REAL).tolist() == (REAL * REAL.clip(0)).tolist()


@pytest.mark.parametrize(("size", "calls"), [(100_000, 1000), (5_000_000, 3)])
def test_one_real_element_ends_a_warm_up_of_any_length(tuned, place, size, calls):
    function, x = tuned(abs, lambda x: 1 * x), place(np.zeros(size, "f4"))
    for _ in range(calls):
        function(x)
    x[size * 9 // 10] = -1
    assert function(x).min() == 0


def test_real_data_between_a_tensors_ends_gets_no_pass_that_zeros_got(tuned, place):
    relu = tuned(lambda x: x.clip(0), lambda x: x + 0)
    zeros, real = np.zeros((64, 64), "f4"), -np.outer(np.arange(64) == 30, np.ones(64)).astype("f4")
    assert [relu(place(x)).min() for x in (zeros, real, real)] == [0, 0, 0]


def test_a_flat_tensor_deep_in_a_large_object_is_watched(tuned):
    layers = [Box({"weights": REAL.copy()}) for _ in range(300)]
    last = layers[-1].content
    last["weights"] = ONES
    function = tuned(
        lambda x: x * abs(layers[-1].content["weights"]),
        lambda x: x * layers[-1].content["weights"],
    )
    assert function.choose(REAL).name == "rival"
    last["weights"] = REAL
    assert function(REAL).tolist() == (REAL * abs(REAL)).tolist()


def test_a_candidate_that_is_quick_only_on_zeros_does_not_win_a_warm_up(tuned):
    function = tuned(lambda x: 2 * x, lambda x: time.sleep(0.02 * x.any()) or x + x)
    assert function.choose(ZEROS).name == "default"


def test_the_last_of_many_flat_tensors_is_watched(tuned):
    function = tuned(lambda *xs: abs(xs[-1]), lambda *xs: 1 * xs[-1])
    flats = [ZEROS.copy() for _ in range(100)]
    assert function.choose(*flats).name == "rival"
    assert function(*flats[:-1], REAL).min() >= 0


@pytest.mark.parametrize("flat", [False, True])
def test_the_default_runs_while_looks_cost_more_than_the_winner_saves(client, flat):
    def default(x, bias):
        time.sleep(0.002)
        return x + bias[0]

    candidates = {"rival": lambda x, bias: bias[0] + x}
    function = hone.autotune(key=[], candidates=candidates, flat=flat, client=client)(default)
    bias = np.zeros(20_000_000, "f4")
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", hone.HoneWarning)
        names = [function.choose(REAL, bias).name for _ in range(50)]
    assert (names[0], names[-1]) == ("rival", "rival" if flat else "default")
    assert ["set `flat`" in str(each.message) for each in heard] == ([] if flat else [True])

    bias[:] = noise(len(bias))
    deadline = time.monotonic() + 30
    while function.choose(REAL, bias).name != "rival":
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_step_that_fills_a_tensor_is_checked_only_at_first(tuned):
    function = tuned(lambda x, t: x * t, lambda x, t: t * x)
    choices = [function.choose(REAL, ONES * step) for step in range(30)]
    assert {choice.name for choice in choices} == {"rival"}
    assert len({*map(id, choices)}) < 10


def test_positions_that_move_on_are_checked_only_at_first(tuned):
    function = tuned(lambda i: 2 * i, lambda i: i + i)
    choices = [function.choose(TOKENS + step) for step in range(30)]
    assert {choice.name for choice in choices} == {"rival"}
    assert len({*map(id, choices)}) < 10


@pytest.mark.parametrize(
    "find",
    [
        lambda x: (x != x).any(),
        lambda x: not (x < 100).all(),
        lambda x: int((x != x).sum()),
        lambda x: (x != x).sum(),
        lambda x: x != x,
    ],
    ids=["any", "not all", "count", "count as a tensor", "mask"],
)
def test_a_search_that_finds_nothing_lets_no_rival_win(tuned, place, find):
    def without_last(x):
        return find(place(np.append(x.tolist()[:-1], 0).astype("f4")))

    function, odd = tuned(find, without_last), place(np.append(REAL[1:], np.nan).astype("f4"))
    with pytest.warns(hone.HoneWarning, match="only a truth value"):
        function(place(REAL))
    assert str(function(odd)) == str(find(odd))


def test_a_count_is_tuned_once_it_finds_something(tuned):
    function = tuned(lambda x: int((x > 0).sum()), lambda x: np.count_nonzero(x > 0))
    assert function.choose(-abs(REAL)).name == "default"
    deadline = time.monotonic() + 30
    while function.choose(REAL).name != "rival":
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_warm_up_of_many_steps_is_watched_to_its_end(tuned):
    function = tuned(lambda x, t: x.clip(0) * t, lambda x, t: abs(x) * t)
    for step in range(1, 30):
        function(ZEROS, ONES * step)
    assert function(REAL, ONES).tolist() == REAL.clip(0).tolist()


def test_sparse_data_is_not_checked_for_ever(tuned):
    function = tuned(lambda *xs: sum(xs), lambda *xs: sum(xs[::-1]))
    calls = np.random.default_rng(0).normal(size=(200, 12, 50)).clip(0)
    choices = [function.choose(*xs) for xs in calls]
    assert choices[100].name == "rival"
    assert all(choice is choices[100] for choice in choices[100:])


@pytest.mark.parametrize(
    ("warm_up", "rival", "flat"),
    [
        (ZEROS, lambda x: 1 * x, False),
        (PADDED, abs, False),
        (REAL, abs, False),
        (ONES, lambda x: x.abs(), True),
    ],
)
def test_a_graph_gets_no_winner_that_has_seen_only_a_warm_up(torch, client, warm_up, rival, flat):
    def default(x):
        torch.cuda._sleep(100_000)
        return x.abs()

    function = hone.autotune(key=[], candidates={"rival": rival}, flat=flat, client=client)(default)
    x = torch.tensor(warm_up, device="cuda")
    assert [function.choose(x).name for _ in range(200)] == ["rival"] * 200
    graph = torch.cuda.CUDAGraph()
    with warnings.catch_warnings(record=True) as heard, torch.cuda.graph(graph):
        warnings.simplefilter("always", hone.HoneWarning)
        y, captured = function(x), function.choose(x).name
    x.copy_(torch.tensor(REAL))
    graph.replay()
    assert y.tolist() == abs(REAL).tolist()
    assert (captured, len(heard)) == (("rival", 0) if flat or warm_up is REAL else ("default", 1))
