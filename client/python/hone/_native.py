"""Loads libhone_python.so, and turns its status codes into exceptions."""

import ctypes
import functools
import json
from pathlib import Path
from typing import Any

_NAME = "libhone_python.so"


class HoneError(RuntimeError):
    """A call failed. `code` is its gRPC status code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def _find_library() -> Path:
    above = Path(__file__).resolve().parents[2]
    # Where scripts/dist leaves it, or else where scripts/build does.
    for folder in (above, above.parent / "build" / "bin"):
        if (folder / _NAME).exists():
            return folder / _NAME
    raise ImportError(f"{_NAME} is not built; run scripts/build")


@functools.cache
def library() -> ctypes.CDLL:
    """The functions of binding.cc."""
    native = ctypes.CDLL(str(_find_library()))
    text, handle = ctypes.c_char_p, ctypes.c_void_p
    native.hone_text.restype = text
    native.hone_connect.argtypes = [text, handle]
    native.hone_disconnect.argtypes = [handle]
    native.hone_parse_problem.argtypes = [text]
    native.hone_tune.argtypes = [handle, text]
    native.hone_resolve.argtypes = [handle, text, ctypes.c_int64, ctypes.c_bool, handle]
    native.hone_release.argtypes = [handle]
    native.hone_launch.argtypes = [handle, handle, ctypes.c_size_t, handle, handle]
    return native


def check(code: int) -> None:
    if code != 0:
        raise HoneError(code, library().hone_text().decode(errors="replace"))


def result(code: int) -> dict[str, Any]:
    """The message that a successful call has left."""
    check(code)
    message: dict[str, Any] = json.loads(library().hone_text())
    return message
