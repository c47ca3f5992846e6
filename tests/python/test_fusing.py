"""Compiled graphs, in which a product and the kernel after it become one call of Hone's."""

import random
import re
import threading

import pytest

torch = pytest.importorskip("torch")
sympy = pytest.importorskip("sympy")
nn, functional = torch.nn, torch.nn.functional

pytestmark = pytest.mark.beside
on_gpu = pytest.mark.parametrize("device", ["cuda"])


@pytest.fixture(scope="module", autouse=True)
def _end_inductors_threads():
    """Beside other threads, Hone tunes less, which later tests would see."""
    yield
    from torch._inductor.async_compile import AsyncCompile, shutdown_compile_workers

    shutdown_compile_workers()
    AsyncCompile.pool().shutdown()
    AsyncCompile.pool.cache_clear()
    for thread in threading.enumerate():
        if thread.name == "tqdm_monitor":
            thread.exit()


@pytest.fixture
def routed(ht, monkeypatch):
    """`hone.torch`, routing the process and fusing on the host too."""
    from hone.torch._process import process

    monkeypatch.setattr(process, "routes_host", True)
    torch.compiler.reset()
    ht.route()
    return ht


def epilogues(ht):
    """Those that Hone's kernels have run."""
    return {found for each in problems(ht) for found in re.findall(r"epilogue=(\S+)", each)}


def problems(ht):
    fused = [row for row in ht.report() if row.role.startswith("fused")]
    assert [row.detail for row in fused if row.runs != "hone"] == []
    return [row.problem for row in fused]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(16, 24), nn.Linear(24, 16, bias=False)
        self.gate, self.value = nn.Linear(16, 8, bias=False), nn.Linear(16, 8, bias=False)

    def forward(self, x):
        x = x + self.down(functional.gelu(self.up(x)))
        return functional.silu(self.gate(x)) * self.value(x)


def both_passes(model, x):
    y = model(x)
    weights = torch.arange(y.shape[-1], device=y.device).cos()
    return y.detach(), torch.autograd.grad(y, [x, *model.parameters()], weights.expand_as(y))


@pytest.mark.parametrize("dynamic", [False, True])
def test_both_passes_are_fused_with_no_further_line(routed, device, dynamic):
    model = Block().to(device)
    compiled = torch.compile(model, fullgraph=True, dynamic=dynamic)
    for batch, length in [(3, 10), (5, 6), (2, 7)] if dynamic else [(3, 10)]:
        x = torch.randn(batch, length, 16, device=device, requires_grad=True)
        expected = both_passes(model, x)
        torch.testing.assert_close(both_passes(compiled, x), expected)  # Nothing is tuned yet.
        with routed.mode(always=True):
            torch.testing.assert_close(both_passes(compiled, x), expected)
    found = epilogues(routed)
    assert any(re.fullmatch(r"v1=acc\+t1;gelu\(v1\),v1", each) for each in found), found
    assert any("silu(t1)" in each for each in found), found
    assert any("erf" in each for each in found), found  # GELU's gradient.


@pytest.mark.parametrize("gated", [False, True])
def test_a_gradients_factor_that_does_not_read_the_product_is_fused_too(routed, device, gated):
    def block(x, up, down):
        return (functional.silu(x) * up if gated else functional.silu(x)) @ down

    def gradients(function):
        return torch.autograd.grad(function(x, up, down).sin().sum(), [x, up][: 1 + gated])

    x, up = (torch.randn(5, 20, device=device, requires_grad=True) for _ in range(2))
    down = torch.randn(20, 4, device=device)
    with routed.mode(always=True):
        got = gradients(torch.compile(block, fullgraph=True))
    assert any("sigmoid" in each for each in epilogues(routed))
    routed.unroute()
    torch.testing.assert_close(got, gradients(block), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("bias", [False, True])
def test_products_of_one_input_are_one_call(routed, device, bias, dynamic):
    q, k, v = (nn.Linear(16, n, bias, device) for n in (32, 8, 8))
    gate, up = (nn.Linear(16, 24, False, device) for _ in range(2))

    def layer(x):
        y = x.softmax(-1)
        scores = q(x).softmax(-1), k(x).softmax(-1), v(x).softmax(-1)
        return *scores, functional.silu(gate(y)) * up(y)

    compiled = torch.compile(layer, fullgraph=True, dynamic=dynamic)
    for shape in [(3, 5, 16), (2, 9, 16)] if dynamic else [(3, 5, 16)]:
        x = torch.randn(shape, device=device)
        with torch.no_grad(), routed.mode(always=True):
            torch.testing.assert_close(compiled(x), layer(x))
    found = {(each.count("f32["), "gate=silu" in each) for each in problems(routed)}
    assert found == {(10 if bias else 7, False), (4, True)}


def test_only_a_true_gate_and_true_siblings_are_joined(routed, device):
    def program(xs, u, w):
        def both(i):
            return xs[i] @ u, xs[i] @ w

        (a, b), (c, d), (e, f), (g, h), (i, j) = map(both, range(5))
        first = xs[5] @ u
        xs[5] += 1
        return (
            a * b.sigmoid(),
            c.relu() * d.T,
            (e.relu() * f, e),
            g.relu() * h[:1],
            functional.gelu(j) * j * i,
            (first, xs[5] @ w),
            (y := xs[6] @ u, xs[6] @ y),
        )

    xs, (u, w) = [*torch.randn(7, 8, 8, device=device)], torch.randn(2, 8, 8, device=device)
    xs, twins = ([x.clone() for x in xs] for _ in range(2))
    with routed.mode(always=True):
        got = torch.compile(program, fullgraph=True)(xs, u, w)
    assert [each.split()[1] for each in problems(routed) if "gate=" in each] == ["gate=sigmoid"]
    routed.unroute()
    torch.testing.assert_close(got, program(twins, u, w), atol=1e-3, rtol=1e-4)


def test_a_convolution_takes_its_batch_norm_and_residual(routed, device):
    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.one, self.two = (
                nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8))
                for _ in range(2)
            )
            for norm in self.one[1], self.two[1]:
                for values in norm.running_mean, norm.running_var, norm.weight, norm.bias:
                    nn.init.uniform_(values, 0.5, 2)

        def forward(self, x):
            return (self.two(self.one(x).relu()) + x).relu()

    layout = torch.channels_last
    model = Residual().to(device, memory_format=layout).eval()
    compiled = torch.compile(model, dynamic=True)
    for shape in (2, 8, 5, 6), (3, 8, 7, 4):
        x = torch.randn(shape, device=device).to(memory_format=layout)
        with torch.no_grad(), routed.mode(always=True):
            torch.testing.assert_close(compiled(x), model(x), check_stride=True)
    assert {each.count("t") - each.count("rsqrt") for each in epilogues(routed)} == {4, 5}


