"""Running any operation on a framework's tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

from hone._frameworks import Framework, framework_of, view_of
from hone._native import Session, View
from hone.client import Client, OnMiss, shared, texts_of
from hone.errors import InvalidArgumentError
from hone.resident import Resident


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
    go to the daemon, which runs on `device`: by default wherever that is quickest. With
    those, any input may be a `Resident`.

    A keyword whose value is a tensor is the input of that role, as in `bias=b`. One whose
    value is `None` is left out.
    """
    attributes = {name: value for name, value in attributes.items() if value is not None}
    inputs += take_named_inputs(attributes)
    outputs = outputs_of(out)
    texts = texts_of(attributes)
    session = (client or shared())._session
    sent = [tensor for tensor in inputs if not isinstance(tensor, Resident)]
    results: Sequence[Any] | None = None
    if device is None and len(sent) == len(inputs):
        results = session.launch_with(operation, inputs, outputs, texts, {}, on_miss)
    elif any(view_of(tensor).gpu >= 0 for tensor in sent):
        raise InvalidArgumentError(
            "tensors on a GPU stay there; `device` and residents are for host tensors"
        )
    else:
        for tensor in sent:
            framework_of(tensor).admit(tensor, written=False)
        for tensor in outputs:
            framework_of(tensor).admit(tensor, written=True)
    results = results or send(session, operation, inputs, outputs, texts, on_miss, device or "")
    return results[0] if len(results) == 1 else tuple(results)


def take_named_inputs(attributes: dict[str, Any]) -> tuple[Any, ...]:
    """Replaces the tensors among them by their roles."""
    if named := [name for name, value in attributes.items() if _is_input(value)]:
        attributes["roles"] = ",".join(named)
    return tuple(map(attributes.pop, named))


def outputs_of(out: Any) -> tuple[Any, ...]:
    if not isinstance(out, tuple | list):
        return () if out is None else (out,)
    if len({*map(id, out)}) < len(out):
        raise InvalidArgumentError("`out` has one tensor twice")
    return tuple(out)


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
    names = {i: tensor.name for i, tensor in enumerate(inputs) if isinstance(tensor, Resident)}
    sent = [tensor for i, tensor in enumerate(inputs) if i not in names]
    views = [*map(view_of, sent)]
    copies = {i: framework_of(t).dense(t) for i, t in enumerate(sent) if not _is_packed(views[i])}
    for i, copy in copies.items():
        views[i] = view_of(copy)
    room = [(view.dtype, view.shape) for view in map(view_of, outputs)]
    results = session.execute(operation, views, room, names, attributes, device, on_miss)
    if not outputs:
        framework, like = (framework_of(sent[0]), sent[0]) if sent else (Framework(), None)
        return [framework.from_bytes(like, *result) for result in results]
    wanted = [(dtype, shape, -1) for dtype, shape, _ in results]
    if [(view.dtype, view.shape, view.gpu) for view in map(view_of, outputs)] != wanted:
        described = " and ".join(f"{dtype} {shape}" for dtype, shape, _ in results)
        raise InvalidArgumentError(f"{operation}: `out` must be {described}, on the host")
    for output, result in zip(outputs, results, strict=True):
        output[...] = framework_of(output).from_bytes(output, *result)
    return outputs


def _is_input(value: object) -> bool:
    return isinstance(value, Resident) or hasattr(value, "__dlpack__")


def _is_packed(view: View) -> bool:
    """Whether its elements fill their span, in any order of its axes."""
    expected = 1
    for stride, size in sorted(zip(view.strides, view.shape, strict=True)):
        if stride < 0 or (size > 1 and stride != expected):
            return False
        expected *= size
    return True
