"""Hone's operations, on a framework's tensors."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar

from hone._frameworks import framework_of, view_of
from hone._native import Session, View
from hone.client import Client, OnMiss, shared, texts_of
from hone.errors import InvalidArgumentError

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
Activation = Literal["none", "relu", "gelu", "gelu_tanh", "silu"]


def execute(
    operation: str,
    *inputs: Any,
    out: Any = None,
    on_miss: OnMiss = "wait",
    device: str | None = None,
    client: Client | None = None,
    **attributes: object,
) -> Any:
    """Runs the fastest way to do an operation, and returns its output, or a tuple of several.

    Tensors on a GPU are launched on here, on their framework's current stream. Tensors on the host
    go to the daemon, which runs on `device`: by default its first GPU, or else its CPU.
    """
    outputs = () if out is None else tuple(out) if isinstance(out, tuple | list) else (out,)
    texts = texts_of(attributes)
    if device is not None and any(view_of(tensor).gpu >= 0 for tensor in inputs):
        raise InvalidArgumentError("tensors on a GPU stay there; `device` is for host tensors")
    session = (client or shared())._session
    results = session.launch_with(operation, inputs, outputs, texts, {}, on_miss) or send(
        session, operation, inputs, outputs, texts, on_miss, device or ""
    )
    return results[0] if len(results) == 1 else tuple(results)


class Terms(TypedDict, total=False):
    """The parts of `activation(alpha * scales[0] * scales[1] * (a @ b) + beta * addend + bias)`."""

    alpha: float
    scales: tuple[Any, Any]  # For fp8, which needs them, and for int8.
    beta: float
    addend: Any
    bias: Any
    activation: Activation
    out_dtype: object
    tf32: bool


def matmul(a: T, b: T, *, out: T | None = None, **terms: "Unpack[Terms]") -> T:
    """`a @ b`, with any of the `Terms` in the same kernel. `execute` has more options."""
    outputs = () if out is None else (out,)
    session = shared()._session
    if not terms:
        launched = session.launch("matmul", (a, b), outputs)
        product: T = launched[0] if launched else execute("matmul", a, b, out=out)
    else:
        product = _fused(session, (a, b), outputs, terms)
    return product


def _fused(
    session: Session, factors: tuple[Any, Any], outputs: tuple[Any, ...], terms: Terms
) -> Any:
    given: dict[str, Any] = {name: value for name, value in terms.items() if value is not None}
    if "addend" in given:
        given.setdefault("beta", 1)
    elif "beta" in given:
        raise InvalidArgumentError("matmul: beta needs an addend")
    if "out_dtype" in given:
        dtype = given["out_dtype"]
        given["out_dtype"] = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    inputs = (
        *factors,
        *given.pop("scales", ()),
        *(given.pop(n) for n in ("addend", "bias") if n in given),
    )
    texts = texts_of(given)
    # One plan serves all values of these.
    scalars = {name: texts[name] for name in ("alpha", "beta") if name in texts}
    shared_texts = texts | dict.fromkeys(scalars, "any")
    results = session.launch_with("matmul", inputs, outputs, shared_texts, scalars, "wait")
    return (results or send(session, "matmul", inputs, outputs, texts, "wait", ""))[0]


class ConvOptions(TypedDict, total=False):
    """A number stands for all axes."""

    stride: int | Sequence[int]
    pad: int | Sequence[int]
    dilation: int | Sequence[int]
    groups: int
    activation: Activation
    channels: Literal["last", "first"]
    tf32: bool


def conv(
    x: T, w: T, bias: T | None = None, *, out: T | None = None, **options: "Unpack[ConvOptions]"
) -> T:
    """Convolves x, [n, *axes, c], with the filters w, [k, *taps, c / groups].

    With `channels="first"` the dimensions are in PyTorch's order. Any strides will do.
    """
    given: dict[str, Any] = dict(options)
    result: T = execute("conv", x, w, *(() if bias is None else (bias,)), out=out, **given)
    return result


def send(
    session: Session,
    operation: str,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    attributes: Mapping[str, str],
    on_miss: OnMiss,
    device: str,
) -> Sequence[Any]:
    """Runs an operation in the daemon, on host tensors."""
    packed = [t if _is_packed(view_of(t)) else framework_of(t).dense(t) for t in inputs]
    views = [*map(view_of, packed)]
    results = session.execute(operation, views, attributes, device, on_miss)
    if not outputs:
        return [framework_of(inputs[0]).from_bytes(*result) for result in results]
    wanted = [(dtype, shape, -1) for dtype, shape, _ in results]
    if [(view.dtype, view.shape, view.gpu) for view in map(view_of, outputs)] != wanted:
        described = " and ".join(f"{dtype} {shape}" for dtype, shape, _ in results)
        raise InvalidArgumentError(f"{operation}: `out` must be {described}, on the host")
    for output, result in zip(outputs, results, strict=True):
        output[...] = framework_of(output).from_bytes(*result)
    return outputs


def _is_packed(view: View) -> bool:
    """Whether its elements fill their span, in any order of its axes."""
    expected = 1
    for stride, size in sorted(zip(view.strides, view.shape, strict=True)):
        if stride < 0 or (size > 1 and stride != expected):
            return False
        expected *= size
    return True
