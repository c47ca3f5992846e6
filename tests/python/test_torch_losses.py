"""Cross-entropy in a routed program."""

import functools

import pytest

torch = pytest.importorskip("torch")
functional = torch.nn.functional


@pytest.fixture
def batch(device):
    """Logits and targets, of which some are ignored. One row is all but certain."""
    x, target = torch.randn(12, 37, device=device), torch.randint(37, (12,), device=device)
    target[::5], x[1, target[1]] = -100, 12
    return x, target


def both_passes(x, target, **options):
    x = x.detach().requires_grad_()
    loss = functional.cross_entropy(x, target, **options)
    dy = torch.arange(loss.numel(), device=x.device).cos().view_as(loss)
    return loss, *torch.autograd.grad(loss, x, dy.to(loss.dtype))


def exactly(x, target, **options):
    """In bf16, PyTorch rounds away the gradient at a target that is all but certain."""
    return [each.to(x.dtype) for each in both_passes(x.double(), target, **options)]


def losses(ht):
    return [row for row in ht.report() if row.role == "cross_entropy"]


@pytest.mark.parametrize("dtype", [torch.float, torch.double, torch.bfloat16])
def test_the_loss_and_its_gradient_are_pytorchs(ht, batch, dtype):
    x, target = batch[0].to(dtype), batch[1]
    cases = [(target, {"reduction": each}) for each in ("mean", "sum", "none")]
    cases += [(target.clamp(0), {"ignore_index": 0}), (torch.full_like(target, -100), {})]
    cases += [(target.repeat_interleave(2)[::2], {})]
    expected = [exactly(x, target, **options) for target, options in cases]
    ht.route()
    with ht.mode(always=True):
        got = [both_passes(x, target, **options) for target, options in cases]
    tolerances = {"rtol": 0.02, "atol": 1e-5} if dtype is torch.bfloat16 else {}
    torch.testing.assert_close(got, expected, equal_nan=True, **tolerances)
    assert {row.runs for row in losses(ht)} == {"hone"}


@pytest.mark.parametrize("dtype", [torch.float, torch.bfloat16])
def test_they_are_pytorchs_before_any_tune_too(ht, batch, monkeypatch, dtype):
    from hone.torch import _losses

    x, target = batch[0].to(dtype), batch[1]
    expected = both_passes(x, target)
    monkeypatch.setattr(_losses, "_is_taken", lambda *_: True)
    ht.route()
    for _ in range(2):
        torch.testing.assert_close(both_passes(x, target), expected, rtol=0.02, atol=1e-7)
    assert [row.runs for row in losses(ht)] == ["pytorch"]


def test_second_derivatives_checkpoints_and_autocast(ht, batch, device):
    x, target = batch
    loss = functools.partial(functional.cross_entropy, target=target)

    def results():
        leaf = x.clone().requires_grad_()
        (first,) = torch.autograd.grad(loss(leaf) ** 2, leaf, create_graph=True)
        again = torch.utils.checkpoint.checkpoint(loss, leaf, use_reentrant=False)
        with torch.autocast(device, torch.bfloat16):
            cast = loss(leaf.bfloat16())
        gradients = [torch.autograd.grad(y, leaf) for y in (first.sin().mul(x).sum(), again)]
        return gradients, (cast, torch.autograd.grad(cast, leaf))

    exact, rounded = results()
    ht.route()
    with ht.mode(always=True):
        got = results()
    torch.testing.assert_close(got[0], exact)
    torch.testing.assert_close(got[1], rounded, rtol=0.04, atol=1e-3)
    assert {row.runs for row in losses(ht)} == {"hone"}


def test_other_forms_and_transforms_stay_pytorchs(ht, batch):
    x, target = batch
    loss = functools.partial(functional.cross_entropy, target=target)

    class Loss(torch.nn.Module):
        def forward(self, x):
            return loss(x)

    def results():
        leaf = x.clone().requires_grad_()
        return [
            both_passes(x, target, label_smoothing=0.1),
            both_passes(x, target, weight=x[0].abs()),
            both_passes(x, x.softmax(1)),
            both_passes(x.half(), target),
            both_passes(x.view(3, 4, 37).mT, target.view(3, 4)),
            both_passes(x[1], target[1]),
            torch.func.grad(loss)(x),
            torch.func.jvp(loss, (x,), (x,)),
            torch.autograd.grad(torch.compile(loss, backend="aot_eager")(leaf), leaf),
            torch.export.export(Loss(), (leaf,)).run_decompositions().module()(x),
        ]

    expected = results()
    torch.compiler.reset()
    ht.route()
    with ht.mode(always=True):
        torch.testing.assert_close(results(), expected, rtol=0.01, atol=1e-4)
    assert losses(ht) == []


@pytest.mark.parametrize("device", ["cpu"])  # On a GPU, no call works after PyTorch's error.
def test_a_target_outside_its_row_raises_pytorchs_error(ht, batch):
    x, target = batch
    ht.route()
    with ht.mode(always=True):
        both_passes(x, target)
        with pytest.raises(IndexError, match="Target 37 is out of bounds"):
            both_passes(x, torch.full_like(target, 37))
