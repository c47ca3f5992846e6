"""Convolutions beside PyTorch's in f64: through the daemon on the CPU, and launched on a GPU."""

import functools

import pytest

import hone

torch = pytest.importorskip("torch")


@pytest.fixture
def conv(execute):
    return functools.partial(execute, "conv", channels="first")


def integers(*shape, dtype, device):
    """Channels are last in memory."""
    return torch.randint(-1, 2, (shape[0], *shape[2:], shape[1])).to(device, dtype).movedim(-1, 1)


def exactly(x, w, bias=None, stride=1, pad=0, dilation=1, groups=1):
    function = getattr(torch.nn.functional, f"conv{x.dim() - 2}d")
    bias = None if bias is None else bias.double()
    return function(x.double(), w.double(), bias, stride, pad, dilation, groups)


def pytorchs_cases(rank, device):
    pytest.importorskip("expecttest")
    suite = pytest.importorskip("torch.testing._internal.common_methods_invocations")
    (operation,) = (op for op in suite.op_db if op.name == f"nn.functional.conv{rank}d")
    for sample in operation.sample_inputs(device, torch.float):
        x, (w, bias), options = sample.input, sample.args, dict(sample.kwargs)
        pad = options.pop("padding", 0)
        if pad == "same":
            dilations = torch.tensor(options.get("dilation", 1))
            both_ends = (torch.tensor(w.shape[2:]) - 1) * dilations
            pad = (both_ends // 2).tolist()
        yield (
            x if x.dim() == w.dim() else x[None],
            w,
            bias,
            options | {"pad": 0 if pad == "valid" else pad},
        )


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_the_cases_of_pytorchs_own_suite(conv, device, rank):
    cases = list(pytorchs_cases(rank, device))
    assert len(cases) >= 10
    for x, w, bias, options in cases:
        got = conv(x, w, *([] if bias is None else [bias]), **options)
        torch.testing.assert_close(
            got.double(), exactly(x, w, bias, **options), atol=2e-3, rtol=1e-5
        )


@pytest.mark.parametrize("dtype", [torch.half, torch.double])
def test_gradients_are_autograds(conv, device, dtype):
    for options in ({"stride": (2, 1), "pad": (0, 2), "groups": 2}, {"dilation": (1, 2), "pad": 1}):
        x = integers(2, 16, 10, 7, dtype=dtype, device=device)
        w = integers(8, 16 // options.get("groups", 1), 3, 2, dtype=dtype, device=device)
        leaves = [t.double().clone().requires_grad_() for t in (x, w)]
        y = exactly(*leaves, **options)
        dy = integers(*y.shape, dtype=dtype, device=device)
        dx, dw = torch.autograd.grad(y, leaves, dy.double())
        assert torch.equal(conv(dy, w, size=(10, 7), **options, **{"pass": "dgrad"}).double(), dx)
        assert torch.equal(conv(x, dy, filter=(3, 2), **options, **{"pass": "wgrad"}).double(), dw)
        out = torch.empty_like(x)
        conv(dy, w, out=out, **options, **{"pass": "dgrad"})
        assert torch.equal(out.double(), dx)


def test_a_lazily_negated_tensor_is_refused(conv, device):
    x = integers(1, 2, 4, 4, dtype=torch.float32, device=device)
    with pytest.raises(hone.InvalidArgumentError, match="resolve_neg"):
        conv(torch.complex(x, x).conj().imag, x)


@pytest.mark.parametrize("device", ["cuda"])
def test_each_kernel_agrees_with_pytorch(conv, device):
    x = integers(3, 24, 19, 14, dtype=torch.half, device=device)
    w = integers(40, 24, 3, 2, dtype=torch.half, device=device)
    bias = torch.arange(40, dtype=torch.half, device=device)
    options = {"stride": (1, 2), "pad": (2, 1), "dilation": (2, 1)}
    expected = exactly(x, w, bias, **options).relu().half()
    for only in ("hopper", "patch", "portable", "cudnn"):
        out = torch.empty_like(expected, memory_format=torch.channels_last)
        assert torch.equal(
            conv(x, w, bias, out=out, activation="relu", only=only, **options), expected
        )
    assert torch.equal(conv(x.contiguous(), w, bias, activation="relu", **options), expected)


@pytest.mark.parametrize("device", ["cuda"])
@pytest.mark.parametrize("stride", [1, 2])
def test_an_infinite_weight_spoils_no_more_than_in_pytorch(conv, device, stride):
    x = torch.ones(2, 64, 16, 16, dtype=torch.half, device=device, requires_grad=True)
    w = torch.ones(64, 64, 3, 3, dtype=torch.half, device=device)
    w = w.to(memory_format=torch.channels_last)
    w[3, 5, 0, 0] = torch.inf
    y = torch.conv2d(x, w, stride=stride, padding=1)
    (dx,) = torch.autograd.grad(y, x, dy := torch.ones_like(y))
    options = {"stride": stride, "pad": 1}
    ours = (
        conv(x.detach(), w, **options),
        conv(dy, w, size=(16, 16), **options, **{"pass": "dgrad"}),
    )
    for found, expected in zip(ours, (y, dx), strict=True):
        finite = expected.isfinite()
        assert torch.equal(found[finite], expected[finite])
        assert not found.isfinite().all()
