"""Unedited Triton programs under `hone exec`. No test here needs a GPU."""

import importlib.metadata
import importlib.util
import sys

import pytest
from conftest import ROOT, eventually
from exec_jobs import Job, needs_libraries

pytestmark = [needs_libraries, pytest.mark.beside]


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


def test_enable_does_the_same_from_inside(daemon):
    daemon.variables["TRITON_INTERPRET"] = "1"
    script = "\n    import triton, hone; hone.enable()" + LIBRARY
    output, errors = daemon.start(sys.executable, daemon.write("job.py", script)).communicate()
    assert output == "512 [2.0] 512.0\n"
    assert errors.startswith("hone: compiled 0, tuned 1, reused 0")


def test_tritons_timer_is_brief_within_a_librarys_own(daemon):
    spy = "print(*triton.testing.do_bench.__defaults__[:2], file=sys.stderr)"
    script = LIBRARY.replace('print("timed", file=sys.stderr)', spy) + f"    {spy}\n"
    assert Job(daemon, script, "own").end().errors.splitlines()[:4] == [*3 * ["5 20"], "25 100"]
