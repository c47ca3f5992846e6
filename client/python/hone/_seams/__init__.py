"""Reaches a program's Triton and Inductor kernels through those libraries' own seams.

Each module here has an `install`. Whatever fails, the library does what it would have done.
"""

import importlib
import os
from pathlib import Path

from hone._boot import _hone_imports
from hone._seams import ledger
from hone._seams.daemon import sparing

_opened: set[str] = set()


def enable(*, route: bool = False) -> None:
    """Does for this process, and for those that it starts, what `hone exec` does for a command.

    With `route`, PyTorch's operators are routed too. Kernels that have run keep their picks.
    """
    if route:
        os.environ[_hone_imports.ROUTE_VARIABLE] = "1"
    boot = str(Path(_hone_imports.__file__).parent)
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join([boot, *(p for p in paths if p and p != boot)])
    ledger.folder()
    _hone_imports.watch()


def open_seam(name: str) -> None:
    """`install` returns false if it is too early."""
    if name in _opened:
        return
    _opened.add(name)
    with sparing():
        if importlib.import_module(f"hone._seams.{name}").install() is False:
            _opened.remove(name)
