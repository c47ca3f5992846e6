"""Hone in PyTorch: operators with autograd, and one call that routes PyTorch's own.

Whatever is unsupported, not yet tuned or no faster runs PyTorch's own operator.
"""

from hone import _torch_internals  # noqa: F401  # First, since it refuses an unsuitable PyTorch.
from hone.torch._modes import mode, record
from hone.torch._report import Report, Row, report
from hone.torch._routing import route, unroute
from hone.torch.functional import (
    add_layernorm,
    add_rmsnorm,
    batchnorm,
    conv,
    distances,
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

__all__ = [
    "Report",
    "Row",
    "add_layernorm",
    "add_rmsnorm",
    "batchnorm",
    "conv",
    "distances",
    "knn",
    "l2norm",
    "layernorm",
    "linear",
    "log_softmax",
    "matmul",
    "mode",
    "record",
    "reduce",
    "report",
    "rmsnorm",
    "route",
    "softmax",
    "unroute",
]
