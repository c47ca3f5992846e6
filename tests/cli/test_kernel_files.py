"""The formats around users' kernels: TOML, T1, T4, Kernel Tuner's caches and TunableOp's CSV."""

import itertools
import json
import random

import numpy as np
import pytest
from conftest import EXAMPLES, SHARED

COUNTS = {
    "convolution_milo": 4362,
    "hotspot_milo": 82984,
    "gemm_milo": 116928,
    "CoulombSum3d": 210,
    "KernelTuningCudaScript": 4,
    "GEMM-CAFF": 10312,
    "hotspot-CAFF": 349853,
}
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason=f"{SHARED} is absent")


def t1(values, conditions=(), **specification):
    return {
        "ConfigurationSpace": {
            "TuningParameters": [
                {"Name": k, "Type": "int", "Values": str(v)} for k, v in values.items()
            ],
            "Conditions": [{"Parameters": [], "Expression": text} for text in conditions],
        },
        "KernelSpecification": specification,
    }


def vector(name, access, **rest):
    return {
        "Name": name,
        "Type": "float",
        "MemoryType": "Vector",
        "AccessType": access,
        "Size": 64,
    } | rest


@pytest.fixture
def add(hone):
    """A T1 file in which step=2 is wrong and step=3 does not compile."""
    source = """
        static_assert(step != 3);
        void add(float* c, const float* a, const float* b, float k) {
          for (int i = 0; i < 64; i += step) c[i] += a[i] + b[i] + k * (scale > 0);
        }
    """
    hone.write("add.cc", source)
    np.arange(64, dtype="f4").tofile(hone.folder / "b.bin")
    arguments = [
        vector("c", "WriteOnly", FillType="Constant", FillValue=1),
        vector("a", "ReadOnly", FillType="Generator", DataSource="i % 4 if i else 9"),
        vector(
            "b",
            "ReadOnly",
            FillType="BinaryRaw",
            DataSource="b.bin",
            Type="float4",
            Size="max(step) * 5 + 1",
        ),
        {"Name": "k", "Type": "float", "MemoryType": "Scalar", "FillValue": 0.5},
    ]
    expected = {
        "TargetName": "c",
        "FillType": "Generator",
        "DataSource": "i + 1.5 + (i % 4 if i else 9)",
    }
    document = t1(
        {"step": [2, 1, 3], "scale": [0.5, 1.5]},
        Language="C++",
        KernelName="add",
        KernelFile="add.cc",
        CompilerOptions=[""],
        ProblemSize=[64],
        Arguments=arguments,
        ReferenceArguments=[
            expected | {"ValidationMethod": "AbsoluteDifference", "ValidationThreshold": 0.1}
        ],
    )
    hone.write("add.json", json.dumps(document, indent=1))
    return document


@needs_shared
@pytest.mark.parametrize("name", COUNTS)
def test_public_t1_files_have_their_known_counts(hone, name):
    assert hone.json(f"space {SHARED}/t1/{name}.json")["valid"] == COUNTS[name]


