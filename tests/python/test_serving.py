"""A caller's functions: a winner runs only where it has passed."""

import functools
import time

import numpy as np
import pytest
from things import Box, noise

import hone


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
