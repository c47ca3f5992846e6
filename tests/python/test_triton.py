"""hone.triton.autotune, on the GPU if there is one and else in Triton's interpreter."""

import functools
import os

import pytest
from conftest import ROOT

import hone

torch = pytest.importorskip("torch")
ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
os.environ["TRITON_INTERPRET"] = "0" if ON_GPU else "1"
triton = pytest.importorskip("triton")
tl = triton.language

needs_gpu = pytest.mark.skipif(not ON_GPU, reason="there is no GPU")
IR_HAS_NAMES = not triton.__version__.startswith("3.4.")  # Otherwise all may be written.
CONFIGS = [triton.Config({"block": block}) for block in (64, 128, 256)]


@pytest.fixture(autouse=True)
def _show_the_gpu(hone):
    del hone.variables["CUDA_VISIBLE_DEVICES"]


@pytest.fixture
def autotune(client):
    return functools.partial(hone.triton.autotune, client=client)


@triton.jit
def add_to(y, x, n, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + at, tl.load(y + at, at < n) + tl.load(x + at, at < n), at < n)


@triton.jit
def total(y, x, n, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.atomic_add(y, tl.sum(tl.load(x + at, at < n, other=0)))


def launch(kernel, n=256, dtype=torch.float32, **options):
    y, x = (torch.full((n,), 3, dtype=dtype, device=DEVICE) for _ in range(2))
    kernel[lambda config: (triton.cdiv(n, config["block"]),)](y, x, n=n, **options)
    return y


def test_in_place_work_is_applied_once_and_the_answer_is_shared(autotune, client):
    first, second = (autotune(CONFIGS, ["n"])(add_to) for _ in range(2))
    for kernel in (first, first, second):
        assert launch(kernel).unique().tolist() == [6]
    assert first.best_config is second.best_config
    assert first.cache == {(256, "torch.float32", "torch.float32"): first.best_config}
    assert (len(first.configs_timings), len(second.configs_timings)) == (3, 1)
    assert client.stats().tunes == 1


@triton.jit
def rectify(y, x, n, block: tl.constexpr):
    """Only with small blocks does it rectify, and slowly."""
    at = tl.program_id(0) * block + tl.arange(0, block)
    value = tl.load(x + at, at < n)
    if block < 256:
        for _ in range(100):
            tl.atomic_add(y + at, value * 0, at < n)
        value = tl.maximum(value, 0)
    tl.debug_barrier()
    tl.store(y + at, value, at < n)


@triton.jit
def copy_over(y, x, n, block: tl.constexpr):
    """With small blocks it is slow."""
    at = tl.program_id(0) * block + tl.arange(0, block)
    value = tl.load(x + at, at < n)
    if block < 256:
        for _ in range(100):
            tl.atomic_add(y + at, value * 0, at < n)
    tl.debug_barrier()
    tl.store(y + at, value, at < n)


def test_a_config_that_a_warm_up_favours_is_checked_on_real_data(autotune):
    kernel = autotune([CONFIGS[1], CONFIGS[2]], ["n"])(rectify)

    def run(x):
        kernel[lambda config: (256 // config["block"],)](y := torch.zeros_like(x), x, 256)
        return y

    for _ in range(20):
        run(torch.zeros(256, device=DEVICE))
    assert kernel.best_config is CONFIGS[2]
    x = torch.linspace(-1, 1, 256, device=DEVICE)
    with pytest.warns(hone.HoneWarning, match="fails in this call"):
        assert torch.equal(run(x), x.relu())


@needs_gpu
@pytest.mark.filterwarnings("ignore::hone.HoneWarning")
@pytest.mark.parametrize("is_right", [True, False])
def test_a_graph_gets_a_config_from_a_warm_up_only_if_it_bears_any_values(autotune, is_right):
    kernel = autotune([CONFIGS[1], CONFIGS[2]], ["n"])(copy_over if is_right else rectify)
    x = torch.zeros(256, device=DEVICE)

    def run():
        kernel[lambda config: (256 // config["block"],)](y := torch.zeros_like(x), x, 256)
        return y

    run()
    assert kernel.best_config is CONFIGS[2]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = run()
    assert kernel.best_config is CONFIGS[2 if is_right else 1]
    x.copy_(torch.linspace(-1, 1, 256))
    graph.replay()
    assert torch.equal(y, x if is_right else x.relu())


def test_sizes_dtypes_configs_and_source_are_in_the_key(autotune, client):
    kernel = autotune(CONFIGS, ["n"])(add_to)
    launch(kernel)
    launch(kernel, n=100)
    launch(kernel, dtype=torch.int32)
    launch(autotune(CONFIGS[:2], ["n"])(add_to))
    launch(autotune(CONFIGS, ["n"])(total))
    assert client.stats().verdicts == 5


@pytest.mark.parametrize("option", ["reset_to_zero", "restore_value"])
def test_resetting_and_restoring_give_what_triton_does(autotune, option):
    once = {"do_bench": lambda call, quantiles: [call() or 1]}
    theirs = triton.autotune(CONFIGS, ["n"], **{option: ["y"]}, **once)(total)
    expected = [launch(theirs)[0].item() for _ in ("cold", "warm")]
    for _ in ("tuned", "stored"):
        ours = autotune(CONFIGS, ["n"], **{option: ["y"]})(total)
        assert [launch(ours)[0].item() for _ in ("cold", "warm")] == expected


def test_hooks_surround_every_trial(autotune):
    calls = []
    configs = [
        triton.Config(c.kwargs, pre_hook=lambda arguments: calls.append("config")) for c in CONFIGS
    ]
    kernel = autotune(
        configs,
        ["n"],
        pre_hook=lambda arguments, reset_only=False: calls.append("reset" if reset_only else "pre"),
        post_hook=lambda arguments, exception: calls.append(f"post {exception} {arguments['n']}"),
    )(add_to)
    launch(kernel)
    assert calls[-5:] == ["config", "pre", "post None 256", "reset", "config"]
    assert calls.count("pre") == calls.count("post None 256") > len(CONFIGS)


def test_configs_are_pruned_as_triton_does(autotune):
    pruning = {
        "early_config_prune": lambda configs, named, **kwargs: configs[1:],
        "perf_model": lambda block, **others: -block,
        "top_k": 1,
    }
    kernel = autotune(CONFIGS, ["n"], prune_configs_by=pruning)(add_to)
    launch(kernel)
    assert list(kernel.configs_timings) == [CONFIGS[2]]


def test_a_config_that_fails_or_is_wrong_loses(autotune):
    configs = [triton.Config({"block": block}) for block in (100, 256, 16)]
    kernel = autotune(configs, [])(add_to)
    y, x = torch.ones(2, 256, device=DEVICE)
    with pytest.warns(hone.HoneWarning, match="block=16"):
        kernel[(1,)](y, x, 256)
    assert (kernel.best_config, y.unique().tolist()) == (configs[1], [2])


@triton.jit
def double_whole_blocks(y, x, n, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + at, 2 * tl.load(x + at, at < n), at < n // block * block)


@pytest.mark.filterwarnings("ignore::hone.HoneWarning")
@pytest.mark.parametrize("sizes", [(4096, 4080), (4080,)], ids=["new size", "zeros"])
def test_a_config_that_skips_its_tail_is_not_served(autotune, sizes):
    configs = [triton.Config({"block": block}) for block in (16, 1024)]
    kernel = autotune(configs, [])(double_whole_blocks)
    for n in sizes:
        for x in (torch.zeros(n, device=DEVICE), torch.rand(n, device=DEVICE)):
            y = torch.zeros_like(x)
            kernel[lambda config, n=n: (triton.cdiv(n, config["block"]),)](y, x, n)
            assert y.equal(2 * x)


@triton.jit
def round_down(y, n, step: tl.constexpr):
    for _ in tl.static_range(100 // step):  # So the exact config is the slower.
        tl.atomic_xchg(y, n // step * step)


@pytest.mark.filterwarnings("ignore::hone.HoneWarning")
def test_a_config_is_checked_at_each_value_of_an_integer(autotune):
    kernel = autotune([triton.Config({"step": step}) for step in (1, 100)], [])(round_down)
    for n in (1000, 1016):
        y = torch.zeros(1, dtype=torch.int32, device=DEVICE)
        kernel[(1,)](y, n)
        assert y.item() == n


@triton.jit
def double_unless_idle(y, x, idle: tl.constexpr):
    at = tl.arange(0, 256)
    if not idle:
        tl.store(y + at, 2 * tl.load(x + at))


@pytest.mark.parametrize("scale", [0, 1], ids=["zeros", "done"])
def test_a_config_that_writes_nothing_is_checked_on_other_values(autotune, scale):
    configs = [triton.Config({"idle": idle}) for idle in (0, 1)]
    kernel = autotune(configs, [])(double_unless_idle)
    x = scale * torch.rand(256, device=DEVICE)
    y = 2 * x
    with pytest.warns(hone.HoneWarning, match="idle=1.*on other values"):
        kernel[(1,)](y, x)
    assert kernel.best_config is configs[0]
    assert y.equal(2 * x)


def test_a_config_that_skips_its_tail_gains_nothing_from_a_reused_output(autotune):
    configs = [triton.Config({"block": block}) for block in (16, 1024)]
    kernel = autotune(configs, [])(double_whole_blocks)
    x = torch.rand(4080, device=DEVICE)
    y = 2 * x  # What `empty` may hand out after an earlier call.
    with pytest.warns(hone.HoneWarning, match="block=1024"):
        kernel[lambda config: (triton.cdiv(4080, config["block"]),)](y, x, 4080)
    assert kernel.best_config is configs[0]


@triton.jit
def step_through(table, block: tl.constexpr):
    at = tl.load(table).to(tl.pointer_type(tl.float32)) + tl.arange(0, block)
    tl.store(at, tl.load(at) + 1)


def test_an_update_through_a_table_of_addresses_is_made_once(autotune):
    weights = torch.zeros(256, device=DEVICE)
    with pytest.warns(hone.HoneWarning, match="writes through addresses"):
        autotune(CONFIGS, [])(step_through)[(1,)](torch.tensor([weights.data_ptr()], device=DEVICE))
    assert weights.sum() == 64


def test_a_mistake_in_the_call_reaches_the_caller(autotune):
    kernel = autotune(CONFIGS, ["n"])(add_to)
    with pytest.raises(ValueError, match="block"):
        launch(kernel, block=64)
    with pytest.raises(TypeError):
        kernel[(1,)](torch.ones(4, device=DEVICE))


def test_it_works_over_heuristics_and_steps_aside_for_a_timer(autotune, client):
    configs = [triton.Config({}, num_warps=warps) for warps in (1, 2)]
    guessed = triton.heuristics({"block": lambda arguments: arguments["n"]})(add_to)
    assert launch(autotune(configs, ["n"])(guessed)).unique().tolist() == [6]
    times = iter([3, 1, 2])
    timed = autotune(CONFIGS, ["n"], do_bench=lambda call, quantiles: [next(times)])(add_to)
    launch(timed)
    assert (timed.best_config, client.stats().tunes) == (CONFIGS[1], 1)


def test_the_example_runs(daemon):
    assert daemon.python(ROOT / "examples/triton_scale.py")[0].startswith("6.0 by block")


def test_only_arguments_that_a_store_can_reach_count_as_written(daemon):
    daemon.variables["TRITON_INTERPRET"] = "0"
    script = """
        import triton, triton.language as tl
        from triton.backends.compiler import GPUTarget
        from hone._triton_ir import read_only_arguments, writes_through_addresses

        @triton.jit
        def kernel(read, index, stored, counted, either, other, walked, tiled, n):
            total = 0
            for i in range(n):
                total += tl.load(read + i)
            tl.store(stored + tl.load(index), total)
            tl.atomic_add(counted, 1)
            if n > 4:
                target = either + tl.load(index + 1)
            else:
                target = other
            tl.store(target, 1)
            while tl.load(walked) > 0:
                walked += 1
            tl.store(walked, 1)
            tiles = tl.make_tensor_descriptor(tiled, [n], [1], [16])
            tiles.store([0], tl.arange(0, 16))

        types = {name: "*i32" for name in kernel.arg_names} | {"n": "i32"}
        source = triton.compiler.ASTSource(kernel, types)
        ttir = triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ttir"]
        print(*sorted(read_only_arguments(ttir) - {"n"}))

        @triton.jit
        def indirect(table, out, WRITES: tl.constexpr):
            at = tl.load(table).to(tl.pointer_type(tl.int64))
            tl.store(at if WRITES else out, tl.load(at))

        for writes in (False, True):
            types = {"table": "*i64", "out": "*i64", "WRITES": "constexpr"}
            source = triton.compiler.ASTSource(indirect, types, {"WRITES": writes})
            ttir = triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ttir"]
            print(writes_through_addresses(ttir))
    """
    assert daemon.python(script) == ["index read" if IR_HAS_NAMES else "", "False", "True"]


def test_a_kernel_takes_any_floats_unless_they_can_steer_it(hone):
    hone.variables["TRITON_INTERPRET"] = "0"
    script = """
        import triton, triton.language as tl
        from triton.backends.compiler import GPUTarget
        from hone._triton_ir import takes_any_floats

        @triton.jit
        def kernel(floats, mask, USE: tl.constexpr):
            at = tl.arange(0, 16)
            x = tl.load(floats + at, tl.load(mask + at))
            if USE == "index":
                at = x.to(tl.int32)
            if USE == "bits":
                at = x.to(tl.int32, bitcast=True)
            if USE == "pointer":
                at = tl.load(floats.to(tl.pointer_type(tl.int32)) + at)
            if USE == "loop":
                while tl.sum(x) < 100:
                    x += x
            tl.store(floats + at, tl.exp(tl.where(x > 0, x, tl.max(x))))

        for use in ("sums", "index", "bits", "pointer", "loop"):
            types = {"floats": "*fp32", "mask": "*i1", "USE": "constexpr"}
            source = triton.compiler.ASTSource(kernel, types, {"USE": use})
            if takes_any_floats(triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ttir"]):
                print(use)
    """
    assert hone.python(script) == ["sums"]


def test_configs_are_compiled_and_read_before_any_launch(hone):
    """What the interpreter skips, with a driver that only names a card."""
    hone.variables |= {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(hone.folder / "triton")}
    script = """
        import torch, triton, triton.language as tl, hone
        from triton.backends.compiler import GPUTarget
        from hone._triton_configs import Configs

        class Driver:
            def get_current_device(self): return 0
            def get_current_stream(self, device): return 0
            def get_current_target(self): return GPUTarget("cuda", 90, 32)

        @hone.triton.autotune([triton.Config({"block": block}) for block in (3, 16, 32)], [])
        @triton.jit
        def copy(absent, step, x, y, block: tl.constexpr):
            at = step * tl.arange(0, block)
            tl.store(y + at, tl.load(x + at))

        triton.runtime.driver.set_active(Driver())
        arguments = None, 1, torch.ones(32), torch.ones(32)  # The first two become constants.
        configs = Configs(copy._kernel, copy.configs, arguments, {"grid": (1,), "warmup": False})
        configs.prepare([("config", config.all_kwargs()) for config in copy.configs], 3)
        print(triton.__version__ in copy._kernel.code())
        for config in copy.configs:
            print(*sorted(configs.roles(config).keys() & {"x", "y"}))
    """
    written = "y" if IR_HAS_NAMES else "x y"
    assert hone.python(script) == ["True", "x y", written, written]


def test_every_wave_of_compiles_fills_the_cores(monkeypatch):
    from hone._triton_configs import Configs

    listed = [triton.Config({"block": 2**power}) for power in range(10)]
    tuner = hone.triton.autotune(listed, [])(add_to)
    tuner._kernel.compiles = True
    configs, waves = Configs(tuner._kernel, listed, (), {}), []
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(4))
    monkeypatch.setattr(configs, "_compile_all", lambda wave, cores: waves.append(wave))
    for needed, likely in ([7], [9]), ([1, 9], [8]), ([7, 5], [8]), ([6], []):
        asked = [("config", listed[place].all_kwargs()) for place in needed + likely]
        configs.prepare(asked, len(needed))
    assert [[*map(listed.index, wave)] for wave in waves] == [[7, 9, 0, 1], [5, 8, 2, 3], [6, 4]]


@needs_gpu
@pytest.mark.parametrize("backend", ["inductor", "eager"])
def test_it_works_under_torch_compile(autotune, backend):
    kernel = autotune(CONFIGS, ["n"], restore_value=["y"])(add_to)

    @torch.compile(fullgraph=True, backend=backend)
    def twice_plus_one(x):
        y = x.clone()
        kernel[lambda config: (triton.cdiv(1000, config["block"]),)](y, x, 1000)
        return y + 1

    assert twice_plus_one(torch.full((1000,), 3.0, device="cuda")).unique().tolist() == [7]


@needs_gpu
@pytest.mark.parametrize("warm", [False, True])
def test_a_capture_stays_valid(autotune, client, warm):
    kernel = autotune(CONFIGS, ["n"])(add_to)
    launch(kernel if warm else triton.autotune(CONFIGS[:1], [])(add_to))
    kernel.cache.clear()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = launch(kernel)
    graph.replay()
    assert (y.unique().tolist(), client.stats().tunes) == ([6], warm)
