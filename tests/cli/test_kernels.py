"""Tuning users' own functions. They run on the CPU, so their faults are real ones."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import EXAMPLES, eventually, free_address

TWICE = """
    #include <stdlib.h>
    #include <unistd.h>
    void twice(float* y, float* x, long n) {
      usleep(MODE == 0 ? 3000 : MODE == 1 ? 300 : 0);
      if (MODE == 2) *(volatile int*)0 = 1;
      if (MODE == 3) sleep(8);
      for (long i = 0; i < (MODE == 4 ? n / 2 : n); ++i) y[i] = MODE == 5 ? x[i] : 2 * x[i];
      if (MODE == 6) y[n] = 0;
      if (MODE == 7) x[0] = 5;
      if (MODE == 8) exit(3);
    #if MODE == 9
      oops;
    #endif
    }
    void plain(float* y, float* x, long n) { while (n--) y[n] = x[n] + x[n]; }
"""


def each(value):
    return f"void twice(float* y, float* x, long n) {{ while (n--) y[n] = {value}; }}"


def with_fault(statement):
    source = each("2 * x[n]").replace("while", f"{statement}; while")
    return f"#include <signal.h>\n#include <unistd.h>\n{source}"


def define(hone, source=TWICE, modes=(0, 1), top="", y="", bottom="", name="k.c", folder="."):
    hone.write(f"{folder}/{name}", source)
    text = f"""
        source = "{name}"
        function = "twice"
        {top}
        arguments = [
          {{ name = "y", type = "f32", shape = ["n"], access = "write"{y} }},
          {{ name = "x", type = "f32", shape = ["n"] }},
          {{ name = "count", type = "i64", value = "n" }},
        ]
        sizes.n = {{ default = 1000, anchored = true }}
        parameters.MODE = {list(modes)}
        {bottom}
    """
    hone.write(f"{folder}/k.toml", text)


def run(hone, line, *arrays, **options):
    for i, array in enumerate(arrays):
        np.save(hone.folder / f"{i}.npy", array)
    said = hone(
        f"run {line} {' '.join(f'{i}.npy' for i in range(len(arrays)))} -o out.npy", **options
    )
    return said if options else np.load(hone.folder / "out.npy")


def test_a_key_that_falls_among_the_parameters_is_refused(hone):
    define(hone, bottom='parameters.conditions = ["MODE > 0"]')
    assert "conditions belongs above [parameters]" in hone("space k.toml", status=2)
    define(hone, bottom="parameters.block = { values = [1, 2] }")
    assert hone.json("space k.toml")["valid"] == 4


def test_a_parameter_may_have_as_many_values_as_the_limit(hone):
    define(hone, each("2 * x[n]"), modes=[0], bottom='parameters.WIDE = "range(65536)"')
    assert hone.json("space k.toml")["valid"] == 65536
    assert hone.json("tune k.toml --level minimal")["strategy"].startswith("twice MODE=0 WIDE=")


def test_each_fault_is_named_and_a_good_candidate_wins(hone):
    hone.serve("--set", "tuning.trial_timeout=1s")
    define(hone, modes=range(10), bottom='reference = { function = "plain" }')
    assert hone.json("tune k.toml --level full")["strategy"] == "twice MODE=1"
    outcomes = hone.outcomes("k.toml")
    causes = [
        "crash: its process ended on signal 11",
        "timeout",
        "wrong: 500 of 1000 elements of y are unwritten",
        "elements of y differ from the reference, by up to",
        "wrong: it wrote 4 bytes outside y",
        "wrong: it changed 1 elements of x",
        "crash: it ended its process with status 3",
        "compile: compiling k.c: k.c:12:3: error",
    ]
    for mode, cause in enumerate(causes, 2):
        assert cause in outcomes[f"twice MODE={mode}"]
    hone.stop()
    hone.serve()
    assert hone.json("tune k.toml --level full")["source"] == "cache"
    assert hone.json("stats")["trials"] == hone.json("stats")["compiles"] == 0


def test_with_only_wrong_candidates_there_is_no_verdict(hone):
    define(hone, modes=(4, 5), bottom='reference = { function = "plain" }')
    assert "none of the 2 candidates passed" in hone("tune k.toml", status=1)
    assert hone.json("stats")["verdicts"] == 0


def test_another_configuration_stands_in_for_a_default_that_does_not_compile(hone):
    define(hone, modes=(9, 0, 5))
    assert hone.json("tune k.toml")["strategy"] == "twice MODE=0"
    define(hone, modes=(9,))
    assert "k.c:12:3: error" in hone("tune k.toml", status=1)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise(SIGSEGV)", "signal 11"),
        ("pause()", "killed after"),
        ("raise(SIGKILL)", "signal 9"),
        ("raise(SIGTERM)", "signal 15"),
    ],
)
def test_a_default_that_runs_and_fails_leaves_no_reference_and_no_verdict(hone, fault, cause):
    hone.serve("--set", "tuning.trial_timeout=1s")
    define(hone, with_fault(f"if (MODE == 0) {fault}"))
    said = hone("tune k.toml", status=1)
    assert cause in said
    assert "Declare a `reference`" in said
    assert hone.json("stats")["verdicts"] == hone.json("stats")["trials"] == 0


@pytest.mark.parametrize("signal", ["SIGTERM", "SIGINT", "SIGHUP"])
@pytest.mark.parametrize("run", [1, 2], ids=["checking", "timing"])
def test_a_worker_that_is_told_to_end_blames_no_candidate(hone, signal, run):
    hone.serve("--set", "source.confine=off")
    marker = hone.write("marker", "")
    fault = f'static int runs; if (MODE == 1 && ++runs == {run} && !access("{marker}", F_OK))'
    define(hone, with_fault(f"{fault} raise({signal})"))
    assert "no candidate is blamed" in hone("tune k.toml", status=1)
    assert not any(hone.outcomes("k.toml").values())
    marker.unlink()
    hone("tune k.toml")
    assert hone.outcomes("k.toml") == {"twice MODE=0": None, "twice MODE=1": None}


def test_a_candidate_that_was_killed_twice_is_tried_again_by_the_next_tune(hone):
    hone.serve("--set", "source.confine=off")
    marker = hone.write("marker", "")
    define(hone, with_fault(f'if (MODE == 1 && !access("{marker}", F_OK)) raise(SIGKILL)'))
    assert hone.json("tune k.toml")["strategy"] == "twice MODE=0"
    marker.unlink()
    hone("tune k.toml")
    assert hone.outcomes("k.toml") == {"twice MODE=0": None, "twice MODE=1": None}


def test_a_source_that_never_compiles_is_given_up_on(hone):
    hone.write("plain.c", "void plain(float* y, float* x, long n) { while (n--) y[n] = 2 * x[n]; }")
    define(
        hone,
        "int x = MODE;\n#error always",
        range(2000),
        bottom='reference = { source = "plain.c", function = "plain" }',
    )
    assert "k.c:2" in hone("tune k.toml --level full", status=1)
    assert len(hone.outcomes("k.toml")) < 200


def test_a_lower_priority_is_tried_only_if_the_higher_fails(hone):
    kernels = 'kernels = [{ function = "plain" }, { name = "first", priority = 1 }]'
    define(hone, modes=(0,), bottom=kernels)
    assert hone.json("tune k.toml")["strategy"] == "first MODE=0"
    assert len(hone.outcomes("k.toml")) == 1
    define(hone, modes=(2,), bottom=kernels + '\nreference = { function = "plain" }')
    assert hone.json("tune k.toml")["strategy"] == "plain MODE=2"


def test_a_changed_header_misses_and_the_same_files_elsewhere_hit(hone):
    header = hone.write("a/lib/factor.h", "#define FACTOR 2\n")
    source = "#include <factor.h>\n" + each("FACTOR * x[n]")
    define(hone, source, top='options = ["-I", "lib"]', folder="a")
    assert hone.json("tune a/k.toml")["source"] == "tuned"
    shutil.copytree(hone.folder / "a", hone.folder / "b")
    assert hone.json("lookup b/k.toml")["source"] == "cache"
    before = header.stat()
    header.write_text("#define FACTOR 3\n")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "checksum" in hone("explain a/k.toml", status=3)
    assert run(hone, "a/k.toml", np.ones(1000, "f4"))[0] == 3


def test_files_saved_on_windows_hit(hone):
    define(hone)
    key = hone.json("tune k.toml")["key"]
    for path in (hone.folder / "k.c", hone.folder / "k.toml"):
        text = path.read_bytes().replace(b"\n", b"\r\n").replace(b'"f32"', b'\t"Float32"')
        path.write_bytes(b"\xef\xbb\xbf" + text)
    assert hone.json("lookup k.toml")["key"] == key


def test_an_update_is_applied_once_and_a_scalar_is_no_part_of_the_key(hone):
    hone.write(
        "k.cc",
        """
        namespace a {
        template <class T, int kStep>
        void f(T* x, long n, T by) { for (long i = 0; i < n; i += kStep) x[i] *= by; }
        }
        """,
    )
    toml = """
        source = "k.cc"
        function = "a::f<TYPE, STEP>"
        arguments = [
          { name = "x", type = "int64", shape = "n", access = "update" },
          { name = "count", type = "long", value = "n" },
          { name = "by", type = "i64", value = 2 },
        ]
        sizes.n = {}
        parameters = { TYPE = ["long", "long long"], STEP = [1, 2] }
    """
    hone.write("k.toml", toml)
    threes = np.full(64, 3 + 2**60)
    for _ in ("cold", "warm"):
        np.testing.assert_array_equal(run(hone, "k.toml", threes), threes * 2, strict=True)
    np.testing.assert_array_equal(run(hone, "k.toml by=-1", threes), -threes)
    assert hone.json("stats")["tunes"] == 1
    assert "wrong" in hone.outcomes("k.toml n=64")["f STEP=2 TYPE=long long"]
    assert "1.5, which is not a whole" in run(hone, "k.toml by=1.5", threes, status=2)


def test_tolerances_options_and_expected_values_are_the_users(hone):
    source = each("1e-9 * x[n] * (FACTOR + MODE * 1e-2)")
    options = 'options = "-DFACTOR=2"'
    define(hone, source, top=options)
    hone("tune k.toml")
    assert "wrong" in hone.outcomes("k.toml")["twice MODE=1"]
    hone("tune k.toml --atol inf")
    assert hone.outcomes("k.toml --atol inf")["twice MODE=1"] is None
    define(hone, source, top=options, y=", rtol = 1e-2")
    hone("tune k.toml")
    assert hone.outcomes("k.toml")["twice MODE=1"] is None

    x = np.arange(50.0)
    np.save(hone.folder / "x.npy", x.astype(">f4"))
    np.save(hone.folder / "y.npy", 2.01e-9 * x)
    define(hone, source, top=options, y=', expected = "y.npy"')
    toml = (hone.folder / "k.toml").read_text()
    hone.write("k.toml", toml.replace('shape = ["n"] }', 'shape = ["n"], sample = "x.npy" }'))
    answer = hone.json("tune k.toml")
    assert (answer["problem"], answer["strategy"]) == ("twice n=50", "twice MODE=1")
    assert "the shape [50], and this problem needs f32[9]" in hone("tune k.toml n=9", status=2)


def test_the_callers_sample_is_what_is_tuned_on(hone):
    source = each("MODE && x[n] > 5 ? 0 : x[n]")
    define(hone, source)
    np.save(hone.folder / "x.npy", np.full(1000, 9, "f4"))
    assert hone.json("tune k.toml")["key"] != hone.json("tune k.toml --sample x=x.npy")["key"]
    assert hone.outcomes("k.toml")["twice MODE=1"] is None
    assert "wrong" in hone.outcomes("k.toml --sample x=x.npy")["twice MODE=1"]


def test_the_cpu_example_serves_its_bucket_and_any_order_of_array(hone):
    example = EXAMPLES / "blocked.toml"
    for shape in ((100, 70), (99, 65), (0, 5)):
        a = np.asfortranarray(np.random.default_rng(1).random(shape, "f4"))
        np.testing.assert_array_equal(run(hone, example, a), a.T, strict=True)
    assert hone.json("stats")["tunes"] == 1
    assert "must be f32[2,2]" in run(hone, example, np.ones((2, 2)), status=2)
    assert "n is missing" in hone(f"tune {example} m=4", status=2)
    assert "only on a GPU" in hone(f"tune {example} m=4 n=4 --objective energy-delay", status=2)
    assert "only for a GPU" in hone(f"tune {EXAMPLES}/saxpy.toml n=4", status=2)


@pytest.fixture
def confined(hone):
    """A daemon that confines, and a file that it must keep from users' code."""
    hone.variables["PASSWORD"] = "swordfish"
    hone.serve("--set", "source.confine=required", "--set", "tuning.compile_timeout=5s")
    define(hone)
    if "this kernel has no" in (errors := hone.start("hone", "lookup", "k.toml").communicate()[1]):
        pytest.skip(errors)
    return hone.write("private/secret.h", "#error swordfish\n")


