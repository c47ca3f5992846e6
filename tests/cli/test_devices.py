"""The settings of [gpu], with real workers. One device stands in for three cards."""

import concurrent.futures
import fcntl

import numpy as np
import pytest
from conftest import BIN, eventually

RANDOM = np.random.default_rng(0)


@pytest.fixture
def cards(request, device):
    """Starts a daemon with these settings."""
    programs = request.getfixturevalue("gpu" if device == "cuda" else "hone")

    def serve(*settings):
        if programs.daemon:
            programs.stop()
        programs.variables |= {"FAULTY_CARDS": "3", "FAULTY_FOLDER": str(programs.folder)}
        if device == "cpu":
            programs.variables["CUDA_VISIBLE_DEVICES"] = ""
        flags = [f"--set={s if '.' in s.split('=')[0] else 'gpu.' + s}" for s in settings]
        programs.serve(*flags, program="faulty_honed")
        programs.variables.pop("CUDA_VISIBLE_DEVICES", None)
        return programs

    return serve


def product(hone, m=40, n=24, k=16, options="--device gpu", scale=1.0):
    """The answer, with the result's relative error as `wrong_by`."""
    a, b = (RANDOM.standard_normal(shape, np.float32) for shape in ((m, k), (k, n)))
    a *= scale
    np.save(hone.folder / "a.npy", a)
    np.save(hone.folder / "b.npy", b)
    answer = hone.json(f"run matmul a.npy b.npy -o c.npy {options}")
    exact = a.astype(float) @ b
    difference = np.load(hone.folder / "c.npy") - exact
    return answer | {"wrong_by": np.linalg.norm(difference) / np.linalg.norm(exact)}


def lane(hone, *sizes, **more):
    answer = product(hone, *sizes, **more)
    assert answer["wrong_by"] < 1e-5
    return answer["lanes"][0]


@pytest.mark.parametrize(
    "setting",
    [
        *(f"{name}=0" for name in ("batch_size", "stream_count", "memory_pool_size")),
        *("kernel_cache_size=0", "preferred_gpu_ids=[]", "devices=", "device_id=first"),
        *("device_id=70", "preferred_gpu_ids=0,70", "devices=GPU-nowhere", "preset=fast"),
    ],
)
def test_a_bad_setting_is_an_error_at_start_that_names_it(hone, setting):
    errors = hone(f"--set gpu.{setting}", status=2, program="honed")
    assert f"gpu.{setting.split('=')[0]}:" in errors


def test_the_config_is_printed_with_its_origins(hone):
    hone.write("hone.toml", "[gpu]\nbatch_size = 7\npreferred_gpu_ids = [0, 2]\n")
    hone.variables |= {"HONE_GPU_STREAM_COUNT": "2", "HONE_TOKEN": "sesame"}
    text = hone("--print-config --preset memory_optimized --set gpu.device_id=1", program="honed")
    lines = {" ".join(line.split()) for line in text.splitlines()}
    assert lines >= {
        f"gpu.batch_size = 7 # {hone.folder}/hone.toml:2",
        f'gpu.preferred_gpu_ids = ["0", "2"] # {hone.folder}/hone.toml:3',
        "gpu.stream_count = 2 # HONE_GPU_STREAM_COUNT",
        'gpu.device_id = "1" # a flag',
        f"gpu.memory_pool_size = {512 << 20} # the preset memory_optimized",
        "gpu.enable_unified_memory = true # the preset memory_optimized",
        "gpu.kernel_cache_size = 100 # the default",
    }
    assert "sesame" not in text


def test_a_request_that_names_no_card_gets_the_operators(cards):
    hone = cards("device_id=2")
    assert lane(hone)["device"].endswith("#2")
    assert lane(hone, options="--device gpu:1")["device"].endswith("#1")
    assert hone.json("stats")["tunes"] == 1

    hone = cards("devices=1")
    assert [row["id"][-2:] for row in hone.rows("devices")] == ["#1", "pu"]
    assert lane(hone)["device"].endswith("#1")
    assert "no gpu:1" in hone("lookup matmul m=1 n=1 k=1 --device gpu:1", status=2)


