"""A model's own RMSNorm classes, as PyTorch's fused operator."""

import contextlib
import copy
import functools
import importlib
import inspect
import io
import pickle
import types
import warnings

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from hone.torch import _norms  # noqa: E402

WIDTH = 32
F16, BF16, F32, F64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
EPS = 0.25
LOG = []


class Base(nn.Module):
    def __init__(self, width=WIDTH):
        super().__init__()
        self.eps, self.weight = 0.1, nn.Parameter(torch.randn(width))

    def _norm(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps)


class MetaRMSNorm(Base):
    def forward(self, x):
        return self._norm(x.float()).type_as(x) * self.weight


class DividingRMSNorm(Base):
    def forward(self, x):
        return self.weight * (x / (self.eps + torch.mean(x * x, dim=-1, keepdim=True)).sqrt())


class OptionalRMSNorm(Base):
    def forward(self, x):
        y = self._norm(x) * (self.weight + getattr(self, "offset", 0))
        return y + self.bias if hasattr(self, "bias") else y


class ImageRMSNorm(Base):
    def forward(self, x):
        axis, weight = (1, self.weight[:, None, None]) if x.dim() == 4 else (-1, self.weight)
        return x * torch.rsqrt(x.square().mean(axis, keepdim=True) + self.eps) * weight


class PaddingRMSNorm(Base):
    def forward(self, x):
        return functional.pad(self._norm(x), (1, 1))


LIBRARY = {
    "llama": "transformers.models.llama.modeling_llama.LlamaRMSNorm",
    "qwen3": "transformers.models.qwen3.modeling_qwen3.Qwen3RMSNorm",
    "t5": "transformers.models.t5.modeling_t5.T5LayerNorm",
    "gemma": "transformers.models.gemma.modeling_gemma.GemmaRMSNorm",
    "gemma3n": "transformers.models.gemma3n.modeling_gemma3n.Gemma3nRMSNorm",
    "olmo2": "transformers.models.olmo2.modeling_olmo2.Olmo2RMSNorm",
}
OWN = {"meta": MetaRMSNorm, "dividing": DividingRMSNorm}
KINDS = [*LIBRARY, *OWN]


@pytest.fixture(autouse=True)
def _on_host(monkeypatch):
    monkeypatch.setattr(_norms, "on_host", True)
    torch.manual_seed(0)
    yield
    _norms.release()