def random_function(chance):
    """Of a product and four tensors, which vary along its columns, its rows, both or neither."""
    curves = [torch.relu, torch.sigmoid, torch.tanh, torch.erf, torch.abs, torch.neg]
    curves += [functional.gelu, functional.silu, functional.softplus, functional.hardswish]
    curves += [lambda x: functional.gelu(x, approximate="tanh"), lambda x: (x * x + 1).rsqrt()]
    curves += [lambda x: functional.leaky_relu(x, 0.1), lambda x: x.clamp(-0.5, 2), torch.sin]
    pairs = [torch.add, torch.sub, torch.mul, torch.maximum, lambda x, y: x / (y.abs() + 1)]
    pairs += [lambda x, y: torch.where(y > 0, x, -1.5), lambda x, y: x * (y <= 0.25)]
    steps = [(chance.choice(curves), chance.choice(pairs), chance.randrange(4)) for _ in range(3)]
    kept = chance.randrange(5)

    def function(product, tensors):
        values = [product]
        for curve, pair, which in steps:
            values.append(pair(curve(values[-1]), tensors[which]))
        return values[-1], values[kept : kept + 1]

    return function


def test_random_expressions_agree_with_pytorch(routed, device):
    chance = random.Random(0)
    functions = [random_function(chance) for _ in range(12)]

    def program(calls):
        return [f(a @ b, tensors) for f, (a, b, *tensors) in zip(functions, calls, strict=True)]

    def arguments():
        m, n, k = (chance.randrange(2, 40) for _ in range(3))
        shapes = (2, m, k), (k, n), (n,), (2, m, 1), (), (n, m + 3, 2)
        *tensors, whole = (torch.randn(shape, device=device) for shape in shapes)
        return *tensors, whole.permute(2, 1, 0)[:, 3:] if chance.random() < 0.5 else tensors[2]

    calls = [arguments() for _ in functions]
    with routed.mode(always=True):
        got = torch.compile(program, fullgraph=True)(calls)
    routed.unroute()
    torch.testing.assert_close(got, program(calls), atol=1e-4, rtol=1e-4)
    assert len(epilogues(routed)) >= 4


def test_what_an_epilogue_cannot_do_stays_inductors(routed, device):
    def program(x, w, total, order):
        def product(scale):
            return x @ (w * scale).T.contiguous().T

        total += product(1)
        left, right = product(2).chunk(2, 1)
        square = product(3)
        return (
            left * right,
            square + square.T,
            product(4).flip(0).relu(),
            product(5)[order].relu(),
            product(6) > 0,
            product(7).long() + 1,
            ((y := product(8)) > 0) + (y > 1) + 0.0,
            torch.cat([product(9).relu(), x]),
            product(10).double() + 1e-9,
        )

    x, w, total = (torch.randn(8, 8, device=device) for _ in range(3))
    order, twin = torch.randperm(8, device=device), total.clone()
    with routed.mode(always=True):
        got = torch.compile(program, fullgraph=True)(x, w, total, order)
    routed.unroute()
    expected = program(x, w, twin, order)
    torch.testing.assert_close((got, total), (expected, twin), atol=1e-4, rtol=1e-4)


