"""Epilogues beside PyTorch's in f64: through the daemon on the CPU, and launched on a GPU."""

import functools
import random

import numpy
import pytest

import hone

torch = pytest.importorskip("torch")
functional = torch.nn.functional

CURVES = {name: getattr(torch, name) for name in ("relu", "sigmoid", "tanh", "erf", "abs")} | {
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}
FUNCTIONS = CURVES | {name: getattr(torch, name) for name in ("exp", "log", "sqrt", "rsqrt")}
FUNCTIONS |= {"min": torch.minimum, "max": torch.maximum, "where": torch.where}
FORMS = [
    *(f"{name}(X)" for name in CURVES),
    *(f"(X {sign} X)" for sign in "+-*"),
    *(f"{name}(abs(X) + 0.25)" for name in ("log", "sqrt", "rsqrt")),
    *(f"where(p {sign} q, X, X)" for sign in ("<", "<=", ">", ">=", "==", "!=")),
    *("X - X - X", "-X", "X * -1.5", "X / (2 + tanh(X))", "exp(-abs(X))", "min(X, X)", "max(X, X)"),
]


def random_expression(dice, depth):
    """It is Python too, and has no step at which rounding would matter much."""
    if depth == 0:
        return dice.choice(["acc", "acc", "p", "q", "r"])
    first, *rest = dice.choice(FORMS).split("X")
    return first + "".join(random_expression(dice, dice.randrange(depth)) + part for part in rest)


def quarters(device, *shape):
    return torch.randint(-4, 5, shape, device=device) / 4


def test_random_expressions_agree_with_pytorch(execute, device):
    dice = random.Random(0)
    torch.manual_seed(0)
    for turn in range(60):
        texts = [random_expression(dice, 4) for _ in range(dice.randint(1, 2))]
        texts[0] = f"acc - ({texts[0]})"
        dtype = dice.choice([torch.float16, torch.bfloat16, torch.float32])
        if turn % 2:
            x, w = quarters(device, 2, 6, 7, 8), quarters(device, 16, 3, 3, 8)
            first = (tensor.movedim(-1, 1).double() for tensor in (x, w))
            acc = functional.conv2d(*first, padding=1).movedim(1, -1)
            operation, options, shapes = (
                "conv",
                {"pad": 1},
                [(), (16,), (2, 1, 1, 16), (6, 7, 1), acc.shape],
            )
        else:
            x, w = quarters(device, 2, 37, 24), quarters(device, 24, 70)
            acc = x.double() @ w.double()
            operation, options, shapes = "matmul", {}, [(), (70,), (37, 1), (2, 1, 70), acc.shape]
        used = compile(", ".join(texts), "", "eval").co_names
        inputs = {name: quarters(device, *dice.choice(shapes)) for name in "pqr" if name in used}
        narrow = {name: t.to(dice.choice([dtype, torch.float32])) for name, t in inputs.items()}

        found = execute(
            operation, x.to(dtype), w.to(dtype), epilogue=", ".join(texts), **narrow, **options
        )
        scope = FUNCTIONS | {"acc": acc} | {name: t.double() for name, t in inputs.items()}
        for text, output in zip(texts, found if len(texts) > 1 else [found], strict=True):
            wanted = eval(text, scope).expand_as(acc).to(dtype)
            torch.testing.assert_close(output, wanted, msg=lambda why, t=text: f"{t}: {why}")


def test_gelu_is_as_exact_as_f32_allows_at_any_size(execute, device):
    sizes = torch.cat([torch.linspace(0, 12, 20001), torch.logspace(-30, 38, 999)])
    x = torch.cat([sizes, -sizes, torch.tensor([torch.inf, torch.nan])]).to(device)
    found = execute("matmul", x[:, None], x.new_ones(1, 1), epilogue="gelu(acc)")[:, 0]
    error = found - x.double() * torch.special.ndtr(x.double())
    assert (error.abs() <= 2**-22 * x.abs())[:-2].all()
    assert (found[0], found[-2], found[-1].isnan()) == (0, torch.inf, True)


def test_roundings_set_types_and_take_effect(execute, device):
    x = torch.tensor([[1 + 2**-10]], device=device)
    one = torch.ones_like(x)
    rest, half, coarse = execute("matmul", x, one, epilogue="acc - bf16(acc), f16(acc), bf16(acc)")
    assert (rest.dtype, half.dtype, coarse.dtype) == (torch.float32, torch.float16, torch.bfloat16)
    assert (rest.item(), half.item(), coarse.item()) == (2**-10, x.item(), 1)


def test_a_nan_passes_as_in_pytorch(execute, device):
    x = torch.tensor([[torch.nan], [-torch.inf], [3]], device=device)
    texts = "max(acc, p)", "min(p, acc)", "where(acc > p, acc, p)"
    one = torch.ones(1, 1, device=device)
    outputs = execute("matmul", x, one, epilogue=",".join(texts), p=one)
    for text, output in zip(texts, outputs, strict=True):
        wanted = eval(text, FUNCTIONS | {"acc": x, "p": one})
        torch.testing.assert_close(output, wanted, equal_nan=True)


def test_a_comparison_cannot_hide_that_padding_met_an_infinite_weight(client):
    x, w = torch.ones(1, 3, 1), torch.tensor([torch.inf, 1, 1]).view(1, 3, 1)
    y = hone.execute("conv", x, w, pad=1, epilogue="where(acc > 0, acc, 7)", client=client)
    assert y.flatten().tolist() == [2, torch.inf, torch.inf]


def test_the_named_operations_take_an_epilogue(hone, request, device):
    if device == "cuda":
        request.getfixturevalue("gpu")
    script = f"""
        import hone, torch

        torch.set_default_device("{device}")
        a, b, bias, skip = torch.ones(4, 3), torch.ones(3, 2), torch.arange(2.0), torch.ones(4, 2)
        outputs = skip, torch.empty(4, 2)
        text = "h = acc + bias; h * skip, h + skip"
        found = hone.matmul(a, b, epilogue=text, bias=bias, skip=skip, out=outputs)
        print(found[0] is skip, *(output[0].tolist() for output in outputs))

        x, w, ramp = torch.ones(2, 3, 2), torch.ones(2, 3, 1), torch.arange(8.0).view(2, 2, 2)
        y, z = hone.conv(x, w, bias, channels="first", epilogue="acc - bias, acc * r", r=ramp)
        print(y[1, :, 0].tolist(), torch.equal(z, 3 * ramp))
    """
    assert hone.python(script) == ["True [3.0, 4.0] [4.0, 5.0]", "[3.0, 2.0] True"]


def test_outputs_that_cannot_be_given_are_named(client):
    x = numpy.ones((2, 2), numpy.float32)
    multiply = functools.partial(hone.execute, "matmul", x, x, client=client)
    with pytest.raises(hone.InvalidArgumentError, match="twice"):
        multiply(epilogue="acc, -acc", out=[x.copy()] * 2)
    if "bfloat16" not in numpy.sctypeDict:  # JAX adds it.
        with pytest.raises(hone.InvalidArgumentError, match="bfloat16, which NumPy lacks"):
            multiply(epilogue="acc, bf16(acc)")
