"""Has Inductor write, for a product and its epilogue, one call that the router decides.

def unfused():
    ...  # Inductor's own code for the two.
    return buf1,
buf1, = fused_buf0(unfused, inputs, layouts)
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hone import _fusing
from hone import _torch_internals as internals
from hone._fusing.regions import Node, Region, find_regions
from hone._fusing.trace import V
from hone._seams.daemon import sparing
from hone.torch import _fused
from hone.torch._modes import mode
from hone.torch._process import process

_config = internals.GRAPH_CONFIG.get()
_write_nodes = internals.WRITE_NODES.get()
_describe_graph = internals.DESCRIBE_GRAPH.get()
_warm_up = internals.WARM_UP_GRAPH.get()
_Line = internals.LINE.get()
_NoFreeMemory = internals.MEMORY_PLAN.get()


def install() -> None:
    internals.DESCRIBE_GRAPH.put(_describe_with_hone)
    internals.WRITE_NODES.put(_write_with_regions)
    internals.WARM_UP_GRAPH.put(_warm_up_tuned)


@functools.cache
def _checksum() -> str:
    """Of all that decides what is written, or is called by it."""
    files = [
        *sorted(Path(_fusing.__file__).parent.glob("*.py")),
        Path(__file__),
        Path(_fused.__file__),
    ]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _describe_with_hone(details: Any, *arguments: Any, **options: Any) -> None:
    """Inductor's and AOTAutograd's caches file a graph under the attributes of `details`."""
    _describe_graph(details, *arguments, **options)
    if process.routed:
        details.hone = _checksum(), process.routes_host


def _warm_up_tuned(*arguments: Any) -> Any:
    """The next run is captured as a CUDA graph, which keeps its kernels. So this one tunes."""
    if not process.routed or process.forked:
        return _warm_up(*arguments)
    with mode(wait=True, always=process.always):
        return _warm_up(*arguments)


def _fuses() -> bool:
    """Not where the code is to run without Python, or must round exactly as eager mode does."""
    is_python = not (V.graph.cpp_wrapper or V.graph.aot_mode or V.graph.fx_wrapper)
    is_special = _config.memory_planning or _config.emulate_precision_casts
    return process.routed and is_python and not is_special


def _write_with_regions(scheduler: Any, nodes: list[Node]) -> None:
    regions: dict[Node, Region] = {}
    with sparing():
        for region in find_regions(scheduler, nodes) if _fuses() else ():
            if region.product.get_device().type == "cuda" or process.routes_host:
                regions[region.product] = region
    if not regions:
        _write_nodes(scheduler, nodes)
        return

    moved = {region.pointwise for region in regions.values()}
    rest = [node for node in nodes if node not in moved]
    pairs = ((node, regions[node].pointwise) if node in regions else (node,) for node in rest)
    _find_last_uses(scheduler, [node for pair in pairs for node in pair])
    write_call = scheduler.codegen_extern_call
    scheduler.codegen_extern_call = lambda node: (
        _write_region(scheduler, regions[node], write_call) if node in regions else write_call(node)
    )
    try:
        _write_nodes(scheduler, rest)
    finally:
        del scheduler.codegen_extern_call


def _find_last_uses(scheduler: Any, nodes: Sequence[Node]) -> None:
    """The same buffers end within these nodes as before, but the order is new."""
    ending = {name for node in nodes for name in node.last_usage}
    real = scheduler.mutation_real_name
    used = {real.get(name, name) for node in nodes for name in node.used_or_aliased_buffer_names()}
    needed_later = used - ending
    for node in reversed(nodes):
        node.set_last_usage(needed_later, real)
        needed_later.update(node.last_usage)


def _write_region(scheduler: Any, region: Region, write_call: Callable[[Node], None]) -> None:
    code, product, pointwise = V.graph.wrapper_code, region.product, region.pointwise
    own = {*product.get_buffer_names(), *pointwise.get_buffer_names()}
    reads = [read.name for read in pointwise.read_writes.reads if read.name not in own]
    internals.prepare_inputs(code, reads)
    ending = [name for name in (*product.last_usage, *pointwise.last_usage) if name not in own]
    outputs = "".join(f"{buffer.get_name()}, " for buffer, _ in region.outputs)

    # A contest runs it many times, so it must neither free nor overwrite what it is given.
    scheduler.buffer_names_to_free.clear()
    with _function("unfused", outputs), _keeping(reads):
        write_call(product)
        scheduler.completed_operations.update(product.get_operation_names())
        scheduler.current_node = pointwise
        scheduler.get_backend(pointwise.get_device()).codegen_node(pointwise)
        scheduler.flush()
    scheduler.available_buffer_names.update(pointwise.get_buffer_names())
    scheduler.completed_operations.update(pointwise.get_operation_names())

    name = f"fused_{product.node.get_name()}"
    code.add_import_once(f"from {_fused.__name__} import Fused")
    code.header.writeline(f"{name} = Fused.of({region.epilogue!r}, {region.geometry})")
    layouts = [product.node.get_size()]
    for buffer, strides in region.outputs:
        layouts += strides, buffer.get_size(), buffer.get_stride()
    layouts_text = ", ".join(map(code.codegen_python_shape_tuple, layouts))
    code.writeline(f"{outputs}= {name}(unfused, ({', '.join(region.inputs)}), ({layouts_text}))")
    scheduler.buffer_names_to_free.update(ending)
    scheduler.free_buffers()


@contextlib.contextmanager
def _keeping(buffers: Sequence[str]) -> Iterator[None]:
    """No kernel works in place on these meanwhile."""
    added = [name for name in dict.fromkeys(buffers) if name not in V.graph.never_reuse_buffers]
    V.graph.never_reuse_buffers.update(added)
    yield
    V.graph.never_reuse_buffers.difference_update(added)


@contextlib.contextmanager
def _function(name: str, results: str) -> Iterator[None]:
    """What is written meanwhile becomes its body. No memory is planned across its border."""
    code = V.graph.wrapper_code
    first, sizes = len(code.lines), code.computed_sizes.copy()
    yield
    body = [*code.lines[first:], f"return {results}".rstrip()]
    code.lines[first:] = [f"def {name}():", _Indented(body)]
    code.computed_sizes = sizes


class _Indented(_Line):  # type: ignore[misc, valid-type]
    def __init__(self, lines: list[Any]) -> None:
        self._lines = lines

    def codegen(self, code: Any) -> None:
        with code.indent():
            for line in self._lines:
                planned = line.plan(_NoFreeMemory()) if hasattr(line, "plan") else line
                if isinstance(planned, _Line):
                    planned.codegen(code)
                else:
                    code.writeline(planned)
