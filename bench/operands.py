"""Random tensors for a product, and ways to run it on them."""

import functools
import math
from collections.abc import Callable

import torch

from programs import hone

_DTYPES = {"f16": torch.half, "bf16": torch.bfloat16, "f32": torch.float, "f64": torch.double}


def this_gpu() -> str:
    return f"GPU-{torch.cuda.get_device_properties().uuid}"


class Operands:
    def __init__(self, answer: hone.Answer) -> None:
        self.a, self.b, self.c = (
            torch.empty_strided(t.shape, t.strides, dtype=_DTYPES[t.dtype], device="cuda").normal_()
            for t in answer.tensors
        )
        self._workspaces: list[torch.Tensor] = []

    def by_pytorch(self) -> Callable[[], object]:
        return functools.partial(torch.matmul, self.a, self.b, out=self.c)

    def by_plan(self, plan: hone.Plan) -> Callable[[], object]:
        workspace = torch.empty(plan.answer.workspace_bytes, dtype=torch.uint8, device="cuda")
        self._workspaces.append(workspace)
        addresses = [tensor.data_ptr() for tensor in (self.a, self.b, self.c)]
        stream = torch.cuda.current_stream().cuda_stream
        return functools.partial(plan.launch, addresses, workspace.data_ptr(), stream)

    def error_of(self, run: Callable[[], object]) -> float:
        """The norm of the error over the norm of the product, which is taken in f64."""
        self.c.fill_(math.nan)
        run()
        expected = self.a.double() @ self.b.double()
        return float(((self.c - expected).norm() / expected.norm()).nan_to_num(math.inf))

    @property
    def allowed_error(self) -> float:
        """Rounding the output, and the roundings that a sum in 32 bits gathers."""
        return float(torch.finfo(self.c.dtype).eps / 2 + math.sqrt(self.a.shape[-1]) * 2**-23)
