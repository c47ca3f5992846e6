"""A caller's functions: a winner runs only where it has passed."""

import collections
import dataclasses
import functools
import os
import time
import warnings

import numpy as np
import pytest
from conftest import eventually
from things import Box, noise

import hone


@dataclasses.dataclass(slots=True)
class Slotted:
    content: object


@pytest.fixture
def autotune(client):
    return functools.partial(hone.autotune, key=[], client=client)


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
        (lambda n: [2, n], max),
        (lambda n: {"n": n}, lambda x: x["n"]),
        (lambda n: {"n": str(n)}, lambda x: int(x["n"])),
        (lambda n: Box({"shape": [2, n]}), lambda x: x.content["shape"][1]),
        (lambda n: Box([*range(1, n + 1)]), lambda x: len(x.content)),
        (lambda n: dict.fromkeys(range(n), 1), len),
        (lambda n: {*range(n)}, len),
        (lambda n: Slotted(n), lambda x: x.content),
        (lambda n: Slotted(noise(n)), lambda x: len(x.content)),
        (range, len),
        (lambda n: [[0]] * 200 + [[0] * n], lambda x: len(x[-1])),
        (lambda n: [noise(n if i == 100 else 4) for i in range(200)], lambda x: len(x[100])),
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


def scaling_by(factor):
    return lambda x: x * factor


def nested(value, depth):
    return Box([nested(value, depth - 1), Box(0)]) if depth else value


Options = collections.namedtuple("Options", "a b c d e f g h i j")


@pytest.mark.parametrize(
    ("first", "second", "read"),
    [
        (Box(1), Slotted(1), lambda x: type(x).__name__),
        (Box(np.sin), Box(np.cos), lambda x: x.content(1)),
        (lambda x: x + 1, lambda x: x + 2, lambda x: x(1)),
        (scaling_by(2), scaling_by(3), lambda x: x(1)),
        (functools.partial(pow, 2), functools.partial(pow, 3), lambda x: x(2)),
        (np.dtype("f4"), np.dtype("f8"), lambda x: x.itemsize),
        (np.float32, np.float64, lambda x: np.dtype(x).itemsize),
        ({"scale": 2}, {"shift": 2}, lambda x: "scale" in x),
        (slice(2), slice(3), lambda x: x.stop),
        (b"N", b"T", lambda x: x[0]),
        (np.array([3, 8]), np.array([8, 3]), lambda x: int(x[0])),
        (np.array(4), np.array(5), int),
        (Box(np.array([True])), Box(np.array([False])), lambda x: bool(x.content[0])),
        (Options(*range(10)), Options(*range(1, 11)), lambda x: x.j),
        ([{"n": 1}] * 12, [{"n": 1}] * 11 + [{"n": 2}], lambda x: x[-1]["n"]),
        (nested(1, 50), nested(2, 50), lambda x: [x := x.content[0] for _ in range(50)][-1]),
    ],
)
def test_classes_functions_and_modes_count_as_sizes_do(autotune, first, second, read):
    known = str(read(first))
    tunable = autotune(candidates={"fixed": lambda x: known})(
        lambda x: time.sleep(0.003) or str(read(x))
    )
    assert tunable.choose(first).name == "fixed"
    with pytest.warns(hone.HoneWarning, match="fails in this call"):
        assert tunable(second) == str(read(second))


class SlowToMeasure:
    __slots__ = ()
    looks = 0

    def __len__(self):
        SlowToMeasure.looks += 1
        return time.sleep(0.1) or 1


def test_the_default_runs_where_looking_at_the_arguments_costs_more_than_is_saved(autotune):
    first = autotune(candidates={"quick": lambda x: 0}, writes=[], flat=True)(
        lambda x: time.sleep(0.003) or 0
    )
    with pytest.warns(hone.HoneWarning, match="runs its default, because quick saves"):
        assert first.choose(SlowToMeasure()).name != "quick"
    looks = SlowToMeasure.looks
    assert (first(SlowToMeasure()), SlowToMeasure.looks) == (0, looks)


