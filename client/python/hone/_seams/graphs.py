"""Inductor's caches of compiled graphs, through the back end that it has for a remote cache."""

import functools
import sys
import time
from pathlib import Path
from typing import Any

import torch

from hone import _torch_internals as internals
from hone._seams.artifacts import Artifact, making
from hone._seams.daemon import sparing
from hone._seams.preparation import prepare

_GRAPH_PATIENCE_S = 1200  # With max-autotune, one graph can take minutes.
_LONG_WAIT_S = 0.5  # For another process's compile, and not for a mere transfer.
_HEAD_START_S = 0.1

# Entries are pickles, and may hold C++ for one kind of vector instructions.
_PLATFORM = f"{sys.version_info[:2]} {torch.backends.cpu.get_cpu_capability()}"

_compile = internals.COMPILE_GRAPH.get()
_generate = internals.GENERATE_GRAPH.get()
_bundler = internals.BUNDLER.get()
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
    internals.GENERATE_GRAPH.put(_generate_without_losers)
    _config.fx_graph_remote_cache = True
    if _autograd_config.enable_remote_autograd_cache is None:
        internals.TRACE_BACKEND.put(traces)
        _autograd_config.enable_remote_autograd_cache = True
    internals.ON_COMPILE_START.get()(lambda _: prepare())


def _generate_without_losers(*args: Any, **kwargs: Any) -> Any:
    """Inductor would store with a graph every kernel that it has timed, for each node to unpack."""
    graph = _generate(*args, **kwargs)

    def is_used(name: str) -> bool:
        return f"def {name}(" in graph.source_code

    def holds_used(entry: Any) -> bool:
        return any(
            is_used(file.stem) for file in Path(entry.directory, entry.kernel_hash).glob("*")
        )

    with sparing():
        if _bundler._entries:
            _bundler._entries[:] = filter(holds_used, dict.fromkeys(_bundler._entries))
            tuners = _bundler._static_autotuners
            tuners[:] = (tuner for tuner in tuners if is_used(tuner.kernel_name))
    return graph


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
