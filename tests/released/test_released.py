"""What each recorded version stored still opens and answers, and its names are still there."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from answers import ask
from record import HERE, names

TABLES = ("verdicts", "trials", "plans", "modules")


@pytest.fixture(params=sorted(path.parent.name for path in HERE.glob("*/names.txt")))
def release(request):
    return HERE / request.param


def check_verdicts(hone, release, *unlike):
    now = {row["key"]: row for row in hone.rows("list")}
    then = [json.loads(line) for line in (release / "verdicts.jsonl").read_text().splitlines()]
    assert len(now) == len(then) == 4
    for row in then:
        assert {name for name, value in row.items() if now[row["key"]][name] != value} <= {*unlike}


def counts(store, tables=TABLES):
    with contextlib.closing(sqlite3.connect(f"file:{store}?immutable=1", uri=True)) as database:
        return [database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]


def test_its_store_opens_whole(hone, release):
    hone.store.parent.mkdir()
    shutil.copy(release / "hone.db", hone.store)
    check_verdicts(hone, release)
    hone("export again.hone")  # This reads every trial, plan and module that a verdict needs.
    assert "store_error" not in hone.json("stats")
    hone("backup again.db")
    assert counts(hone.folder / "again.db") == counts(release / "hone.db")
    assert counts(hone.folder / "again.db", ["quarantine"]) == [0]


def test_its_bundle_opens_whole(hone, release):
    assert hone.json(f"import {release}/all.hone")["added"] == 4
    check_verdicts(hone, release, "received", "revision")
    hone("backup again.db")
    assert counts(hone.folder / "again.db", TABLES[1:3]) == counts(release / "hone.db", TABLES[1:3])


def test_its_commands_settings_and_functions_remain(hone, release):
    pytest.importorskip("triton")
    pytest.importorskip("torch")
    assert set((release / "names.txt").read_text().splitlines()) - names(hone) == set()


@pytest.fixture(params=["store", "bundle"])
def upgrade(request, hone, release):
    """Starts a daemon on what the release recorded, as on the same CPU. Gives the old answers."""
    shutil.copytree(release / "served", hone.folder, dirs_exist_ok=True)
    hone.variables["FAULTY_FOLDER"] = str(hone.folder)

    def start(*flags):
        if request.param == "store":
            hone.store.parent.mkdir()
            shutil.copy(hone.folder / "hone.db", hone.store)
        hone.serve(*flags, program="faulty_honed")
        if request.param == "bundle":
            hone("import all.hone")
        return json.loads((hone.folder / "answers.json").read_text())

    return start


def test_its_pins_are_served(hone, upgrade):
    pins = {problem: answer for problem, answer in upgrade().items() if answer[1] == "pinned"}
    assert len(pins) == 3
    for command in ("lookup", "tune"):
        assert {problem: [*ask(hone, problem, command)] for problem in pins} == pins
    assert hone.json("stats")["tunes"] == 0


def test_a_frozen_daemon_serves_all_its_verdicts(hone, upgrade):
    answers = upgrade("--frozen")
    assert {problem: [*ask(hone, problem)] for problem in answers} == answers
    assert ask(hone, "k.toml n=9001") == (answers["k.toml n=9000"][0], "bucket")
    assert ask(hone, "matmul m=95 n=96 k=96") == (answers["matmul m=96 n=96 k=96"][0], "bucket")


def test_an_edited_kernel_inherits_nothing(hone, upgrade):
    upgrade("--frozen")
    source = hone.folder / "k.c"
    source.write_text(source.read_text().replace("3000", "2000"))
    for size in (1000, 9000, 9001):
        assert "no answer is stored" in hone(f"lookup k.toml n={size}", status=3)


@pytest.mark.skipif(" avx2 " not in Path("/proc/cpuinfo").read_text(), reason="they use AVX2")
def test_the_first_releases_vectorised_verdicts_are_served(hone):
    hone.store.parent.mkdir()
    shutil.copy(HERE / "0.1.0" / "hone.db", hone.store)
    hone.write("cpu", "2 AMD EPYC (AVX3)")
    hone.variables["FAULTY_FOLDER"] = str(hone.folder)
    hone.serve("--frozen", program="faulty_honed")
    rows = [row for row in hone.rows("list") if "avx2" in row["strategy"]]
    assert len(rows) == 2
    for row in rows:
        assert ask(hone, row["problem"]) == (
            row["strategy"],
            "pinned" if row["pinned"] else "cache",
        )