def test_slow_checks_are_soon_deferred(autotune):
    def slow(step):
        return time.sleep(0.06 if step else 0.001) or step

    echo = autotune(candidates={"quick": lambda step: step})(slow)
    with pytest.warns(hone.HoneWarning, match="checked at 1[01] sizes.*varying"):
        assert [echo(step) for step in range(13)] == [*range(13)]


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


@pytest.mark.parametrize("way", ["object", "heir", "class"])
def test_so_is_one_that_reads_a_class_attribute_through_an_argument(autotune, way):
    class Settings:
        power = 2

    heir = type("Heir", (Settings,), {})
    given = {"object": Settings(), "heir": heir(), "class": Settings}[way]
    power = autotune(candidates={"two": lambda x: 2})(lambda x: time.sleep(0.003) or x.power)
    assert power.choose(given).name == "two"
    Settings.power = 3
    with pytest.warns(hone.HoneWarning, match="fails in this call"):
        assert power(given) == 3


@pytest.mark.parametrize("read", [lambda: os.environ.get("POWER", "2"), lambda: os.getenv("POWER")])
def test_so_is_one_that_reads_the_environment(autotune, monkeypatch, read):
    monkeypatch.setenv("POWER", "2")
    power = autotune(candidates={"two": lambda: "2"})(lambda: time.sleep(0.003) or read())
    assert power.choose().name == "two"
    monkeypatch.setenv("POWER", "3")
    with pytest.warns(hone.HoneWarning, match="fails in this call"):
        assert power() == "3"


def test_a_variable_of_the_environment_can_be_declared_to_vary(autotune, monkeypatch):
    power = autotune(candidates={"two": lambda: "2"}, varying=["STEP"])(
        lambda: time.sleep(0.003) or os.getenv("POWER", "2")
    )
    for step in range(200):
        monkeypatch.setenv("STEP", str(step))
        assert power.choose().name == "two"


@pytest.mark.parametrize(
    "getter",
    [
        "@functools.cache\ndef get(): return {'power': 2}",
        "@functools.lru_cache\ndef get(name='usual'): return {'power': 2}",
        "@functools.lru_cache\ndef load(name): return {'power': 2}\ndef get(): return load('a')",
        "made = None\ndef get():\n global made\n made = made or {'power': 2}\n return made",
        """class Settings:
            made = None
            @classmethod
            def get(cls):
                cls.made = cls.made or {'power': 2}
                return cls.made\ndef get(): return Settings.get()""",
    ],
)
def test_settings_that_are_made_at_their_first_use_count(autotune, getter):
    program = {"__name__": "program", "functools": functools}
    exec(getter, program)
    get = program["get"]
    power = autotune(candidates={"two": lambda: 2}, writes=[])(
        lambda: time.sleep(0.003) or get()["power"]
    )
    assert [power.choose().name for _ in range(2)] == ["two"] * 2
    get()["power"] = 3
    with pytest.warns(hone.HoneWarning, match="fails in this call"):
        assert power() == 3


@pytest.mark.parametrize("change", ["POWER = 3", "os.environ['MORE'] = '1'"])
def test_what_the_methods_of_an_argument_read_counts(autotune, monkeypatch, change):
    program = {"__name__": "program", "os": os}
    source = """if True:
        POWER = 2
        class Layer:
            def power(self): return POWER + int(os.environ["MORE"])
    """
    exec(source, program)
    monkeypatch.setenv("MORE", "0")
    model = Box([program["Layer"]()])
    power = autotune(candidates={"two": lambda model: 2})(
        lambda model: time.sleep(0.003) or model.content[0].power()
    )
    assert power.choose(model).name == "two"
    exec(change, program)
    with pytest.warns(hone.HoneWarning, match="fails in this call"):
        assert power(model) == 3