def test_random_conditions_count_as_they_do_in_python(hone):
    chance = random.Random(5)
    values = {"a": [-3, 0, 1, 2, 5], "b": [-2, 1, 3, 4], "c": [-1.5, 0.5, 2.0]}

    def term(depth):
        if depth == 0:
            return chance.choice([*values, "2", "-3"])
        x, y, z = (term(chance.randrange(depth)) for _ in range(3))
        operator = chance.choice(["+", "-", "*", "/", "//", "%", "<", "==", "and", "or"])
        return chance.choice(
            [
                f"{x} {operator} {y}",
                f"({x} {operator} {y})",
                f"({x} if {y} else {z})",
                f"(not {x})",
                f"min({x}, {y})",
            ]
        )

    def holds(text, point):
        try:
            return bool(eval(text, dict(zip(values, point, strict=True))))
        except ZeroDivisionError:
            return False

    for _ in range(60):
        text = f"{term(4)} <= {term(3)}"
        hone.write("space.json", json.dumps(t1(values, [text])))
        count = sum(holds(text, point) for point in itertools.product(*values.values()))
        assert hone.json("space space.json")["valid"] == count, text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "THREADS * ITEMS",
            "THREAD * ITEMS",
            "k.toml:3: 'cdiv(n, THREAD * ITEMS)': THREAD is unknown",
        ),
        ('block = "', 'blok = "', "k.toml:4: unknown key 'blok'"),
        ('"i32"', '"i33"', "k.toml:8: 'i33' is not one of"),
        ('"saxpy.cu"', '"none.cu"', "k.toml:1: cannot read"),
        ('name = "y"', 'name = "x"', "k.toml:11: x is declared twice"),
        ("[1, 2, 4, 8]", "[]", "k.toml:19: '[]': a parameter's values"),
        ("[1, 2, 4, 8]", "{ values = [1], default = 2 }", "k.toml:19: the default of ITEMS"),
        ("value = 2.0", "value = 2.0, shape = 3", "k.toml:9: a needs either a value"),
        ("[sizes]", "[sizes", "k.toml:14: "),
    ],
)
def test_a_mistake_in_toml_is_named_with_its_line(hone, old, new, message):
    hone.write("saxpy.cu", "")
    hone.write("k.toml", (EXAMPLES / "saxpy.toml").read_text().replace(old, new))
    assert message in hone("space k.toml", status=2)


def test_a_mistake_in_t1_is_named_with_its_line(hone, add):
    text = (hone.folder / "add.json").read_text()
    line = text[: text.index("BinaryRaw")].count("\n") + 1
    hone.write("add.json", text.replace("BinaryRaw", "Script"))
    assert f"add.json:{line}: the FillType Script" in hone("tune add.json", status=2)
    assert hone.json("space add.json") == {
        "file": "add.json",
        "valid": 6,
        "combinations": 6,
        "tunable": False,
    }
    hone.write("add.json", text.replace('"BinaryRaw"', '"Random", "FillType": "Constant"'))
    assert f"add.json:{line}: 'FillType' is given twice" in hone("space add.json", status=2)


def test_a_t1_file_is_tuned_against_its_reference_and_within_its_budget(hone, add):
    assert "step=1" in hone.json("tune add.json --level full")["strategy"]
    outcomes = hone.outcomes("add.json")
    assert "differ from the reference by 1.1e+03 in all" in outcomes["add step=2 scale=0.5"]
    assert "add.cc:1" in outcomes["add step=3 scale=1.5"]
    add["ConfigurationSpace"]["TuningParameters"][0]["Default"] = 1
    hone.write(
        "add.json", json.dumps(add | {"Budget": {"Type": "ConfigurationCount", "BudgetValue": 2}})
    )
    assert hone.json("tune add.json --level full")["incomplete"]
    assert len(hone.outcomes("add.json")) == 2


@pytest.mark.filterwarnings("ignore:None of the tunable parameters")
@pytest.mark.parametrize("form", ["t4", "kernel-tuner"])
def test_kernel_tuner_loads_what_is_exported(hone, add, form):
    kernel_tuner = pytest.importorskip("kernel_tuner")
    hone(f"export add.json --format {form}", status=3)
    winner = hone.json("tune add.json --level full")
    assert hone.json(f"export add.json --format {form} -o out.json")["trials"] == 6
    assert hone.json("replay out.json --seeds 1")["configurations"] == 6
    values = {"step": [2, 1, 3], "scale": [0.5, 1.5]}
    source = "__global__ void add(int x) {}"
    results, _ = kernel_tuner.tune_kernel(
        "add",
        source,
        [64],
        [np.int32(0)],
        values,
        cache=str(hone.folder / "out.json"),
        simulation_mode=True,
        quiet=True,
    )
    times = {
        f"add step={r['step']} scale={r['scale']}": r["time"]
        for r in results
        if "__error__" not in r
    }
    assert len(times) == 2
    assert times[winner["strategy"]] * 1e3 == pytest.approx(winner["time_us"], abs=1e-3)