def test_the_least_loaded_of_the_preferred_cards_serves(cards, hone):
    hone.write("card#0", "busy")
    for card in "12":
        hone.write(f"card#{card}", "idle")
    cards("enable_multi_gpu=true", "preferred_gpu_ids=0,1,2")
    assert {lane(hone)["device"][-1] for _ in range(6)} == {"1", "2"}


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize("several", [True, False])
def test_a_workload_is_split_among_the_preferred_cards(cards, several):
    hone = cards(f"enable_multi_gpu={int(several)}", "preferred_gpu_ids=0,2")
    gate = hone.write("gate", "")
    hone.write(
        "work.txt", f"twice n=8 candidates=gated file={gate}\ntwice n=8 candidates=slow,quick\n"
    )
    with concurrent.futures.ThreadPoolExecutor() as pool, gate.open() as closed:
        fcntl.flock(closed, fcntl.LOCK_EX)
        rows = pool.submit(hone.rows, "tune work.txt")
        eventually(lambda: hone.running() == 1 and hone.json("stats")["tunes"] == several)
    assert [row["strategy"] for row in rows.result()] == ["gated", "quick"]


@pytest.mark.parametrize(
    ("settings", "card", "batches", "streams"),
    [
        ("batch_size=25", "idle", 10, 4),
        ("batch_size=25 dynamic_batch_sizing=false stream_count=3", "idle", 40, 3),
        ("batch_size=25 enable_async_execution=false", "idle", 10, 1),
        ("batch_size=400", "free=128000", 6, 4),
        ("batch_size=400", "free=32000", 10, 4),
        ("batch_size=400", "free=9600", 20, 4),
        ("preset=debug", "idle", 4, 1),
        ("preset=high_performance batch_size=25", "idle", 10, 8),
        ("preset=high_performance dynamic_batch_sizing=false", "idle", 1, 1),
        ("preset=memory_optimized dynamic_batch_sizing=false", "idle", 2, 2),
    ],
)
def test_batches_follow_the_free_memory_and_share_streams(
    cards, hone, settings, card, batches, streams
):
    """A row has 160 bytes, and B 1,536."""
    hone.write("card#0", card)
    cards(*settings.split(), "tuning.memory_reserve_mib=0")
    ran = lane(hone, 997)
    assert (ran["rows"], ran["batches"], ran["streams"]) == (997, batches, streams)


def test_each_family_gives_in_batches_what_it_gives_whole(cards):
    hone = cards("batch_size=2", "dynamic_batch_sizing=false")
    for words, *shapes in (
        ("matmul alpha=3", (7, 2, 5), (5, 6), (6,)),
        ("conv pad=1", (7, 5, 5, 4), (8, 3, 3, 4)),
        ("conv pass=dgrad size=7x7", (7, 5, 5, 8), (8, 3, 3, 4)),
        ("distances metric=cosine", (7, 9), (30, 9)),
        ("reduce fn=argmax", (7, 33)),
        ("batchnorm eps=9", (7, 4), (4,), (4,)),
    ):
        for index, shape in enumerate(shapes):
            np.save(hone.folder / f"{index}.npy", RANDOM.standard_normal(shape, np.float32))
        files = " ".join(f"{index}.npy" for index in range(len(shapes)))
        assert hone.json(f"run {words} {files} -o cut.npy --device gpu")["lanes"][0]["batches"] == 4
        hone(f"run {words} {files} -o whole.npy --device cpu")
        cut, whole = (np.load(hone.folder / f"{name}.npy") for name in ("cut", "whole"))
        np.testing.assert_allclose(cut, whole, atol=1e-4)


