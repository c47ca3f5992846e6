"""Layers that hold Hone's own forms of weights."""

from torch import Tensor, nn

from hone.errors import InvalidArgumentError
from hone.operations import Quantised
from hone.torch.functional import linear


class Int4Linear(nn.Module):  # type: ignore[misc]
    """A linear layer with a 4-bit weight, from `quantise` or `from_checkpoint`."""

    def __init__(self, weight: Quantised, bias: Tensor | None = None) -> None:
        super().__init__()
        if not isinstance(weight, Quantised) or weight.values.dim() != 2:
            raise InvalidArgumentError(
                "Int4Linear: its weight is one matrix, as `quantise` gives it"
            )
        self.out_features, self.in_features = len(weight.values), 2 * weight.values.shape[1]
        # As they lie in memory, since safetensors saves only contiguous tensors.
        _, scales, zeros = weight.mT
        self.register_buffer("values", weight.values)
        self.register_buffer("scales", scales)
        self.register_buffer("zeros", zeros)
        self.bias = None if bias is None else nn.Parameter(bias.detach(), bias.requires_grad)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, Quantised(self.values.mT, self.scales, self.zeros).mT, self.bias)

    def extra_repr(self) -> str:
        group = self.in_features // len(self.scales)
        return f"in_features={self.in_features}, out_features={self.out_features}, group={group}"
