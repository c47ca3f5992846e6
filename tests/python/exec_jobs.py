"""Unedited programs under `hone exec`."""

import importlib.util
import re
import sys

import pytest

# Importing Triton would settle whether this process interprets kernels.
needs_libraries = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("torch", "triton"))),
    reason="it needs PyTorch and Triton",
)


class Job:
    """One run of a script under `hone exec`, with empty caches of the libraries' own."""

    def __init__(self, hone, script, *arguments, **variables):
        caches = hone.folder / f"caches{len([*hone.folder.glob('caches*')])}"
        caches.mkdir()
        before = hone.variables
        hone.variables = before | {
            "TRITON_CACHE_DIR": str(caches / "triton"),
            "TORCHINDUCTOR_CACHE_DIR": str(caches / "inductor"),
            "TRITON_INTERPRET": str(int("Subclass" in script)),
            **variables,
        }
        program = sys.executable, hone.write(f"{caches.name}/job.py", script), *arguments
        self.process = hone.start("hone", "exec", "--", *program)
        hone.variables = before

    def end(self):
        self.output, self.errors = self.process.communicate(timeout=300)
        assert self.process.returncode == 0, self.errors
        counts = re.search(r"compiled (\d+), tuned (\d+), reused (\d+)", self.errors)
        self.compiled, self.tuned, self.reused = map(int, counts.groups() if counts else "000")
        return self
