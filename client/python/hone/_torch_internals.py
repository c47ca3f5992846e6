"""PyTorch's private names, Inductor's among them. Importing this refuses an unsuitable PyTorch.

client/torch/releases.h has what differs between releases in C++.
"""

import copy
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from hone._libraries import Library, Seam

_TORCH = Library("PyTorch", torch, oldest=(2, 9))

# Every call asks these, and their public forms are slower or missing.
_dispatch_modes = _TORCH.find("torch._C:_len_torch_dispatch_stack")
_function_modes = _TORCH.find("torch._C:_len_torch_function_stack")
_function_mode_at = _TORCH.find("torch._C:_get_function_stack_at")
_has_transforms = _TORCH.find("torch._C:_are_functorch_transforms_active")
_is_tracing = _TORCH.find("torch._C:_is_tracing")
_DefaultDevice = _TORCH.find("torch.utils._device:DeviceContext")
_TORCH.find("torch.autograd.forward_ad:_current_level")
wants_determinism = _TORCH.find("torch._C:_get_deterministic_algorithms")
cudnn_wants_determinism = _TORCH.find("torch._C:_get_cudnn_deterministic")
cudnn_is_enabled = _TORCH.find("torch._C:_get_cudnn_enabled")
empty_on_gpu = _TORCH.find("torch._C:_dynamo.guards._empty_strided_cuda")  # On the current one.
raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)  # A build for the CPU has none.

_kernels_of = _TORCH.find("torch._C:_dispatch_dump")

MEMBER_TABLES = "_parameters", "_buffers", "_modules"  # In the `__dict__` of a module.


def are_operators_watched() -> bool:
    """By a dispatch mode, a transform such as vmap, a trace, or forward differentiation."""
    return bool(
        _dispatch_modes()
        or _has_transforms()
        or _is_tracing()
        or torch.autograd.forward_ad._current_level >= 0
    )


def are_functions_watched() -> bool:
    """By a function mode. A default device is one, but does not count."""
    modes = _function_modes()
    return bool(modes and (modes > 1 or type(_function_mode_at(0)) is not _DefaultDevice))


def has_python_override(operator: str) -> bool:
    """Whether the dispatcher now sends it to one of `torch.backends.python_native`'s kernels."""
    kernels = _kernels_of(f"aten::{operator}")
    return bool(re.search(r"^(CPU|CUDA): .*/torch/_native/", kernels, re.MULTILINE))


def is_only_composite(operator: str) -> bool:
    """Whether PyTorch builds it from other operators, and nobody has given it a kernel."""
    return not re.search(r"^(CPU|CUDA|Autograd)", _kernels_of(f"aten::{operator}"), re.MULTILINE)


def _inductor(path: str, parameters: str = "") -> Seam:
    return Seam(_TORCH, f"torch._inductor.{path}", parameters)


# Inductor's seams. hone/_boot/_hone_imports.py names the modules whose import opens them.
INDUCTOR_KEY = _inductor("codecache:torch_key")
TRITON_KEY = _inductor("runtime.triton_compat:triton_key")

ON_COMPILE_START = Seam(_TORCH, "torch._dynamo:on_compile_start", "callback")
COMPILE_GRAPH = _inductor("compile_fx:_compile_fx_inner")
GENERATE_GRAPH = _inductor("compile_fx:fx_codegen_and_compile", "gm example_inputs")
BUNDLER = _inductor("triton_bundler:TritonBundler")
GRAPH_CONFIG = _inductor("config:")
TRACE_CONFIG = Seam(_TORCH, "torch._functorch.config:")
GRAPH_BACKEND = _inductor("remote_cache:RemoteFxGraphCache.backend_override_cls")
TRACE_BACKEND = _inductor("remote_cache:RemoteAOTAutogradCache.backend_override_cls")
_BACKEND = _inductor("remote_cache:RemoteCacheBackend")
_BACKEND_GET = _inductor("remote_cache:RemoteCacheBackend._get", "self key")
_BACKEND_PUT = _inductor("remote_cache:RemoteCacheBackend._put", "self key data")

