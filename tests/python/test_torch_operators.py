"""hone.torch's operators, always on Hone's plans, beside PyTorch in f64."""

import functools
from typing import get_args

import pytest

import hone
from hone.operations import Metric

torch = pytest.importorskip("torch")
functional = torch.nn.functional


@pytest.fixture
def ops(ht):
    with ht.mode(always=True):
        yield ht


@pytest.fixture
def randn(device):
    return functools.partial(torch.randn, device=device)


def leaves(tensors, dtype=None):
    """With the same strides, if they keep their type."""
    return [t if t is None else t.detach().to(dtype or t.dtype).requires_grad_() for t in tensors]


def check(ours, theirs, *tensors, tolerance=1e-4):
    """Compares the outputs and all gradients, each against its largest element."""
    narrow, wide = leaves(tensors), leaves(tensors, torch.double)
    got, expected = ours(*narrow), theirs(*wide)
    assert got.dtype == tensors[0].dtype
    dy = torch.randn_like(got)
    got.backward(dy)
    expected.backward(dy.double())
    gradients = [(a.grad, b.grad) for a, b in zip(narrow, wide, strict=True) if a is not None]
    for a, b in [(got, expected), *gradients]:
        scale = max(float(b.detach().abs().max()), 1) if b.numel() else 1
        torch.testing.assert_close(a.double(), b, rtol=0, atol=tolerance * scale)


def left_to_pytorch(ops):
    rows = [row for row in ops.report() if row.calls]
    assert any(row.runs == "hone" for row in rows)
    return {row.detail for row in rows if row.runs == "pytorch"}


def samples(name, device):
    pytest.importorskip("expecttest")
    suite = pytest.importorskip("torch.testing._internal.common_methods_invocations")
    operation = next(op for op in suite.op_db if op.name == name)
    found = list(operation.sample_inputs(device, torch.float))
    assert len(found) >= 4
    return [((sample.input, *sample.args), sample.kwargs) for sample in found]


@pytest.mark.parametrize("name", ["matmul", "linear", "conv1d", "conv2d", "conv3d"])
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_the_products_of_pytorchs_own_suite(ops, device, name):
    ours = getattr(ops, "conv" if "conv" in name else name)
    theirs = getattr(torch if name == "matmul" else functional, name)
    for tensors, options in samples(name if name == "matmul" else f"nn.functional.{name}", device):
        check(functools.partial(ours, **options), functools.partial(theirs, **options), *tensors)
    assert left_to_pytorch(ops) <= {"a tensor is empty"}


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_the_norms_of_pytorchs_own_suite(ops, device, name):
    for (x, shape, *terms), options in samples(f"nn.functional.{name}", device):
        options = {"eps": options.get("eps") or 1e-5}

        def ours(x, *terms, shape=shape, options=options):
            flat = [t if t is None else t.flatten() for t in terms]
            norm = getattr(ops, name.replace("_", ""))
            return norm(x.flatten(-len(shape)), *flat, **options).view(x.shape)

        def theirs(x, *terms, shape=shape, options=options):
            return getattr(functional, name)(x, shape, *terms, **options)

        check(ours, theirs, x, *terms)
    assert {why for why in left_to_pytorch(ops) if "eps: '-0.5'" not in why} == {
        "a tensor is empty"
    }


def test_a_norm_after_a_residual_gives_the_sum_too(ops, randn):
    x, skip, weight, bias = randn(3, 5, 24), randn(3, 5, 24), randn(24), randn(24)
    layernorm = functools.partial(functional.layer_norm, normalized_shape=(24,))
    for residual in skip, skip[0], skip.mT.contiguous().mT:
        total = x + residual
        for got, expected in (
            (ops.add_layernorm(x, residual), layernorm(total)),
            (ops.add_layernorm(x, residual, weight, bias), layernorm(total) * weight + bias),
            (ops.add_rmsnorm(x, residual, weight), functional.rms_norm(total, (24,), weight, 1e-6)),
        ):
            torch.testing.assert_close(got, (expected, total))
    assert [row.runs for row in ops.report()] == ["hone"] * 3 + ["pytorch"] * 6
    check(
        lambda *both: sum(ops.add_layernorm(*both)), lambda a, b: layernorm(a + b) + a + b, x, skip
    )


def test_the_batch_norms_of_pytorchs_own_suite(ops, device):
    for (x, mean, variance, *terms), options in samples("nn.functional.batch_norm", device):
        if mean is None:
            continue
        terms = terms or [options.get("weight"), options.get("bias")]

        def call(norm, x, *terms, statistics=(mean, variance)):
            return norm(x, *(t.abs().to(x.dtype) for t in statistics), *terms, eps=0.5)

        norms = (functools.partial(call, norm) for norm in (ops.batchnorm, functional.batch_norm))
        if x.numel():
            check(*norms, x, *terms)
    assert left_to_pytorch(ops) <= {"a bias needs a weight"}


