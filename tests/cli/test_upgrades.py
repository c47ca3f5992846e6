"""What a change of Hone's own code does to checksums, to pins and to a frozen daemon's verdicts."""

import re
import shutil
import subprocess

import grpc
import pytest
from conftest import ROOT, eventually, field

PROBLEM = "twice n=8 candidates=slow,quick"
FUNCTION = """
    import sys, hone
    def second(x): return RESULT
    def first(x): return x
    try:
        choice = hone.autotune(key=[], name="pick", candidates=RIVALS)(first).choose(1)
        print(choice.name, choice.source)
    except hone.HoneError as error:
        print(error)
"""


def start(hone, version, *flags):
    """A daemon whose family `twice` has this checksum."""
    if hone.daemon:
        hone.stop()
    hone.variables["FAULTY_FOLDER"] = str(hone.folder)
    hone.write("checksum", version)
    hone.serve(*flags, program="faulty_honed")


def served(hone, line):
    answer = hone.json(line)
    return answer["strategy"], answer["source"]


def test_a_pin_is_checked_once_and_holds_until_it_is_unpinned(hone):
    start(hone, "2")
    hone(f"tune {PROBLEM}")
    start(hone, "1")
    hone(f"tune {PROBLEM}")
    hone(f"pin {PROBLEM} --strategy slow")

    for version, checks in (("3", 1), ("3", 0), ("2", 0)):
        start(hone, version)
        for command in ("lookup", "lookup", "lookup --on-miss background", "tune"):
            assert served(hone, f"{command} {PROBLEM}") == ("slow", "pinned")
        assert hone.json("stats")["trials"] == checks
    assert "unpin it first" in hone(f"tune {PROBLEM} --force", status=1)
    hone(f"unpin {PROBLEM}")
    assert served(hone, f"lookup {PROBLEM}") == ("quick", "cache")
    assert not any(row["pinned"] for row in hone.rows("list"))


def test_only_a_pin_outlasts_a_change_of_driver(hone):
    start(hone, "1")
    hone(f"tune {PROBLEM}")
    hone("tune matmul m=8 n=8 k=8")
    hone(f"pin {PROBLEM} --strategy slow")
    hone.write("driver", "13.0")
    start(hone, "1", "--frozen")
    assert served(hone, f"lookup {PROBLEM}") == ("slow", "pinned")
    hone("lookup matmul m=8 n=8 k=8", status=3)


def test_a_pin_outlasts_a_change_of_the_cpus_threads(hone):
    hone.write("cpu", "1 Chip")
    start(hone, "1")
    hone(f"tune {PROBLEM}")
    hone(f"pin {PROBLEM} --strategy slow")
    hone.write("cpu", "2 Chip")
    start(hone, "2")
    assert served(hone, f"tune {PROBLEM}") == ("slow", "pinned")


@pytest.mark.parametrize("state", ["exclusive", "full"])
def test_a_pin_is_served_where_nothing_may_be_measured(hone, state):
    start(hone, "1")
    hone(f"tune {PROBLEM}")
    hone(f"pin {PROBLEM} --strategy slow")
    hone.write("card", state)
    start(hone, "2")
    assert served(hone, f"lookup {PROBLEM}") == ("slow", "pinned")


def test_a_pins_check_does_not_wait_for_the_lease_of_the_candidate_that_asks(hone):
    start(hone, "1")
    hone(f"tune {PROBLEM}")
    hone(f"pin {PROBLEM} --strategy slow")
    start(hone, "2", "--set=tuning.trial_timeout=1h", "--set=tuning.compile_timeout=1h")
    script = f"""
        import hone

        @hone.autotune(key=[], space={{"b": [1, 2]}})
        def ask(*, b): return hone.lookup("{PROBLEM}", on_miss="fail").source

        print(ask())
    """
    assert hone.python(script) == ["pinned"]


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(("version", "cause"), [("without", "no such"), ("wrong", "wrong")])
def test_a_strategy_that_is_gone_or_wrong_is_refused_by_name(hone, frozen, version, cause):
    start(hone, "1")
    hone(f"tune {PROBLEM}")
    if not frozen:
        hone(f"pin {PROBLEM}")
    start(hone, f"{version} quick", *["--frozen"] * frozen)
    for command in ("tune", *(f"lookup --on-miss {way}" for way in ("fail", "wait", "background"))):
        error = hone(f"{command} {PROBLEM}", status=1)
        assert re.search(rf"quick was (pinned|chosen) before an upgrade.*{cause}", error)


