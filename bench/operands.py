"""Random tensors for a problem, and ways to run it on them."""

import abc
import functools
import math
from collections.abc import Callable

import torch

from programs import hone

_DTYPES = {
    "f16": torch.half,
    "bf16": torch.bfloat16,
    "f32": torch.float,
    "f64": torch.double,
    "i8": torch.int8,
    "i64": torch.long,
}


def this_gpu() -> str:
    return f"GPU-{torch.cuda.get_device_properties().uuid}"


def _random(like: hone.Tensor) -> torch.Tensor:
    tensor = torch.empty_strided(like.shape, like.strides, dtype=_DTYPES[like.dtype], device="cuda")
    return tensor.normal_() if tensor.is_floating_point() else tensor.random_(-128, 128)


class Operands(abc.ABC):
    def __init__(self, answer: hone.Answer) -> None:
        self.operation = answer.problem.split()[0]
        self.attributes = dict(pair.partition("=")[::2] for pair in answer.problem.split()[1:])
        self.tensors = [*map(_random, answer.tensors)]
        *self.inputs, self.output = self.tensors
        self._workspaces: list[torch.Tensor] = []
        self._tf32 = self.attributes.get("tf32") == "true"
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = self._tf32

    @property
    @abc.abstractmethod
    def operations(self) -> int: ...

    @property
    def multiplies_halves(self) -> bool:
        """Whether the tensor cores can do its operations."""
        return bool(self.inputs[0].element_size() <= 2)

    @abc.abstractmethod
    def peers(self) -> list[Callable[[], object]]:
        """PyTorch's ways to do it. The fastest counts."""

    @abc.abstractmethod
    def in_f64(self) -> torch.Tensor: ...

    def by_plan(self, plan: hone.Plan) -> Callable[[], object]:
        workspace = torch.empty(plan.answer.workspace_bytes, dtype=torch.uint8, device="cuda")
        self._workspaces.append(workspace)
        addresses = [tensor.data_ptr() for tensor in self.tensors]
        stream = torch.cuda.current_stream().cuda_stream
        return functools.partial(
            plan.launch, addresses, workspace=workspace.data_ptr(), stream=stream
        )

    def error_of(self, run: Callable[[], object]) -> float:
        """The norm of the error over the norm of the result, which is taken in f64."""
        self.output.fill_(math.nan if self.output.is_floating_point() else -1)
        run()
        expected = self.in_f64()
        worst = torch.stack([(result - expected).norm() for result in self.results()]).max()
        return float((worst / expected.norm().clamp(min=1e-300)).nan_to_num(math.inf))

    def results(self) -> list[torch.Tensor]:
        """What must equal `in_f64` after a run."""
        return [self.output]

    @property
    def allowed_error(self) -> float:
        """Rounding the output and any factors of tf32, and what a sum in 32 bits gathers."""
        if not self.output.is_floating_point():
            return 0
        terms = self.operations / 2 / self.output.numel()
        roundings = torch.finfo(self.output.dtype).eps / 2 + self._tf32 * 2**-11
        return float(roundings + math.sqrt(terms) * 2**-23)
