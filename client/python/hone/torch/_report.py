"""What runs in each layer, and the gain."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from torch import nn

from hone.torch._calls import Call
from hone.torch._library import OPERATIONS
from hone.torch._routing import is_routed, layer_of, modules_of

_LAYER_NAME = re.compile("Linear|Conv|Norm")


@dataclass(frozen=True)
class Row:
    """One call of one layer. Times are the device's, from a cold L2, and None until measured."""

    layer: str
    role: str  # "forward", "input gradient" or "weight gradient"; for an operator, its name.
    runs: Literal["hone", "pytorch"]
    detail: str  # Hone's strategy, or why it is PyTorch's.
    shape: tuple[int, ...] = ()  # Of the layer's input.
    problem: str = ""
    hone_us: float | None = None
    pytorch_us: float | None = None

    @property
    def gain(self) -> float | None:
        """The speed of Hone's plan over that of PyTorch's operator, whichever runs."""
        return self.pytorch_us / self.hone_us if self.hone_us and self.pytorch_us else None


class Report(list[Row]):
    """It prints as a table."""

    def __str__(self) -> str:
        def number(value: float | None, digits: int) -> str:
            return "-" if value is None else f"{value:.{digits}f}"

        lines = [("layer", "shape", "role", "runs", "pytorch_us", "hone_us", "gain", "detail")]
        for row in self:
            times = number(row.pytorch_us, 1), number(row.hone_us, 1), number(row.gain, 2)
            shape = "x".join(map(str, row.shape)) or "-"
            lines.append((row.layer, shape, row.role, row.runs, *times, row.detail))
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            "  ".join(map("{:{}{}}".format, line, "<<<<>>><", widths)).rstrip() for line in lines
        )


def _row(layer: str, role: str, call: Call, shape: tuple[int, ...] = (), refusal: str = "") -> Row:
    times = [cost.device_us for cost in call.costs or ()]
    problem = call.plan.answer.problem if call.plan else call.problem
    if call.ours and not refusal:
        strategy = call.plan.answer.strategy if call.plan else "in the daemon"
        return Row(layer, role, "hone", strategy, shape, problem, *times)
    return Row(layer, role, "pytorch", refusal or call.reason, shape, problem, *times)


def _rows_of(name: str, module: nn.Module) -> Iterator[Row]:
    if not is_routed(module):
        kinds = " ".join(kind.__name__ for kind in type(module).__mro__)
        if _LAYER_NAME.search(kinds) and not any(True for _ in module.children()):
            yield Row(name, "forward", "pytorch", f"this {type(module).__name__} is not routed")
        return
    layer = layer_of(module)
    if layer.refusal or not layer.sites:
        yield Row(name, "forward", "pytorch", layer.refusal or "it has had no eager call")
    for site in list(layer.sites.values()):
        for role, call in list(site.calls.items()):
            refusal = "it gains less than autograd costs" if site.bypassed and call.won else ""
            yield _row(name, role, call, site.shape, refusal)


def report(model: nn.Module | None = None) -> Report:
    """A routed model's eager calls. With no model: the operators', and compiled layers'."""
    if model is not None:
        return Report(row for named in modules_of(model) for row in _rows_of(*named))
    return Report(
        _row(call.problem, operation.name, call)
        for operation in OPERATIONS
        for call in list(operation.calls.values())
        if call.loose
    )