def test_the_pool_keeps_buffers_up_to_its_size_unless_the_card_is_shared(cards, hone):
    def second_calls_allocations():
        lane(hone)
        return lane(hone)["allocations"]

    hone.write("card#0", "idle")
    cards()
    assert second_calls_allocations() == 0
    cards("memory_pool_size=4KiB")
    assert second_calls_allocations() > 0
    hone.write("card#0", "shared")
    cards()
    assert second_calls_allocations() == 4


def test_the_pool_gives_way_to_the_memory_limit(cards):
    hone = cards("tuning.memory_limit_mib=64", "batch_size=100000")
    for m in (3000, 2000, 1300, 3000):
        assert lane(hone, m, 4096, 8)["allocations"] > 0


def test_a_placement_is_the_quickest_and_a_hybrid_runs_both_parts_at_once(cards):
    hone = cards()
    answer = product(hone, 1500, 400, 400, options="--level extensive")
    trials = hone.json("explain --device machine matmul m=1500 n=400 k=400")["trials"]
    assert {"simd", "parallel", "gpu", "hybrid"} <= {t["strategy"].split()[0] for t in trials}
    assert not [trial for trial in trials if "cause" in trial]
    assert (answer["source"], answer["strategy"]) == ("tuned", trials[0]["strategy"])

    hone("pin --device machine matmul m=1500 n=400 k=400 --strategy hybrid")

    def overlaps():  # On busy cores, one lane may end before the other is given a core.
        answer = product(hone, 1500, 400, 400, options="")
        host, card = answer["lanes"]
        assert answer["wrong_by"] < 1e-5
        assert (host["device"], card["device"][-2:]) == ("cpu", "#0")
        assert host["rows"] == 1500 - card["rows"] == 15 * int(answer["strategy"].split("=")[-1])
        return min(host["end_us"], card["end_us"]) > max(host["start_us"], card["start_us"])

    assert any(overlaps() for _ in range(60))


def test_a_frozen_daemon_with_no_placement_runs_the_cards_verdict(cards):
    hone = cards()
    hone("tune matmul m=40 n=24 k=16")
    hone("tune matmul m=400 n=24 k=16")
    cards("tuning.frozen=true", "batch_size=25")
    assert product(hone, options="")["source"] == "cache"
    assert lane(hone, 400, options="")["batches"] == 4


@pytest.mark.parametrize(
    ("mode", "least", "most"), [("mixed", 1e-4, 4e-4), ("fp16", 3e-4, 6e-4), ("int8", 2e-3, 2e-2)]
)
def test_a_precision_mode_rounds_unless_it_is_overridden(cards, mode, least, most):
    hone = cards(f"precision_mode={mode}")
    reduced, exact = product(hone), product(hone, options="precision=fp32 --device gpu")
    assert least < reduced["wrong_by"] < most
    assert exact["wrong_by"] < 1e-6 > product(hone, options="--device cpu")["wrong_by"]
    assert reduced["key"] != exact["key"]
    cards(f"precision_mode={mode}", "enable_mixed_precision=false")
    assert product(hone)["key"] == exact["key"]
    assert product(hone, options="mixed_precision=true --device gpu")["key"] == reduced["key"]


@pytest.mark.parametrize("device", ["cpu"])
def test_a_clients_precision_and_effort_stay_its_own(cards, hone):
    own = {"HONE_GPU_PRECISION_MODE": "int8", "HONE_GPU_PRESET": "high_performance"}
    cards()
    hone.stop()
    del hone.variables["HONE_LEVEL"], hone.variables["HONE_SERVER"]
    program = hone.write("three-cards", f'#!/bin/sh\nFAULTY_CARDS=3 exec {BIN}/faulty_honed "$@"')
    program.chmod(0o700)
    hone.variables |= own | {"HONE_PROGRAM": str(program)}
    assert product(hone)["wrong_by"] > 2e-3
    for name in own:
        del hone.variables[name]
    assert product(hone)["wrong_by"] < 1e-6
    levels = {"int8" in row["problem"]: row["level"] for row in hone.rows("list")}
    assert levels == {True: "extensive", False: "balanced"}


