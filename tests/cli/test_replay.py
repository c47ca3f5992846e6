import gzip
import itertools
import json
import math

import pytest
from conftest import SHARED

VALUES = {"x": list(range(1, 31)), "y": [0.5, 1.5, 2.5, 3.5], "kind": ["a", "b", "c"], "z": [4]}


def configurations():
    """A bowl with one configuration within 5% of the best, and a wall of failures."""
    for x, y, kind, z in itertools.product(*VALUES.values()):
        time = 1 + 0.1 * abs(x - 21) + abs(y - 1.5) + (kind != "b")
        yield {"x": x, "y": y, "kind": kind, "z": z}, None if x < 4 else time


def cache_file():
    cache = {str(c): c | {"time": t or "RuntimeFailedConfig"} for c, t in configurations()}
    return json.dumps({"tune_params": VALUES, "cache": cache})


def t4_file():
    results = [
        {
            "configuration": c,
            "invalidity": "correct" if t else "runtime",
            "measurements": [{"name": "time", "value": t or "RuntimeFailedConfig"}],
        }
        for c, t in configurations()
    ]
    return json.dumps({"results": results})


def replay(hone, content, options=""):
    (hone.folder / "space").write_bytes(content)
    return hone.json(f"replay space --seeds 9 {options}")["evaluations_to_5_percent"]


def test_the_guided_search_needs_far_fewer_evaluations_than_the_random_one(hone):
    guided = replay(hone, cache_file().encode())
    at_random = replay(hone, cache_file().encode(), "--search random")
    assert 3 * sum(guided) < sum(at_random)
    assert replay(hone, cache_file().encode(), "--evaluations 20") == [
        count if count <= 20 else None for count in guided
    ]


def test_a_space_reads_alike_gzipped_or_interrupted(hone):
    plain = replay(hone, cache_file().encode())
    assert replay(hone, gzip.compress(cache_file().encode())) == plain
    assert replay(hone, cache_file()[:-2].encode() + b",\n") == plain
    assert replay(hone, json.dumps(json.loads(cache_file(), parse_int=float)).encode()) == plain
    assert max(replay(hone, t4_file().encode())) < 100
    assert "no daemon" in hone("stop", status=4)


def test_another_objective_and_pythons_non_numbers_change_nothing(hone):
    odd = {"watts": [90.0, math.nan, -math.inf], "note": 'a \\" NaN', "peak": math.inf}
    cache = {
        str(c): c | ({"time": t, "GFLOP/s": 1 / t} | odd if t else {"GFLOP/s": "InvalidConfig"})
        for c, t in configurations()
    }
    file = {"tune_params": VALUES, "objective": "GFLOP/s", "cache": cache}
    plain = replay(hone, cache_file().encode())
    assert replay(hone, json.dumps(file).encode()) == plain
    assert replay(hone, json.dumps(file, separators=(",", ":")).encode()) == plain


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not JSON"),
        (b"[1]", "neither"),
        (b'{"cache": {}}', "tune_params"),
        (b'{"results": []}', "no configuration"),
        (gzip.compress(cache_file().encode())[:-20], "truncated"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named_with_its_fault(hone, content, cause):
    (hone.folder / "bad.json").write_bytes(content)
    message = hone("replay bad.json", status=2)
    assert "bad.json" in message
    assert cause in message


@pytest.mark.parametrize("name", ["spaces/pnpoly_RTX_3090.json.gz", "pnpoly_RTX_3090_T4.json.gz"])
def test_published_files_are_read(hone, name):
    if not (SHARED / name).exists():
        pytest.skip("the public data is not beside the checkout")
    assert hone.json(f"replay {SHARED / name} --seeds 1")["configurations"] == 4092
