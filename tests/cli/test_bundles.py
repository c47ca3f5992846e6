"""Pins, bundles, frozen daemons, the size cap and backups."""

import contextlib
import sqlite3

import numpy as np
import pytest
from conftest import eventually
from test_access import CHOOSE
from test_kernels import define

MATMUL = "matmul m=24 n=16 k=32"
RACE = "twice n=8 candidates=slow,quick"


def essence(answer):
    return answer["key"], answer["strategy"], answer["time_us"]


@pytest.fixture
def faulty(hone):
    hone.serve(program="faulty_honed")
    return hone


@pytest.fixture
def exported(hone):
    """A bundle with a verdict of each kind of family."""
    define(hone)
    hone(f"tune {MATMUL}")
    hone("tune k.toml")
    hone.python(CHOOSE, "second")
    hone("export all.hone")
    return hone.folder / "all.hone"


def test_a_pin_holds_through_tunes_and_restarts_until_it_is_lifted(faulty):
    assert "tune it first" in faulty(f"pin {RACE}", status=3)
    assert faulty.json(f"tune {RACE}")["strategy"] == "quick"
    for _ in range(2):
        faulty(f"lookup {RACE}")
    assert "not among its ranked strategies" in faulty(f"pin {RACE} --strategy other", status=2)
    faulty(f"pin {RACE} --strategy slow")
    assert faulty.json(f"lookup {RACE}")["strategy"] == "slow"
    faulty.stop()
    faulty.serve(program="faulty_honed")
    for command in ("lookup", "tune --level full"):
        answer = faulty.json(f"{command} {RACE}")
        assert (answer["strategy"], answer["source"]) == ("slow", "pinned")
    for command in ("tune --force", "forget"):
        assert "unpin it first" in faulty(f"{command} {RACE}", status=1)
    assert faulty.json("stats")["tunes"] == 0

    assert faulty.json(f"unpin --key {answer['key']}")["strategy"] == "quick"
    assert faulty.json(f"lookup {RACE}")["source"] == "cache"


def test_a_forgotten_key_loses_its_verdict_its_trials_and_its_bucket(hone):
    hone(f"tune {MATMUL}")
    neighbour = "lookup matmul m=25 n=16 k=32"
    assert hone.json(neighbour)["source"] == "bucket"
    hone(f"forget {MATMUL}")
    for _ in range(2):
        hone(f"lookup {MATMUL}", status=3)
        hone(neighbour, status=3)
        assert hone.outcomes(MATMUL) == {}
        hone("stop")
    hone(f"forget {MATMUL}", status=3)
    hone("forget", status=2)


def test_an_imported_and_frozen_store_measures_nothing_and_gives_the_same_bits(hone, node):
    other = node()
    random = np.random.default_rng(0)
    for name, shape in (("a", (70, 300)), ("b", (300, 50))):
        np.save(hone.folder / f"{name}.npy", random.standard_normal(shape, np.float32))
    run = f"run matmul deterministic=true {hone.folder}/a.npy {hone.folder}/b.npy -o c.npy"
    first = hone.json(run)
    hone("export all.hone")

    other(f"import {hone.folder}/all.hone")
    other("stop")
    for _ in range(2):
        other.serve("--frozen")
        assert essence(other.json(run)) == essence(first)
        assert (other.folder / "c.npy").read_bytes() == (hone.folder / "c.npy").read_bytes()
        for command in ("tune", "lookup --on-miss wait"):
            assert "the daemon is frozen" in other(f"{command} {MATMUL}", status=3)
        assert other.json(f"lookup {MATMUL} --on-miss background")["source"] == "predicted"
        assert "frozen" in other(f"tune {MATMUL} --force", status=1)
        assert [other.json("stats")[count] for count in ("tunes", "trials", "queued")] == [0, 0, 0]
        other.stop()


def test_a_bundle_carries_every_kind_of_family_with_its_modules(exported, hone, node):
    other = node()
    define(other)
    assert other.json(f"import {exported}")["added"] == 3
    for problem in (MATMUL, "k.toml"):
        assert essence(other.json(f"tune {problem}")) == essence(hone.json(f"lookup {problem}"))
        assert other.outcomes(problem) == hone.outcomes(problem)
    assert other.python(CHOOSE, "first") == ["second cache"]
    assert [other.json("stats")[count] for count in ("tunes", "compiles")] == [0, 0]

    before = other.rows("list")
    again = other.json(f"import {exported}")
    assert (again["added"], again["known"]) == (0, 3)
    assert other.rows("list") == before


def test_an_import_replaces_only_an_older_import(exported, hone, node):
    measuring, importing = node(), node()
    own = measuring.json(f"tune {MATMUL}")
    importing(f"import {exported}")
    newer = hone.json(f"tune {MATMUL} --force")
    hone(f"export {MATMUL} -o one.hone")

    assert measuring.json(f"import {hone.folder}/one.hone")["skipped"] == 1
    assert essence(measuring.json(f"lookup {MATMUL}")) == essence(own)
    assert importing.json(f"import {hone.folder}/one.hone")["added"] == 1
    assert importing.json(f"import {exported}")["skipped"] == 1
    assert essence(importing.json(f"lookup {MATMUL}")) == essence(newer)