COMPILE_KERNEL = _inductor(
    "async_compile:AsyncCompile.triton", "self kernel_name source_code device_str"
)
LOAD_KERNEL = _inductor("async_compile:_load_triton_kernel_from_source", "kernel_name source_code")
KERNEL_FUTURE = _inductor("async_compile:LambdaFuture", "result_fn")
_COMPILE_THREADS = _inductor("async_compile:get_compile_threads")
_ANY_FUTURE = _inductor("async_compile:CodeCacheFuture")
_CONTEXT = _inductor("virtualized:V")

LOOK_UP_TIMES = _inductor(
    "select_algorithm:AlgorithmSelectorCache.lookup", "self choices op inputs benchmark"
)

_TUNER = "runtime.triton_heuristics:CachingAutotuner"
BENCHMARK_CONFIGS = _inductor(f"{_TUNER}.benchmark_all_configs", "self args kwargs")
DESCEND = _inductor(f"{_TUNER}._coordinate_descent_tuning", "self launcher args kwargs")
READ_BEST_CONFIG = _inductor("runtime.autotune_cache:AutotuneCache.read_best")
_GET_FIELD = _inductor("runtime.coordinate_descent_tuner:get_field", "config name")
_SET_FIELD = _inductor("runtime.coordinate_descent_tuner:set_field", "config name value")

COMPILATION = _inductor("virtualized:V")
DESCRIBE_GRAPH = _inductor("codecache:FxGraphHashDetails.__init__", "self gm example_inputs")
WRITE_NODES = _inductor("scheduler:Scheduler._codegen", "self nodes")
WARM_UP_GRAPH = _inductor("cudagraph_trees:CUDAWarmupNode.run", "self new_inputs")
LOOP_NEST = _inductor("scheduler:SchedulerNode")
FUSED_NESTS = _inductor("scheduler:FusedSchedulerNode")
FIXED_LAYOUT = _inductor("ir:FixedLayout")
LINE = _inductor("codegen.wrapper:WrapperLine")
MEMORY_PLAN = _inductor("codegen.wrapper:MemoryPlanningState")


def run_body(nest: Any, variables: list[Any]) -> None:
    """Makes a loop nest's calls of the current handler of scalar operations."""
    nest._body(variables, [])


def queue_of(scheduler: Any, node: Any) -> tuple[Any, ...]:
    """Its stream and its pool of memory, in the releases that schedule those."""
    tables = (getattr(scheduler, name, {}) for name in ("node_to_stream", "node_to_mempool"))
    return tuple(table.get(node) for table in tables)


def prepare_inputs(wrapper: Any, names: list[str]) -> None:
    """Later releases check a graph's inputs, and align them, only before their first use."""
    for step in "codegen_deferred_input_asserts", "codegen_deferred_alignment_copies":
        getattr(wrapper, step, list)(names)


def is_generating_without_workers(compiler: Any) -> bool:
    """A new graph, and not a cached one, while the workers have been asked for but not answered."""
    greeting = _COMPILE_THREADS.get()() > 1 and compiler._ready_future
    return bool(greeting and not greeting.done() and hasattr(_CONTEXT.get().graph, "is_backward"))


def is_kernel_future(value: object) -> bool:
    return isinstance(value, _ANY_FUTURE.get())


def compile_config(kernel: Any, config: Any) -> None:
    """Into Triton's cache."""
    kernel._precompile_config(config)


def neighbours_of(config: Any, descent: Any) -> Iterator[Any]:
    """The configs that are one step of a coordinate descent away."""
    for field in descent.tunable_fields:
        if (value := _GET_FIELD.get()(config, field)) is not None:
            for other in descent.get_neighbour_values(field, value):
                _SET_FIELD.get()(neighbour := copy.deepcopy(config), field, other)
                if getattr(descent, "is_valid_config", bool)(neighbour):
                    yield neighbour


def cache_backend(
    get: Callable[[str], bytes | None], put: Callable[[str, bytes], None]
) -> type[object]:
    """A class for GRAPH_BACKEND or TRACE_BACKEND."""
    for method in _BACKEND_GET, _BACKEND_PUT:
        method.get()
    methods = {_BACKEND_GET.name: staticmethod(get), _BACKEND_PUT.name: staticmethod(put)}
    return type("Hone", (_BACKEND.get(),), methods)
