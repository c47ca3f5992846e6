"""Launching and measuring on the frameworks' GPU tensors."""

import functools
import json

import pytest
from conftest import ROOT, lines_of

import hone

torch = pytest.importorskip("torch")


@pytest.fixture
def client(gpu):
    gpu.serve()
    return hone.Client(gpu.variables["HONE_SERVER"])


@pytest.fixture
def matmul(client):
    return functools.partial(hone.execute, "matmul", client=client)


def integers(*shape, dtype=torch.bfloat16):
    return torch.randint(-1, 2, shape, device="cuda").to(dtype)


def test_a_product_is_exact_in_every_layout(matmul):
    a, b = integers(72, 136), integers(200, 136)
    for x, w in ((a, b.T), (a[:, 1:], b.T[1:]), (a.T, a), (a[:0], b.T), (a.float(), b.float().T)):
        for _ in ("cold", "warm"):
            assert torch.equal(matmul(x, w), x @ w)
    out = integers(200, 72).T
    assert matmul(a, b.T, out=out) is out
    assert torch.equal(out, a @ b.T)
    with pytest.raises(hone.InvalidArgumentError, match="different devices"):
        matmul(a, b.T.cpu())


@pytest.mark.parametrize("m", [4, 208])
@pytest.mark.parametrize("only", ["hopper", "portable", None])
def test_each_type_and_term_agrees_with_pytorch(matmul, m, only):
    run = functools.partial(matmul, on_miss="background", **({"only": only} if only else {}))
    a, b, c = integers(m, 144), integers(96, 144).T, integers(m, 96)
    exact = a.float() @ b.float()
    rows, columns = torch.rand(m, 1, device="cuda"), torch.rand(96, device="cuda")
    e4m3, e5m2 = torch.float8_e4m3fn, torch.float8_e5m2
    functions = torch.nn.functional
    for got, expected in (
        (run(a, b, c, alpha=0.5, beta=-3), (0.5 * exact - 3 * c).bfloat16()),
        (run(a, b, c[0], activation="gelu"), functions.gelu(exact + c[0]).bfloat16()),
        (run(a, b, c[0], activation="relu"), functions.relu(exact + c[0]).bfloat16()),
        (run(a, b, activation="silu", out_dtype="f32"), functions.silu(exact)),
        (run(a.char(), b.char()), exact.int()),
        (run(a.float(), b.float(), tf32=True), exact),
        (run(a.to(e4m3), b.to(e5m2), rows, columns), (rows * columns * exact).bfloat16()),
        (
            run(a.to(e4m3), b.to(e4m3), rows[0], columns[0]),
            (rows[0] * columns[0] * exact).bfloat16(),
        ),
    ):
        torch.testing.assert_close(got, expected)
    in_place = c.clone()
    assert torch.equal(run(a, b, in_place, beta=1, out=in_place), (exact + c).bfloat16())
    x, w = integers(3, 1, m, 64), integers(2, 64, 40)
    assert torch.equal(run(x, w), x @ w)


def test_a_bundle_launches_with_no_daemon(gpu):
    script = """
        import torch, hone
        a = torch.randint(-1, 2, (256, 256), device="cuda").bfloat16()
        assert torch.equal(hone.execute("matmul", a, a.T, only="portable"), a @ a.T)
        assert torch.equal(hone.execute("matmul", a, a), a @ a)
    """
    gpu.python(script)
    assert all(row["result"] != "failed" for row in gpu.rows("doctor"))
    gpu("export all.hone")
    gpu("stop")
    gpu.variables["HONE_BUNDLE"] = "all.hone"
    gpu.python(script)
    del gpu.variables["HONE_BUNDLE"]
    gpu("ping", status=4)


