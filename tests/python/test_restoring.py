"""A caller's functions: their trials leave no trace."""

import contextlib
import dataclasses
import email.message
import functools
import hashlib
import importlib
import io
import itertools
import logging
import os
import random
import shelve
import socket
import sqlite3
import struct
import subprocess
import sys
import tempfile
import threading
import time
import types
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from counters import COUNTERS
from things import Box, noise

import hone


@pytest.fixture
def autotune(client):
    return functools.partial(hone.autotune, key=[], client=client)


@pytest.fixture
def tuned(autotune):
    return autotune(space={"way": [0, 1]})


def test_objects_generators_and_buffers_are_stepped_once(tuned, client):
    class Model:
        def __init__(self):
            self.weights, self.steps, self.lock = np.zeros(4), 0, threading.Lock()

        @tuned
        def step(self, generator, log, numbers, *, way):
            with self.lock:
                self.weights -= 1
                self.steps += next(numbers)
            log.write("row\n")
            return generator.random(), random.random(), np.random.rand()

    def seeded():
        random.seed(0)
        np.random.seed(0)
        return np.random.default_rng(0)

    model, log = Model(), io.StringIO()
    drawn = model.step(seeded(), log, iter([1, 2]))
    assert drawn == (seeded().random(), random.random(), np.random.rand())
    assert (model.weights[0], model.steps, log.getvalue()) == (-1, 1, "row\n")
    assert client.stats().verdicts == 1


def test_a_closure_is_stepped_once(tuned, client):
    weights, rows, count, generator = np.ones(3), [], 0, random.Random(0)

    def note():
        rows.append(generator.random())

    @tuned
    def step(*, way):
        nonlocal count
        count += 1
        weights[:] *= 2
        note()

    step()
    assert (weights[0], rows, count) == (2, [random.Random(0).random()], 1)
    assert client.stats().verdicts == 1


def test_a_helper_modules_variables_and_a_default_argument_are_stepped_once(tuned):
    helper = types.ModuleType("helper")
    exec("count, rows = 0, []\ndef note(): rows.append(count)", vars(helper))
    seen = []

    @tuned
    def step(log=seen, *, way):
        helper.count += 1
        helper.note()
        log.append(1)

    assert step.choose().source == "tuned"
    step()
    assert (helper.count, helper.rows, seen) == (1, [1], [1])


@pytest.mark.parametrize("kind", COUNTERS)
def test_what_trials_cannot_have_a_copy_of_is_stepped_once(tuned, client, kind):
    step, count = COUNTERS[kind]()
    tunable = tuned(lambda *, way: step())
    assert (tunable(), count()) == (1, 1)
    tunable()
    assert (count(), client.stats().verdicts) == (2, 1)


def test_a_module_that_a_candidate_imports_is_loaded_and_stepped_once(tuned, tmp_path, monkeypatch):
    (tmp_path / "tally.py").write_text("calls, rows = 0, []\nprint('loaded')")
    monkeypatch.syspath_prepend(tmp_path)

    @tuned
    def step(*, way):
        import tally
        from tally import rows

        tally.calls += 1
        rows.append(1)
        return tally.calls

    assert (step(), step.choose().source) == (1, "tuned")
    tally = sys.modules.pop("tally")
    assert (tally.calls, tally.rows) == (1, [1])


