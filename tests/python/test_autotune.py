"""@hone.autotune, within one process."""

import dataclasses
import functools
import textwrap
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import eventually

import hone
from hone._code import code_of


@pytest.fixture
def autotune(client):
    return functools.partial(hone.autotune, key=[], client=client)


def slow(x):
    time.sleep(0.005)
    return x


def quick(x):
    return x


def failures(choice):
    return {trial.name: trial.failure for trial in choice.trials if trial.failure}


def test_a_generator_is_used_up_once(autotune):
    numbers = (i for i in range(3))
    with pytest.warns(hone.HoneWarning, match="the generator in x cannot be undone.*scratch"):
        assert autotune(candidates=[quick])(slow)([numbers]) == [numbers]
    assert list(numbers) == [0, 1, 2]


def test_the_fastest_wins_and_a_key_is_tuned_once(autotune, client):
    def make():
        return autotune(key=lambda x: hone.anchor(x), candidates=[quick])(slow)

    same = make()
    assert [same(x) for x in (5, 6, 8, 9)] == [5, 6, 8, 9]
    assert (same.choose(5).name, same.choose(5).source) == ("quick", "tuned")
    assert (make().choose(7).source, make().choose(7).trials) == ("cache", ())
    assert client.stats().tunes == 2


def test_a_space_has_any_values_and_a_condition(autotune):
    @autotune(
        key=["n"],
        space={"size": [8, 4, 2, 1], "unit": [0.004, 0.002]},
        condition=lambda parameters, key: parameters["size"] >= key["n"],
    )
    def wait(n, *, size, unit):
        time.sleep(size * unit)

    assert wait.choose(n=2).parameters == {"size": 2, "unit": 0.002}
    with pytest.raises(hone.InvalidArgumentError, match="leave no candidate"):
        wait(9)
    with pytest.raises(hone.InvalidArgumentError, match="size is tuned"):
        wait(3, size=4)


def test_dtypes_are_in_the_key_and_a_named_tensor_counts_by_its_shape(autotune, client):
    same = autotune(key=["x"], candidates=[quick])(slow)
    for x in (np.zeros(3), np.ones(3), np.zeros(4), np.zeros(3, np.float32)):
        same(x)
    assert client.stats().tunes == 3


@pytest.mark.parametrize("writes", [None, ["x"]])
def test_in_place_work_is_applied_once(autotune, writes):
    @autotune(space={"way": [0, 1]}, writes=writes)
    def double(x, *, way):
        x *= 2

    for _ in ("cold", "warm"):
        whole = np.full(6, 3.0)
        double(whole[::-2])
        assert whole.tolist() == [3, 6] * 3


def test_containers_are_restored_too(autotune):
    @dataclasses.dataclass
    class State:
        steps: int
        weights: np.ndarray

    @autotune(space={"way": [0, 1]})
    def step(log, counts, state, raw, *, way):
        log.append(len(log))
        counts["calls"][0] += 1
        state.steps += 1
        state.weights += 1
        raw[0] += 1

    log, counts, state, raw = [], {"calls": [0]}, State(0, np.zeros(1)), bytearray(1)
    step(log, counts, state, raw)
    assert (log, counts, state.steps, state.weights[0], raw) == ([0], {"calls": [1]}, 1, 1, b"\1")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (np.ones(8), np.ones(8) + 1e-3),
        (np.ones(8), np.ones((8, 1))),
        (np.ones(8), np.full(8, np.nan)),
        (np.arange(8), np.arange(8)[::-1]),
        ({"a": [1.0, 2]}, {"a": [1.1, 2]}),
        ("yes", "no"),
        ({1, 2}, {1, 3}),
        (0, None),
    ],
)
def test_a_wrong_result_cannot_win(autotune, right, wrong):
    tunable = autotune(candidates={"wrong": lambda: wrong})(lambda: slow(right))
    with pytest.warns(hone.HoneWarning, match="1 of 2 candidates were rejected as wrong"):
        assert tunable() is right


def test_a_wrong_write_cannot_win_unless_it_is_scratch(autotune):
    def make(**options):
        half = {"half": lambda x: x[:2].fill(1)}
        return autotune(candidates=half, **options)(lambda x: slow(x).fill(1))

    with pytest.warns(hone.HoneWarning, match="x: 2 of 4 elements differ"):
        assert make().choose(np.zeros(4)).name != "half"
    assert make(scratch=["x"]).choose(np.zeros(4)).name == "half"


@pytest.mark.parametrize("options", [{"rtol": 0.1}, {"atol": 0.1}, {"check": False}])
def test_the_caller_sets_the_tolerance_and_it_is_in_the_key(autotune, options):
    def make(**options):
        return autotune(candidates={"rough": lambda: 1.01}, **options)(lambda: slow(1.0))

    assert make(**options)() == 1.01
    with pytest.warns(hone.HoneWarning):
        assert make()() == 1.0


def test_a_reference_judges_the_default_too_and_never_wins(autotune):
    tunable = autotune(reference=quick, candidates=[slow])(lambda x: -x)
    with pytest.warns(hone.HoneWarning):
        assert tunable.choose(1).name == "slow"


