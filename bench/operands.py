"""Random tensors for a problem, and ways to run it on them."""

import abc
import functools
import math
from collections.abc import Callable

import torch

from programs import hone

_DTYPES = {"f16": torch.half, "bf16": torch.bfloat16, "f32": torch.float, "f64": torch.double}
_ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "none": lambda x: x,
    "relu": torch.nn.functional.relu,
    "gelu": torch.nn.functional.gelu,
    "gelu_tanh": functools.partial(torch.nn.functional.gelu, approximate="tanh"),
    "silu": torch.nn.functional.silu,
}


def this_gpu() -> str:
    return f"GPU-{torch.cuda.get_device_properties().uuid}"


class Operands(abc.ABC):
    def __init__(self, answer: hone.Answer) -> None:
        self.attributes = dict(pair.partition("=")[::2] for pair in answer.problem.split()[1:])
        self.tensors = [
            torch.empty_strided(t.shape, t.strides, dtype=_DTYPES[t.dtype], device="cuda").normal_()
            for t in answer.tensors
        ]
        *self.inputs, self.output = self.tensors
        self._workspaces: list[torch.Tensor] = []
        self._tf32 = self.attributes.get("tf32") == "true"
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = self._tf32

    @property
    @abc.abstractmethod
    def operations(self) -> int: ...

    @abc.abstractmethod
    def by_pytorch(self) -> Callable[[], object]: ...

    @abc.abstractmethod
    def in_f64(self) -> torch.Tensor: ...

    def by_plan(self, plan: hone.Plan) -> Callable[[], object]:
        workspace = torch.empty(plan.answer.workspace_bytes, dtype=torch.uint8, device="cuda")
        self._workspaces.append(workspace)
        addresses = [tensor.data_ptr() for tensor in self.tensors]
        stream = torch.cuda.current_stream().cuda_stream
        return functools.partial(plan.launch, addresses, workspace.data_ptr(), stream)

    def error_of(self, run: Callable[[], object]) -> float:
        """The norm of the error over the norm of the result, which is taken in f64."""
        self.output.fill_(math.nan)
        run()
        expected = self.in_f64()
        return float(((self.output - expected).norm() / expected.norm()).nan_to_num(math.inf))

    @property
    def allowed_error(self) -> float:
        """Rounding the output and any factors of tf32, and what a sum in 32 bits gathers."""
        terms = self.operations / 2 / self.output.numel()
        roundings = torch.finfo(self.output.dtype).eps / 2 + self._tf32 * 2**-11
        return float(roundings + math.sqrt(terms) * 2**-23)


class Product(Operands):
    @property
    def operations(self) -> int:
        return int(2 * self.output.numel() * self.inputs[0].shape[-1])

    def by_pytorch(self) -> Callable[[], object]:
        return functools.partial(torch.matmul, *self.inputs, out=self.output)

    def in_f64(self) -> torch.Tensor:
        a, b = self.inputs
        return a.double() @ b.double()


class Convolution(Operands):
    """PyTorch has no channels-last form of one axis, so it is given a second of length 1."""

    def __init__(self, answer: hone.Answer) -> None:
        super().__init__(answer)
        torch.backends.cudnn.benchmark = True
        self._last = self.attributes.get("channels") != "first"
        self._pass = self.attributes.get("pass", "forward")
        places = {"forward": (0, 1, -1), "dgrad": (-1, 1, 0), "wgrad": (0, -1, 1)}[self._pass]
        self._x, self._w, self._y = (self._for_pytorch(self.tensors[i]) for i in places)
        self._geometry = [
            self._by_axis(name, usual)
            for name, usual in (("stride", 1), ("pad", 0), ("dilation", 1))
        ]

    def _for_pytorch(self, tensor: torch.Tensor) -> torch.Tensor:
        if not self._last:
            return tensor
        return (tensor.unsqueeze(1) if tensor.dim() == 3 else tensor).movedim(-1, 1)

    def _by_axis(self, name: str, usual: int) -> list[int]:
        rank = self.output.dim() - 2
        values = [*map(int, self.attributes.get(name, str(usual)).split("x"))]
        return [usual] * (self._x.dim() - 2 - rank) + values * (rank // len(values))

    def _compute(
        self, x: torch.Tensor, w: torch.Tensor, y: torch.Tensor, *bias: torch.Tensor
    ) -> torch.Tensor:
        options = (
            *self._geometry,
            False,
            [0] * (x.dim() - 2),
            int(self.attributes.get("groups", 1)),
        )
        if self._pass == "forward":
            activation = _ACTIVATIONS[self.attributes.get("activation", "none")]
            return activation(torch.convolution(x, w, bias[0] if bias else None, *options))
        wanted = [self._pass == "dgrad", self._pass == "wgrad", False]
        return torch.ops.aten.convolution_backward(y, x, w, None, *options, wanted)[
            wanted.index(True)
        ]

    @property
    def operations(self) -> int:
        return int(2 * self._y.numel() * self._w[0].numel())

    def by_pytorch(self) -> Callable[[], object]:
        return functools.partial(self._compute, self._x, self._w, self._y, *self.inputs[2:])

    def in_f64(self) -> torch.Tensor:
        with torch.backends.cudnn.flags(enabled=False):
            result = self._compute(
                *(t.double() for t in (self._x, self._w, self._y, *self.inputs[2:]))
            )
        return result.movedim(1, -1).reshape(self.output.shape) if self._last else result


def operands_for(answer: hone.Answer) -> Operands:
    return {"matmul": Product, "conv": Convolution}[answer.problem.split()[0]](answer)
