"""Opens each of Hone's seams once its library has been imported. Until then it loads nothing."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# Modules of hone._seams, each after the module of a library's that it waits for.
_SHARING = (
    ("triton", "triton"),
    ("torch._inductor.async_compile", "waves"),
    ("torch._inductor.compile_fx", "graphs"),
    ("torch._inductor.select_algorithm", "templates"),
    ("torch._inductor.runtime.triton_heuristics", "pointwise"),
)
# Whichever of the two is imported first imports the other, and so ends last.
_ROUTING = ("torch", "routing"), ("hone.torch", "routing")
FUSING = ("torch._inductor.compile_fx", "fusing"), ("torch._inductor.cudagraph_trees", "capturing")
ROUTE_VARIABLE = "_HONE_ROUTE"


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

    def __init__(self) -> None:
        self.seams: dict[str, set[str]] = {}

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self.seams:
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
                for seam in sorted(self.seams[name]):
                    _open(seam)

            loader.exec_module = execute_and_open
        return spec


def watch(seams: Sequence[tuple[str, str]] = ()) -> None:
    """By default, for those of `hone exec`. This file may have been imported under two names."""
    finders = (each for each in sys.meta_path if type(each).__name__ == HoneFinder.__name__)
    finder: Any = next(finders, None)
    if finder is None:
        sys.meta_path.insert(0, finder := HoneFinder())
    for name, seam in seams or _SHARING + (_ROUTING if ROUTE_VARIABLE in os.environ else ()):
        finder.seams.setdefault(name, set()).add(seam)
        if name in sys.modules:
            _open(seam)
