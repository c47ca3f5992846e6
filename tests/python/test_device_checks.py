"""The checks of a caller's functions, on PyTorch's tensors on each device."""

import functools
import time

import pytest
from things import thread_beside

import hone

torch = pytest.importorskip("torch")


@pytest.fixture
def client(request, device):
    programs = request.getfixturevalue("gpu" if device == "cuda" else "hone")
    programs.serve("--level", "balanced")
    return hone.Client(programs.variables["HONE_SERVER"])


@pytest.fixture
def failure(client):
    """Gives why a rival is rejected, which is empty if it passes. Its speed plays no part."""

    def find(default, rival, *args):
        tunable = hone.autotune(key=[], candidates={"rival": rival}, client=client)(default)
        return {trial.name: trial.failure for trial in tunable.choose(*args).trials}["rival"]

    return find


@pytest.fixture
def tuned(client):
    return hone.autotune(key=[], space={"way": [0, 1]}, client=client)


def double(x, end=None):
    out = torch.empty_like(x)
    torch.mul(x[:end], 2, out=out[:end])
    return out


def double_into(out, x):
    torch.mul(x, 2, out=out)


@pytest.mark.parametrize("size", [40, 100_008, 3_000_008])
def test_a_freed_result_does_not_fill_a_gap(failure, device, size):
    x = torch.randn(size, device=device)
    with pytest.warns(hone.HoneWarning, match="rejected as wrong"):
        assert f"8 of {size} elements" in failure(double, functools.partial(double, end=-8), x)
    assert not failure(double, lambda x: x + x, x)


def without_last(x):
    return x[:-1]


def without_first(x):
    return torch.cat([x[1:2], x[1:]])


def without_column(x):
    return x[..., :-1]


REDUCTIONS = {  # The function, its inputs' shapes, and what a wrong rival reads of them.
    "max": (lambda x: x.amax(-1), [(2, 1003)], without_column),
    "argmin": (lambda x: x.argmin(-1), [(2, 1003)], without_column),
    "columns": (lambda x: x.amax(0), [(1003, 3)], without_last),
    "middle axis": (lambda x: x.amax(1), [(2, 1003, 3)], lambda x: x[:, :-1]),
    "transposed": (lambda x: x.amax(0), [(3, 1003, "T")], without_last),
    "whole matrix": (lambda x: x.max(), [(40, 50)], without_column),
    "scale": (lambda x: x.abs().max().item() / 127, [(1003,)], without_last),
    "range": (lambda x: x.aminmax(), [(1003,)], without_first),
    "index": (lambda x: int(x.argmax()) + 9, [(1003,)], without_first),
    "integers": (lambda x: x.max(), [(1003, "long")], without_last),
    "count": (lambda x: int((x > 1.5).sum()), [(1003,)], without_last),
    "step": (lambda x: x.diff().max(), [(1003,)], without_last),
    "top": (lambda x: x.topk(3).values, [(1003,)], without_last),
    "error": (lambda a, b: (a - b).abs().max(), [(1003,), (1003,)], without_last),
    "nearest": (lambda p: (p - 0.3).norm(dim=1).argmin() + 9, [(1003, 8)], without_last),
    "accuracy": (lambda x, y: (x.argmax(1) == y).sum(), [(203, 9), (203, "labels")], without_last),
}


def random_input(shape, device, dtype):
    *sizes, kind = shape
    if kind in ("long", "labels"):
        return torch.randint(9 if kind == "labels" else 50_000, sizes).to(device)
    x = torch.randn(sizes if kind == "T" else shape).to(device, dtype)
    return x.T if kind == "T" else x


@pytest.mark.parametrize("dtype", [torch.float, torch.bfloat16], ids=str)
@pytest.mark.parametrize("kind", REDUCTIONS)
def test_a_reduction_that_skips_an_end_does_not_run(client, device, dtype, kind):
    function, shapes, part_of = REDUCTIONS[kind]
    torch.manual_seed(0)
    inputs = [random_input(shape, device, dtype) for shape in shapes]
    before = [x.clone() for x in inputs]

    def choice(name, rival):
        def default(*inputs):
            torch.cuda._sleep(2_000_000) if device == "cuda" else time.sleep(0.002)
            return function(*inputs)

        options = {"key": [], "name": name, "candidates": {"rival": rival}, "client": client}
        return hone.autotune(**options)(default).choose(*inputs).name

    with pytest.warns(hone.HoneWarning, match="it ignores the (first|last) element"):
        assert choice("wrong", lambda *inputs: function(*map(part_of, inputs))) == "default"
    assert choice("right", lambda *inputs: function(*map(torch.clone, inputs))) == "rival"
    assert all(map(torch.equal, inputs, before))


@pytest.mark.parametrize("dtype", [torch.float, torch.bfloat16], ids=str)
@pytest.mark.parametrize("scale", [0, 1], ids=["zeros", "done"])
def test_a_rival_that_writes_nothing_is_checked_on_other_values(failure, device, dtype, scale):
    x = scale * torch.randn(1000, device=device, dtype=dtype)
    out, before = 2 * x, x.clone()
    with pytest.warns(hone.HoneWarning, match="rejected as wrong"):
        assert "on other values" in failure(double_into, lambda out, x: None, out, x)
    assert not failure(double_into, lambda out, x: double_into(out, x), out, x)
    assert x.equal(before)
    assert out.equal(2 * before)


@pytest.mark.parametrize("dtype", [torch.float, torch.bfloat16], ids=str)
@pytest.mark.parametrize("shape", [(1000,), (3, 1000), (300_001,)], ids=str)
def test_padding_hides_no_skipped_tail(failure, device, dtype, shape):
    def without_tail(x):
        out, whole = torch.zeros_like(x), shape[-1] // 64 * 64
        out[..., :whole] = 2 * x[..., :whole]
        return out

    x = 1 + torch.rand(shape, device=device, dtype=dtype)
    x[..., -100:] = 0
    with pytest.warns(hone.HoneWarning, match="rejected as wrong"):
        assert "on other values" in failure(double, without_tail, x)
    assert not failure(double, lambda x: x + x, x)


def test_an_objects_weights_are_stepped_once(tuned, client, device):
    class Model:
        def __init__(self):
            self.w, self.steps = torch.arange(1000.0, device=device), 0

        @tuned
        def step(self, gradient, *, way):
            self.w -= gradient
            self.steps += 1

    model = Model()
    model.step(torch.ones(1000, device=device))
    assert (model.w.tolist(), model.steps) == ([*range(-1, 999)], 1)
    assert client.stats().verdicts == 1


@pytest.mark.parametrize("is_own", [False, True], ids=["default", "own"])
def test_a_random_generator_advances_once(tuned, client, device, is_own):
    def noisy(x, generator, *, way=0):
        time.sleep(0.002)
        return x + torch.rand(x.shape, device=x.device, generator=generator)

    def draws(function):
        torch.manual_seed(0)
        generator = torch.Generator(device).manual_seed(1) if is_own else None
        return [function(torch.arange(9.0, device=device), generator).tolist() for _ in range(2)]

    with thread_beside():
        assert draws(tuned(noisy)) == draws(noisy)
    assert client.stats().verdicts == 1
