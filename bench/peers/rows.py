"""Row operations in PyTorch: eager, and compiled for the one shape."""

import functools
from collections.abc import Callable

import torch

from operands import Operands

_F = torch.nn.functional


class Rows(Operands):
    def _function(self) -> Callable[..., torch.Tensor]:
        if self.operation == "reduce":
            name = {"min": "amin", "max": "amax"}.get(fn := self.attributes["fn"], fn)
            reduction = getattr(torch, name)
            return lambda x: reduction(x, -1)
        usual = {"layernorm": 1e-5, "rmsnorm": 1e-6}.get(self.operation, 1e-12)
        eps = float(self.attributes.get("eps", usual))
        functions: dict[str, Callable[..., torch.Tensor]] = {
            "softmax": lambda x: _F.softmax(x, -1),
            "log_softmax": lambda x: _F.log_softmax(x, -1),
            "layernorm": lambda x, *terms: _F.layer_norm(x, x.shape[-1:], *terms, eps=eps),
            "rmsnorm": lambda x, *terms: _F.rms_norm(x, x.shape[-1:], *terms, eps=eps),
            "l2norm": lambda x: _F.normalize(x, dim=-1, eps=eps),
        }
        return functions[self.operation]

    @property
    def operations(self) -> int:
        return int(self.inputs[0].numel())

    @property
    def multiplies_halves(self) -> bool:
        return False

    def peers(self) -> list[Callable[[], object]]:
        torch.compiler.reset()  # After eight shapes it would silently run the eager function.
        functions = (
            self._function(),
            torch.compile(self._function(), dynamic=False, fullgraph=True),
        )
        return [functools.partial(function, *self.inputs) for function in functions]

    def in_f64(self) -> torch.Tensor:
        return self._function()(*(tensor.double() for tensor in self.inputs)).double()

    @property
    def allowed_error(self) -> float:
        if not self.output.is_floating_point():
            return 0
        # In f16, a long row's softmax is subnormal.
        subnormal = self.operation == "softmax" and self.output.dtype == torch.half
        coarseness = subnormal * 2**-25 * self.output.shape[-1]
        return float(super().allowed_error + 2**-21 + coarseness)
