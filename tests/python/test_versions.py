"""Releases of PyTorch and Triton that Hone cannot work with. scripts/test-versions runs others."""

import importlib.util
import re
import sys

import pytest
from conftest import PACKAGES


def fake(hone, library, version):
    """Puts a package that has nothing but its version before any real one."""
    hone.write(f"site/{library}/__init__.py", f"__version__ = {version!r}")
    hone.variables["PYTHONPATH"] += f":{hone.folder}/site"


REFUSALS = pytest.mark.parametrize(
    ("library", "version", "message"),
    [
        ("torch", "2.8.0+cu128", "Hone needs PyTorch 2.9 or later, and this is 2.8.0+cu128"),
        ("triton", "3.3.1", "Hone needs Triton 3.4 or later, and this is 3.3.1"),
        ("torch", "2.99.0a0", "Hone does not know PyTorch 2.99.0a0"),
        ("triton", "3.99.0", "Hone does not know Triton 3.99.0"),
    ],
)


@REFUSALS
def test_an_import_says_what_is_wrong(hone, library, version, message):
    fake(hone, library, version)
    script = f"""
        try:
            import hone.{library}
        except ImportError as error:
            print(error)
    """
    assert hone.python(script) == [message]


@REFUSALS
def test_under_exec_the_program_runs_and_hone_says_so_once(hone, library, version, message):
    fake(hone, library, version)
    for name in "compile_fx", "select_algorithm":
        hone.write(f"site/{library}/_inductor/{name}.py", "")
    script = (
        f"import {library}._inductor.compile_fx, {library}._inductor.select_algorithm; print(1)"
    )
    process = hone.start("hone", "exec", "--route", "--", sys.executable, "-c", script)
    output, errors = process.communicate(timeout=60)
    assert (output, process.returncode) == ("1\n", 0)
    assert errors.splitlines()[:-1] == [f"hone: {message}; the library goes on by itself"]


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="it needs Triton")
def test_a_seam_that_has_changed_leaves_all_of_them_alone(hone):
    script = """
        import triton, hone
        tuner = triton.runtime.Autotuner
        tuner.check_disk_cache = lambda self, something_else: None
        before = dict(vars(tuner))
        hone.enable()
        print(vars(tuner) == before, triton.knobs.cache.manager_class)
    """
    output, errors = hone.start_python(script).communicate(timeout=60)
    assert (output, errors.count("Hone does not know Triton")) == ("True None\n", 1)


def test_an_old_pytorchs_tensors_are_still_taken(hone):
    pytest.importorskip("torch")
    script = """
        import torch, hone
        torch.__version__ = "2.8.0"
        print(hone.execute("reduce", torch.ones(1, 3), fn="sum", on_miss="background"))
    """
    assert hone.python(script) == ["tensor([3.])"]


def test_each_librarys_private_modules_are_used_in_one_place():
    private = re.compile(r"(?<![\w.\"])(torch|triton)(\.\w+)*(\.| import )_[A-Za-z]")
    users = {
        file.name for file in PACKAGES.glob("hone/**/*.py") if private.search(file.read_text())
    }
    assert users - {"_triton_internals.py"} == {"_torch_internals.py"}