@needs_shared
def test_exported_t4_passes_its_schema(hone, add):
    jsonschema = pytest.importorskip("jsonschema")
    hone("tune add.json --level full")
    exported = json.loads(hone("export add.json --format t4"))
    jsonschema.validate(
        exported, json.loads((SHARED / "schemas/T4-results-schema.json").read_text())
    )
    outcomes = sorted(result["invalidity"] for result in exported["results"])
    assert outcomes == ["compile"] * 2 + ["correct"] * 2 + ["correctness"] * 2
    assert all(
        r["times"]["compilation"] == r["times"]["compilation_time"] > 0 for r in exported["results"]
    )


def test_another_tuners_best_is_tried_first(hone):
    cache = {str(h): {"HEIGHT": h, "WIDTH": 32, "time": 1 / h} for h in (8, 128)}
    hone.write(
        "cache.json", json.dumps({"tune_params": {"HEIGHT": [], "WIDTH": []}, "cache": cache})
    )
    problem = f"{EXAMPLES}/blocked.toml m=9 n=9"
    hone(f"tune {problem} --start-from cache.json --evaluations 2")
    assert set(hone.outcomes(problem)) == {
        "blocked HEIGHT=1 WIDTH=1",
        "blocked HEIGHT=128 WIDTH=32",
    }


def doubling(hone, parameters, conditions="[]"):
    hone.write("k.c", "void f(float* y, const float* x) { y[0] = 2 * x[0]; }")
    arguments = """[
      { name = "y", type = "F32", shape = [1], access = "Write" },
      { name = "x", type = "Float", shape = [1] },
    ]"""
    head = f'source = "k.c"\nfunction = "f"\narguments = {arguments}\nconditions = {conditions}'
    hone.write("k.toml", f"{head}\nsizes.n = 900\n[parameters]\n{parameters}")


def start_from(hone, *fastest_first):
    """What is tried after the default, and what is said."""
    cache = {str(i): row | {"time": 1 + i} for i, row in enumerate(fastest_first)}
    names = {name: [] for name in fastest_first[0]}
    hone.write("c.json", json.dumps({"tune_params": names, "cache": cache}))
    tune = hone.start("hone", "tune", "k.toml", "--start-from=c.json", "--evaluations=2")
    return tune.communicate()[1], hone.outcomes("k.toml")


@pytest.mark.parametrize(
    ("parameters", "rows", "tried"),
    [
        ("", [{"TILE": 771, "nvml_gr_clock": 1200}], "TILE=771"),
        ("WIDTH = [15, 16]", [{"TILE": 771}], "TILE=771 WIDTH=15"),
        ("WIDTH = [15, 16]", [{"TILE": 772}], "TILE=772 WIDTH=16"),
        (
            'WIDTH = [15]\nPAD = ["edge", "none"]',
            [{"TILE": 7.0, "PAD": "none"}],
            "TILE=7 WIDTH=15 PAD=none",
        ),
        ("WIDTH = [1, 2.5]", [{"TILE": 771, "WIDTH": 1}], "TILE=771 WIDTH=1"),
        ("WIDTH = [false, true]", [{"TILE": 771, "WIDTH": True}], "TILE=771 WIDTH=1"),
        ("", [{"TILE": tile} for tile in range(920, 898, -1)], "TILE=899"),
    ],
)
def test_a_cache_with_other_parameters_is_fitted_to_the_kernel(hone, parameters, rows, tried):
    conditions = '["TILE != 772 or WIDTH == 16"]' if "WIDTH" in parameters else "[]"
    doubling(hone, f'TILE = "range(1, n)"\n{parameters}', conditions)
    said, outcomes = start_from(hone, *rows)
    assert f"f {tried}" in outcomes
    assert not said


