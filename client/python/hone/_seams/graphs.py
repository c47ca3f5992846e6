"""Inductor's caches of compiled graphs, through the back end that it has for a remote cache."""

import functools
import sys

import torch
from torch._functorch import config as autograd_config
from torch._inductor import compile_fx, config, remote_cache

from hone._seams.artifacts import Artifact, making
from hone._seams.daemon import require

_GRAPH_PATIENCE_S = 1200  # With max-autotune, one graph can take minutes.

# Entries are pickles, and may hold C++ for one kind of vector instructions.
_PLATFORM = f"{sys.version_info[:2]} {torch.backends.cpu.get_cpu_capability()}"


def install() -> None:
    backend = remote_cache.RemoteCacheBackend
    require(torch, (2, 8), {backend._get: "self key", backend._put: "self key data"})
    if config.fx_graph_remote_cache is not None:  # The program has decided.
        return
    compile_fx._compile_fx_inner = making()(compile_fx._compile_fx_inner)
    remote_cache.RemoteFxGraphCache.backend_override_cls = _Graphs
    config.fx_graph_remote_cache = True
    if autograd_config.enable_remote_autograd_cache is None:
        remote_cache.RemoteAOTAutogradCache.backend_override_cls = _Traces
        autograd_config.enable_remote_autograd_cache = True


@functools.lru_cache(64)
def _graph(key: str) -> Artifact:
    """It is kept from its miss until it is stored."""
    return Artifact("Inductor's graph", f"{key} {_PLATFORM}")


class _Graphs(remote_cache.RemoteCacheBackend[bytes]):  # type: ignore[misc]
    def _get(self, key: str) -> bytes | None:
        return _graph(key).fetch(_GRAPH_PATIENCE_S) if config.fx_graph_cache else None

    def _put(self, key: str, data: bytes) -> None:
        if config.fx_graph_cache:
            _graph(key).store(data)


class _Traces(remote_cache.RemoteCacheBackend[bytes]):  # type: ignore[misc]
    """Nobody waits for one: it ends with the first backward pass, which may need every rank."""

    def _get(self, key: str) -> bytes | None:
        return self._artifact(key).fetch() if autograd_config.enable_autograd_cache else None

    def _put(self, key: str, data: bytes) -> None:
        if autograd_config.enable_autograd_cache:
            self._artifact(key).store(data)

    @staticmethod
    def _artifact(key: str) -> Artifact:
        return Artifact("AOTAutograd's trace", f"{key} {_PLATFORM}", counted=False)