def test_strided_and_empty_and_broadcast_tensors_give_pytorchs_results(ops, randn):
    a, b = randn(6, 9, 17), randn(17, 24)
    for left, right in (
        (a[:, ::2, 1:], b[1:, 3:]),
        (a.transpose(0, 1), b.T.contiguous().T),
        (a[:1].expand(4, 9, 17), b[:, :1].expand(17, 5)),
        (a[:2, None], randn(1, 3, 17, 2)),
        (a[0, 0], a.mT),
        (a[:0], b),
        (a[..., :0], b[:0]),
    ):
        check(ops.matmul, torch.matmul, left, right)
    check(ops.matmul, lambda a, b, c: a @ b + c, a, b, randn(9, 1))
    x, w = randn(2, 6, 9, 8), randn(4, 3, 3, 2)
    for images in (x, x.to(memory_format=torch.channels_last), x[:, :, 1:, ::2], x[:0], x[0]):
        options = {"stride": (2, 1), "padding": 1, "groups": 2}
        convolutions = (functools.partial(f, **options) for f in (ops.conv, functional.conv2d))
        check(*convolutions, images, w, randn(4))
    for rows in (a.mT, a[:, 1:, 2:], a[:1].expand(3, 9, 17), a[:0]):
        check(ops.softmax, lambda x: x.softmax(-1), rows)
        check(ops.layernorm, lambda x: functional.layer_norm(x, x.shape[-1:]), rows)
    assert left_to_pytorch(ops) == {"a tensor is empty"}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.half])
def test_halves_and_activations(ops, randn, dtype):
    x, w, bias = (randn(shape).to(dtype) for shape in ((2, 20, 64), (40, 64), (40,)))
    tolerance = 3 * torch.finfo(dtype).eps
    for name in ("gelu", "silu"):
        ours = functools.partial(ops.linear, activation=name)

        def theirs(*tensors, name=name):
            return getattr(functional, name)(functional.linear(*tensors))

        check(ours, theirs, x, w / 8, bias, tolerance=tolerance)
        expected = theirs(x.double(), w.double(), bias.double()).to(dtype)
        torch.testing.assert_close(ours(x, w, bias), expected, atol=tolerance, rtol=tolerance)
    assert not left_to_pytorch(ops)


def test_the_other_row_operations(ops, randn):
    x = randn(3, 4, 50)
    check(ops.log_softmax, lambda x: x.log_softmax(-1), x)
    check(ops.l2norm, lambda x: x / x.norm(dim=-1, keepdim=True), x)
    for fn, theirs in (("sum", torch.sum), ("mean", torch.mean), ("max", torch.amax)):
        check(functools.partial(ops.reduce, fn=fn), functools.partial(theirs, dim=-1), x)
    assert torch.equal(ops.reduce(x.requires_grad_(), "argmin"), x.argmin(-1))
    assert not left_to_pytorch(ops)


@pytest.mark.parametrize("metric", get_args(Metric))
def test_a_search_and_its_formula_agree_and_have_gradients(ops, randn, metric):
    queries, vectors = randn(5, 12), randn(30, 12)
    if metric in ("hamming", "jaccard", "dice"):
        queries, vectors = queries.round(), vectors.round()
    distances = functools.partial(ops.distances, metric=metric, p=3)
    knn = functools.partial(ops.knn, k=4, metric=metric, p=3)
    # Hone searches no f64, which thus takes the formula.
    check(distances, distances, queries, vectors)
    indices = knn(queries.double(), vectors.double())[0]
    assert torch.equal(knn(queries, vectors)[0], indices)
    check(lambda *t: knn(*t)[1], lambda *t: distances(*t).gather(1, indices), queries, vectors)
    assert hone.stats().misses >= 2


def test_a_search_beyond_the_collection(ops, randn):
    query, vectors = randn(4), randn(2, 4)
    for dtype in (torch.float, torch.double):
        (leaf,) = leaves([vectors], dtype)
        indices, found = ops.knn(query.to(dtype), leaf, 3, metric="dot")
        assert (indices[2], found[2]) == (-1, -torch.inf)
        found.sum().backward()
        torch.testing.assert_close(leaf.grad, query.to(dtype).expand(2, 4))


def test_second_gradients(ops, randn):
    x, w, matrix = leaves([randn(1, 2, 4), randn(2, 2, 2), randn(3, 3)], torch.double)

    def network(x, w, matrix):
        return ops.matmul(ops.rmsnorm(ops.conv(x, w), matrix[0]), ops.linear(matrix, matrix))

    with ops.mode(always=True, wait=True):  # It wants equal bits twice, so no tune may end between.
        assert torch.autograd.gradgradcheck(network, (x, w, matrix), fast_mode=True)