def test_an_include_of_a_private_file_reads_nothing(hone, confined):
    define(hone, f'#include "{confined}"\n')
    said = hone("tune k.toml", status=1)
    assert "Permission denied" in said
    assert "swordfish" not in said + hone.log
    hone.stop()
    hone.serve("--set", f"source.readable={confined.parent}")
    assert "swordfish" in hone("tune k.toml", status=1)


def test_a_candidate_reaches_no_file_socket_or_secret(hone, confined):
    source = f"""
        #include <fcntl.h>
        #include <stdlib.h>
        #include <sys/socket.h>
        void twice(float* y, float* x, long n) {{
          y[0] = open("{confined}", O_RDONLY) >= 0;
          y[1] = open("{confined}.new", O_WRONLY | O_CREAT, 0600) >= 0;
          y[2] = socket(AF_INET, SOCK_STREAM, 0) >= 0 || socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
          y[3] = getenv("PASSWORD") != 0;
          y[4] = open("scratch", O_WRONLY | O_CREAT, 0600) >= 0;
        }}
    """
    define(hone, source)
    assert run(hone, "k.toml", np.ones(5, "f4")).tolist() == [0, 0, 0, 0, 1]


def test_a_runaway_template_is_stopped_with_its_compiler(hone, confined):
    source = """
        template <int kDepth, class T> struct Tree {
          static constexpr long size =
              Tree<kDepth - 1, T*>::size + Tree<kDepth - 1, T* const*>::size;
        };
        template <class T> struct Tree<0, T> { static constexpr long size = 1; };
        void twice(float* y, float* x, long n) { while (n--) y[n] = x[n] * Tree<MODE, int>::size; }
    """
    marker = f"-DRUN_{hone.daemon.pid}"

    def is_our_compiler(process):
        with contextlib.suppress(OSError):
            return marker[2:].encode() in (process / "cmdline").read_bytes()

    define(hone, source, (1, 60), top=f'options = "{marker}"', name="k.cc")
    assert hone.json("tune k.toml")["strategy"] == "twice MODE=1"
    cause = hone.outcomes("k.toml")["twice MODE=60"]
    assert cause.startswith("timeout: compiling") or "memory" in cause
    eventually(lambda: not any(map(is_our_compiler, Path("/proc").glob("[0-9]*"))))


