"""Unedited Inductor programs under `hone exec`. No test here needs a GPU."""

import re

import pytest
from exec_jobs import Job, needs_libraries

pytestmark = [needs_libraries, pytest.mark.beside]

# Compiles a kernel as one of Inductor's workers would, and as the process that times it does.
WORKERS = """
    import os, subprocess, sys, triton, triton.language as tl
    from torch._inductor.runtime import compile_tasks
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def fill(y):
        tl.store(y, 1.0)

    def key():
        source = triton.compiler.ASTSource(fill, {"y": "*fp32"})
        return triton.compile(source, GPUTarget("cuda", 90, 32)).hash

    if sys.argv[1:]:
        getattr(compile_tasks, "_set_triton_ptxas_path", bool)()
        sys.exit(print(key(), end=""))

    from hone._seams.inductor import as_in_workers

    own, before = key(), dict(os.environ)
    with as_in_workers():
        theirs = subprocess.check_output([sys.executable, __file__, "worker"], env=before)
        print(key() == theirs.decode())
    print(key() == own, os.environ == before)
"""

TRAINS = """
    import torch
    from torch._dynamo.utils import counters

    x = torch.ones(8, requires_grad=True)
    torch.compile(lambda x: (x * x).sum())(x).backward()
    print(x.grad[0].item(), counters["inductor"]["fxgraph_cache_miss"])
"""

# Inductor's own tuner of a pointwise kernel. Its compiling and timing, which need a GPU, are faked.
POINTWISE = """
    import sys, threading, triton, triton.language as tl
    from torch._inductor.runtime.hints import DeviceProperties, HeuristicType
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    @triton.jit
    def fill(y, xnumel, XBLOCK: tl.constexpr):
        tl.store(y + tl.arange(0, XBLOCK), 1.0)

    class Launcher:
        n_regs = n_spills = shared = 0
        cache_hash = ""

        def __init__(self, config): self.config = config
        def make_launcher(self): return self

    class Kernel(CachingAutotuner):
        def _precompile_config(self, config):
            if threading.current_thread() is not threading.main_thread():
                ahead.add(config)
            return Launcher(config)

        def bench(self, launcher):
            config = launcher.config
            print("timed" if config in ahead else "timed, and compiled alone", file=sys.stderr)
            return 1 + abs(config.kwargs["XBLOCK"] - 512) + abs(config.num_warps - 2)

    limits = {"warp_size": 32, "max_threads_per_block": 1024}
    limits = {name: limits[name] for name in limits.keys() & DeviceProperties._fields}
    device = DeviceProperties("cpu", int(sys.argv[1]), 1, 0, **limits)
    configs = [triton.Config({"XBLOCK": block}) for block in (64, 256)]
    ahead = {*configs}
    meta = {"device": device, "signature": {}, "constants": {}}
    kernel = Kernel(
        fill, meta, configs, None, [], False, HeuristicType.POINTWISE, {"x": 4096},
        {"kernel_name": "triton_poi_fused_0"},
    )
    kernel.launchers = [*map(Launcher, configs)]
    kernel.autotune_to_one_config()
    (start,) = kernel.launchers
    end = kernel.coordinate_descent_tuning(start).config
    print(start.config.kwargs["XBLOCK"], end.kwargs["XBLOCK"], end.num_warps)
"""

# A graph's module, as Inductor writes it, while its workers start. Only the launchers are faked.
GRAPH = """
    import os, sys, torch, triton
    from concurrent.futures import Future
    from types import SimpleNamespace
    from torch._inductor.async_compile import AsyncCompile
    from torch._inductor.runtime import triton_helpers
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner
    from torch._inductor.virtualized import V

    SOURCE = '''if True:
        import triton, triton.language as tl
        from torch._inductor.runtime.hints import DeviceProperties, HeuristicType
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner

        @triton.jit
        def NAME(y, XBLOCK: tl.constexpr):
            tl.store(y + tl.arange(0, XBLOCK), 1.0)

        device = DeviceProperties("cuda", 0, 1, 90, warp_size=32)
        meta = {"device": device, "constants": {}, "configs": [{}]}
        meta["signature"] = {"y": "*fp32", "XBLOCK": "constexpr"}
        configs = [triton.Config({"XBLOCK": block}) for block in (64, 256)]
        NAME = CachingAutotuner(NAME, meta, configs, None, [], False, HeuristicType.POINTWISE)
    '''

    def noting(*args):
        os.write(2, b"made here\\n" if os.getpid() == parent else b"made in a fork\\n")
        return make_ir(*args)

    parent, make_ir = os.getpid(), triton.compiler.ASTSource.make_ir
    triton.compiler.ASTSource.make_ir = noting
    os.sched_getaffinity = lambda process: range(3)
    triton_helpers.set_driver_to_gpu = CachingAutotuner._make_launchers = lambda *_: None
    AsyncCompile._ready_future = Future()

    with torch._dynamo.utils.get_metrics_context():
        with V.set_graph_handler(SimpleNamespace(is_backward=False)):
            compiler = AsyncCompile()
            module = {n: compiler.triton(n, SOURCE.replace("NAME", n), "cpu") for n in "fg"}
            compiler.wait(module)
    print(*(f"{each.fn.__name__}{len(each.compile_results)}" for each in module.values()))
"""

