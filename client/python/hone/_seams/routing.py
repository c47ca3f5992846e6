"""`hone exec --route`."""

import importlib
import sys


def install() -> bool:
    if "hone.torch" in sys.modules and not hasattr(sys.modules["hone.torch"], "route"):
        return False  # It is importing PyTorch.
    importlib.import_module("hone.torch").route()
    return True