def test_opcheck(ops, randn):
    x, w, images, filters, dy = (
        randn(shape, requires_grad=True)
        for shape in ((2, 3, 8), (8, 8), (2, 8, 5, 5), (8, 4, 3, 3), (2, 8, 3, 3))
    )
    row, geometry = randn(8, requires_grad=True), ([2, 2], [1, 1], [1, 1], 2)
    (last,) = leaves([images.to(memory_format=torch.channels_last)])
    for name, *arguments in (
        ("matmul", x, w, None, "none"),
        ("matmul", w[:3, :3].detach(), x, row, "silu"),
        ("linear", x, w, row, "none"),
        ("conv", last, filters, row, *geometry, "none"),
        ("conv_dgrad", dy, filters, images, *geometry),
        ("conv_wgrad", images, dy, filters, *geometry),
        ("softmax", x),
        ("log_softmax", x),
        ("layernorm", x, row, row, 1e-5),
        ("rmsnorm", x, row, 1e-5),
        ("l2norm", x, 1e-12),
        ("reduce", x, "mean"),
        ("reduce", x, "argmax"),
        ("batchnorm", last, randn(8), randn(8).abs(), row, row, 0.1),
        ("distances", w, randn(5, 8), "cosine", 2.0),
        ("knn", w, randn(5, 8), 2, "euclidean", 2.0),
    ):
        torch.library.opcheck(getattr(torch.ops.hone, name), tuple(arguments), atol=1e-4, rtol=1e-4)
    assert not left_to_pytorch(ops)


def test_autocast_gives_pytorchs_types(ops, device, randn):
    x, w = leaves([randn(4, 16), randn(8, 16)])
    with torch.autocast(device, torch.bfloat16):
        ours = ops.softmax(product := ops.linear(x, w))
        theirs = functional.linear(x, w).softmax(-1)
    assert product.dtype == torch.bfloat16
    torch.testing.assert_close(ours, theirs, atol=0.02, rtol=0.02)
    gradients = (torch.autograd.grad(y[:, 0].sum(), (x, w)) for y in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=0.02, rtol=0.02)
    assert not left_to_pytorch(ops)


@pytest.mark.parametrize("autocast", [False, True])
def test_both_passes_compile_whole_for_any_batch(ops, device, randn, autocast):
    def network(x, w, filters):
        with torch.autocast(device, torch.bfloat16, autocast):
            y = ops.conv(x, filters, padding="same", activation="relu").flatten(2)
            return ops.knn(ops.rmsnorm(ops.linear(y, w))[:, 0].float(), w[:, :5], 2)[1]

    torch.compiler.reset()
    compiled = torch.compile(network, fullgraph=True, dynamic=True, backend="aot_eager")
    for batch in (2, 7):
        tensors = leaves([randn(batch, 3, 4, 4), randn(5, 16), randn(6, 3, 3, 3)])
        results = [
            (y := f(*tensors), torch.autograd.grad(y.sum(), tensors)) for f in (compiled, network)
        ]
        torch.testing.assert_close(*results, atol=0.05 if autocast else 1e-4, rtol=0.02)
    assert {row.role for row in ops.report()} >= {"linear", "matmul", "conv_dgrad", "conv_wgrad"}


def test_transforms_and_other_tensors_get_pytorchs_operator(ops, randn):
    a, b = randn(3, 4, 4), randn(4, 4)
    torch.testing.assert_close(torch.vmap(ops.matmul, (0, None))(a, b), a @ b)
    torch.testing.assert_close(torch.func.jvp(ops.matmul, (b, b), (b, b))[1], 2 * b @ b)
    torch.testing.assert_close(ops.matmul(b.to_sparse(), b), b @ b)
    torch.testing.assert_close(ops.matmul(torch._neg_view(b), b), -b @ b)
    torch.testing.assert_close(ops.matmul(b.cfloat(), b.cfloat()).real, b @ b)
    assert ops.matmul(a.to("meta"), b.to("meta")).shape == a.shape
    assert hone.stats().misses == 0


def test_bad_arguments_are_refused(ops, randn):
    x = randn(2, 3)
    for call, cause in (
        (lambda: ops.matmul(x, x), "cannot be multiplied"),
        (lambda: ops.linear(x, x, activation="tanh"), "activation: 'tanh'"),
        (lambda: ops.conv(x, x), "3 to 5 dimensions"),
        (lambda: ops.conv(x, x[None], stride=2, padding="same"), "no padding 'same'"),
        (lambda: ops.reduce(x, "prod"), "fn: 'prod'"),
        (lambda: ops.knn(x, x, 1, metric="near"), "metric: 'near'"),
        (lambda: ops.distances(x, x.T), "mismatched"),
    ):
        with pytest.raises(RuntimeError, match=cause):
            call()
