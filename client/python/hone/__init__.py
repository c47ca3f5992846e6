"""Hone's client: every process gets the fastest correct way to run an operation, measured once.

`hone.torch` and `hone.triton` are imported when they are first used.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from hone._seams import enable
from hone.client import (
    Answer,
    Client,
    Level,
    Objective,
    OnMiss,
    Plan,
    Precision,
    Stats,
    Tensor,
    lookup,
    stats,
    tune,
)
from hone.errors import (
    FailedPreconditionError,
    ForkError,
    HoneError,
    HoneWarning,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)
from hone.execution import execute
from hone.kernels import Kernel, define
from hone.keys import anchor
from hone.live import Profile, Sample, clear_cache, execute_with_tuning, profiles, set_profiling
from hone.operations import (
    batchnorm,
    conv,
    cross_entropy,
    distances,
    knn,
    l2norm,
    layernorm,
    layernorm_backward,
    log_softmax,
    matmul,
    reduce,
    rmsnorm,
    rmsnorm_backward,
    softmax,
)
from hone.resident import Resident, drop, keep, residents
from hone.tunable import Choice, Trial, Tunable, autotune

if TYPE_CHECKING:
    from hone import torch as torch
    from hone import triton as triton

__all__ = [
    "Answer",
    "Choice",
    "Client",
    "FailedPreconditionError",
    "ForkError",
    "HoneError",
    "HoneWarning",
    "InvalidArgumentError",
    "Kernel",
    "Level",
    "NotFoundError",
    "Objective",
    "OnMiss",
    "PermissionDeniedError",
    "Plan",
    "Precision",
    "Profile",
    "Resident",
    "ResourceExhaustedError",
    "Sample",
    "Stats",
    "Tensor",
    "Trial",
    "Tunable",
    "UnauthenticatedError",
    "UnavailableError",
    "anchor",
    "autotune",
    "batchnorm",
    "clear_cache",
    "conv",
    "cross_entropy",
    "define",
    "distances",
    "drop",
    "enable",
    "execute",
    "execute_with_tuning",
    "keep",
    "knn",
    "l2norm",
    "layernorm",
    "layernorm_backward",
    "log_softmax",
    "lookup",
    "matmul",
    "profiles",
    "reduce",
    "residents",
    "rmsnorm",
    "rmsnorm_backward",
    "set_profiling",
    "softmax",
    "stats",
    "tune",
]


def __getattr__(name: str) -> ModuleType:
    if name not in ("torch", "triton"):
        raise AttributeError(f"module 'hone' has no attribute {name!r}")
    return importlib.import_module(f"hone.{name}")
