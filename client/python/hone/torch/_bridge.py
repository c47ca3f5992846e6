"""The native kernels that put a router into PyTorch's dispatcher.

PyTorch's C++ interface changes with each release, so they are built for the installed one. That
happens once, unless the package has that build already, from `scripts/bridge`.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from filelock import FileLock

from hone._torch_internals import has_python_override
from hone.errors import FailedPreconditionError

_PACKAGE = Path(__file__).parent
_SOURCE = _PACKAGE / "source"
_BUILD_SECONDS = 300
_TORCH = Path(torch.__file__).parent

LIBRARY = f"torch {torch.__version__} {torch.version.git_version}"


def _file_name() -> str:
    digest = hashlib.sha256(LIBRARY.encode())
    for source in sorted(_SOURCE.glob("client/*/*")):
        digest.update(source.read_bytes())
    return f"bridge-{digest.hexdigest()[:16]}.so"


def _command(output: Path) -> list[str]:
    has_cuda = torch.version.cuda is not None
    libraries = ["c10", "torch_cpu", *(["c10_cuda", "torch_cuda"] if has_cuda else [])]
    return [
        *shlex.split(os.environ.get("CXX", "c++")),
        *["-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-fvisibility=hidden", "-s"],
        *[f"-DHONE_TORCH_HAS_CUDA={has_cuda:d}", f"-I{_SOURCE}", f"-isystem{_TORCH / 'include'}"],
        *[str(_SOURCE / "client/torch/bridge.cc"), f"-o{output}", f"-L{_TORCH / 'lib'}"],
        *[f"-l{library}" for library in libraries],
    ]


def build() -> Path:
    """In the user's cache. Ranks that start together wait for one of them."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hone")
    file = folder / _file_name()
    if file.exists():
        return file
    folder.mkdir(parents=True, exist_ok=True)
    print(f"hone: building its bridge to PyTorch {torch.__version__}, once", file=sys.stderr)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(TimeoutError):  # Its holder may be stopped, and two can build.
            stack.enter_context(FileLock(folder / "bridge.lock", timeout=_BUILD_SECONDS))
        if not file.exists():
            output = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)), file.name)
            subprocess.run(_command(output), check=True, capture_output=True, text=True)
            output.replace(file)
    return file


@functools.cache
def _load() -> ctypes.CDLL:
    file = _PACKAGE / _file_name()
    try:
        bridge = ctypes.CDLL(str(file if file.exists() else build()))
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stderr", None) or str(error)
        raise FailedPreconditionError(
            f"there is no bridge to PyTorch {torch.__version__}, and building one failed. It needs "
            f"a C++20 compiler as `c++` or in CXX: {cause[-2000:]}"
        ) from error
    with _without_python_overrides():
        bridge.HoneAttach(None)  # The first call registers its kernels.
    return bridge


@contextlib.contextmanager
def _without_python_overrides() -> Iterator[None]:
    """Puts what is registered meanwhile below the kernels that PyTorch has in Python from 2.13.

    Those take special cases, such as a bmm that is an outer product, and pass other calls on to the
    kernel that was there before them.
    """
    with contextlib.ExitStack() as stack:
        if native := getattr(torch.backends, "python_native", None):
            names = {name for dsl in native.all_dsls for name in native.get_dsl_operations(dsl)}
            stack.enter_context(native.operations_disabled(*filter(has_python_override, names)))
        yield


def attach(address: int) -> None:
    """Sends the dispatcher's calls to the router at this address."""
    _load().HoneAttach(ctypes.c_void_p(address))


def detach() -> None:
    if _load.cache_info().currsize:
        attach(0)
