"""Other cards, drivers and compilers, through a driver that runs nothing."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from conftest import BIN, BUILD, eventually

SOFTMAX = "softmax rows=8 cols=64"
SPILL = """
source = "spill.cu"
function = "spill"
grid = "1"
block = "1024"
arguments = [
  { name = "x", type = "f32", shape = ["n"], access = "update" },
  { name = "count", type = "i32", value = "n" },
]
sizes = { n = { anchored = true } }
"""
TOOLKIT = Path("/usr/local/cuda/lib64")


def uuid(digit, kind="GPU"):
    return "-".join([kind, *(digit * count for count in (8, 4, 4, 4, 12))])


def nvrtc(version):
    if not (folder := BUILD / "nvrtc" / version).exists():
        pytest.skip("scripts/test-compilers has not fetched that NVRTC")
    return folder


@pytest.fixture
def machine(node):
    """Makes programs that see the GPUs of a text, as tests/mock/machine.h describes it."""
    if not (BIN / "libmock_driver.so").exists() or not (TOOLKIT / "libnvrtc.so.13").exists():
        pytest.skip("this needs the toolkit of CUDA 13")

    def make(text, *libraries, **variables):
        programs = node(**variables)
        for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
            shutil.copy(BIN / "libmock_driver.so", programs.folder / name)
        programs.write("machine", text)
        programs.variables["LD_LIBRARY_PATH"] = ":".join(map(str, (programs.folder, *libraries)))
        if "CUDA_VISIBLE_DEVICES" not in variables:
            del programs.variables["CUDA_VISIBLE_DEVICES"]
        return programs

    return make


def gpus(programs):
    return [device["id"] for device in programs.rows("devices")[:-1]]


def versions(programs, device="gpu"):
    programs(f"tune {SOFTMAX} --device {device}")
    return programs.json(f"explain {SOFTMAX} --device {device}")["versions"]


def findings(programs):
    output, _ = programs.start("hone", "doctor", "--json").communicate()
    return output


def test_a_users_jobs_run_on_their_own_cards_share_verdicts_and_outlive_each_other(
    machine, tmp_path
):
    home = {"HONE_CACHE_LOCATION": tmp_path / "hone.db", "CUDA_VISIBLE_DEVICES": "0"}
    jobs = first, second, third = [
        machine(f"card {card} 90", SLURM_JOB_ID=job, **home) for job, card in enumerate("abc")
    ]
    assert first.json(f"tune {SOFTMAX}")["source"] == "tuned"
    assert second.json(f"lookup {SOFTMAX}")["source"] == "cache"
    assert [gpus(job) for job in jobs] == [[uuid(card)] for card in "abc"]
    on_host = "import hone, numpy; print(hone.execute('softmax', numpy.ones((8, 64), 'f')).shape)"
    assert second.python(on_host) == ["(8, 64)"]

    other = "softmax rows=8 cols=4096"
    assert second.json(f"tune {other}")["source"] == "tuned"
    assert third.json(f"tune {other}")["source"] == "cache"
    assert first.json(f"tune {other}")["source"] == "cache"

    daemon = second.json("stats")["pid"]
    os.kill(first.json("stats")["pid"], signal.SIGKILL)  # As at its job's end.
    assert second.json("tune softmax rows=8 cols=512")["source"] == "tuned"
    assert second.json("stats")["pid"] == daemon


def test_each_mig_instance_is_a_gpu_though_a_process_sees_one(machine):
    hone = machine("card a 90 instance b 90 instance c 90 card d 80")
    assert gpus(hone) == [uuid("b", "MIG"), uuid("c", "MIG"), uuid("d")]
    hone.variables["CUDA_VISIBLE_DEVICES"] = uuid("c", "MIG")
    assert hone.json(f"tune {SOFTMAX}")["source"] == "tuned"
    del hone.variables["CUDA_VISIBLE_DEVICES"]
    for name in (uuid("b", "MIG"), uuid("b")):
        assert hone.json(f"lookup {SOFTMAX} --device {name}")["source"] == "cache"
    assert hone.json(f"tune {SOFTMAX} --device {uuid('d')}")["source"] == "tuned"


@pytest.mark.parametrize("text", ["driver 12040 card a 90", "driver 13000 card a 70"])
def test_cuda_13_is_passed_over_for_an_old_driver_or_an_old_card(machine, text):
    hone = machine(text, TOOLKIT, nvrtc("12.8"))
    assert {k: v for k, v in versions(hone).items() if k != "driver"} == {"nvrtc": "12.8"}
    assert f"the cuBLASLt in {TOOLKIT} is for CUDA 13" in findings(hone)


def test_an_old_card_takes_no_library_from_a_newer_one(machine):
    old, new, _ = machine("card a 70 card b 90", TOOLKIT, nvrtc("12.8")).rows("devices")
    assert [card["versions"]["nvrtc"] for card in (old, new)] == ["12.8", "13.0"]
    assert ["cublaslt" in card["versions"] for card in (old, new)] == [False, True]


def test_a_login_shell_without_a_gpu_lists_and_exports_what_jobs_have_made(machine, node, tmp_path):
    home = {"HONE_CACHE_LOCATION": tmp_path / "hone.db"}
    login, job = node(**home), machine("card a 90", SLURM_JOB_ID=1, **home)
    assert login.rows("list") == []
    job(f"tune {SOFTMAX}")
    job.python("import hone; hone.Client()._session.deposit('key', 'label', b'code', 1)")
    job("stop")
    assert [row["device"] for row in login.rows("list")] == ["Mock 90"]
    login(f"export {tmp_path}/all.hone")
    imported = node().json(f"import {tmp_path}/all.hone")
    assert (imported["added"], imported["artifacts"]) == (1, 1)


def test_the_library_path_comes_before_a_newer_copy(machine):
    assert versions(machine("card a 90", nvrtc("12.8")))["nvrtc"] == "12.8"


def test_a_compiler_that_knows_the_card_comes_before_one_that_does_not(machine):
    assert versions(machine("card a 120", nvrtc("12.6")))["nvrtc"] == "13.0"


def test_a_card_that_is_newer_than_the_compiler_gets_ptx_and_the_vendors_candidates(machine):
    hone = machine("driver 14000 card a 140")
    assert versions(hone)["ptx"] == "120"
    assert "does not know this card" in findings(hone)
    assert hone.json("lookup matmul m=8 n=8 k=8 --on-miss background")["strategy"].startswith(
        "cublaslt"
    )


@pytest.mark.parametrize(
    ("driver", "version", "cause"),
    [
        (12020, "12.8", "the driver is for CUDA 12.2, and Hone needs 12.4"),
        (12040, "12.5", "is too old: Hone needs 12.6"),
        (12080, None, "is for CUDA 13, and the driver is for CUDA 12.8"),
    ],
)
def test_what_cannot_compile_for_the_gpu_is_refused_by_name(machine, driver, version, cause):
    hone = machine(f"driver {driver} card a 90", *([nvrtc(version)] if version else []))
    assert cause in hone(f"tune {SOFTMAX} --device gpu", status=1)
    assert cause in findings(hone)


def test_a_bundles_modules_go_only_to_a_driver_that_can_load_them(machine, tmp_path):
    def bundle(*libraries):
        baker = machine("card a 90", *libraries)
        baker(f"tune {SOFTMAX}")
        baker(f"export {tmp_path}/all.hone")

    old = machine("driver 12040 card b 90", HONE_BUNDLE=tmp_path / "all.hone")
    bundle()
    assert "is for CUDA 13, and the driver" in old(f"lookup {SOFTMAX}", status=1)
    bundle(nvrtc("12.8"))
    assert old.json(f"lookup {SOFTMAX}")["source"] == "cache"


def test_gpus_that_appear_after_the_daemon_has_started_are_found(machine):
    hone = machine("")
    hone.serve()
    assert gpus(hone) == []
    hone.write("machine", "card a 90")
    eventually(lambda: hone.log.count("listening") == 2)
    assert gpus(hone) == [uuid("a")]

    hone.write("machine", "card a 90 card b 90")
    assert "does not see" in hone(f"tune {SOFTMAX} --device {uuid('b')}", status=1)
    eventually(lambda: hone.log.count("listening") == 3)
    assert hone.json(f"tune {SOFTMAX} --device {uuid('b')}")["source"] == "tuned"


def test_any_dlpack_library_gets_a_gpu_array_of_its_own_kind(machine):
    script = """
        import sys, hone
        from hone._native import new_array, view_of_dlpack

        class Array:
            def __init__(self, memory):
                self.memory = memory

            def __dlpack__(self, **options):
                return self.memory.__dlpack__(**options)

            def __array_namespace__(self):
                return sys.modules[__name__]

        from_dlpack = Array
        made = hone.execute("softmax", Array(new_array("float32", (8, 64), 1)))
        view = view_of_dlpack(made)
        print(type(made).__name__, view.dtype, tuple(view.shape), view.gpu)
        """
    assert machine("card a 90 card b 90").python(script) == ["Array float32 (8, 64) 1"]


def test_explain_shows_the_compilers_warnings_also_of_a_stored_module(machine):
    hone = machine("card a 90")
    hone.write(
        "spill.cu",
        """
        __global__ void __launch_bounds__(1024, 2) spill(float* x, int n) {
          float kept[64];
          #pragma unroll
          for (int i = 0; i < 64; ++i) kept[i] = ((volatile float*)x)[i % n];
          #pragma unroll
          for (int i = 0; i < 64; ++i) ((volatile float*)x)[i % n] = kept[63 - i];
        }
        """,
    )
    hone.write("spill.toml", SPILL)
    for size in (64, 4096):
        hone(f"tune spill.toml n={size}")
        assert "spill stores" in hone(f"explain spill.toml n={size}")
        assert "spill" in hone.json(f"explain spill.toml n={size}")["trials"][0]["compiler_log"]
        hone("stop")
