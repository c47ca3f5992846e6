"""Products in PyTorch."""

import functools
from collections.abc import Callable

import torch

from operands import Operands


class Product(Operands):
    @property
    def operations(self) -> int:
        return int(2 * self.output.numel() * self.inputs[0].shape[-1])

    def peers(self) -> list[Callable[[], object]]:
        return [functools.partial(torch.matmul, *self.inputs, out=self.output)]

    def in_f64(self) -> torch.Tensor:
        a, b = self.inputs
        return a.double() @ b.double()