def test_a_winner_is_checked_again_under_autocast(autotune):
    torch = pytest.importorskip("torch")
    layer, x = torch.nn.Linear(8, 8), torch.randn(4, 8)
    linear = autotune(candidates={"spelled": lambda x: x @ layer.weight.T + layer.bias})(
        lambda x: time.sleep(0.003) or layer(x)
    )
    assert linear.choose(x).name == "spelled"
    with torch.autocast("cpu"), pytest.warns(hone.HoneWarning, match="fails in this call"):
        assert linear(x).dtype == torch.bfloat16


def test_a_rival_that_loses_the_gradient_is_told_so(autotune):
    torch = pytest.importorskip("torch")
    double = autotune(candidates={"detached": lambda x: x.detach() * 2})(lambda x: x * 2)
    with pytest.warns(hone.HoneWarning, match="gives nothing more, and the reference a gradient"):
        assert double(torch.randn(4, requires_grad=True)).requires_grad


@pytest.mark.parametrize("is_argument", [False, True])
def test_a_lazy_module_is_tuned_once_it_has_its_weights(autotune, is_argument):
    torch = pytest.importorskip("torch")
    x = torch.randn(4, 8)
    torch.manual_seed(0)
    expected = torch.nn.LazyLinear(4)(x)
    torch.manual_seed(0)
    lazy = torch.nn.LazyLinear(4)
    apply = autotune(candidates={"quick": lambda layer: (layer or lazy)(x)})(
        lambda layer: time.sleep(0.003) or (layer or lazy)(x)
    )
    given = lazy if is_argument else None
    with pytest.warns(hone.HoneWarning, match="is not tuned.*lazy module"):
        assert torch.equal(apply(given), expected)
    eventually(lambda: apply.choose(given).name == "quick")
    assert torch.equal(apply(given), expected)


@pytest.mark.parametrize("way", ["closure", "method", "partial", "default"])
@pytest.mark.parametrize(
    "change",
    [{"doubles": True}, {"more": 4}, {"rows": np.ones(12)}],
    ids=["flag", "number", "size"],
)
def test_a_winner_is_checked_again_when_an_object_that_it_uses_changes(autotune, way, change):
    def total(box):
        doubles, more, rows = box.content.values()
        return time.sleep(0.003) or rows.sum() * (1 + doubles) + more

    content = {"doubles": False, "more": 0, "rows": np.ones(8)}
    box = type("Summed", (Box,), {"total": total})(content)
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


@pytest.mark.parametrize("varying", [[], ["step", "log"]])
def test_so_do_a_counter_and_a_log_that_the_candidates_reach(autotune, varying):
    state, log = {"step": 0, "width": 2}, []

    def slow(state):
        return time.sleep(0.001) or state["width"] * (log is not None)

    width = autotune(candidates={"two": lambda state: 2}, varying=varying)(slow)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        for state["step"] in range(200):
            log.append(width.choose(state).name)
    assert (log[0], log[-1], len(warned)) == (("two", "two", 0) if varying else ("two", "slow", 1))
    state["width"] = 3
    with warnings.catch_warnings(record=True):
        warnings.simplefilter("always")
        assert [width(state) for _ in range(3)] == [3] * 3


def test_the_numbers_in_long_containers_are_data(autotune):
    count = autotune(candidates=[len])(lambda x: time.sleep(0.001) or len(x))
    for n in range(200):
        assert count.choose([(n, i) for i in range(20)]).name == "len"
        assert count.choose(dict.fromkeys(range(300), n)).name == "len"


def test_after_many_sizes_a_new_one_is_checked_when_it_comes_again(autotune):
    count = autotune(candidates=[len])(lambda x: time.sleep(0.001) or len(x))
    assert {count.choose("x" * n).name for n in range(1, 129)} == {"len"}
    with pytest.warns(hone.HoneWarning, match="until they recur"):
        assert [count.choose("x" * 200).source for _ in range(2)] == ["default", "tuned"]


def test_a_check_is_stored_until_the_program_changes(daemon):
    script = """
        import importlib, sys, time, hone

        def quick():
            return importlib.import_module("helper").one()

        @hone.autotune(key=[], candidates=[quick])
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
