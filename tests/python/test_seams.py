"""Unedited Triton and Inductor programs under `hone exec`. No test here needs a GPU."""

import importlib.metadata
import importlib.util
import re
import sys

import pytest
from conftest import ROOT, eventually

# Importing Triton would settle whether this process interprets kernels.
pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("torch", "triton"))),
    reason="it needs PyTorch and Triton",
)


def has_triton(*release):
    found = importlib.util.find_spec("triton") and importlib.metadata.version("triton")
    return found and tuple(map(int, found.split(".")[:2])) >= release


needs_waves = pytest.mark.skipif(not has_triton(3, 6), reason="Triton compiles one at a time")

# A library's kernels, in the interpreter. Each adds once, whatever the config.
LIBRARY = """
    import sys, time, torch, triton, triton.language as tl
    from triton.runtime import Autotuner

    class Subclass(Autotuner):
        def run(self, *args, **kwargs):
            return super().run(*args, **kwargs)

        if "bench" in sys.argv:
            def _bench(self, *args, config, **meta):
                return own_timer(lambda: calls.append(config.kwargs["block"]), None)

    def add(y, x, parts, n, block: tl.constexpr):
        at = tl.program_id(0) * block + tl.arange(0, block)
        values = tl.load(x + at, at < n, other=0)
        tl.store(y + at, tl.load(y + at, at < n) + values, at < n)
        tl.store(parts + tl.program_id(0), tl.sum(values))  # These depend on the config.

    def own_timer(call, quantiles):
        call()
        print("timed", file=sys.stderr)
        return [1 + abs(calls[-1] - 64)] * 3

    calls = []
    options = {"do_bench": own_timer, "restore_value": ["y"]} if "own" in sys.argv else {}
    options["cache_results"] = not options  # Triton 3.4's own cache fails in the interpreter.
    options = {"restore_value": None, "reset_to_zero": ["parts"]} | options
    configs = [triton.Config({"block": block}) for block in (8, 64, 512)]
    jit = triton.jit(add)
    kernel = Subclass(jit, jit.arg_names, configs, ["n"], **options)

    def grid(config):
        calls.append(config["block"])
        return (512 // config["block"],)

    y, x, parts = torch.ones(512), torch.ones(512), torch.zeros(64)
    kernel[grid](y, x, parts, n=512)
    print(kernel.best_config.kwargs["block"], y.unique().tolist(), parts.sum().item())
"""

COMPILES = """
    import hashlib, sys, triton, triton.language as tl
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def fill(y, block: tl.constexpr):
        tl.store(y + tl.arange(0, block), 1.0)

    for block in (3, 16, 32):  # The first does not compile.
        types = {"y": "*fp32", "block": "constexpr"}
        source = triton.compiler.ASTSource(fill, types, {"block": block})
        try:
            kernel = triton.compile(source, GPUTarget("cuda", int(sys.argv[1]), 32))
            print(hashlib.md5(kernel.asm["cubin"]).hexdigest())
        except triton.CompilationError as error:
            kept = error  # As a future would.
"""

# A library's tuner for a named GPU. Its timer compiles and does not launch.
WAVE = """
    import hashlib, os, signal, sys, warnings, torch, triton, triton.language as tl
    from triton.backends.compiler import GPUTarget

    class Driver:
        def get_current_device(self): return -1
        def get_current_stream(self, device): return 0
        def get_current_target(self): return GPUTarget("cuda", 90, 32)

    warnings.simplefilter("ignore")
    triton.runtime.driver.set_active(Driver())
    triton.knobs.compilation.disable_line_info = True  # It has this file's path.
    os.sched_getaffinity = lambda process: range(3)
    signal.signal(signal.SIGUSR1, lambda *_: os.write(2, b"a handler ran\\n"))
    parent, make_ir = os.getpid(), triton.compiler.ASTSource.make_ir

    def noting(source, *args):
        (block,) = source.constants.values()
        if os.getpid() == parent:
            os.write(2, f"made {block} here\\n".encode())
        else:
            os.kill(os.getpid(), signal.SIGKILL if str(block) in sys.argv else signal.SIGUSR1)
        return make_ir(source, *args)

    triton.compiler.ASTSource.make_ir = noting

    @triton.jit
    def fill(y, n, block: tl.constexpr):
        tl.store(y + tl.arange(0, block), n)

    class Tuner(triton.runtime.Autotuner):
        def _bench(self, *args, config, **meta):
            kernel = self.fn.run(*args, **meta, **config.all_kwargs())
            binaries.append(hashlib.md5(kernel.asm["cubin"]).hexdigest())
            return [config.kwargs["block"]] * 3

    def launch_another(arguments):
        kernel = fill.warmup(arguments["y"], 2, block=8, grid=(1,))
        getattr(kernel, "result", bool)()  # As a launch does.

    binaries, hook = [], launch_another if "hook" in sys.argv else None
    configs = [triton.Config({"block": 2**power}, pre_hook=hook) for power in range(4, 7)]
    print("start", end=" ")
    tuner = Tuner(fill, fill.arg_names, configs, ["n"], None, None)
    tuner.run(torch.ones(64), int(sys.argv[1]), grid=(1,), warmup=True)
    print(*sorted(binaries))
"""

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


