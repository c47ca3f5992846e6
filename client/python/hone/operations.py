"""The built-in operations by name."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar

from hone._native import Session
from hone.client import Precision, shared, texts_of
from hone.errors import InvalidArgumentError
from hone.execution import execute, outputs_of, send, take_named_inputs
from hone.resident import Resident

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
Activation = Literal["none", "relu", "gelu", "gelu_tanh", "silu"]
Metric = Literal[
    "dot", "cosine", "angular", "pearson", "euclidean", "manhattan", "chebyshev", "minkowski",
    "canberra", "hamming", "jaccard", "dice",
]  # fmt: skip


class Numerics(TypedDict, total=False):
    """What a product of f32 may be computed in. The daemon's settings give the defaults."""

    tf32: bool
    precision: Precision
    max_error: float
    mixed_precision: bool
    tensor_cores: bool


class Terms(Numerics, total=False):
    """The parts of `activation(alpha * scales[0] * scales[1] * (a @ b) + beta * addend + bias)`."""

    alpha: float
    scales: tuple[Any, Any]  # For fp8, which needs them, and for int8.
    beta: float
    addend: Any
    bias: Any
    activation: Activation
    epilogue: str  # Further keywords give its inputs. Several outputs come as a tuple.
    out_dtype: object


def matmul(a: T, b: T | Resident, *, out: T | None = None, **terms: "Unpack[Terms]") -> T:
    """`a @ b`, with any of the `Terms` in the same kernel. `execute` has more options."""
    outputs = () if out is None else outputs_of(out)
    session = shared()._session
    if terms or isinstance(a, Resident) or isinstance(b, Resident):
        product: T = _fused(session, (a, b), outputs, terms)
    else:
        launched = session.launch("matmul", (a, b), outputs)
        product = (launched or send(session, "matmul", (a, b), outputs, {}, "wait", ""))[0]
    return product


def _fused(
    session: Session, factors: tuple[Any, Any], outputs: tuple[Any, ...], terms: Terms
) -> Any:
    given: dict[str, Any] = {name: value for name, value in terms.items() if value is not None}
    scales = given.pop("scales", ())
    named = take_named_inputs(given) if "epilogue" in given else ()
    if "addend" in given:
        given.setdefault("beta", 1)
    elif "beta" in given and "epilogue" not in given:
        raise InvalidArgumentError("matmul: beta needs an addend")
    if "out_dtype" in given:
        dtype = given["out_dtype"]
        given["out_dtype"] = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    inputs = (
        *factors,
        *scales,
        *(given.pop(n) for n in ("addend", "bias") if n in given),
        *named,
    )
    if any(isinstance(tensor, Resident) for tensor in inputs):
        return execute("matmul", *inputs, out=outputs, **given)
    texts = texts_of(given)
    # One plan serves all values of these.
    scalars = {name: texts[name] for name in ("alpha", "beta") if name in texts}
    shared_texts = texts | dict.fromkeys(scalars, "any")
    results = session.launch_with("matmul", inputs, outputs, shared_texts, scalars, "wait")
    results = results or send(session, "matmul", inputs, outputs, texts, "wait", "")
    return results[0] if len(results) == 1 else tuple(results)


class ConvOptions(Numerics, total=False):
    """A number stands for all axes."""

    stride: int | Sequence[int]
    pad: int | Sequence[int]
    dilation: int | Sequence[int]
    groups: int
    activation: Activation
    epilogue: str  # Further keywords give its inputs. Several outputs come as a tuple.
    channels: Literal["last", "first"]


def conv(
    x: T,
    weight: T,
    bias: T | None = None,
    *,
    out: T | None = None,
    **options: "Unpack[ConvOptions]",
) -> T:
    """Convolves x, [n, *axes, c], with the filters `weight`, [k, *taps, c / groups].

    With `channels="first"` the dimensions are in PyTorch's order. Any strides will do.
    """
    if options.get("epilogue") is not None:  # Its inputs go by their names.
        return _one("conv", x, weight, out=out, bias=bias, **options)
    return _one("conv", x, weight, bias, out=out, **options)


def _one(operation: str, *inputs: T | Resident | None, out: T | None, **options: Any) -> T:
    """Leaves out the inputs and options that are None."""
    given = {name: value for name, value in options.items() if value is not None}
    result: T = execute(operation, *(t for t in inputs if t is not None), out=out, **given)
    return result


def knn(
    queries: T,
    vectors: T | Resident,
    k: int,
    *,
    metric: Metric = "euclidean",
    p: float | None = None,
) -> tuple[T, T]:
    """The indices of each query's k nearest vectors, nearest first, and their distances."""
    found: Any = _one("knn", queries, vectors, out=None, k=k, metric=metric, p=p)
    return found[0], found[1]


def distances(
    queries: T,
    vectors: T | Resident,
    *,
    metric: Metric = "euclidean",
    p: float | None = None,
    out: T | None = None,
) -> T:
    """From each query to each vector."""
    return _one("distances", queries, vectors, out=out, metric=metric, p=p)


def softmax(x: T, *, out: T | None = None) -> T:
    """Like all the row operations, along the last dimension."""
    return _one("softmax", x, out=out)


def log_softmax(x: T, *, out: T | None = None) -> T:
    return _one("log_softmax", x, out=out)


def layernorm(
    x: T,
    weight: T | None = None,
    bias: T | None = None,
    *,
    eps: float | None = None,
    out: T | None = None,
) -> T:
    if weight is None and bias is not None:
        raise InvalidArgumentError("layernorm: a bias needs a weight")
    return _one("layernorm", x, weight, bias, out=out, eps=eps)


def rmsnorm(x: T, weight: T | None = None, *, eps: float | None = None, out: T | None = None) -> T:
    return _one("rmsnorm", x, weight, out=out, eps=eps)


def layernorm_backward(dy: T, x: T, mean: T, rstd: T, weight: T | None = None) -> tuple[T, ...]:
    """The gradient of x. With a weight, also its gradient and the bias's."""
    return outputs_of(execute("layernorm_backward", dy, x, mean, rstd, weight=weight))


def rmsnorm_backward(dy: T, x: T, rstd: T, weight: T | None = None) -> tuple[T, ...]:
    """The gradient of x, and of any weight."""
    return outputs_of(execute("rmsnorm_backward", dy, x, rstd, weight=weight))


def cross_entropy(x: T, target: T, *, ignore_index: int | None = None) -> tuple[T, T]:
    """Each row's loss, and that loss's gradient with respect to the row."""
    gradient, loss = execute("cross_entropy", x, target, ignore_index=ignore_index)
    return loss, gradient


def batchnorm(
    x: T,
    mean: T,
    variance: T,
    weight: T | None = None,
    bias: T | None = None,
    *,
    eps: float | None = None,
    channels: Literal["last", "first"] = "last",
    out: T | None = None,
) -> T:
    """Normalises each channel of a row-major x by the statistics that are given."""
    if weight is None and bias is not None:
        raise InvalidArgumentError("batchnorm: a bias needs a weight")
    return _one("batchnorm", x, mean, variance, weight, bias, out=out, eps=eps, channels=channels)


def l2norm(x: T, *, eps: float | None = None, out: T | None = None) -> T:
    return _one("l2norm", x, out=out, eps=eps)


def reduce(
    x: T, fn: Literal["sum", "mean", "min", "max", "argmin", "argmax"], *, out: T | None = None
) -> T:
    return _one("reduce", x, out=out, fn=fn)
