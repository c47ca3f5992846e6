"""Convolutions in PyTorch, with `cudnn.benchmark` on."""

import functools
from collections.abc import Callable

import torch

from operands import Operands
from programs import hone

_ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "none": lambda x: x,
    "relu": torch.nn.functional.relu,
    "gelu": torch.nn.functional.gelu,
    "gelu_tanh": functools.partial(torch.nn.functional.gelu, approximate="tanh"),
    "silu": torch.nn.functional.silu,
}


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
        rank: int = self.output.dim() - 2
        values = [*map(int, self.attributes.get(name, str(usual)).split("x"))]
        added: int = self._x.dim() - 2 - rank
        return [usual] * added + values * (rank // len(values))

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

    def peers(self) -> list[Callable[[], object]]:
        return [functools.partial(self._compute, self._x, self._w, self._y, *self.inputs[2:])]

    def in_f64(self) -> torch.Tensor:
        with torch.backends.cudnn.flags(enabled=False):
            result = self._compute(
                *(t.double() for t in (self._x, self._w, self._y, *self.inputs[2:]))
            )
        return result.movedim(1, -1).reshape(self.output.shape) if self._last else result
