"""Opens each of Hone's seams once its library has been imported. Until then it loads nothing."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# A module of hone._seams for each of a library's.
_SEAMS = {
    "triton": "triton",
    "torch._inductor.async_compile": "waves",
    "torch._inductor.compile_fx": "graphs",
    "torch._inductor.select_algorithm": "templates",
    "torch._inductor.runtime.triton_heuristics": "pointwise",
}
ROUTE_VARIABLE = "_HONE_ROUTE"


def _seams() -> dict[str, str]:
    # Whichever of the two is imported first imports the other, and so ends last.
    routing = {"torch": "routing", "hone.torch": "routing"}
    return _SEAMS | routing if ROUTE_VARIABLE in os.environ else _SEAMS


def _open(seam: str) -> None:
    """The program's environment may lack Hone, and then gets the copy that this file is in."""
    packages = __file__.rsplit(os.sep, 3)[0]
    sys.path.append(packages)
    try:
        from hone._seams import open_seam
    except Exception as error:
        print(
            f"hone: this Python cannot import Hone, and goes on without: {error}", file=sys.stderr
        )
        sys.meta_path[:] = [
            finder for finder in sys.meta_path if not isinstance(finder, HoneFinder)
        ]
        return
    finally:
        del sys.path[-1 - sys.path[::-1].index(packages)]
    open_seam(seam)


class HoneFinder:
    """Finds nothing by itself, but adds a last step to the loading of some modules."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if (seam := _seams().get(name)) is None:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (
            each.find_spec(name, path, target) for each in others if hasattr(each, "find_spec")
        )
        spec = next(filter(None, found), None)
        loader: Any = spec and spec.loader
        if getattr(loader, "name", None) == name:  # Otherwise it serves other modules too.
            execute = loader.exec_module

            def execute_and_open(module: ModuleType) -> None:
                execute(module)
                del loader.exec_module
                _open(seam)

            loader.exec_module = execute_and_open
        return spec


def watch() -> None:
    """This file may have been imported under two names."""
    if not any(type(finder).__name__ == HoneFinder.__name__ for finder in sys.meta_path):
        sys.meta_path.insert(0, HoneFinder())
    for name, seam in _seams().items():
        if name in sys.modules:
            _open(seam)