class Job:
    """One run of a script under `hone exec`, with empty caches of the libraries' own."""

    def __init__(self, hone, script, *arguments, **variables):
        caches = hone.folder / f"caches{len([*hone.folder.glob('caches*')])}"
        caches.mkdir()
        before = hone.variables
        hone.variables = before | {
            "TRITON_CACHE_DIR": str(caches / "triton"),
            "TORCHINDUCTOR_CACHE_DIR": str(caches / "inductor"),
            "TORCHINDUCTOR_VEC_ISA_OK": "1",  # Or it spends 25 s on trying each instruction set.
            "TRITON_INTERPRET": str(int("Subclass" in script)),
            **variables,
        }
        program = sys.executable, hone.write(f"{caches.name}/job.py", script), *arguments
        self.process = hone.start("hone", "exec", "--", *program)
        hone.variables = before

    def end(self):
        self.output, self.errors = self.process.communicate(timeout=300)
        assert self.process.returncode == 0, self.errors
        counts = re.search(r"compiled (\d+), tuned (\d+), reused (\d+)", self.errors)
        self.compiled, self.tuned, self.reused = map(int, counts.groups() if counts else "000")
        return self


def test_a_subclass_is_tuned_once_for_all_and_works_in_place_once(daemon):
    jobs = [job.end() for job in [Job(daemon, LIBRARY) for _ in range(3)]]
    assert {job.output for job in jobs} == {"512 [2.0] 512.0\n"}
    assert sorted((job.tuned, job.reused) for job in jobs) == [(0, 1), (0, 1), (1, 0)]
    assert all(len(job.errors.splitlines()) == 1 for job in jobs)

    (row,) = daemon.rows("list")
    name = row["problem"].split()[0]
    assert name.endswith("add")
    assert "block=64" in daemon(f"explain {name}")
    ranked = "config block=64 num_ctas=1 num_stages=3 num_warps=4"
    assert daemon.start("hone", "pin", name, "--strategy", ranked).wait() == 0
    assert Job(daemon, LIBRARY).end().output == "64 [2.0] 512.0\n"


@pytest.mark.parametrize("way", ["own", "bench"])
def test_a_librarys_own_timer_decides_and_that_is_shared(daemon, way):
    first, second = (Job(daemon, LIBRARY, way).end() for _ in range(2))
    assert first.output == second.output == "64 [2.0] 512.0\n"
    assert (first.errors.count("timed"), second.errors.count("timed")) == (3, 0)
    assert "fresh samples" not in daemon("explain add")


def test_another_timer_gets_a_pick_of_its_own(daemon):
    assert Job(daemon, LIBRARY).end().output == "512 [2.0] 512.0\n"
    assert Job(daemon, LIBRARY, "own").end().output == "64 [2.0] 512.0\n"


def test_a_timer_that_talks_to_other_ranks_runs_on_all_of_them(daemon):
    meeting = f"'file://{daemon.folder}/meeting', rank=int(sys.argv[2]), world_size=2"
    script = LIBRARY.replace(
        "calls = []", f"calls = []; torch.distributed.init_process_group('gloo', {meeting})"
    ).replace("        call()\n", "        call(), torch.distributed.barrier()\n")
    ranks = [Job(daemon, script, "own", rank, GLOO_SOCKET_IFNAME="lo") for rank in "01"]
    for rank in ranks:
        assert (rank.end().output, rank.errors.count("timed")) == ("64 [2.0] 512.0\n", 3)


