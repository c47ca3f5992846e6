"""PyTorch's own samples for each routed operator, with Hone forced on."""

import functools

import pytest

torch = pytest.importorskip("torch")
tree_leaves = torch.utils._pytree.tree_leaves

NAMES = [
    "mm",
    "bmm",
    "addmm",
    "matmul",
    "nn.functional.linear",
    "nn.functional.conv1d",
    "nn.functional.conv2d",
    "nn.functional.conv3d",
    "native_layer_norm",
    "nn.functional.layer_norm",
    "nn.functional.rms_norm",
    "native_batch_norm",
    "nn.functional.batch_norm",
    "softmax",
    "log_softmax",
]

# Why a sample may be left to PyTorch.
REFUSALS = (
    "a tensor is empty",
    "a bias needs a weight",
    "its input is a scalar",
    "it takes its statistics from the batch",
    "eps: ",
    "on the host, its output has another layout",
)


def operator(name):
    pytest.importorskip("expecttest")
    suite = pytest.importorskip("torch.testing._internal.common_methods_invocations")
    return next(op for op in suite.op_db if op.name == name and not op.variant_test_name)


def both_passes(op, sample, dtype=None):
    def copy(x):
        if not isinstance(x, torch.Tensor):
            return x
        return x.detach().to(dtype or x.dtype, copy=True).requires_grad_(x.requires_grad)

    args, kwargs = torch.utils._pytree.tree_map(copy, ((sample.input, *sample.args), sample.kwargs))
    outputs = tree_leaves(op(*args, **kwargs))
    leaves = [x for x in tree_leaves((args, kwargs)) if getattr(x, "requires_grad", False)]
    dy = torch.arange(outputs[0].numel(), device=outputs[0].device).cos().half()
    dy = dy.bfloat16().view_as(outputs[0]).to(outputs[0].dtype)
    return [*outputs, *torch.autograd.grad(outputs[0], leaves, dy, materialize_grads=True)]


def used_strides(x):
    return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1]


def assert_as_good(routed, eager, exact):
    for ours, theirs, right in zip(routed, eager, exact, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.numel() == 0:
            continue
        assert used_strides(ours) == used_strides(theirs)
        assert torch.equal(ours.isfinite(), theirs.isfinite())
        ours_off, theirs_off = ((x - right).nan_to_num(0, 0, 0).abs().max() for x in (ours, theirs))
        rounding = torch.finfo(ours.dtype).eps * max(right.nan_to_num(0, 0, 0).abs().max(), 1)
        assert ours_off <= 2 * theirs_off + (16 if ours.element_size() > 2 else 2) * rounding


def check(ht, run):
    """`run` takes a type to convert its tensors to."""
    ht.unroute()
    eager, exact = run(None), run(torch.double)
    ht.route()
    with ht.mode(always=True):
        assert_as_good(run(None), eager, exact)


def assert_hone_ran(ht):
    rows = [row for row in ht.report() if row.calls]
    assert any(row.runs == "hone" for row in rows)
    left = {row.detail for row in rows if row.runs == "pytorch"}
    assert {why for why in left if not any(known in why for known in REFUSALS)} == set()


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dtype", [torch.float, torch.bfloat16])
@pytest.mark.parametrize("name", NAMES)
def test_an_operators_samples_agree(ht, device, name, dtype):
    if device == "cpu" and ("rms" in name or dtype != torch.float):
        pytest.skip("PyTorch takes other paths on the host")
    op = operator(name)
    for sample in op.sample_inputs(device, dtype, requires_grad=True):
        check(ht, functools.partial(both_passes, op, sample))
    assert_hone_ran(ht)


@pytest.mark.parametrize("name", NAMES)
def test_an_operators_errors_are_pytorchs(ht, device, name):
    op = operator(name)
    if op.error_inputs_func is None:
        pytest.skip("PyTorch has no such samples")
    ht.route()
    for error in op.error_inputs(device):
        sample = error.sample_input
        with ht.mode(always=True), pytest.raises(error.error_type, match=error.error_regex):
            op(sample.input, *sample.args, **sample.kwargs)


def test_layouts_that_the_samples_lack(ht, device):
    functional = torch.nn.functional
    last = torch.channels_last
    x, w, v = (torch.randn(shape, device=device) for shape in ((2, 8, 9, 6), (8, 8, 3, 3), (8,)))

    def gradients(x, w, v, **options):
        leaves = [t.requires_grad_() for t in (x, w, v)]
        y = functional.conv2d(*leaves, padding=1, **options)
        return y, *torch.autograd.grad(y, leaves, y.detach().cos())

    for call in (
        lambda x, w, v: gradients(x.to(memory_format=last), w, v, stride=2),
        lambda x, w, v: gradients(x, w.to(memory_format=last), v),
        lambda x, w, v: gradients(x.to(memory_format=last), w[:, :1].clone(), v, groups=8),
        lambda x, w, v: gradients(x[:, :, 1:], w[:, :1].clone(), v, groups=8),
        lambda x, w, v: torch.native_layer_norm(x.permute(0, 2, 3, 1), (8,), v, v, 1e-5),
        lambda x, w, v: [functional.rms_norm(x.mT[:, -1:], (9,))],
        lambda x, w, v: [functional.batch_norm(x.to(memory_format=last), v, v.abs(), v, v)],
        lambda x, w, v: [functional.batch_norm(x.view(-1, 4, 8).mT, v, v.abs(), v, v)],
        lambda x, w, v: [x.mT.softmax(1)],
        lambda x, w, v: [torch.mm(x[0, 0], x[1, 1].T, out=x.new_empty(9, 9).T)],
        lambda x, w, v: [torch.bmm(x[0], x[1].mT, out=x.new_empty(8, 9, 9))],
        lambda x, w, v: [torch.addmm(v[:1], x[0, 0], x[1, 1].T, beta=2, out=x.new_empty(9, 9))],
        lambda x, w, v: [torch.addmm(x[0, 0] * torch.nan, x[0, 1], x[0, 2, :6], beta=0)],
    ):
        check(ht, lambda dtype, call=call: call(*(t.to(dtype, copy=True) for t in (x, w, v))))
    assert_hone_ran(ht)


def test_what_hone_would_accept_and_pytorch_does_not_still_raises(ht, device):
    x = torch.randn(3, 4, 4, device=device)
    ht.route()
    for call in (
        lambda: torch.bmm(x, x[:1]),
        lambda: torch.mm(x, x),
        lambda: torch.mm(x[0].half(), x[1].half(), out=x[2]),
        lambda: torch.mm(x[0], x[1], out=x[2, :1].expand(4, 4).clone().int()),
        lambda: torch.addmm(x[:1], x[0], x[1]),
        lambda: torch.native_layer_norm(x, (2, 8), None, None, 1e-5),
        lambda: torch.conv1d(x, x, stride=0),
        lambda: torch._softmax(x, 3, False),
    ):
        with ht.mode(always=True), pytest.raises((RuntimeError, IndexError)):
            call()


def test_an_out_that_is_an_input_or_needs_resizing_is_pytorchs(ht, device):
    a, b, c = torch.randn(3, 4, 4, device=device)
    expected = c + a @ b
    ht.route()
    with ht.mode(always=True):
        torch.testing.assert_close(torch.addmm(c, a, b, out=a.new_empty(0)), expected)
        torch.testing.assert_close(torch.addmm(c, a, b, out=c), expected)
    assert {row.runs for row in ht.report()} == {"pytorch"}
