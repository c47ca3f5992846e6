"""The manual's commands and Python run, on the CPU and at small sizes; and its links lead on."""

import contextlib
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys

import numpy as np
import pytest
from conftest import BUILD, EXAMPLES, ROOT

PAGES = {page.stem: page for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}
VECTORS = {"queries": (3, 8), "query": (1, 8), "vectors": (50, 8)}
# What each page takes for granted: arrays, which are both files and variables.
ARRAYS = {
    "README": {"a": (4, 6), "b": (6, 5)},
    "adapting": {"records": (100,)},
    "candidates": {},
    "clients": {"x": (4, 6), "weight": (5, 6), "bias": (5,)},
    "command-line": {},
    "conv": {"x": (1, 56, 56, 2), "w": (4, 3, 3, 2), "bias": (4,), "dy": (1, 28, 28, 4)},
    "devices": {"x": (4, 6), "w": (6, 5)},
    "epilogues": {"x": (4, 6), "w": (6, 5), "bias": (5,), "skip": (4, 5)},
    "exchange": {},
    "fleet": {},
    "kernels": {"x": (100,), "y": (100,)},
    "knn": VECTORS,
    "matmul": {"a": (4, 6), "b": (6, 5), "addend": (4, 5), "bias": (5,)},
    "monitoring": {},
    "pytorch": {},
    "rows": {"logits": (4, 6), "x": (4, 6), "weight": (6,)},
    "start": {},
}
PRELUDE = """
import pathlib, numpy, hone
globals().update({file.stem: numpy.load(file) for file in pathlib.Path().glob("*.npy")})
append_to_log = lambda records, block: block
"""
MODEL = """
import torch
model = torch.nn.Linear(8, 8)
step = lambda: model(torch.ones(2, 8))
"""
CPP = """
#include <hone/hone.h>
void QuickSort(std::span<int>), RadixSort(std::span<int>);
void MergeSort(hone::Parameters, std::span<int>);
absl::Status Use(void* a, void* b, void* c, void* workspace, hone::Stream stream, int64_t n,
                 int64_t k, std::span<int> numbers, size_t (*make_key)(std::span<int>)) {
  %s
  return absl::OkStatus();
}
"""
# These need a GPU or Triton, or are not whole. Other tests run them, or their like.
NOT_RUN = re.compile(r"…|torchrun|triton|double|(tune|explain|run) \S*saxpy|saxpy\(")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands_of(page):
    """The lines of its `sh` blocks, and those after a prompt in its `console` blocks."""
    lines = "".join(blocks(page, "(?:sh|console)")).splitlines()
    return [line.removeprefix("$ ") for line in lines if re.match(r"(\$ )?hone ", line)]


def without_code(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def shrunk(text):
    return re.sub(r"\b([a-z]+)=\d{2,}\b", r"\1=8", text)


@pytest.mark.parametrize("name", ARRAYS)
def test_a_pages_commands_and_python_run(hone, name):
    for array, shape in ARRAYS[name].items():
        np.save(hone.folder / array, np.ones(shape, np.float32))
    shutil.copytree(EXAMPLES, hone.folder, dirs_exist_ok=True)
    hone("tune matmul m=8 n=8 k=8")
    hone("tune matmul m=8 n=8 k=8 dtype=bf16 layout=nt")
    commands = [line for line in commands_of(PAGES[name]) if not NOT_RUN.search(line)]
    for command in commands:
        hone(" ".join(shlex.split(shrunk(command), comments=True)[1:]))
    script = "".join(block for block in blocks(PAGES[name], "python") if not NOT_RUN.search(block))
    if "hone.torch" in script:
        pytest.importorskip("torch")
        script = MODEL + script
    hone.python(PRELUDE + shrunk(script))
    assert commands or script


def test_the_start_pages_kernel_is_tuned_once_and_travels_in_a_bundle(node):
    pytest.importorskip("triton")
    builder, container = node(TRITON_INTERPRET=1), node(TRITON_INTERPRET=1)
    program = builder.write("double.py", blocks(PAGES["start"], "python")[0])

    def summary(hone, *flags):
        process = hone.start("hone", *flags, "exec", "--", sys.executable, program)
        return process.communicate(timeout=300)[1]

    assert "tuned 1, reused 0" in summary(builder)
    assert "tuned 0, reused 1" in summary(builder)
    assert "config block=" in builder("explain double")
    bundle = builder.folder / "kernels.hone"
    builder(f"export {bundle}")
    assert "tuned 0, reused 1" in summary(container, "--bundle", bundle)
    container(f"import {bundle}")
    assert "tuned 0, reused 1" in summary(container)


def test_the_tutorials_code_is_the_examples_and_its_operation_runs(hone):
    page = PAGES["adding-an-operation"]
    code = "".join("".join(file.read_text().split()) for file in ROOT.glob("examples/cosface/*"))
    for block in blocks(page, "cpp"):
        for piece in block.split("…"):
            assert "".join(piece.split()) in code

    random = np.random.default_rng(1)
    x, w, labels = random.random((5, 7), "f4"), random.random((3, 7), "f4"), np.arange(5) % 3
    for name, array in {"x": x, "w": w, "labels": labels}.items():
        np.save(hone.folder / name, array)
    hone.serve(program="faulty_honed")
    for command in commands_of(page):
        hone(command.removeprefix("hone "))
    hone.python(PRELUDE + blocks(page, "python")[0] + "numpy.save('executed', y)")
    for name in ("y.npy", "executed.npy"):
        expected = 30 * (x @ w.T - 0.2 * np.eye(3)[labels])
        np.testing.assert_allclose(np.load(hone.folder / name), expected, rtol=1e-5)


def test_the_query_of_the_store_runs(hone):
    hone("tune matmul m=2 n=2 k=2")
    query = shlex.split(blocks(PAGES["store"], "console")[0].splitlines()[0])[-1]
    with contextlib.closing(sqlite3.connect(hone.store)) as database:
        assert database.execute(query).fetchone()[0].startswith("matmul")


def test_the_cpp_examples_compile():
    found = [block for name in ("clients", "candidates") for block in blocks(PAGES[name], "cpp")]
    body = "".join(found).replace("#include <hone/hone.h>", "")
    folders = [f"-I{BUILD / folder}" for folder in ("include", "generated")]
    command = ["c++", "-std=c++20", "-fsyntax-only", *folders, "-xc++", "-"]
    compiled = subprocess.run(command, input=CPP % body, text=True, check=False)
    assert (compiled.returncode, len(found)) == (0, 3)


def test_every_link_leads_to_a_file_and_its_heading():
    for page in (*PAGES.values(), ROOT / "CHANGELOG.md"):
        for path, heading in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", without_code(page)):
            target = page.parent / path if path else page
            assert target.exists(), page
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert heading in anchors, page


def test_the_chart_shows_the_benchmarks_figures(hone):
    drawn = hone.python(ROOT / "bench" / "chart")
    assert drawn == (ROOT / "docs" / "speed.svg").read_text().splitlines()


def test_every_setting_and_command_is_described(hone):
    text = PAGES["configuration"].read_text() + PAGES["devices"].read_text()
    settings = re.findall(r"^\w+\.\w+", hone("--print-config", program="honed"), re.MULTILINE)
    assert len(settings) > 50
    assert [name for name in settings if name.removeprefix("gpu.") not in text] == []
    commands = re.findall(r"^  (\w+)", hone("--help").partition("Subcommands:")[2], re.MULTILINE)
    assert len(commands) > 10
    assert [name for name in commands if f"`{name}" not in PAGES["command-line"].read_text()] == []