@pytest.fixture
def device(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return device


def make(name, device="cpu", dtype=F32):
    if name in LIBRARY:
        path, _, kind = LIBRARY[name].rpartition(".")
        pytest.importorskip(path.partition(".")[0])
        norm = getattr(importlib.import_module(path), kind)(WIDTH)
    else:
        norm = OWN[name]()
    nn.init.normal_(norm.weight)
    return norm.to(device, dtype)


def with_forward(forward):
    return type("SomeRMSNorm", (Base,), {"forward": forward})()


def rows(device="cpu", dtype=F32, grad=True):
    return torch.randn(3, 5, WIDTH).to(device, dtype).requires_grad_(grad)


@contextlib.contextmanager
def fusing(calls):
    before = _norms.fused_calls()
    yield
    assert _norms.fused_calls() - before == calls


def agrees(norm, x, fused):
    """The class's forward gives what it gives unwrapped, with this many fused calls."""
    right = inspect.unwrap(type(norm).forward)(norm, x)
    _norms.take(norm)
    with fusing(fused):
        torch.testing.assert_close(norm(x), right, check_stride=True)


def error(ours, exact):
    return float((ours.detach().double() - exact.detach()).norm() / exact.detach().norm())


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize(
    ("dtype", "weight_dtype", "autocast"),
    [
        *((t, t, False) for t in (F32, BF16, F16)),
        (BF16, BF16, True),
        (BF16, F32, True),
        (F32, F32, True),
    ],
    ids=str,
)
def test_outputs_and_gradients_are_as_close_to_f64_as_eagers(
    name, device, dtype, weight_dtype, autocast
):
    norm, x = make(name, device, weight_dtype), rows(device, dtype)
    seed = rows(device, dtype, grad=False)

    def results():
        with torch.autocast(device, BF16, autocast):
            y = norm(x)
        return y, *torch.autograd.grad(y, (x, norm.weight), seed.to(y.dtype))

    wide = [each.detach().double().requires_grad_() for each in (x, norm.weight)]
    eps = getattr(norm, "eps", None) or norm.variance_epsilon
    y = wide[0] / (wide[0].square().mean(-1, True) + eps).sqrt() * (wide[1] + (name == "gemma"))
    exact = y, *torch.autograd.grad(y, wide, seed.double())
    eager = results()
    _norms.take(norm)
    # It squares in bf16, and so keeps less than a kernel in f32 would.
    thrifty = name == "dividing"
    with warnings.catch_warnings(), fusing(0 if thrifty and eager[0].dtype != dtype else 1):
        warnings.filterwarnings("error", "Mismatch dtype")
        fused = results()
    for ours, theirs, right in zip(fused, eager, exact, strict=True):
        assert (ours.dtype, ours.stride()) == (theirs.dtype, theirs.stride())
        assert error(ours, right) <= 1.5 * error(theirs, right) + 2e-7


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_inference_is_fused(name, device, context):
    norm = make(name, device)
    with context():
        agrees(norm, rows(device, grad=False), fused=1)
        agrees(norm, torch.randn(WIDTH, device=device), fused=1)
    assert _norms.refusals(norm) == []


def test_timms_formula_is_taken_and_its_call_of_pytorch_is_left(monkeypatch):
    layers = pytest.importorskip("timm.layers")
    norm = layers.RmsNorm(WIDTH)
    agrees(norm, rows(), fused=0)
    assert _norms.refusals(norm) == [("", "it calls PyTorch's rms_norm already")]
    monkeypatch.setattr(layers.norm, "rms_norm", layers.fast_norm.rms_norm)
    agrees(norm, rows(), fused=1)


def test_the_gpu_runs_the_fused_node(device):
    if device == "cpu":
        pytest.skip("PyTorch has no fused kernel for the CPU")
    norm = make("meta", device)
    _norms.take(norm)
    for dtype in F32, BF16:
        with torch.autocast(device, BF16):
            assert "FusedRmsNorm" in norm(rows(device, dtype)).grad_fn.name()


def test_second_derivatives_are_right(device):
    norm = make("dividing", device, F64)
    _norms.take(norm)
    x = torch.randn(2, WIDTH, device=device, dtype=F64, requires_grad=True)
    with fusing(1):
        norm(x)
    assert torch.autograd.gradgradcheck(lambda x, _: norm(x), (x, norm.weight), fast_mode=True)


def test_a_language_model_generates_the_same(device):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "head_dim": 8, "vocab_size": 64}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}
    model = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**sizes, **heads)).to(device)
    prompt = torch.randint(64, (2, 7), device=device)
    right = model.eval().generate(prompt, max_new_tokens=3)
    _norms.take(model)
    with fusing(3 * 9):
        assert torch.equal(model.generate(prompt, max_new_tokens=3), right)


def test_each_instance_is_judged_by_its_own_attributes():
    plain, biased, offset, other = (OptionalRMSNorm() for _ in range(4))
    biased.bias, offset.offset, other.offset = nn.Parameter(torch.randn(WIDTH)), 1.0, 0.5
    for _ in range(2):
        for norm, fused in (plain, 1), (biased, 0), (offset, 1), (other, 0):
            agrees(norm, rows(), fused)
    model = nn.ModuleDict({"plain": plain, "biased": biased})
    assert _norms.refusals(model) == [("biased", "it is not an RMS norm")]
    assert ("OptionalRMSNorm", "it is not an RMS norm") in _norms.refusals(None)


def test_each_input_is_judged_by_its_own_rank():
    norm = ImageRMSNorm(4)
    for shape, fused in ((2, 4), 1), ((2, 4, 4, 4), 0), ((2, 4, 4), 1):
        agrees(norm, torch.randn(shape, requires_grad=True), fused)