def test_host_code_is_refused_from_a_caller_that_is_not_known(hone):
    address = free_address()
    define(hone)
    shutil.copy(EXAMPLES / "saxpy.cu", hone.folder)
    hone.write("plugin.toml", 'options = ["-ccbin=x"]\n' + (EXAMPLES / "saxpy.toml").read_text())
    hone.variables["HONE_INSECURE"] = "true"
    hone.serve("--listen", address)
    hone.variables["HONE_SERVER"] = address
    assert "k.c is host code" in hone("tune k.toml", status=1)
    assert "'-ccbin=x' is host code" in hone("tune plugin.toml n=1", status=1)
    hone.stop()
    hone.serve("--listen", address, "--set", "source.allow_host_code=true")
    hone.variables["HONE_SERVER"] = address
    assert hone.json("tune k.toml")["source"] == "tuned"


# Runs a program as on a Linux that has no Landlock.
WITHOUT_LANDLOCK = """
import ctypes, errno, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
ALLOW, FAIL = 0x7FFF0000, 0x50000
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
call = seccomp.seccomp_syscall_resolve_name(b"landlock_create_ruleset")
assert seccomp.seccomp_rule_add(rules, FAIL | errno.ENOSYS, call, 0) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def confinement(hone):
    return next(row for row in hone.rows("doctor") if row["check"] == "confinement")


def test_doctor_shows_the_confinement(hone, confined):
    found = confinement(hone)
    assert (found["result"], found["detail"].split()[0]) == ("ok", "Landlock")


@pytest.mark.parametrize("confine", ["available", "off"])
def test_another_users_source_is_refused_where_it_cannot_be_confined(hone, confine):
    address = free_address()
    define(hone)
    hone.variables["HONE_INSECURE"] = "true"
    settings = "--set=source.allow_host_code=true", f"--set=source.confine={confine}"
    hone.serve("--listen", address, *settings, prefix=[sys.executable, "-c", WITHOUT_LANDLOCK])
    del hone.variables["HONE_SERVER"]
    assert hone.json("tune k.toml")["source"] == "tuned"  # The daemon's own user.
    hone.variables["HONE_SERVER"] = address
    if confine == "off":
        hone("tune k.toml")
        assert confinement(hone)["detail"] == "none: source.confine is off"
    else:
        assert "has no Landlock" in hone("tune k.toml", status=1)
        assert confinement(hone)["detail"] == "only seccomp: this Linux has no Landlock"


def test_host_code_is_built_again_for_a_cpu_of_the_same_name_with_other_features(hone):
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode != 0:
        pytest.skip("this user cannot mount")
    define(hone)
    cpuinfo = Path("/proc/cpuinfo").read_text()
    mounting = [
        "unshare",
        "-m",
        "sh",
        "-c",
        'mount --bind cpuinfo /proc/cpuinfo && exec "$@"',
        "sh",
    ]

    def compiles(cpuinfo):
        hone.write("cpuinfo", cpuinfo)
        hone.serve(prefix=mounting)
        source = hone.json("tune k.toml")["source"]
        count = hone.json("stats")["compiles"]
        hone.stop()
        return source, count

    assert compiles(cpuinfo) == ("tuned", 2)
    assert compiles(cpuinfo) == ("cache", 0)
    assert compiles(cpuinfo.replace(" aes ", " ").replace(" fp", " no_fp")) == ("cache", 1)