def test_a_candidate_that_raises_is_a_failed_trial_with_its_message(autotune, daemon):
    tunable = autotune(name="divide", candidates=[lambda x: x // 0])(slow)
    assert failures(tunable.choose(1)) == {
        "<lambda>": "error: ZeroDivisionError: integer division or modulo by zero"
    }
    assert "ZeroDivisionError" in daemon("explain divide")


def test_if_the_default_raises_the_caller_gets_the_exception_and_a_later_call_is_tuned(autotune):
    invert = autotune(candidates={"power": lambda x: x**-1})(lambda x: 1 / x)
    with pytest.warns(hone.HoneWarning, match="is not tuned"), pytest.raises(ZeroDivisionError):
        invert(0)
    assert invert(2) == 0.5
    eventually(lambda: invert.choose(2).source == "tuned")
    assert not failures(invert.choose(2))


def test_groups_and_priorities_follow_the_key(autotune):
    @autotune(key=lambda x: x, group=1)
    def first(x):
        return slow(1 // x)

    @first.candidate(group=lambda key: 2 if key > 10 else 0)
    def large(x):
        return slow(slow(0))

    @first.candidate(priority=-1)
    def never(x):
        raise SystemExit

    assert [trial.name for trial in first.choose(1).trials] == ["first"]
    assert first.choose(11).name == "large"
    with pytest.warns(hone.HoneWarning, match="is not tuned, and large runs"):
        assert first.choose(0).name == "large"  # Its group steps in, since the first has failed.


def test_ctrl_c_restores_the_arguments_and_blames_nobody(autotune, tmp_path):
    calm = tmp_path / "calm"

    def interrupted(x):
        x += 1
        if not calm.exists():
            raise KeyboardInterrupt

    tunable = autotune(candidates=[interrupted])(lambda x: slow(x).__iadd__(1).sort())
    x = np.zeros(1)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            tunable(x)
        assert x == 0
    calm.touch()
    assert tunable.choose(x).name == "interrupted"


def test_a_candidate_may_tune_another_key(autotune, client):
    inner = autotune(key=["x"], name="inner", candidates=[quick])(slow)
    outer = autotune(name="outer", candidates={"two": lambda: inner(2) - 1})(lambda: slow(inner(1)))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert outer.choose().name == "two"
    assert client.stats().verdicts == 3


def test_threads_share_one_tune(autotune, client):
    same = autotune(candidates=[quick])(slow)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(same, range(4))) == [0, 1, 2, 3]
    assert client.stats().tunes == 1


def test_without_a_daemon_it_tunes_here_and_warns_once(autotune, daemon):
    same = autotune(key=["x"], candidates=[quick])(slow)
    same(0)
    daemon.stop()
    with pytest.warns(hone.HoneWarning, match="tuning in this process") as heard:
        assert [same.choose(x).name for x in range(3)] == ["quick"] * 3
    assert len(heard) == 1


def test_it_decorates_methods(autotune):
    class Scale:
        factor = 3

        @autotune(space={"way": [0, 1]})
        def of(self, x, *, way):
            """Multiplies."""
            return self.factor * x

    assert (Scale().of(2), Scale.of.__doc__) == (6, "Multiplies.")


def test_trials_leave_no_trace_in_autograd_or_the_random_numbers(autotune):
    torch = pytest.importorskip("torch")

    def noisy(x, *, way=0):
        return x.mul_(torch.rand(4))

    def gradient(function):
        torch.manual_seed(0)
        leaf = torch.ones(4, requires_grad=True)
        function(leaf + 1).sum().backward()
        return leaf.grad.tolist()

    assert gradient(autotune(space={"way": [0, 1]})(noisy)) == gradient(noisy)


def test_it_works_under_torch_compile(autotune):
    torch = pytest.importorskip("torch")
    double = autotune(key=["x"], candidates={"add": lambda x: x.add_(x)})(lambda x: x.mul_(2))
    compiled = torch.compile(lambda x: double(x + 1) + 1, backend="eager")
    assert [compiled(torch.tensor([2.0])).item() for _ in range(2)] == [7, 7]


def test_the_checksum_follows_code_and_constants_and_not_layout():
    def checksum(source):
        module = {"__name__": "module"}
        exec(source, module)
        return code_of(module["f"], "module")

    source = textwrap.dedent("""
        import types
        POWER = 4
        class Tile:
            SIZE = 5
            @staticmethod
            def run(): return 6
        helper = types.ModuleType("helper")
        exec("def h(): return 7", vars(helper))
        def g(): return 1
        def make(enclosed):
            return lambda x=2: (g() + (x in {'a', 'b'}), POWER, Tile, helper.h(), enclosed)
        f = make(8)
    """)
    assert checksum(source) == checksum("# A comment.\n\n" + source)
    for old, new in (*((digit, "3") for digit in "1245678"), ("+", "-"), ("'a'", "'c'")):
        assert checksum(source) != checksum(source.replace(old, new))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": ["y"]}, "no argument named 'y'"),
        ({"key": "x"}, "lists of names"),
        ({"key": lambda x: object()}, "cannot be in a key"),
        ({"key": lambda x: np.zeros(2)}, "cannot be in a key"),
        ({"candidates": [quick]}, "two candidates are named"),
        ({"space": {"size": []}}, "has no values"),
        ({"space": {"size": 4}}, "must be a list"),
        ({"rtol": -1}, "zero or more"),
        ({"rtol": "tight"}, "rtol has the wrong type"),
        ({"level": "hard"}, "level"),
        ({"priority": 0.5}, "must be integers"),
    ],
)
def test_a_mistake_is_named(autotune, options, message):
    with pytest.raises(hone.InvalidArgumentError, match=message):
        autotune(**options)(quick)(1)


def test_anchor():
    assert [hone.anchor(size) for size in (1, 5, np.int64(8), 2**29)] == [1, 8, 8, 2**29]
    assert hone.anchor(5, "full") == 5
