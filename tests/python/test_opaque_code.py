"""A function that calls code whose variables Hone cannot restore runs once for each call."""

import ctypes
import importlib
import os
import subprocess
import sys
import sysconfig
import types
import weakref

import pytest

import hone

COUNTER = """
#include <Python.h>
static long calls;
long bump(void) { return ++calls; }
static PyObject* Step(PyObject* self, PyObject* none) { return PyLong_FromLong(bump()); }
static PyMethodDef methods[] = {{"step", Step, METH_NOARGS}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "tally", NULL, -1, methods};
PyObject* PyInit_tally(void) { return PyModule_Create(&module); }
"""
LIBRARY = """
calls = 0
def step():
    global calls
    calls += 1
    return calls
class Ticket:
    def __init__(self):
        self.number = step()
"""


@pytest.fixture
def tuned(client):
    return hone.autotune(key=[], client=client, space={"way": [0, 1]})


@pytest.fixture
def native(tmp_path):
    path, headers = tmp_path / "tally.so", sysconfig.get_path("include")
    command = ["cc", "-shared", "-fPIC", f"-I{headers}", "-o", path, "-xc", "-"]
    subprocess.run(command, input=COUNTER, text=True, check=True)
    return path


@pytest.fixture(params=["extension", "installed"])
def tally(request, tmp_path, monkeypatch):
    if request.param == "extension":
        folder = request.getfixturevalue("native").parent
    else:
        (folder := tmp_path / "site-packages").mkdir()
        (folder / "tally.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(folder)
    yield importlib.import_module("tally")
    del sys.modules["tally"]


def counts_once(tuned, step, cause):
    tunable = tuned(lambda *, way: step())
    with pytest.warns(hone.HoneWarning, match=f"{cause}.*`writes`"):
        assert [tunable(), tunable()] == [1, 2]


@pytest.mark.parametrize("way", ["module", "function", "member", "class's member", "import"])
def test_a_counter_in_a_module_that_hone_cannot_copy_is_stepped_once(tuned, tally, way):
    function, members = tally.step, {"step": tally.step}

    class Kernels:
        library = tally

    def importing():
        import tally

        return tally.step()

    steps = {
        "module": lambda: tally.step(),
        "function": lambda: function(),
        "member": lambda: members["step"](),
        "class's member": lambda: Kernels.library.step(),
        "import": importing,
    }
    counts_once(tuned, steps[way], "the variables inside tally")


@pytest.mark.parametrize("tally", ["installed"], indirect=True)
def test_a_librarys_object_is_copied_but_making_one_counts_once(tuned, client, tally):
    kind = tally.Ticket
    counts_once(tuned, lambda: kind().number, "the variables inside tally")
    ticket = kind()
    assert tuned(lambda x, *, way: x.number)(ticket) == 3
    assert client.stats().verdicts == 1


@pytest.mark.parametrize("way", ["library", "function", "loading"])
def test_a_counter_behind_ctypes_is_stepped_once(tuned, native, way):
    library, path = ctypes.CDLL(native), str(native)
    function = library.bump
    steps = {
        "library": lambda: library.bump(),
        "function": lambda: function(),
        "loading": lambda: ctypes.CDLL(path).bump(),
    }
    counts_once(tuned, steps[way], "(ctypes|native code)")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_modules_attribute_is_stepped_once(tuned):
    torch = pytest.importorskip("torch")

    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self) -> int:
            self.calls += 1
            return self.calls

    counts_once(tuned, torch.jit.script(Counter()), "TorchScript")


def test_the_callers_word_lets_such_code_be_tuned(client, tally):
    tuned = hone.autotune(key=[], client=client, space={"way": [0, 1]}, writes=[])
    assert tuned(lambda *, way: tally.step() * 0.0 + 2).choose().source == "tuned"


@pytest.mark.parametrize("way", ["pointer", "proxy", "subclass", "modules"])
def test_a_counter_that_no_name_leads_to_is_stepped_once(tuned, monkeypatch, way):
    class Base: ...

    class Counter(Base):
        value = 0

    def step(counter):
        counter.value += 1
        return counter.value

    pointer, counter = ctypes.pointer(ctypes.c_int()), Counter()
    proxy = weakref.proxy(counter)
    monkeypatch.setitem(sys.modules, "counter", counter)
    steps = {
        "pointer": lambda: step(pointer.contents),
        "proxy": lambda: step(proxy),
        "subclass": lambda: step(Base.__subclasses__()[0]),
        "modules": lambda: step(sys.modules["counter"]),
    }
    counts_once(tuned, steps[way], "cannot be undone")


def test_what_weak_references_lead_to_is_stepped_once_and_tuned(tuned, client):
    class Counter:
        calls = 0

    one, other = Counter(), Counter()
    reference, registry = weakref.ref(one), weakref.WeakValueDictionary(first=other)

    @tuned
    def step(*, way):
        reference().calls += 1
        registry["first"].calls += 1

    step()
    assert (one.calls, other.calls, client.stats().verdicts) == (1, 1, 1)


def test_a_long_linked_list_is_stepped_once(tuned):
    head = last = types.SimpleNamespace(calls=0, next=None)
    for _ in range(2000):
        head = types.SimpleNamespace(next=head)

    def step():
        node = head
        while node.next:
            node = node.next
        node.calls += 1

    with pytest.warns(hone.HoneWarning, match="cannot be copied"):
        tuned(lambda *, way: step())()
    assert last.calls == 1


def test_reading_the_command_line_and_joining_paths_is_tuned(tuned):
    assert tuned(lambda *, way: os.path.normpath(sys.argv[0])).choose().source == "tuned"
