"""A call in the daemon's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hone.client import texts_of

_ALIGNMENT = 256
_NAMES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.int8: "i8",
    torch.int64: "i64",
}


class UnsupportedError(Exception):
    """Hone has no problem for these arguments."""


def _text_of(tensor: Tensor) -> str:
    if tensor.dtype not in _NAMES:
        raise UnsupportedError(f"Hone takes no {tensor.dtype}")
    text = f"{_NAMES[tensor.dtype]}[{','.join(map(str, tensor.shape))}]"
    if not tensor.is_contiguous():
        text += f":[{','.join(map(str, tensor.stride()))}]"
    # A host tensor is described as it would lie on a GPU, whose allocations are fully aligned.
    address = tensor.data_ptr() if tensor.is_cuda else tensor.storage_offset() * tensor.itemsize
    return text + (f"@{address & -address}" if address % _ALIGNMENT else "")


@dataclass(frozen=True)
class Problem:
    """Its tensors are views of the call's, in their order and at their addresses."""

    operation: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    attributes: Mapping[str, object]

    @property
    def given(self) -> list[Tensor]:
        return [tensor for tensor in self.inputs if tensor is not None]

    def __str__(self) -> str:
        """A line of a workload file."""
        pairs = [f"{name}={text}" for name, text in sorted(texts_of(self.attributes).items())]
        outputs = ["->", *map(_text_of, self.outputs)] if self.outputs else []
        return " ".join([self.operation, *pairs, *map(_text_of, self.given), *outputs])
