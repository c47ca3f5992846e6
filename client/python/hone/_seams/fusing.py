"""Has Inductor write one call, which the router decides, for a product and the nodes that join it.

def unfused():
    ...  # Inductor's own code for them.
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
from hone._fusing.products import Node, Region
from hone._fusing.regions import find_regions
from hone._fusing.trace import V, View
from hone._seams.daemon import sparing
from hone.torch import _fused
from hone.torch._process import process

_config = internals.GRAPH_CONFIG.get()
_write_nodes = internals.WRITE_NODES.get()
_describe_graph = internals.DESCRIBE_GRAPH.get()
_Line = internals.LINE.get()
_NoFreeMemory = internals.MEMORY_PLAN.get()


def install() -> None:
    internals.DESCRIBE_GRAPH.put(_describe_with_hone)
    internals.WRITE_NODES.put(_write_with_regions)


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


def _fuses() -> bool:
    """Not where the code is to run without Python, or must round exactly as eager mode does."""
    is_python = not (V.graph.cpp_wrapper or V.graph.aot_mode or V.graph.fx_wrapper)
    is_special = _config.memory_planning or _config.emulate_precision_casts
    return process.routed and is_python and not is_special


def _write_with_regions(scheduler: Any, nodes: list[Node]) -> None:
    regions: dict[Node, Region] = {}
    with sparing():
        for region in find_regions(nodes) if _fuses() else ():
            if region.anchor.get_device().type == "cuda" or process.routes_host:
                regions[region.anchor] = region
    if not regions:
        _write_nodes(scheduler, nodes)
        return

    moved = {node for region in regions.values() for node in region.nodes} - regions.keys()
    rest = [node for node in nodes if node not in moved]
    runs = (regions[node].nodes if node in regions else (node,) for node in rest)
    _find_last_uses(scheduler, [node for run in runs for node in run])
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
    code, nodes = V.graph.wrapper_code, region.nodes
    own = {name for node in nodes for name in node.get_buffer_names()}
    reads = [read.name for node in nodes for read in node.read_writes.reads if read.name not in own]
    internals.prepare_inputs(code, reads)
    ending = [name for node in nodes for name in node.last_usage if name not in own]
    outputs = "".join(f"{view.tensor}, " for view in region.outputs)

    # A contest runs it many times, so it must neither free nor overwrite what it is given.
    scheduler.buffer_names_to_free.clear()
    with _function("unfused", outputs), _keeping(reads):
        for node in nodes:
            scheduler.current_node = node
            if node.is_extern():
                write_call(node)
            else:
                scheduler.get_backend(node.get_device()).codegen_node(node)
                scheduler.flush()
            scheduler.available_buffer_names.update(node.get_buffer_names())
            scheduler.completed_operations.update(node.get_operation_names())

    scheduler.current_node = region.anchor  # Inductor plans memory by the nodes' places.
    name = f"fused_{region.anchor.node.get_name()}"
    code.add_import_once(f"from {_fused.__name__} import fused")
    code.header.writeline(
        f"{name} = fused({region.operation!r}, {region.geometry}, **{region.attributes})"
    )
    buffers = [V.graph.get_buffer(view.tensor) for view in region.outputs]
    in_graph = [View("", buffer.get_size(), buffer.get_stride()) for buffer in buffers]
    layouts = ", ".join(map(_layout_text, (*region.inputs, *region.outputs, *in_graph)))
    inputs = ", ".join(view.tensor for view in region.inputs)
    code.writeline(f"{outputs}= {name}(unfused, ({inputs}), ({layouts}))")
    scheduler.buffer_names_to_free.update(ending)
    scheduler.free_buffers()


def _layout_text(view: View) -> str:
    text_of = V.graph.wrapper_code.codegen_python_shape_tuple
    return "None" if view.sizes is None else f"({text_of(view.sizes)}, {text_of(view.strides)})"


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
