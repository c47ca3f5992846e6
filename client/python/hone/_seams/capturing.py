"""Has Inductor's CUDA graphs capture tuned kernels."""

from typing import Any

from hone import _torch_internals as internals
from hone.torch._modes import mode
from hone.torch._process import process

_warm_up = internals.WARM_UP_GRAPH.get()


def install() -> None:
    internals.WARM_UP_GRAPH.put(_warm_up_tuned)


def _warm_up_tuned(*arguments: Any) -> Any:
    """The next run is captured as a CUDA graph, which keeps its kernels. So this one tunes."""
    if not process.routed or process.forked:
        return _warm_up(*arguments)
    with mode(wait=True, always=process.always):
        return _warm_up(*arguments)
