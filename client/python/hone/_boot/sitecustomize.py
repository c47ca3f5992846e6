"""Watches for the libraries that Hone serves, and then runs the sitecustomize that this one hides.

Any Python may run it, however old.
"""

import os
import sys

if sys.version_info >= (3, 10):  # noqa: UP036
    __import__("_hone_imports").watch()

_folder = os.path.dirname(__file__)  # noqa: PTH120  # pathlib takes a while to import.
sys.path.remove(_folder)
_ours = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _ours)
    sys.path.insert(0, _folder)  # Inductor makes its workers' PYTHONPATH of this list.