@pytest.mark.parametrize("statement", ["import plugin", "importlib.import_module('plugin')"])
def test_trials_see_what_a_lazy_import_registers(autotune, tmp_path, monkeypatch, statement):
    (tmp_path / "plugin.py").write_text("import program\nprogram.factors.append(2)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "program", program := types.ModuleType("program"))
    vars(program).update(factors=[1], importlib=importlib)
    exec(f"def scale(x):\n {statement}\n return x * factors[-1]", vars(program))
    scale = autotune(candidates={"stale": lambda x: x})(program.scale)
    with pytest.warns(hone.HoneWarning, match="rejected as wrong, such as stale"):
        assert (scale(3), program.factors) == (6, [1, 2])
    del sys.modules["plugin"]


@pytest.mark.parametrize("maxsize", [None, 2, 128])
def test_what_filling_a_cache_does_happens_once(autotune, client, capsys, maxsize):
    loaded = []
    table = functools.lru_cache(maxsize)(lambda n: print(n) or loaded.append(n) or n)
    look_up = autotune(key=["n"], space={"way": [0, 1]})(lambda n, *, way: table(n))
    assert [look_up(n) for n in (1, 2, 2, 3, 4)] == [1, 2, 2, 3, 4]
    assert (loaded, capsys.readouterr().out.split()) == ([1, 2, 3, 4], [*"1234"])
    assert client.stats().verdicts == 4


def test_a_tuned_functions_own_attribute_is_stepped_once(tuned):
    @tuned
    def step(*, way):
        step.calls += 1
        return step.calls

    step.calls = 0
    assert (step(), step.calls, step.choose().source) == (1, 1, "tuned")


def test_a_librarys_model_in_a_closure_is_stepped_once(tuned, client):
    torch = pytest.importorskip("torch")
    norm = torch.ao.nn.intrinsic.BNReLU2d(torch.nn.BatchNorm2d(3), torch.nn.ReLU())
    tuned(lambda x, *, way: norm(x))(torch.tensor(noise(2, 3, 2, 2)))
    assert (norm[0].num_batches_tracked, client.stats().verdicts) == (1, 1)


class Bar:
    calls = 0

    def __del__(self):
        """A progress bar would draw itself once more."""


def test_what_has_no_copy_and_no_undo_runs_once(autotune):
    bar, done, program = Bar(), threading.Semaphore(0), {"__name__": "program", "rows": []}
    for cause, step in {
        "Bar": lambda: setattr(bar, "calls", bar.calls + 1),
        "Semaphore": lambda: done.release(),
        "globals": eval("lambda: globals()['rows'].append(1)", program),
    }.items():
        with pytest.warns(hone.HoneWarning, match=f"{cause}.* cannot be undone") as heard:
            autotune(name=cause, candidates={"rival": step})(step)()
        assert [warning.filename for warning in heard] == [__file__]
    assert (bar.calls, program["rows"]) == (1, [1])
    assert [done.acquire(blocking=False) for _ in range(2)] == [True, False]


def test_a_strategy_keeps_what_it_caches_in_a_class(autotune):
    class Plans:
        made = {}  # noqa: RUF012

    def planned():
        if "plan" not in Plans.made:
            Plans.made["plan"] = time.sleep(0.02)
        return 1

    one = autotune(candidates=[planned])(lambda: time.sleep(0.003) or 1)
    assert (one.choose().name, Plans.made) == ("planned", {})


def test_a_shared_iterator_is_advanced_once(tuned):
    class Node:
        numbers = itertools.count()

    with pytest.warns(hone.HoneWarning, match="a shared count cannot be undone"):
        assert tuned(lambda *, way: next(Node.numbers))() == 0


def test_a_warning_and_a_pools_output_appear_once(tuned, capsys):
    @tuned
    def step(*, way):
        warnings.warn("mine", stacklevel=1)
        warnings.warn(f"way {way}", stacklevel=1)
        return pool.submit(print, "worker").result() or 1

    with ThreadPoolExecutor(1) as pool, warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("default")
        step()
    way = step.choose().parameters["way"]
    assert [str(warning.message) for warning in heard] == ["mine", f"way {way}"]
    assert capsys.readouterr().out == "worker\n"


@pytest.mark.parametrize("writes", [None, []])
def test_log_lines_appear_once(autotune, capsys, caplog, writes):
    @autotune(space={"way": [0, 1]}, writes=writes)
    def step(*, way):
        print("out")
        print("error", file=sys.stderr)
        logging.getLogger("mine").warning("logged")
        return 1

    assert (step(), step.choose().source) == (1, "tuned")
    assert (*capsys.readouterr(), caplog.messages) == ("out\n", "error\n", ["logged"])


def test_a_modules_statistics_and_a_tables_columns_are_stepped_once(tuned, client):
    torch, pandas = pytest.importorskip("torch"), pytest.importorskip("pandas")

    @tuned
    def step(norm, frame, *, way):
        frame["a"] += 1
        return norm(torch.tensor(noise(4, 3)))

    norm, frame = torch.nn.BatchNorm1d(3), pandas.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"]})
    step(norm, frame)
    assert (norm.num_batches_tracked, frame["a"].tolist()) == (1, [2, 3])
    assert client.stats().verdicts == 1


@pytest.mark.parametrize("way", ["argument", "closure", "path", "library", "pool"])
def test_what_writes_to_a_file_runs_once(tuned, client, tmp_path, way):
    path = tmp_path / "rows"

    def append(_, *, way, mode="a"):
        with contextlib.suppress(Exception), path.open(mode) as opened:
            opened.write("row\n")

    def append_in_a_library(_, *, way):
        with contextlib.closing(logging.FileHandler(path)) as handler:
            handler.stream.write("row\n")

    def append_in_a_pool(_, *, way):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(append, None, way=way)

    with path.open("w") as file:
        save, argument = {
            "argument": (lambda to, *, way: to.file.write("row\n"), Box(None)),
            "closure": (lambda _, *, way: file.write("row\n"), None),
            "path": (append, None),
            "library": (append_in_a_library, None),
            "pool": (append_in_a_pool, None),
        }[way]
        if argument:
            argument.file = file
        with pytest.warns(hone.HoneWarning, match="is not tuned"):
            tuned(save)(argument)
    assert (path.read_text(), client.stats().verdicts) == ("row\n", 0)


@pytest.mark.parametrize("way", ["rewrite", "replace", "update", "thread", "program", "shell"])
def test_what_changes_a_file_in_another_way_runs_once(tuned, client, tmp_path, way):
    path, draft = tmp_path / "rows", tmp_path / "draft"
    path.write_text("")

    def update():
        with path.open("r+") as file:
            file.write(file.read()[:0] + "row\n")

    def in_a_thread():
        thread = threading.Thread(target=update)
        thread.start()
        thread.join()

    add_row = {
        "rewrite": lambda: path.write_text(path.read_text() + "row\n"),
        "replace": lambda: (draft.write_text(path.read_text() + "row\n"), draft.replace(path)),
        "update": update,
        "thread": in_a_thread,
        "program": lambda: subprocess.run(f"echo row >> {path}", shell=True, check=True).returncode,
        "shell": lambda: os.system(f"echo row >> {path}"),
    }[way]
    with pytest.warns(hone.HoneWarning, match="each trial would"):
        tuned(lambda *, way: add_row())()
    assert (path.read_text(), client.stats().verdicts) == ("row\n", 0)


@pytest.mark.parametrize("way", ["remove", "named", "numpy", "torch", "folder", "shelf"])
def test_what_makes_or_removes_a_file_does_so_once(tuned, tmp_path, way):
    spool, remove = tmp_path / "spool", os.remove
    spool.mkdir()
    for name in "abc":
        (spool / name).touch()

    def count():
        with shelve.open(str(tmp_path / "shelf")) as shelf:
            shelf["calls"] = shelf.get("calls", 0) + 1
            (spool / str(shelf["calls"])).touch()

    torch = pytest.importorskip("torch")
    change, files = {
        "remove": (lambda: min(spool.iterdir()).unlink(), 2),
        "named": (lambda: remove(min(spool.iterdir())), 2),
        "numpy": (lambda: np.save(spool / uuid.uuid4().hex, 1), 4),
        "torch": (lambda: torch.save(1, spool / uuid.uuid4().hex), 4),
        "folder": (lambda: (spool / uuid.uuid4().hex).mkdir(), 4),
        "shelf": (count, 4),
    }[way]
    with pytest.warns(hone.HoneWarning, match="is not tuned"):
        tuned(lambda *, way: (change(), 1))()
    assert len([*spool.iterdir()]) == files


def test_what_reads_files_and_has_temporary_ones_is_tuned(tuned, client, tmp_path):
    path = tmp_path / "settings"
    path.write_text("row")

    @tuned
    def load(*, way):
        path.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryFile("w+") as spare:
            return spare.write(path.read_text())

    assert (load(), client.stats().verdicts) == (3, 1)


def test_a_generator_inside_a_librarys_callable_is_stepped_once(tuned):
    def seeded():
        distribution = pytest.importorskip("scipy.stats").norm()
        distribution.random_state = np.random.default_rng(1)
        return distribution

    normal = seeded()
    assert tuned(lambda *, way: normal.rvs())() == seeded().rvs()


@pytest.mark.parametrize("is_named", [False, True])
def test_what_opens_a_database_adds_one_row(tuned, tmp_path, is_named):
    def insert(connection):
        with contextlib.closing(connection), connection:
            connection.execute("create table if not exists rows (x)")
            return connection.execute("insert into rows values (1)").lastrowid

    path, connect = tmp_path / "db", sqlite3.connect
    if is_named:
        add_row = tuned(lambda *, way: insert(connect(path)))
    else:
        add_row = tuned(lambda *, way: insert(sqlite3.connect(path)))
    with pytest.warns(hone.HoneWarning, match="is not tuned"):
        assert add_row() == 1


def test_a_server_hears_of_a_call_once(tuned, tmp_path):
    address = str(tmp_path / "server")

    @tuned
    def report(*, way):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            return line.sendto(b"row", address)

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(address)
        with pytest.warns(hone.HoneWarning, match="reach a server"):
            report()
        assert server.recv(9) == b"row"
        with pytest.raises(BlockingIOError):
            server.recv(9, socket.MSG_DONTWAIT)


def test_any_librarys_object_in_a_closure_is_changed_once(tuned, client):
    message, layout, missing = email.message.Message(), struct.Struct("i"), dataclasses.MISSING

    @tuned
    def stamp(*, way):
        message["Received"] = "here"
        return layout.size, missing is dataclasses.MISSING

    assert stamp() == (4, True)
    assert (len(message), client.stats().verdicts) == (1, 1)

    digest = hashlib.sha256()
    with pytest.warns(hone.HoneWarning, match="the HASH in its closure"):
        tuned(lambda *, way: digest.update(b"row"))()
    assert digest.digest() == hashlib.sha256(b"row").digest()


def test_the_callers_word_lets_such_a_call_be_tuned(autotune, client):
    with socket.socket() as unused:
        for options in ({"scratch": ["handle"]}, {"writes": []}):
            handle = unused if "scratch" in options else memoryview(b"")
            autotune(space={"way": [0, 1]}, **options)(lambda handle, way: 1)(handle)
    assert client.stats().verdicts == 2


def test_a_training_step_is_tuned_and_taken_once(tuned, client):
    torch = pytest.importorskip("torch")

    def weight_after(decorate):
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 1)
        optimiser = torch.optim.SGD(model.parameters(), 0.1, 0.9)

        @decorate
        def step(x, *, way=0):
            model(x).square().sum().backward()
            optimiser.step()

        for _ in range(2):
            step(torch.tensor(noise(4, 3)))
        return model.weight.tolist()

    assert weight_after(tuned) == weight_after(lambda step: step)
    assert client.stats().verdicts == 1


def test_it_is_tuned_inside_a_checkpoint(tuned):
    torch = pytest.importorskip("torch")
    x = torch.ones(3, requires_grad=True)
    square = tuned(lambda x, *, way: x * x)
    torch.utils.checkpoint.checkpoint(square, x, use_reentrant=False).sum().backward()
    assert x.grad.tolist() == [2, 2, 2]