def test_no_runner_up_stands_in_for_a_pin(hone):
    problem = "twice n=8 candidates=slow,roomy"
    start(hone, "1")
    hone(f"tune {problem}")
    hone(f"pin {problem} --strategy roomy")
    attributes = {b"n": b"8", b"candidates": b"slow,roomy"}
    entries = (field(4, field(1, key) + field(2, value)) for key, value in attributes.items())
    no_workspace = field(3, b"\x08\x00")
    query = field(1, field(1, b"twice") + b"".join(entries)) + no_workspace
    for version in ("1", "2"):
        start(hone, version)
        with grpc.insecure_channel(hone.variables["HONE_SERVER"]) as channel:
            resolve = channel.unary_unary("/hone.v1.HoneService/Resolve")
            with pytest.raises(grpc.RpcError, match="it is pinned to roomy"):
                resolve(field(1, query), wait_for_ready=True, timeout=60)


def test_a_frozen_daemon_keeps_its_verdict_when_the_fleet_has_one_for_the_new_version(node):
    frozen, other = node(), node()
    fleet = f"--set=fleet.folder={frozen.folder}/fleet", "--set=fleet.poll=50ms"
    start(frozen, "1")
    key = frozen.json(f"tune {PROBLEM}")["key"]
    start(other, "2", *fleet)
    other(f"tune {PROBLEM}")
    other("tune matmul m=8 n=8 k=8")
    eventually(lambda: other.json("stats")["published"] == 2)
    start(frozen, "2", "--frozen", *fleet)
    eventually(lambda: frozen.json("stats")["received"] > 0)
    assert frozen.json(f"lookup {PROBLEM}")["key"] == key


def test_a_new_frozen_node_takes_the_fleets_verdicts_of_its_own_version(node):
    frozen, other = node(), node()
    fleet = f"--set=fleet.folder={frozen.folder}/fleet", "--set=fleet.poll=50ms"
    problems = [f"twice n={n} candidates=quick" for n in (8, 80, 800, 8000)]
    for version in "12":
        start(other, version, *fleet)
        keys = [other.json(f"tune {problem}")["key"] for problem in problems]
        eventually(lambda: other.json("stats")["published"] == len(problems))
    start(frozen, "2", "--frozen", *fleet)
    eventually(lambda: frozen.json("stats")["received"] == 2 * len(problems))
    assert [frozen.json(f"lookup {problem}")["key"] for problem in problems] == keys


def test_a_functions_pin_gives_its_candidate_or_an_error(hone):
    def choose(result, rivals="[second]"):
        return hone.python(FUNCTION.replace("RESULT", result).replace("RIVALS", rivals))[0]

    choose("x")
    hone("pin pick --strategy second")
    assert choose("x + 0") == "second pinned"
    assert "it is pinned to second, which fails" in choose("x + 1")
    assert "it is pinned; unpin it first" in choose("x", rivals="[]")
    hone("unpin pick")
    assert choose("x + 1") == "first tuned"


@pytest.mark.skipif(not (ROOT / "cmake").exists(), reason="this is no source tree")
def test_a_checksum_covers_what_a_family_uses_on_that_kind_of_device(tmp_path):
    shutil.copytree(ROOT / "kernels", tmp_path / "kernels")

    def checksums():
        found = {}
        for family in ("matmul", "conv", "rows", "source"):
            values = f"-DROOT={tmp_path}", f"-DHEADER={tmp_path}/header"
            values += (f"-DFAMILY=kernels/families/{family}",)
            subprocess.run(["cmake", *values, "-P", ROOT / "cmake" / "embed.cmake"], check=True)
            cpu, gpu = re.findall(r'"(\w{32})"', (tmp_path / "header").read_text())
            found |= {f"{family}/cpu": cpu, f"{family}/gpu": gpu}
        return found

    def changed_by(file, addition="int more;\n"):
        before = checksums()
        with (tmp_path / "kernels" / file).open("a") as source:
            source.write(addition)
        return " ".join(name for name, value in checksums().items() if value != before[name])

    assert changed_by("device/element.h", '\n// A "comment"; and  another.\n') == ""
    assert changed_by("device/hopper/wgmma.cuh") == "matmul/gpu conv/gpu"
    assert changed_by("product/gpu/hopper_guesses.cc") == "matmul/gpu conv/gpu"
    assert changed_by("product/cpu/micro.cc") == "matmul/cpu conv/cpu"
    assert changed_by("device/hopper/tiled_loader.cuh") == "matmul/gpu conv/gpu"
    assert changed_by("families/conv/hopper_operands.cuh") == "conv/gpu"
    assert changed_by("families/matmul/describe.cc") == "matmul/cpu matmul/gpu"
    assert changed_by("families/rows/table.h") == "rows/cpu rows/gpu"
    assert changed_by("launch/cublaslt.cc") == "matmul/gpu"
    assert changed_by("launch/cudnn.cc") == "conv/gpu"
    assert changed_by("compile/submitted.cc") == "source/cpu source/gpu"
    assert changed_by("compile/nvrtc.cc") == "matmul/gpu conv/gpu rows/gpu source/gpu"