def test_it_launches_on_the_current_stream(matmul):
    a, b = integers(64, 64), integers(64, 64)
    expected = -matmul(a, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        assert torch.equal(matmul(a.neg_(), b), expected)


@pytest.mark.parametrize("warm", [False, True])
def test_a_captured_launch_replays_after_its_client_is_gone(client, gpu, warm):
    client = hone.Client(gpu.variables["HONE_SERVER"])
    a, b = integers(64, 128), integers(128, 64)
    expected = -(a @ b)
    if warm:
        hone.execute("matmul", a, b, client=client)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        product = hone.execute("matmul", a, b, client=client)
    del client
    a.neg_()
    graph.replay()
    assert torch.equal(product, expected)


def test_it_takes_cupys_arrays_and_any_dlpack_tensor(matmul):
    cupy = pytest.importorskip("cupy")
    a, b = integers(40, 24, dtype=torch.half), integers(24, 56, dtype=torch.half)
    with cupy.cuda.Stream():
        product = matmul(cupy.from_dlpack(a), cupy.from_dlpack(b)).get()
    assert (product == (a @ b).cpu().numpy()).all()

    class OnlyDlpack:
        def __dlpack__(self, **options):
            return a.__dlpack__(**options)

    assert torch.equal(matmul(OnlyDlpack(), b, out=torch.empty_like(a @ b)), a @ b)
    with pytest.raises(hone.InvalidArgumentError, match="pass `out`"):
        matmul(OnlyDlpack(), b)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.half, torch.float, torch.double])
def test_candidates_are_timed_and_compared_on_the_device(client, dtype):
    @hone.autotune(key=["x"], client=client)
    def waits_on_the_device(x):
        torch.cuda._sleep(1_000_000)
        x.mul_(2)

    @waits_on_the_device.candidate()
    def rounds_otherwise(x):
        x.mul_(2 + 2 * torch.finfo(dtype).eps)

    @waits_on_the_device.candidate()
    def misses_one(x):
        x[:-1].mul_(2)

    x = torch.full((1_000_003,), 2, dtype=dtype, device="cuda")
    with pytest.warns(hone.HoneWarning, match="misses_one .x: 1 of 1000003 elements .* up to 2"):
        assert waits_on_the_device.choose(x).name == "rounds_otherwise"
    assert x.unique().tolist() == [2]


def test_a_full_card_has_its_copies_on_the_host(gpu):
    gpu.variables["HONE_MEMORY_RESERVE_MIB"] = str(1 << 20)  # More than any card has free.
    script = """
        import torch, hone

        @hone.autotune(key=[], candidates={"wrong": lambda x: x[1:].mul_(2)[:0]})
        def double(x): return x.mul_(2)[:0]

        x = torch.full((10_000_000,), 3.0, device="cuda")
        double(x)
        print(x.unique().item(), sum(bool(trial.failure) for trial in double.choose(x).trials))
    """
    assert gpu.python(script) == ["6.0 1"]


def test_a_candidate_that_faults_twice_is_skipped(gpu):
    script = """
        import torch, hone

        @hone.autotune(key=[], candidates={"faults": lambda x: x[x.long() + 9]})
        def copy(x): return x.clone()

        print(copy.choose(torch.ones(4, device="cuda")).name)
    """
    del gpu.variables["HONE_LEVEL"]
    for _ in range(2):
        assert "faults has faulted" in gpu.start_python(script).communicate(timeout=120)[1]
    assert gpu.python(script) == ["copy"]


def test_eight_processes_share_one_tune_and_a_restart_needs_none(gpu):
    line = "lookup matmul m=256 n=512 k=512 dtype=bf16 --device gpu --on-miss wait --json"
    for tunes in (1, 0):
        clients = [gpu.start("hone", *line.split()) for _ in range(8)]
        assert len({json.loads(lines_of(client)[0])["strategy"] for client in clients}) == 1
        assert gpu.json("stats")["tunes"] == tunes
        gpu.stop()


def test_the_example_launches(gpu):
    assert gpu.python(ROOT / "examples/operations.py")[-1] == "a launch from here gives 4096.0"