class Doubled(nn.Module):
    def forward(self, weight):
        return 2 * weight


CHANGES = {
    "eps": (lambda m: setattr(m, "eps", 3.0), 1),
    "eps as a tensor": (lambda m: setattr(m, "eps", torch.tensor(3.0)), 0),
    "new weight": (lambda m: setattr(m, "weight", nn.Parameter(torch.randn(WIDTH))), 1),
    "weight's values": (lambda m: m.weight.data.mul_(2), 1),
    "weight's shape": (lambda m: setattr(m.weight, "data", torch.randn(5, WIDTH)), 0),
    "weight's type": (lambda m: m.double(), 0),
    "new attribute": (lambda m: setattr(m, "offset", 1), 1),
    "new buffer": (lambda m: m.register_buffer("bias", torch.randn(WIDTH)), 0),
    "method": (lambda m: setattr(m, "_norm", types.MethodType(lambda _, x: x + 1, m)), 0),
    "parametrization": (
        lambda m: nn.utils.parametrize.register_parametrization(m, "weight", Doubled()),
        0,
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_after_the_first_call_is_followed(name):
    norm, (change, fused) = OptionalRMSNorm(), CHANGES[name]
    agrees(norm, rows(), fused=1)
    change(norm)
    agrees(norm, rows(), fused)


def test_changed_globals_and_methods_are_followed(monkeypatch):
    norm = with_forward(lambda self, x: x * (x.square().mean(-1, True) + EPS) ** -0.5)
    agrees(norm, rows(), fused=1)
    monkeypatch.setitem(globals(), "EPS", 4.0)
    agrees(norm, rows(), fused=1)
    agrees(meta := MetaRMSNorm(), rows(), fused=1)
    monkeypatch.setattr(Base, "_norm", lambda self, x: x + 1)
    agrees(meta, rows(), fused=0)


def rms(x, eps=0.1):
    return (x.square().mean(-1, keepdim=True) + eps).sqrt()


def without_gradient(self, x):
    with torch.no_grad():
        scale = rms(x)
    return x / scale


def in_place(self, x):
    y = x / rms(x)
    y *= self.weight
    return y


NEAR_MISSES = {
    "eps outside the root": lambda self, x: x / (rms(x, 0) + 0.1),
    "another dimension": lambda self, x: x * torch.rsqrt(x.pow(2).mean(0, True) + 0.1),
    "every dimension": lambda self, x: x * torch.rsqrt(x.pow(2).mean() + 0.1),
    "a lost dimension": lambda self, x: x * torch.rsqrt(x.pow(2).mean(-1) + 0.1),
    "a sum": lambda self, x: x * torch.rsqrt(x.pow(2).sum(-1, True) + 0.1),
    "centred": lambda self, x: (x - x.mean(-1, True)) / rms(x),
    "inverted": lambda self, x: rms(x) / x,
    "two weights": lambda self, x: x / rms(x) * self.weight * self.weight,
    "a scale": lambda self, x: x / rms(x) * 2,
    "an alpha": lambda self, x: x / x.square().mean(-1, True).add(0.1, alpha=9).sqrt(),
    "a floor": lambda self, x: torch.div(x, rms(x), rounding_mode="floor"),
    "detached": lambda self, x: x / rms(x).detach(),
    "without gradient": without_gradient,
    "in place": in_place,
    "rounded": lambda self, x: (x / rms(x)).half().float(),
    "in f64": lambda self, x: (x.double() / rms(x.double())).float(),
    "by value": lambda self, x: x / rms(x) if x.max() < 99 else x,
    "by batch": lambda self, x: x / rms(x) if x.shape[0] < 99 else x,
    "by shape": lambda self, x: x / rms(x) if x.shape != (1, 1) else x,
    "by mode": lambda self, x: x if torch.is_grad_enabled() else x / rms(x),
    "by mark": lambda self, x: x if hasattr(x, "mark") else x / rms(x),
    "by class": lambda self, x: x if self.__class__.__name__ == "SomeRMSNorm" else x / rms(x),
    "a pair": lambda self, x: (x / rms(x), x),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_left_alone(name):
    norm = with_forward(NEAR_MISSES[name])
    agrees(norm, torch.randn(WIDTH, WIDTH, requires_grad=True), fused=0)
    assert len(_norms.refusals(norm)) == 1
    agrees(with_forward(lambda self, x: x / rms(x)), rows(), fused=1)


def test_side_effects_happen_once_for_each_call():
    def counting(self, x):
        self.calls += 1
        return self._norm(x)

    counter = with_forward(counting)
    counter.calls = 0
    logger = with_forward(lambda self, x: LOG.append(1) or self._norm(x))
    doubler = with_forward(lambda self, x: self._norm(x.mul_(2)))
    model = nn.Sequential(doubler, counter, logger)
    _norms.take(model)
    LOG.clear()
    for _ in range(2):
        model(x := torch.ones(2, WIDTH))
        assert x.eq(2).all()
    assert (counter.calls, LOG) == (2, [1, 1])
    assert [reason for _, reason in _norms.refusals(model)] == [
        "it uses a tensor's mul_",
        "it changes some state",
        "it uses LOG",
    ]


def test_unusual_inputs_are_left_alone():
    class Marked(torch.Tensor):
        pass

    norm = DividingRMSNorm()
    inputs = rows().transpose(0, 1), rows()[:0], rows().as_subclass(Marked), rows().cfloat()
    for x in (*inputs, torch.tensor(2.0), torch.randn(4, 1, requires_grad=True)):
        agrees(norm, x, fused=0)
    with fusing(0):
        assert norm(x=rows()).shape == (3, 5, WIDTH)
    with pytest.raises(RuntimeError, match="must match the size"):
        norm(torch.randn(2, 3))


def test_the_host_is_left_alone_by_default(monkeypatch):
    monkeypatch.setattr(_norms, "on_host", False)
    agrees(MetaRMSNorm(), rows(), fused=0)


def test_new_shapes_need_no_new_proof(monkeypatch):
    proofs, prove = [], _norms.prove
    monkeypatch.setattr(_norms, "prove", lambda *call: proofs.append(1) or prove(*call))
    norm = with_forward(lambda self, x: self._norm(x) if x.shape[-1] == WIDTH else x)
    for length in range(1, 20):
        agrees(norm, torch.randn(2, length, WIDTH), fused=1)
    assert len(proofs) == 1


@pytest.mark.parametrize("name", ["llama", "gemma", "gemma3n", "meta"])
def test_what_eager_lets_one_overwrite_may_be_overwritten(name, device):
    def gradient():
        torch.manual_seed(0)
        norm, x = make(name, device, BF16), rows(device, BF16)
        h = x * 1
        h += norm(h).mul_(2)
        if "gemma" in name:
            with torch.no_grad():
                norm.weight.zero_()
        return torch.autograd.grad(h.sum(), x)[0]

    right = gradient()
    _norms.take(make(name))
    with fusing(1):
        assert error(gradient(), right.double()) < 0.02


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize(("dtype", "weight_dtype"), [(F32, F32), (BF16, BF16), (BF16, F32)])
@pytest.mark.parametrize("needs", ["input", "weight", "both"])
def test_no_more_is_kept_for_the_backward_pass(name, device, dtype, weight_dtype, needs):
    if device == "cpu" and dtype == BF16:
        pytest.skip("on the CPU, rms_norm is several operators in f32")
    norm = make(name, device, weight_dtype).requires_grad_(needs != "input")
    x = rows(device, dtype, grad=needs != "weight")

    def kept():
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
            norm(x)
        return sum({t.data_ptr(): t.nbytes for t in saved if t.shape == x.shape}.values())

    eager = kept()
    _norms.take(norm)
    assert 0 < kept() <= eager


@pytest.mark.parametrize("reentrant", [False, True])
def test_the_first_call_may_be_under_a_checkpoint(device, reentrant):
    norm, x = make("meta", device), rows(device)
    (right,) = torch.autograd.grad(norm(x).sum(), x)
    _norms.take(norm)
    with fusing(1):
        y = checkpoint(norm, x, use_reentrant=reentrant)
    y.sum().backward()
    torch.testing.assert_close(x.grad, right)


class Functions(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, kinds, args=(), kwargs=None):
        return (torch.sqrt if function is torch.rsqrt else function)(*args, **kwargs or {})


class Operators(TorchDispatchMode):
    def __torch_dispatch__(self, function, kinds, args=(), kwargs=None):
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("mode", [Functions, Operators, torch.autograd.forward_ad.dual_level])
def test_modes_see_the_single_operators(mode):
    norm, x = MetaRMSNorm(), rows()
    agrees(norm, x, fused=1)
    with mode():
        agrees(norm, x, fused=0)


def test_a_default_device_is_no_obstacle(device):
    with torch.device(device):
        agrees(MetaRMSNorm(), rows(device), fused=1)


TRANSFORMS = {
    "compile": lambda model, x: torch.compile(model, fullgraph=True, backend="eager"),
    "export": lambda model, x: torch.export.export(model, (x,)).module(),
    "script": lambda model, x: torch.jit.script(model),
    "trace": lambda model, x: torch.jit.trace(model, x, check_trace=False),
    "fx": lambda model, x: torch.fx.symbolic_trace(model),
    "vmap": lambda model, x: torch.vmap(model),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_compilers_and_transforms_get_the_original(name):
    if name in ("script", "trace") and not hasattr(torch.jit, name):
        pytest.skip("this PyTorch has no TorchScript")
    model, x = nn.Sequential(MetaRMSNorm(), PaddingRMSNorm()), rows()
    right = model(x)
    _norms.take(model)
    with fusing(0):
        assert torch.equal(TRANSFORMS[name](model, x)(x), right)


def test_instances_hold_nothing():
    norm = MetaRMSNorm()
    names = set(vars(norm))
    agrees(norm, rows(), fused=1)
    assert set(vars(norm)) == names
    assert b"hone" not in pickle.dumps(norm)
    torch.save(norm, file := io.BytesIO())
    with torch.serialization.safe_globals([MetaRMSNorm]):
        loaded = torch.load(io.BytesIO(file.getvalue()))
    replica = norm._replicate_for_data_parallel()
    replica.weight = torch.zeros(WIDTH)
    for twin in loaded, replica, copy.deepcopy(norm):
        agrees(twin, rows(), fused=1)
    norm.__class__ = PaddingRMSNorm
    agrees(norm, rows(), fused=0)


def test_offloaded_weights_are_still_loaded():
    accelerate = pytest.importorskip("accelerate")
    model, x = nn.Sequential(MetaRMSNorm()), rows()
    right = model(x)
    _norms.take(model)
    accelerate.cpu_offload(model, torch.device("cpu"))
    with fusing(1):
        torch.testing.assert_close(model(x), right)
        _norms.release()
        assert torch.equal(model(x), right)


def test_release_restores_the_class():
    original = MetaRMSNorm.forward
    for _ in range(2):
        _norms.take(MetaRMSNorm())
    assert MetaRMSNorm.forward.__wrapped__ is original
    _norms.release()
    assert MetaRMSNorm.forward is original


def test_release_leaves_a_later_patch():
    norm, x = with_forward(lambda self, x: self._norm(x)), rows()
    kind, right = type(norm), norm(x) + 1
    _norms.take(norm)
    ours = kind.forward
    kind.forward = patch = functools.wraps(ours)(lambda self, x: ours(self, x) + 1)
    with fusing(1):
        torch.testing.assert_close(norm(x), right)
        _norms.release()
        assert torch.equal(norm(x), right)
    assert kind.forward is patch


def test_the_whole_process_includes_later_classes():
    earlier, standard = MetaRMSNorm(), nn.RMSNorm.forward
    _norms.take(None)
    later = with_forward(lambda self, x: self._norm(x))
    with fusing(2):
        later(earlier(rows()))
    assert nn.RMSNorm.forward is standard
    _norms.release()
    assert not hasattr(type(with_forward(lambda self, x: x)).forward, "__wrapped__")
