"""What a compiled graph calls for a product and its epilogue. hone/_seams/fusing.py writes that."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from hone.torch._calls import Calls, Tensors
from hone.torch._problem import Problem
from hone.torch._process import process
from hone.torch._products import conv_problem

Outputs = tuple[Tensor, ...]


class Fused:
    """One kind of them. `geometry` is a convolution's, and empty for a matmul."""

    def __init__(self, epilogue: str, geometry: Sequence[Any]) -> None:
        self._epilogue, self._geometry = epilogue, geometry
        # Inductor's two launches always cost the host more than Hone's one. That must not decide,
        # since the calls may be captured as a CUDA graph.
        self._calls = Calls(
            "fused_conv" if geometry else "fused_matmul",
            self._describe,
            library="cudnn" if geometry else "cublas",
            counts_host=False,
        )

    @staticmethod
    @functools.lru_cache(1024)
    def of(epilogue: str, geometry: Sequence[Any]) -> "Fused":
        """A model's like layers share one, so each layout is described once."""
        return Fused(epilogue, geometry)

    def __call__(
        self, unfused: Callable[[], Outputs], inputs: Tensors, layouts: tuple[Sequence[int], ...]
    ) -> Outputs:
        """`layouts` has the product's shape, and then three entries for each output.

        Those are its strides along that shape, and its own shape and strides.
        """
        return self._calls.run(unfused, inputs, layouts) if process.routed else unfused()

    def _describe(self, outputs: Outputs, *arguments: Any) -> Problem:
        count = len(arguments) - 3 * len(outputs) - 1
        inputs, (shape, *layouts) = arguments[:count], arguments[count:]
        views = [
            y.as_strided(shape, strides) for y, strides in zip(outputs, layouts[::3], strict=True)
        ]
        if self._geometry:
            return conv_problem(inputs, views, self._geometry, {"epilogue": self._epilogue})
        return Problem("matmul", inputs, views, {"epilogue": self._epilogue})
