"""Which of a model's layers a problem comes from. Only the dispatcher sees a call, and that knows
no modules, so a layer is told by the shape of its weight."""

import re
from collections.abc import Sequence
from typing import Any

from torch import nn

from hone.keys import anchor

FORWARD, INPUT, WEIGHT = "forward", "input gradient", "weight gradient"

Shape = Sequence[int]


def _alike(one: Shape, other: Shape) -> bool:
    """Whether they are of one bucket."""
    return [(anchor(n), n % 8 == 0) for n in one] == [(anchor(n), n % 8 == 0) for n in other]


def _role_in_product(module: nn.Module, weight: Shape, problem: dict[str, Any]) -> str | None:
    (a, b, *_, output), strides = problem["shapes"], problem["strides"]
    if len(a) != 2 or len(weight) != 2 or isinstance(module, nn.Embedding):
        return None
    if strides[0][0] == 1 and min(a) > 1:  # The sum runs over the input's rows.
        return WEIGHT if _alike(output, weight) else None
    transposed = strides[1][0] == 1 and min(b) > 1
    if not _alike(b[::-1] if transposed else b, weight):
        return None
    stored_transposed = type(module).__name__ == "Conv1D"  # Transformers' linear layer for GPT-2.
    return FORWARD if transposed != stored_transposed or min(b) == 1 else INPUT


def _role(module: nn.Module, problem: dict[str, Any]) -> str | None:
    parameters = dict(module.named_parameters(recurse=False, remove_duplicate=False))
    weight = getattr(parameters.get("weight"), "shape", None)
    words, shapes = problem["text"].split(), problem["shapes"]
    if weight is None or len(shapes) < 3:
        return None
    if words[0] == "matmul":
        return _role_in_product(module, weight, problem)
    if words[0] == "matmuls":
        is_one = any(
            _alike(shape[::-1], weight) for shape in shapes[1:] if shape[0] == shapes[0][1]
        )
        return FORWARD if is_one and isinstance(module, nn.Linear) else None
    if words[0] == "conv":
        role = WEIGHT if "pass=wgrad" in words else INPUT if "pass=dgrad" in words else FORWARD
        filters = shapes[-1 if role == WEIGHT else 1]
        if "channels=first" not in words:
            filters = filters[0], filters[-1], *filters[1:-1]
        return role if _alike(filters, weight) else None
    kind = type(module).__name__.lower()
    named = words[0] in kind or (words[0] == "rmsnorm" and "norm" in kind and "batch" not in kind)
    return FORWARD if named and _alike(shapes[1], [weight.numel()]) else None


def summarised(names: Sequence[str]) -> str:
    """Such as "layers.*.mlp.up and 27 more"."""
    if len(names) == 1:
        return names[0]
    first = re.sub(r"(?<=\.)\d+(?=\.)", "*", names[0])
    return f"{first} and {len(names) - 1} more"


def layers_of(model: nn.Module, problem: dict[str, Any]) -> tuple[str, str] | None:
    """Their names, and the problem's role in them."""
    roles = {name: _role(module, problem) for name, module in model.named_modules()}
    role = next(filter(None, roles.values()), None)
    if role is None:
        return None
    return summarised([name for name in roles if roles[name] == role]), role