def test_a_contest_against_inductors_kernels_leaves_their_inputs_whole(routed, hone, device):
    def program(x, w):
        skip = x @ w  # Inductor would add the next product to this in place.
        return skip + (skip @ w).relu()

    x, w = torch.randn(2, 32, 32, device=device)
    expected, compiled = program(x, w), torch.compile(program)
    with routed.mode(wait=True):
        torch.testing.assert_close(compiled(x, w), expected, atol=1e-3, rtol=1e-4)
    (row,) = (row for row in routed.report() if row.role == "fused_matmul")
    assert row.gain > 0
    assert sum(row["problem"].startswith("hone::fused_matmul") for row in hone.rows("list")) == 1

    routed.unroute()
    torch.testing.assert_close(compiled(x, w), expected, atol=1e-3, rtol=1e-4)
    assert next(each for each in routed.report() if each.role == row.role).calls == row.calls


@on_gpu
def test_inductors_cuda_graph_holds_the_tuned_kernel(routed, device):
    model = Block().to(device, torch.bfloat16)
    x = torch.randn(64, 512, 16, device=device, dtype=torch.bfloat16, requires_grad=True)
    routed.unroute()
    expected, compiled = both_passes(model, x), torch.compile(model, mode="reduce-overhead")
    routed.route()
    for _ in range(4):
        torch.testing.assert_close(both_passes(compiled, x)[0], expected[0], atol=0.03, rtol=0.03)
    assert "Nothing is queued" in routed.report().summary
    assert any(row.runs == "hone" for row in routed.report() if row.role == "fused_matmul")


def test_inductors_caches_hit_and_tell_routed_graphs_from_others(hone):
    script = """
        import sys, torch, hone.torch
        from hone.torch._process import process

        def fused_calls():
            return sum(row.calls for row in hone.torch.report() if row.role == "fused_matmul")

        process.routes_host = True
        x, scale = torch.eye(4), float(sys.argv[1])
        hone.torch.route()
        assert "torch._inductor" not in sys.modules
        for change in hone.torch.route, hone.torch.unroute:
            change()
            torch.compiler.reset()
            (compiled := torch.compile(lambda x: (x @ x).tanh() * scale))(x)
            before = fused_calls()
            hone.torch.route()
            compiled(x)
            hits = torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"]
            print(hits, fused_calls() - before)
    """
    unseen = (
        random.SystemRandom().random()
    )  # In an empty cache, Inductor first probes its compiler.
    assert hone.python(script, unseen) == ["0 1", "0 0"]
    assert hone.python(script, unseen) == ["1 1", "2 0"]


def test_a_program_may_import_inductors_cuda_graphs_before_it_compiles(hone):
    script = """
        import torch, hone.torch

        hone.torch.route()
        torch.compiler.cudagraph_mark_step_begin()
        from torch._inductor import compile_fx, cudagraph_trees, scheduler

        seams = cudagraph_trees.CUDAWarmupNode.run, scheduler.Scheduler._codegen
        print(*(each.__module__ for each in seams))
    """
    assert hone.python(script) == ["hone._seams.capturing hone._seams.fusing"]


def test_strides_along_the_product_give_the_elements_that_the_loops_read():
    from hone._fusing import UnfusableError
    from hone._fusing.strides import Walk

    chance, placed = random.Random(0), 0

    def dense(sizes):
        order = chance.sample(range(len(sizes)), len(sizes))
        strides = torch.empty([sizes[i] for i in order]).stride()
        return [strides[order.index(i)] for i in range(len(sizes))]

    def split():
        sizes = [1] * chance.randrange(2, 5)
        for prime in 2, 2, 3, 5:
            sizes[chance.randrange(len(sizes))] *= prime
        return sizes

    for _ in range(200):
        shape, ranges = split(), split()
        strides, anchor = dense(shape), dense(ranges)
        other = [
            step * chance.choice([0, 1, 1, 2]) for step in chance.choice([anchor, dense(ranges)])
        ]
        loops = {sympy.Dummy(): sympy.Integer(size) for size in ranges}
        index = [sum(map(sympy.Mul, steps, loops)) for steps in (anchor, other)]
        walk = Walk(loops, index[0], sympy.sympify(shape), sympy.sympify(strides))
        memory = torch.arange(200)
        read = torch.empty(60, dtype=torch.long)
        read.as_strided(ranges, anchor).copy_(memory.as_strided(ranges, other, 7))
        read = read.as_strided(shape, strides)
        try:
            offset, found = walk.place(index[1] + 7)
        except UnfusableError:
            first = [read.movedim(d, -1).flatten()[min(n, 2) - 1] - 7 for d, n in enumerate(shape)]
            assert min(first) < 0 or not torch.arange(9999).as_strided(shape, first, 7).equal(read)
        else:
            assert memory.as_strided(shape, [*map(int, found)], int(offset)).equal(read)
            placed += 1
    assert 40 < placed < 160