@pytest.mark.parametrize(
    ("prelude", "variables", "cause"),
    [
        ("", {"HONE_SERVER": "unix:/nowhere"}, "no daemon answers"),
        ("", {"HONE_LEVEL": "eleven"}, "HONE_LEVEL"),
        ("", {"HONE_FROZEN": "1"}, "frozen"),
        ("unknown", {}, "does not know Triton 99.0"),
    ],
)
def test_without_hone_the_library_tunes_and_hone_says_so_once(hone, prelude, variables, cause):
    if prelude:
        fake = "import triton; triton.__version__ = '99.0'"
        hone.write("site/sitecustomize.py", f"import sys; finder = sys.meta_path.pop(0); {fake}")
        variables = {"PYTHONPATH": f"{hone.folder}/site:{hone.variables['PYTHONPATH']}"}
    script = ("\n    import hone; hone.enable()" if prelude else "") + LIBRARY
    job = Job(hone, script + "    kernel[grid](y, x, parts, n=511)\n", "own", **variables).end()
    assert job.output == "64 [2.0] 512.0\n"
    assert (job.errors.count(cause), job.errors.count("timed"), job.tuned) == (1, 6, 0)


def test_the_summary_counts_kernels_with_hones_own_decorator(daemon):
    script = (ROOT / "examples/triton_scale.py").read_text()
    jobs = [Job(daemon, script, TRITON_INTERPRET="1").end() for _ in range(2)]
    assert [(job.tuned, job.reused) for job in jobs] == [(1, 0), (0, 1)]


def test_each_binary_is_compiled_once_for_its_target(daemon):
    jobs = [job.end() for job in [Job(daemon, COMPILES, "90") for _ in range(3)]]
    assert len({job.output for job in jobs}) == 1
    assert (sum(job.compiled for job in jobs), sum(job.reused for job in jobs)) == (2, 4)
    assert Job(daemon, COMPILES, "80").end().compiled == 2


@needs_waves
def test_forks_compile_the_configs_that_no_cache_has(daemon, node):
    first, other_key = (Job(daemon, WAVE, n).end() for n in "23")
    assert (first.compiled, other_key.compiled, other_key.reused) == (3, 0, 3)
    assert len(first.errors.splitlines()) == len(other_key.errors.splitlines()) == 1

    bereft = Job(node(), WAVE, "2", "32", "hook").end()
    assert (bereft.compiled, bereft.errors.splitlines()[:-1]) == (
        4,
        ["made 8 here", "made 32 here"],
    )
    assert first.output == other_key.output == bereft.output
    assert len({*first.output.split()}) == len(first.output.split()) == 4


def test_templates_are_timed_as_inductors_workers_compiled_them(hone):
    hone.variables |= {"TRITON_CACHE_DIR": str(hone.folder / "triton"), "TRITON_INTERPRET": "0"}
    assert hone.python(WORKERS) == ["True", "True True"]


def test_a_second_node_and_a_bundle_compile_nothing(node, tmp_path):
    first, second = (node(HONE_FLEET_FOLDER=tmp_path / "fleet") for _ in range(2))
    binaries = Job(first, COMPILES, "90").end().output
    eventually(lambda: len([*tmp_path.glob("fleet/artifacts/keys/[!.]*")]) == 2)
    first("export all.hone")
    for other in second, node(HONE_BUNDLE=first.folder / "all.hone"):
        job = Job(other, COMPILES, "90").end()
        assert (job.output, job.compiled, job.reused) == (binaries, 0, 2)


def test_what_tritons_own_cache_has_is_shared_too(node, tmp_path):
    for hone, compiled in ((node(), 2), (node(), 0)):
        job = Job(hone, COMPILES, "90", TRITON_CACHE_DIR=str(tmp_path)).end()
        assert (job.compiled, hone.json("stats")["artifacts"]) == (compiled, 2)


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


def test_enable_does_the_same_from_inside(daemon):
    daemon.variables["TRITON_INTERPRET"] = "1"
    script = "\n    import triton, hone; hone.enable()" + LIBRARY
    output, errors = daemon.start(sys.executable, daemon.write("job.py", script)).communicate()
    assert output == "512 [2.0] 512.0\n"
    assert errors.startswith("hone: compiled 0, tuned 1, reused 0")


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


def test_tritons_timer_is_brief_within_a_librarys_own(daemon):
    spy = "print(*triton.testing.do_bench.__defaults__[:2], file=sys.stderr)"
    script = LIBRARY.replace('print("timed", file=sys.stderr)', spy) + f"    {spy}\n"
    assert Job(daemon, script, "own").end().errors.splitlines()[:4] == [*3 * ["5 20"], "25 100"]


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
