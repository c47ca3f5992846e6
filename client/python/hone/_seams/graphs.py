"""Inductor's caches of compiled graphs, through the back end that it has for a remote cache."""

import functools
import sys
import time

import torch

from hone import _torch_internals as internals
from hone._seams.artifacts import Artifact, making
from hone._seams.preparation import prepare

_GRAPH_PATIENCE_S = 1200  # With max-autotune, one graph can take minutes.
_LONG_WAIT_S = 0.5  # For another process's compile, and not for a mere transfer.
_HEAD_START_S = 0.1

# Entries are pickles, and may hold C++ for one kind of vector instructions.
_PLATFORM = f"{sys.version_info[:2]} {torch.backends.cpu.get_cpu_capability()}"

_compile = internals.COMPILE_GRAPH.get()
_config = internals.GRAPH_CONFIG.get()
_autograd_config = internals.TRACE_CONFIG.get()
_has_waited = False  # For the last graph.


def install() -> None:
    graphs = internals.cache_backend(_get_graph, _put_graph)
    traces = internals.cache_backend(_get_trace, _put_trace)
    if _config.fx_graph_remote_cache is not None:  # The program has decided.
        return
    internals.GRAPH_BACKEND.put(graphs)
    internals.COMPILE_GRAPH.put(making()(_compile))
    _config.fx_graph_remote_cache = True
    if _autograd_config.enable_remote_autograd_cache is None:
        internals.TRACE_BACKEND.put(traces)
        _autograd_config.enable_remote_autograd_cache = True
    internals.ON_COMPILE_START.get()(lambda _: prepare())


@functools.lru_cache(64)
def _graph(key: str) -> Artifact:
    """It is kept from its miss until it is stored."""
    return Artifact("Inductor's graph", f"{key} {_PLATFORM}")


def _get_graph(key: str) -> bytes | None:
    """A process's first compile is its slowest, so the maker of the last graph gets the next."""
    global _has_waited
    if not _config.fx_graph_cache:
        return None
    time.sleep(_HEAD_START_S if _has_waited else 0)
    asked = time.monotonic()
    found = _graph(key).fetch(_GRAPH_PATIENCE_S)
    _has_waited = found is not None and time.monotonic() - asked > _LONG_WAIT_S
    return found


def _put_graph(key: str, data: bytes) -> None:
    if _config.fx_graph_cache:
        _graph(key).store(data)


def _trace(key: str) -> Artifact:
    return Artifact("AOTAutograd's trace", f"{key} {_PLATFORM}", counted=False)


def _get_trace(key: str) -> bytes | None:
    """Nobody waits for one: it ends with the first backward pass, which may need every rank."""
    return _trace(key).fetch() if _autograd_config.enable_autograd_cache else None


def _put_trace(key: str, data: bytes) -> None:
    if _autograd_config.enable_autograd_cache:
        _trace(key).store(data)
