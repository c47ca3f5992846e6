"""Quantised products and layers of experts in PyTorch."""

import functools
import importlib.util
import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from operands import Operands
from peers.matmul import Product
from programs import hone

_BLOCK = 128


class Int4Product(Product):
    """Beside PyTorch's 4-bit kernel, and the product with the unquantised weight."""

    def __init__(self, answer: hone.Answer) -> None:
        super().__init__(answer)
        self._weight = hone.Quantised(*self.inputs[1:]).mT
        self._weight.scales.uniform_(0.005, 0.01)
        self._weight.zeros.random_(6, 10)
        self._whole = hone.torch.dequantise(self._weight)
        values, scales, zeros = self._weight
        self._group = 2 * values.shape[1] // scales.shape[1]
        plain = hone.Quantised(values, torch.ones_like(scales), torch.zeros_like(zeros))
        self._levels = hone.torch.dequantise(plain).to(torch.uint8)

    def peers(self) -> list[Callable[[], object]]:
        x, (_, scales, zeros) = self.inputs[0], self._weight
        pairs = self._levels[:, ::2] << 4 | self._levels[:, 1::2]
        packed = torch._convert_weight_to_int4pack(pairs.contiguous(), 8)
        both = torch.stack([scales.T, (8 - zeros.T.to(x.dtype)) * scales.T], -1).contiguous()
        return [
            functools.partial(torch._weight_int4pack_mm, x, packed, self._group, both),
            functools.partial(torch.matmul, x, self._whole.T, out=self.output),
        ]

    def published(self) -> dict[str, Callable[[], object]]:
        if importlib.util.find_spec("gemlite") is None:
            return {}
        maker = importlib.import_module("gemlite.helper").A16Wn(self.output.device)
        scales, zeros = (each.reshape(-1, 1) for each in self._weight[1:])
        layer = maker.from_weights(self._levels, scales, zeros, 4, self._group)
        return {"gemlite": functools.partial(layer, self.inputs[0])}

    def in_f64(self) -> Tensor:
        return self.inputs[0].double() @ self._whole.double().T


class ByteProduct(Product):
    """fp8 with scales, or int8 without."""

    def __init__(self, answer: hone.Answer) -> None:
        super().__init__(answer)
        for scale in self.inputs[2:]:
            scale.uniform_(0.5, 1)

    @property
    def tensor_rate(self) -> float:
        return 2

    def peers(self) -> list[Callable[[], object]]:
        a, b, *scales = self.inputs
        if not scales:
            return [functools.partial(torch._int_mm, a, b, out=self.output)]
        if self.attributes["scales"] == "block":  # cuBLAS wants the columns of B's in fours.
            steps, across = scales[1].shape
            padded = scales[1].new_zeros(across, -(-steps // 4) * 4).T[:steps]
            scales[1] = padded.copy_(scales[1])
        return [functools.partial(torch._scaled_mm, a, b, *scales, out_dtype=self.output.dtype)]

    def in_f64(self) -> Tensor:
        a, b, *scales = (tensor.double() for tensor in self.inputs)
        if self.attributes.get("scales") != "block":
            return a @ b * math.prod(scales)
        of_a, of_b = (scale.repeat_interleave(_BLOCK, 1) for scale in scales)
        of_b = of_b.repeat_interleave(_BLOCK, 0)[: len(b), : b.shape[1]]
        return (a * of_a[:, : len(b)]) @ (b * of_b)

    @property
    def allowed_error(self) -> float:
        """The tensor cores keep about 14 bits of fp8's sums."""
        return super().allowed_error + 2**-12 * (len(self.inputs) > 2)


def _by_grouped_mm(
    x: Tensor, indices: Tensor, shares: Tensor, gate_up: Tensor, down: Tensor
) -> Tensor:
    chosen, order = indices.flatten().sort()
    limits = torch.arange(len(down), device=x.device)
    ends = torch.searchsorted(chosen, limits, right=True, out_int32=True)
    gate, up = torch._grouped_mm(x[order // indices.shape[1]], gate_up.mT, ends).chunk(2, -1)
    rows = torch._grouped_mm(functional.silu(gate) * up, down.mT, ends)
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
    return (rows[places].unflatten(0, indices.shape) * shares[..., None]).sum(1)


class Experts(Operands):
    """A router's scores get a bias for each expert, so that the busiest has about four shares."""

    def __init__(self, answer: hone.Answer) -> None:
        super().__init__(answer)
        x, indices, shares, gate_up, down = self.inputs
        scores = (
            torch.randn(len(x), len(down), device="cuda")
            + torch.randn(len(down), device="cuda") / 3
        )
        best = scores.topk(indices.shape[1])
        indices.copy_(best.indices)
        shares.copy_(best.values.softmax(-1))
        for weight in gate_up, down:
            weight /= math.sqrt(weight.shape[-1])

    @property
    def operations(self) -> int:
        return int(6 * self.inputs[1].numel() * self.inputs[4][0].numel())

    @property
    def bytes_moved(self) -> float:
        x, indices, _, _, down = self.inputs
        return float(2 * x.nbytes + 3 * down[0].nbytes * len(indices.unique()))

    def peers(self) -> list[Callable[[], object]]:
        importlib.import_module("torch._dynamo").reset()
        compiled = torch.compile(_by_grouped_mm, dynamic=False)
        return [functools.partial(way, *self.inputs) for way in (_by_grouped_mm, compiled)]

    def in_f64(self) -> Tensor:
        x, indices, shares, gate_up, down = self.inputs
        total = torch.zeros_like(x, dtype=torch.double)
        for expert in indices.unique().tolist():
            tokens, choices = (indices == expert).nonzero().T
            gate, up = (x[tokens].double() @ gate_up[expert].double().T).chunk(2, -1)
            rows = functional.silu(gate) * up @ down[expert].double().T
            total.index_add_(0, tokens, rows * shares[tokens, choices, None])
        return total

    @property
    def allowed_error(self) -> float:
        """Between the products, and after them, three more roundings."""
        return 2 * super().allowed_error