@pytest.mark.parametrize("row", [{"TILE": 5000}, {"tile": 7}])
def test_a_cache_that_is_of_no_use_is_named(hone, row):
    doubling(hone, 'TILE = "range(1, n)"')
    assert "no configuration of c.json was tried" in start_from(hone, row)[0]


def test_an_export_has_each_value_as_python_writes_it(hone):
    doubling(hone, 'FUSED = [true, false]\nKIND = ["1e3"]\nSCALE = [1e-5]\nSTEP = [1]')
    hone("tune k.toml")
    exported = json.loads(hone("export k.toml --format Kernel-Tuner"))
    values = exported["tune_params"]
    assert json.dumps(list(values.values())) == '[[false, true], ["1e3"], [1e-05], [1]]'
    assert set(exported["cache"]) == {
        ",".join(map(str, point)) for point in itertools.product(*values.values())
    }
    assert exported["cache"]["True,1e3,1e-05,1"]["FUSED"] is True


@pytest.mark.parametrize(
    ("head", "before", "separator"),
    [("sep=;\r\n", "", ";"), ('"SEP=|"\n', "", "|"), ("", ",", ","), ("sep=\t\n", '""\t\t', "\t")],
)
def test_tunable_op_rows_read_alike_from_a_spreadsheet(hone, head, before, separator):
    rows = [
        ("Validator", "PT_VERSION", "2.11.0"),
        ("GemmTunableOp_float_NT", "nt_3_4_5", "Default"),
    ]
    hone.write("ops.csv", head + "".join(before + separator.join(row) + "\n" for row in rows))
    assert hone.json("tune ops.csv")["problem"] == "matmul m=4 n=3 k=5 dtype=f32 layout=tn"


def test_a_workload_can_name_a_kernels_file(hone, add):
    hone.write("lists/work.txt", "../add.json\nmatmul m=2 n=2 k=2 dtype=BFloat16\n")
    problems = [
        json.loads(line)["problem"] for line in hone("tune lists/work.txt --json").splitlines()
    ]
    assert problems == ["add", "matmul m=2 n=2 k=2 dtype=bf16 layout=nn"]


def test_tunable_op_rows_are_row_major_products(hone):
    rows = """
        Validator,PT_VERSION,2.11.0
        GemmTunableOp_BFloat16_TN,tn_24_16_32_ld_32_32_24,Default,0.1
        GemmAndBiasTunableOp_BFloat16_TN,tn_24_16_32_ld_32_32_24,BLAS_PARAMS: { a: 1, b: 2 }
        GemmTunableOp_float_NT,nt_3_4_5
        GemmStridedBatchedTunableOp_Half_NN,nn_3_4_5_B_6_ld_3_5_3
        GemmTunableOp_double_NN,nn_3_4_5_ld_8_5_3
        ScaledGemmTunableOp_Float8_e4m3fn_TN,tn_1_2_3_rw_0
    """
    hone.write("ops.csv", rows)
    output, warnings = hone.start("hone", "tune", "ops.csv", "--json").communicate()
    assert [json.loads(line)["problem"] for line in output.splitlines()] == [
        "matmul m=16 n=24 k=32 dtype=bf16 layout=nt",
        "matmul m=16 n=24 k=32 dtype=bf16 layout=nt bias=true",
        "matmul m=4 n=3 k=5 dtype=f32 layout=tn",
        "matmul m=4 n=3 k=5 batch=6 dtype=f16 layout=nn",
        "matmul f64[4,5] f64[5,3]:[8,1] -> f64[4,3]",
    ]
    assert "ops.csv:7: rows of ScaledGemm" in warnings
    hone.write("ops.csv", rows.replace("nt_3_4_5", "nt_3_4"))
    assert "ops.csv:4: 'nt_3_4'" in hone("tune ops.csv", status=2)