def test_an_import_pins_a_verdict_that_it_brought_before(hone, node):
    other = node()
    hone(f"tune {MATMUL}")
    hone("export plain.hone")
    other(f"import {hone.folder}/plain.hone")
    hone(f"pin {MATMUL}")
    hone("export pinned.hone")

    assert other.json(f"import {hone.folder}/pinned.hone")["added"] == 1
    assert other.json(f"import {hone.folder}/pinned.hone")["known"] == 1
    assert other.json(f"import {hone.folder}/plain.hone")["skipped"] == 1
    assert other.json(f"lookup {MATMUL}")["source"] == "pinned"


def test_no_command_writes_over_the_store(hone):
    hone(f"tune {MATMUL}")
    np.save(hone.folder / "a.npy", np.ones((2, 2), np.float32))
    export = f"export {MATMUL}"
    for line in ("backup", f"{export} -o", f"{export} --format t4 -o", "run matmul a.npy a.npy -o"):
        assert "is the store itself" in hone(f"{line} {hone.store}", status=2)
    assert "named twice" in hone("run knn k=1 a.npy a.npy -o x.npy -o ./x.npy", status=2)
    hone.stop()
    assert len(hone.rows("list")) == 1


def test_a_damaged_bundle_is_refused_whole(exported, node):
    other = node()
    whole = exported.read_bytes()
    for content, complaint in [
        (whole[:-40], "damaged or cut short"),
        (whole[:900] + bytes([whole[900] ^ 1]) + whole[901:], "damaged or cut short"),
        (whole.replace(b"\n", b"\r\n"), "damaged: its line ends were changed"),
        (whole.replace(b"\n", b"\r"), "damaged: its line ends were changed"),
        (whole.replace(b"hone-bundle 1", b"hone-bundle ?", 1), "damaged or cut short"),
        (whole.replace(b"hone-bundle 1", b"hone-bundle 2", 1), "newer Hone"),
        (b"", "not a bundle"),
    ]:
        (other.folder / "bad.hone").write_bytes(content)
        assert complaint in other("import bad.hone", status=2)
        assert complaint in other(f"--bundle bad.hone lookup {MATMUL}", status=2)
    assert other.rows("list") == []


def test_an_export_overwrites_no_other_kind_of_file_unasked(hone):
    workload = hone.write("workload.txt", MATMUL)
    assert "say where the bundle goes" in hone("export workload.txt", status=2)
    assert "has no verdict" in hone("export workload.txt -o out.hone", status=3)
    assert workload.read_text() == MATMUL
    assert not (hone.folder / "out.hone").exists()


def test_a_client_answers_exact_problems_from_a_bundle_with_no_daemon(exported, hone, node):
    alone = node(HONE_BUNDLE=exported)
    define(alone)
    for problem in (MATMUL, "k.toml"):
        assert essence(alone.json(f"lookup {problem}")) == essence(hone.json(f"lookup {problem}"))
    assert alone.python(CHOOSE, "first") == ["second cache"]
    assert len(alone.rows("list")) == 3
    for miss in ("matmul m=25 n=16 k=32", f"{MATMUL} --warm", f"{MATMUL} deterministic=true"):
        assert "has no answer for matmul" in alone(f"tune {miss}", status=3)
    define(alone, modes=(1, 0))
    alone("lookup k.toml", status=3)
    assert "needs a daemon" in alone("stats", status=4)
    assert not alone.store.exists()


def test_a_full_store_evicts_what_was_used_longest_ago_but_no_pin(hone):
    hone.serve("--set=cache.max_mib=1", program="faulty_honed")
    problems = [f"twice n=8 candidates=quick note={i}-{'x' * 9000}" for i in range(80)]
    hone(f"tune {problems[0]}")
    hone(f"pin {problems[0]}")
    for problem in problems[1:]:
        hone(f"tune {problem}")
        hone(f"lookup {problems[1]}")
    eventually(lambda: hone.json("stats")["store_bytes"] <= 1 << 20)
    hone.stop()
    assert hone.store.stat().st_size <= 1 << 20

    hone.serve(program="faulty_honed")
    for kept in (0, 1, -1):
        hone(f"lookup {problems[kept]}")
    hone(f"lookup {problems[2]}", status=3)


def test_a_backup_taken_during_a_tune_is_a_whole_store(faulty, node):
    tuned = faulty.json(f"tune {MATMUL}")
    running = faulty.start("hone", "tune", "twice n=8 candidates=slow many=5000", "--level=full")
    eventually(lambda: faulty.running() == 1)
    faulty("backup copy.db")
    assert "the store itself" in faulty(f"backup {faulty.store}", status=2)
    assert running.poll() is None
    running.kill()
    running.communicate()

    copy = faulty.folder / "copy.db"
    with contextlib.closing(sqlite3.connect(copy)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert essence(node(HONE_CACHE_LOCATION=copy).json(f"lookup {MATMUL}")) == essence(tuned)
