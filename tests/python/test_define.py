"""Users' own kernels from Python, on the host and on the GPU."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from conftest import EXAMPLES, eventually

import hone

SCALE = """
    function = "scale"
    arguments = [
      { name = "x", type = "f32", shape = ["n"], access = "update" },
      { name = "count", type = "i32", value = "n" },
      { name = "by", type = "f32", value = 2 },
    ]
    sizes.n = { anchored = true }
"""
GRID = 'grid = "cdiv(n, 256)"\nblock = 256\n'
CUDA_SCALE = """
    __global__ void scale(float* x, int n, float by) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) x[i] *= by;
    }
"""


def test_a_function_updates_in_place_once_and_outlives_the_daemon(daemon, client):
    daemon.write("k.c", "void scale(float* x, int n, float by) { while (n--) x[n] *= by; }")
    scale = hone.define(daemon.write("k.toml", 'source = "k.c"' + SCALE), client=client)
    x = np.full(100, 3, "f4")
    scale(x)
    assert (x == 6).all()
    daemon.stop()
    daemon.serve()
    scale(x[::-1], by=0.5)
    assert (x == 3).all()
    assert hone.execute("scale", x, by=3, client=client).tolist() == [9] * 100
    assert scale.tune(n=100).source == "cache"
    with pytest.raises(hone.InvalidArgumentError, match="takes the arrays x"):
        scale(x, x)


def tiled(daemon, client, body, **options):
    """A kernel whose default is slow, and whose other configuration runs `body`."""
    daemon.write(
        "k.c",
        f"""
        void twice(float* y, const float* x, long n) {{
          if (FAST) {{ {body} return; }}
          for (volatile int wait = 0; wait < 100000; ++wait) {{}}
          for (long i = 0; i < n; ++i) y[i] = i % 8 ? MASK : 2 * x[i];
        }}
        """,
    )
    definition = """
        source = "k.c"
        function = "twice"
        defines = { MASK = "-1e9" }
        arguments = [
          { name = "y", type = "f32", shape = ["n"], access = "write" },
          { name = "x", type = "f32", shape = ["n"] },
          { name = "count", type = "i64", value = "n" },
        ]
        sizes.n = { anchored = true }
        parameters.FAST = [0, 1]
    """
    return hone.define(daemon.write("k.toml", definition), client=client, **options)


@pytest.mark.parametrize("samples", [None, {"x": np.zeros(64, "f4")}])
def test_neither_a_mask_nor_a_sample_of_zeros_hides_an_error(daemon, client, samples):
    body = "for (long i = 0; i < n; ++i) y[i] = i % 8 ? MASK : 0;"
    assert tiled(daemon, client, body, samples=samples).tune(n=64).strategy == "twice FAST=0"


def test_a_winner_serves_its_bucket_only_where_it_has_passed(daemon, client):
    body = "for (long i = 0; i < n / 16 * 16; ++i) y[i] = i % 8 ? MASK : 2 * x[i];"
    assert tiled(daemon, client, body).tune(n=1024).strategy == "twice FAST=1"

    def answer(n, on_miss):
        found = client.lookup(f"twice n={n}", on_miss=on_miss)
        return found.source, found.strategy[-1]

    for n in (1008, 1100):
        assert answer(n, "predict") == ("default", "0")
    assert [answer(n, "wait") for n in (1008, 1000)] == [("bucket", "1"), ("default", "0")]
    eventually(lambda: answer(992, "background") == ("bucket", "1"))
    assert client.stats().tunes == 1
    daemon.stop()
    daemon.serve()
    assert [answer(n, "fail")[1] for n in (1008, 1000, 976)] == ["1", "0", "0"]


def test_samples_are_part_of_the_key(client):
    sample = np.ones((3, 5), "f4").T
    blocked = hone.define(EXAMPLES / "blocked.toml", samples={"source": sample}, client=client)
    assert blocked.tune(level="minimal").problem == "blocked m=5 n=3"
    hone.define(EXAMPLES / "blocked.toml", samples={"source": 2 * sample}, client=client)
    with pytest.raises(hone.NotFoundError):
        client.lookup("blocked")
    with pytest.raises(hone.InvalidArgumentError, match="reads no array called 'out'"):
        hone.define(EXAMPLES / "blocked.toml", samples={"out": sample}, client=client)


@pytest.fixture
def torch(gpu):
    gpu.serve("--set", "tuning.trial_timeout=2s")
    return pytest.importorskip("torch")


@pytest.fixture
def define(gpu, torch):
    client = hone.Client(gpu.variables["HONE_SERVER"])
    return lambda path: hone.define(path, client=client)


def test_the_gpu_examples_give_pytorchs_results(torch, define):
    x, y = torch.randn(2, 100_003, device="cuda", dtype=torch.float64).float()
    expected = y - 3 * x
    define(EXAMPLES / "saxpy.toml")(x, y, a=-3)
    torch.testing.assert_close(y, expected)

    image, weights = torch.randn(304, 504, device="cuda"), torch.randn(5, 5, device="cuda")
    output = torch.empty(300, 500, device="cuda")
    define(EXAMPLES / "stencil.toml")(output, image, weights)
    expected = torch.nn.functional.conv2d(image.double()[None], weights.double()[None, None])[0]
    torch.testing.assert_close(output, expected.float(), atol=1e-4, rtol=0)

    output = torch.empty(504, 304, device="cuda", dtype=torch.float64)
    define(EXAMPLES / "transpose.toml")(output, image.double())
    assert torch.equal(output, image.double().T)

    data = torch.randint(256, (1 << 20,), device="cuda", dtype=torch.uint8)
    bins = torch.empty(256, device="cuda", dtype=torch.uint32)
    define(EXAMPLES / "histogram.toml")(bins, data)
    assert torch.equal(bins.long(), torch.bincount(data))


def test_a_crashing_an_overlong_and_a_wrong_kernel_are_named(gpu, torch):
    source = """
        __global__ void scale(float* x, int n, float by) {
          const int i = blockIdx.x * blockDim.x + threadIdx.x;
          const long long cycles = MODE == 0 ? 200000 : MODE == 1 ? 20000 : MODE == 3 ? 8e9 : 0;
          for (const long long start = clock64(); clock64() - start < cycles;) {}
          if (MODE == 2) *(volatile int*)(n < 0 ? x : nullptr) = 1;
          if (i < (MODE == 4 ? n / 2 : n)) x[i] *= by;
        }
    """
    gpu.write("k.cu", source)
    gpu.write("k.toml", 'source = "k.cu"\n' + GRID + SCALE + 'parameters.MODE = "range(5)"')
    assert gpu.json("tune k.toml n=1000 --level full")["strategy"] == "scale MODE=1"
    outcomes = gpu.outcomes("k.toml n=1000")

    assert "ILLEGAL_ADDRESS" in outcomes["scale MODE=2"]
    assert outcomes["scale MODE=3"].startswith("timeout")
    assert outcomes["scale MODE=4"].startswith("wrong: 500 of 1000 elements of x differ")


@pytest.mark.parametrize("kind", ["cu", "cubin", "ptx"])
def test_source_for_nvcc_and_ready_images_launch_also_in_a_graph(gpu, torch, define, kind):
    if not shutil.which("nvcc"):
        pytest.skip("there is no nvcc")
    gpu.write("k.cu", "#include <iostream>\nvoid greet() { std::cout << 1; }" + CUDA_SCALE)
    if kind != "cu":
        subprocess.run(["nvcc", f"-{kind}", "-arch=native", "k.cu"], cwd=gpu.folder, check=True)
    scale = define(gpu.write("k.toml", f'source = "k.{kind}"\n' + GRID + SCALE))
    x = torch.full((1000,), 3.0, device="cuda")
    scale(x)
    assert (x == 6).all()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        scale(x, by=0.5)
    graph.replay()
    assert (x == 3).all()


def test_mistakes_in_cuda_are_named_and_a_private_file_stays_unread(gpu, torch):
    gpu.write("k.toml", 'source = "k.cu"\n' + GRID + SCALE)
    secret = gpu.write("private/secret.h", "#error swordfish\n")
    for source, cause in (
        (CUDA_SCALE.replace("float by", "double by"), "argument 3 of scale has 8 bytes"),
        (CUDA_SCALE.replace("float by", "float by, int more"), "more than the 3 arguments"),
        (CUDA_SCALE.replace("void", "void __launch_bounds__(64)"), "allow only 64 threads"),
        (CUDA_SCALE.replace("i < n", "j < n"), "k.cu(3): error"),
        (f'#include "{secret}"', "secret.h"),
    ):
        gpu.write("k.cu", source)
        said = gpu("tune k.toml n=9", status=1)
        assert cause in said
        assert "swordfish" not in said


def test_ktts_dialect_counts_threads_and_fills_symbols(gpu, torch):
    source = """
        __constant__ double offset;
        extern "C" __global__ void fill(int* out) {
          extern __shared__ int slots[];
          slots[threadIdx.x] = blockIdx.x * blockDim.x + threadIdx.x;
          out[slots[threadIdx.x]] = slots[threadIdx.x] + offset;
        }
    """
    gpu.write("k.cu", source)
    specification = {
        "KernelName": "fill",
        "KernelFile": "k.cu",
        "CompilerOptions": ["-use_fast_math", "-std=c++11", "-O3"],
        "GlobalSizeType": "OpenCL",
        "GlobalSize": {"X": "1024"},
        "LocalSize": {"X": "B"},
        "Arguments": [
            {"Name": "out", "Type": "int32", "MemoryType": "Vector", "Size": 1024},
            {"Name": "offset", "Type": "double", "MemoryType": "Symbol", "FillValue": 7},
            {"Type": "int32", "MemoryType": "Local", "Size": "B"},
        ],
        "ReferenceArguments": [
            {"TargetName": "out", "FillType": "Generator", "DataSource": "i + 7"}
        ],
    }
    space = {"TuningParameters": [{"Name": "B", "Values": "[32, 256]"}]}
    gpu.write(
        "k.json", json.dumps({"ConfigurationSpace": space, "KernelSpecification": specification})
    )
    gpu("tune k.json")
    assert gpu.outcomes("k.json") == {"fill B=32": None, "fill B=256": None}


def test_energy_is_an_objective_of_its_own(gpu, torch):
    source = """
        __global__ void scale(float* x, int n, float by) {
          for (const long long start = clock64(); clock64() - start < WAIT;) {}
          if (threadIdx.x < n) x[threadIdx.x] *= by;
        }
    """
    gpu.write("k.cu", source)
    gpu.write("k.toml", 'source = "k.cu"\n' + GRID + SCALE + "parameters.WAIT = [400000, 100000]")
    answer = gpu.json("tune k.toml n=9 --objective energy")
    assert answer["strategy"] == "scale WAIT=100000"
    assert 10 < answer["joules"] / answer["time_us"] * 1e6 < 2000  # Watts.
    gpu("lookup k.toml n=9", status=3)
