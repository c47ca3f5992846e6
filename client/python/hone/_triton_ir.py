"""Tells from Triton's IR what a kernel may write, and what data it can bear."""

import re
from collections import defaultdict

_VALUE = re.compile(r"%[\w.$-]+")
_ARGUMENT = re.compile(r'(%[\w.$-]+): [^%]*?loc\("(\w+)')
_OPERATION = re.compile(r'\s*(?:(%[^=]*?) = )?"?(\w+\.[\w.]+)(.*)')

_LOADS = {"tt.load", "tt.descriptor_load", "tt.descriptor_gather"}
_OFFSETS = {"tt.addptr", "tt.advance", "tt.make_tensor_ptr", "tt.make_tensor_descriptor"}
_STORES = ("tt.store", "tt.atomic_", "tt.descriptor_")
_OPAQUE = ("tt.call", "tt.elementwise_inline_asm", "tt.extern_elementwise")
_HARMLESS = ("tt.func", "tt.assert", "tt.print", "llvm.intr.assume", "tt.reduce.", "tt.scan.")
_STEERED_BY_FLOATS = re.compile(
    r"arith\.fpto[su]i|scf\.while|tt\.assert|inline_asm"
    r"|tt\.(bitcast|extern_elementwise).* : .*f\d.* -> \S*i\d"
)
_CARRIED = "carried"  # Stands for all values that pass through loops and branches.


def read_only_arguments(ttir: str) -> set[str]:
    """The names of arguments from which no written address derives. In doubt, one is left out.

    So all are with Triton 3.4, whose IR does not name them.
    """
    head = next((line for line in ttir.splitlines() if "tt.func public" in line), "")
    arguments, written = _ARGUMENT.findall(head), _written(ttir)
    return {name for _, name in arguments} - {name for value, name in arguments if value in written}


def writes_through_addresses(ttir: str) -> bool:
    """Whether a written address may have been a number."""
    return not _written(ttir).isdisjoint(re.findall(f"({_VALUE.pattern}) = tt.int_to_ptr", ttir))


def takes_any_floats(ttir: str) -> bool:
    """Whether no float can become an index, prolong a loop or fail an assertion."""
    return bool(ttir) and not _STEERED_BY_FLOATS.search(ttir)


def _written(ttir: str) -> set[str]:
    """The values from which a written address may derive."""
    sources: defaultdict[str, set[str]] = defaultdict(set)
    pending: list[str] = []
    for line in ttir.splitlines():
        if line.lstrip().startswith("^"):  # A block's arguments.
            for value in _VALUE.findall(line):
                sources[value].add(_CARRIED)
        if not (match := _OPERATION.match(line)):
            continue
        name = match[2]
        results, operands = _VALUE.findall(match[1] or ""), _VALUE.findall(match[3])
        if name in _LOADS or name.startswith(_HARMLESS):
            continue
        if name.startswith(("scf.", "cf.")):
            sources[_CARRIED].update(operands)
            for value in (*results, *re.findall(f"({_VALUE.pattern}) = ", match[3])):
                sources[value].add(_CARRIED)
        elif name.startswith(_STORES):
            pending += operands[:1]
        elif name.startswith(_OPAQUE) or not results:
            pending += operands
        else:
            for value in results:
                sources[value].update(operands[:1] if name in _OFFSETS else operands)

    written = set()
    while pending:
        if (value := pending.pop()) not in written:
            written.add(value)
            pending += sources[value]
    return written
