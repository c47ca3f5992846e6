"""Row operations beside SciPy and NumPy in f64: through the daemon on the CPU, and on a GPU."""

import numpy as np
import pytest

special = pytest.importorskip("scipy.special")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
random = np.random.default_rng(0)

MAPS = {
    "softmax": lambda x: special.softmax(x, -1),
    "log_softmax": lambda x: (y := x - x.max(-1, keepdims=True))
    - np.log(np.exp(y).sum(-1, keepdims=True)),
    "layernorm": lambda x: (x - x.mean(-1, keepdims=True))
    / np.sqrt(x.var(-1, keepdims=True) + 1e-5),
    "rmsnorm": lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6),
    "l2norm": lambda x: x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12),
}


def hard_rows(columns):
    x = random.normal(size=(2, 4, columns)).astype("f4")
    x[0, 0] += 1000
    x[0, 1] = 0
    x[0, 2, :-2] = -np.inf
    x[0, 3, [columns // 2, -1]] = np.nan
    x[1, 0] = -np.inf
    x[1, 1, [1, -2]] = 50
    return x


@pytest.mark.parametrize("columns", [5, 70_001])
def test_each_function_is_right_on_offsets_and_infinities_and_nans_and_ties(run, columns):
    x = hard_rows(columns)
    for name, function in MAPS.items():
        absolute = 5e-4 if name == "layernorm" else 1e-6 if name == "log_softmax" else 1e-30
        np.testing.assert_allclose(
            run(name, x), function(x.astype("f8")), 1e-4, absolute, err_msg=name
        )
    for fn in ("sum", "mean", "min", "max", "argmin", "argmax"):
        expected = getattr(x.astype("f8"), fn)(-1)
        np.testing.assert_allclose(
            run("reduce", x, fn=fn),
            expected,
            1e-5 * (fn in ("sum", "mean")),
            1e-3 * (fn == "sum") + 1e-7,
            err_msg=fn,
        )


def test_norms_take_a_weight_and_a_bias_and_eps(run):
    x, (weight, bias) = random.normal(size=(33, 9)).T, random.normal(size=(2, 33))
    np.testing.assert_allclose(
        run("layernorm", x, weight, bias), MAPS["layernorm"](x) * weight + bias
    )
    np.testing.assert_allclose(
        run("rmsnorm", x, weight, eps=2), x / np.sqrt((x * x).mean(-1, keepdims=True) + 2) * weight
    )


def test_sums_of_halves_are_kept_in_f32(run):
    assert run("reduce", np.ones(5000, "f2"), fn="sum").tolist() == 5000
    assert run("reduce", np.ones((2, 0), "f2"), fn="sum").tolist() == [0, 0]
    assert run("softmax", np.ones((0, 3), "f2")).shape == (0, 3)


def test_a_long_row_is_summed_as_exactly_as_a_short_one(run):
    total = run("reduce", np.full(1 << 25, 0.1, "f4"), fn="sum")
    np.testing.assert_allclose(total, 0.1 * (1 << 25), 1e-5)


def test_a_keyword_that_is_a_tensor_is_the_input_of_that_role(execute, device):
    torch = pytest.importorskip("torch")
    x = torch.randn(5, 8, device=device)
    mean, variance, weight, bias = torch.rand(4, 8, device=device) + 0.5
    torch.testing.assert_close(
        execute("layernorm", x, bias=bias, weight=weight, eps=0.1),
        torch.nn.functional.layer_norm(x, (8,), weight, bias, 0.1),
    )
    torch.testing.assert_close(
        execute("layernorm", x, weight=None, bias=None), torch.nn.functional.layer_norm(x, (8,))
    )
    torch.testing.assert_close(
        execute("batchnorm", x, mean, variance=variance, bias=bias, weight=weight),
        torch.nn.functional.batch_norm(x, mean, variance, weight, bias),
    )


@pytest.mark.parametrize("columns", [7, 768, 20_001])
@pytest.mark.parametrize("name", ["layernorm", "rmsnorm"])
def test_a_norm_after_a_residual_and_its_gradients_are_pytorchs(execute, device, name, columns):
    torch = pytest.importorskip("torch")
    x, residual, dy = torch.randn(3, 2, 19, columns, device=device)
    terms = [*torch.randn(2 if name == "layernorm" else 1, columns, device=device)]
    y, total, *statistics = execute(name, x, *terms, residual=residual, statistics=True, eps=1e-3)
    gradients = execute(f"{name}_backward", dy, total, *statistics, terms[0])

    leaves = [each.double().requires_grad_() for each in (x + residual, *terms)]
    norm = getattr(torch.nn.functional, name.replace("norm", "_norm"))
    exact = norm(leaves[0], (columns,), *leaves[1:], eps=1e-3)
    assert torch.equal(total, x + residual)
    expected = exact, *torch.autograd.grad(exact, leaves, dy.double())
    torch.testing.assert_close((y, *gradients), expected, check_dtype=False, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("columns", [1, 5, 70_001])
def test_cross_entropy_and_its_gradient_are_pytorchs(execute, device, columns):
    torch = pytest.importorskip("torch")
    x = 30 * torch.randn(6, columns, device=device)
    x[:, 1:-1:2] = -torch.inf
    target = torch.tensor([0, columns - 1, -100, 0, columns, -1], device=device)
    gradient, loss = execute("cross_entropy", x, target)

    leaf = x[:4].double().requires_grad_()
    exact = torch.nn.functional.cross_entropy(leaf, target[:4], reduction="none")
    expected = exact, *torch.autograd.grad(exact.sum(), leaf)
    torch.testing.assert_close(
        (loss[:4], gradient[:4]), expected, check_dtype=False, rtol=1e-5, atol=1e-6
    )
    assert loss[4:].isnan().all()
    assert gradient[4:].isnan().all()