def test_adaptive_precision_meets_the_bound_on_the_callers_data(cards, device):
    hone = cards("precision_mode=adaptive")
    sizes = (2048, 2048, 2048) if device == "cuda" else (64, 64, 64)
    for bound, scale in ((1e-9, 1), (1e-3, 1), (1e-3, 1e6), (1e-3, 1e-8)):
        answer = product(hone, *sizes, options=f"max_error={bound} --device gpu", scale=scale)
        assert answer["error"] <= bound
        assert abs(answer["wrong_by"] - answer["error"]) < 2e-6
        if device == "cuda":
            assert ("precision" in answer["problem"]) == ((bound, scale) == (1e-3, 1))


@pytest.mark.parametrize("device", ["cpu"])
def test_the_optimization_level_is_in_the_key_and_can_raise_the_effort(cards, hone):
    del hone.variables["HONE_LEVEL"]
    found = {}
    for level in ("debug", "balanced", "performance", "extreme"):
        cards(f"optimization_level={level}")
        answer = hone.json("tune twice n=8 candidates=quick")
        assert answer["source"] == "tuned"
        effort = next(row["level"] for row in hone.rows("list") if row["key"] == answer["key"])
        options = hone.rows("devices")[0]["versions"].get("options", "")
        found[level] = (
            effort,
            [word for word in ("line-info", "vector", "fast") if word in options],
        )
    assert found == {
        "debug": ("balanced", ["line-info"]),
        "balanced": ("balanced", []),
        "performance": ("extensive", ["vector"]),
        "extreme": ("extensive", ["vector", "fast"]),
    }


@pytest.mark.parametrize("device", ["cuda"])
class TestOnTheGpu:
    @pytest.mark.parametrize(
        ("setting", "memory"),
        [
            ("preset=high_performance", []),
            ("preset=debug", []),
            ("optimization_level=extreme", []),
            ("enable_unified_memory=true", ["unified"]),
            ("enable_memory_compression=true", ["compressible"]),
            ("preset=memory_optimized", ["unified", "compressible"]),
        ],
    )
    def test_the_driver_gives_the_kind_of_memory(self, cards, setting, memory):
        assert lane(cards(setting), 3000, 256, 256)["memory"] == memory

    @pytest.mark.parametrize(("size", "loads"), [(1, 1), (2, 0)])
    def test_the_modules_that_were_used_last_stay_loaded(self, cards, size, loads):
        hone = cards(f"kernel_cache_size={size}")
        calls = [f"only=simple {more} --device gpu" for more in ("", "alpha=1", "alpha=1", "")]
        assert [lane(hone, options=call)["module_loads"] for call in calls] == [1, 1, 0, loads]

    @pytest.mark.parametrize("enabled", [0, 1])
    def test_a_resident_comes_from_a_peer(self, cards, enabled):
        hone = cards(f"enable_peer_access={enabled}")
        product(hone, 40, 2400, 1600)
        exact = np.load(hone.folder / "c.npy")
        hone("keep weights b.npy")
        for card in (0, 1):
            answer = hone.json(f"run matmul a.npy @weights -o c.npy --device gpu:{card}")
            assert answer["lanes"][0]["peer_copies"] == card * enabled
            np.testing.assert_allclose(np.load(hone.folder / "c.npy"), exact, atol=1e-3)

    def test_tensor_cores_can_be_forbidden(self, cards):
        hone = cards("enable_tensor_cores=false")
        problem = "tune matmul m=512 n=512 k=512 dtype=f16"
        assert hone.json(problem)["strategy"] == "simple"
        assert hone.json(f"{problem} tensor_cores=true")["strategy"] != "simple"