TEMPLATES = """
    import torch

    torch._inductor.config.freezing = True
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(64, 64), torch.randn(32, 64)
    with torch.no_grad():
        print(torch.allclose(torch.compile(layer, mode="max-autotune")(x), layer(x), atol=1e-4))
"""

# Inductor's two questions for a product. Its threads, unlike its workers, mark what cannot load.
UNFIT = """
    import os, sys, torch
    from torch._inductor.select_algorithm import AlgorithmSelectorCache

    class Choice:
        layout, failed = torch.empty(0), False

        def __init__(self, name): self.name = name
        def hash_key(self): return self.name
        def precompile(self): os.write(1, b"compiled\\n")

    def benchmark(choices):
        print("timed")
        return {choice: 1 if choice.name == "b" else 2 for choice in choices}

    choices, cache = [*map(Choice, "abc")], AlgorithmSelectorCache()
    cache.lookup(choices, "mm", "[]", None)
    choices[0].failed = sys.argv[1] == "threads"
    times = cache.lookup([each for each in choices if not each.failed], "mm", "[]", benchmark)
    print(min(times, key=times.get).name)
"""


def test_templates_are_timed_as_inductors_workers_compiled_them(hone):
    hone.variables |= {"TRITON_CACHE_DIR": str(hone.folder / "triton"), "TRITON_INTERPRET": "0"}
    assert hone.python(WORKERS) == ["True", "True True"]


def test_a_compiled_graph_is_made_by_one_process(daemon):
    jobs = [job.end() for job in [Job(daemon, TRAINS) for _ in range(2)]]
    assert {job.output.split()[0] for job in jobs} == {"2.0"}
    assert sum(int(job.output.split()[1]) for job in jobs) == 2  # Forward and backward.
    assert (sum(job.compiled for job in jobs), sum(job.reused for job in jobs)) == (2, 2)


@pytest.mark.parametrize(("threads", "place"), [("3", "in a fork"), ("1", "here")])
def test_a_graphs_kernels_do_not_wait_for_inductors_workers(daemon, threads, place):
    job = Job(daemon, GRAPH, TORCHINDUCTOR_COMPILE_THREADS=threads).end()
    assert (job.output, job.compiled) == ("f2 g2\n", 4)
    assert re.findall("made (.*)", job.errors) == 4 * [place]


def test_a_templates_pick_is_a_verdict(daemon):
    first = Job(daemon, TEMPLATES).end()
    assert (first.output, first.tuned) == ("True\n", 1)
    (row,) = daemon.rows("list")
    for problem in row["problem"], row["problem"].split()[0]:
        assert daemon.json(f"explain {problem}")["strategy"] == row["strategy"]
    second = Job(daemon, TEMPLATES, TORCHINDUCTOR_FX_GRAPH_CACHE="0").end()
    assert (second.output, second.tuned, second.reused) == ("True\n", 0, 1)


def test_a_pointwise_kernels_config_and_its_descent_serve_every_card(daemon):
    first, second = (Job(daemon, POINTWISE, card).end() for card in "01")
    assert first.output == second.output == "256 512 2\n"
    assert ("timed" in first.errors, "timed" in second.errors) == (True, False)
    assert "alone" not in first.errors
    assert daemon.rows("list")[0]["problem"].startswith("triton_poi_fused_0 ")


def test_a_template_that_only_some_processes_find_unfit_changes_no_key(daemon):
    first, second = (Job(daemon, UNFIT, way).end() for way in ("threads", "workers"))
    assert (first.output, first.tuned) == ("compiled\ncompiled\ntimed\nb\n", 1)
    assert (second.output, second.tuned) == ("b\n", 0)


def test_tritons_files_are_hashed_once_and_the_interpreter_is_left_as_it_was(hone):
    script = """
        import sys, torch._inductor.runtime.triton_compat as compat
        from hone._seams.preparation import prepare

        own, interval = compat.triton_key, sys.getswitchinterval()
        prepare()
        print(compat.triton_key() == own(), own.cache_info().misses)
        print(sys.getswitchinterval() == interval)
    """
    assert hone.python(script) == ["True 1", "True"]


def test_a_graph_is_stored_without_the_kernels_that_it_does_not_run(hone):
    script = """
        from pathlib import Path
        from types import SimpleNamespace as Thing
        from torch._inductor.triton_bundler import TritonBundleEntry, TritonBundler
        from hone._seams import graphs

        names = "triton_mm", "triton_mm_fused"
        for name in names:
            Path(name).mkdir()
            Path(name, f"{name}.cubin").touch()
        TritonBundler._entries = [TritonBundleEntry(name, 0, ".") for name in names]
        TritonBundler._static_autotuners = [Thing(kernel_name=name) for name in names]
        graphs._generate = lambda: Thing(source_code="def triton_mm_fused(x): ...")
        graphs._generate_without_losers()
        print(*(entry.kernel_hash for entry in TritonBundler._entries))
        print(*(tuner.kernel_name for tuner in TritonBundler._static_autotuners))
    """
    assert hone.python(script) == ["triton_mm_fused", "triton_mm_fused"]
