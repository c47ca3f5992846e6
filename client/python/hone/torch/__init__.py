"""Hone in PyTorch: operators with autograd, and one call that routes PyTorch's own.

Whatever is unsupported, not yet tuned or no faster runs PyTorch's own operator.
"""

from hone import _torch_internals  # noqa: F401  # First, since it refuses an unsuitable PyTorch.
from hone._boot import _hone_imports
from hone.torch._modes import mode, record
from hone.torch._report import Report, Row, report
from hone.torch._routing import route, unroute
from hone.torch.functional import (
    add_layernorm,
    add_rmsnorm,
    batchnorm,
    conv,
    distances,
    experts,
    knn,
    l2norm,
    layernorm,
    linear,
    log_softmax,
    matmul,
    reduce,
    rmsnorm,
    softmax,
)
from hone.torch.modules import Int4Linear
from hone.torch.quantising import dequantise, from_checkpoint, quantise

_hone_imports.watch(_hone_imports.EXPERTS)

__all__ = [
    "Int4Linear",
    "Report",
    "Row",
    "add_layernorm",
    "add_rmsnorm",
    "batchnorm",
    "conv",
    "dequantise",
    "distances",
    "experts",
    "from_checkpoint",
    "knn",
    "l2norm",
    "layernorm",
    "linear",
    "log_softmax",
    "matmul",
    "mode",
    "quantise",
    "record",
    "reduce",
    "report",
    "rmsnorm",
    "route",
    "softmax",
    "unroute",
]
