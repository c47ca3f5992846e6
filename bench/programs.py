"""Finds Hone's programs and Python package, in a checkout or in a folder from scripts/dist."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
HONE = _ROOT / "hone" if (_ROOT / "hone").exists() else _ROOT / "build" / "bin" / "hone"
sys.path += [str(_ROOT / "python"), str(_ROOT / "build" / "python")]
os.environ["PATH"] = f"{HONE.parent}:{os.environ['PATH']}"  # For honed.

import hone  # noqa: E402

__all__ = ["HONE", "empty_caches", "hone", "read_workload"]


def read_workload(file: Path) -> list[str]:
    lines = file.read_text(encoding="utf-8-sig").splitlines()
    return [problem for line in lines if (problem := line.partition("#")[0].strip())]


@contextlib.contextmanager
def empty_caches() -> Iterator[None]:
    """Within this, clients start a daemon on an empty store, and no compiler has a cache."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("HONE_SERVER", None)
        os.environ["HONE_CACHE_LOCATION"] = f"{folder}/hone.db"
        os.environ["TRITON_CACHE_DIR"] = f"{folder}/triton"
        os.environ["CUDA_CACHE_DISABLE"] = "1"
        uncached = Path(folder, "honed")  # A started daemon does not inherit that variable.
        uncached.write_text('#!/bin/sh\nCUDA_CACHE_DISABLE=1 exec honed "$@"\n')
        uncached.chmod(0o700)
        os.environ["HONE_PROGRAM"] = str(uncached)
        try:
            yield
        finally:
            subprocess.run([HONE, "stop"], capture_output=True, check=False)
            os.environ.clear()
            os.environ.update(before)
