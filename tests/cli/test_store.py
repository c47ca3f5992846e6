"""A store that is damaged, locked, read-only, full, newer or none at all; and who can read it."""

import os
import resource
import sqlite3
import stat
from contextlib import closing

import pytest
from conftest import eventually

OLD = "matmul m=8 n=8 k=8"
NEW = "matmul m=9 n=9 k=9"


def sql(hone, statement):
    with closing(sqlite3.connect(hone.store, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


@pytest.fixture(autouse=True)
def stored(hone):
    hone.serve()
    answer = hone.json(f"tune {OLD}")
    hone.stop()
    return answer


def test_a_person_can_query_the_store(hone, stored):
    rows = sql(hone, "SELECT problem, strategy, time_us FROM verdicts")
    time_us = pytest.approx(stored["time_us"], abs=0.000501)  # JSON has three decimals.
    assert rows == [(stored["problem"], stored["strategy"], time_us)]
    assert sql(hone, "PRAGMA journal_mode") == [("wal",)]


def test_nothing_is_called_saved_while_the_store_is_away(hone):
    hone.serve()
    away = hone.store.parent.rename(hone.folder / "away")
    assert not hone.json(f"tune {NEW}")["saved"]
    assert "removed or replaced" in hone.json("stats")["store_error"]
    away.rename(hone.store.parent)
    eventually(lambda: hone.json(f"lookup {NEW}")["saved"])


@pytest.mark.parametrize("kept", [0, 100, 5000])
def test_a_damaged_store_is_set_aside_whole(hone, kept):
    damaged = hone.store.read_bytes()[:kept] + b"\xa5" * 30000
    hone.store.write_bytes(damaged)
    hone.serve()
    assert hone.json(f"tune {OLD}")["saved"]
    [aside] = hone.store.parent.glob("hone.db.damaged-*[0-9]")
    assert aside.read_bytes() == damaged
    assert str(aside) in hone.log


@pytest.mark.parametrize("change", ["record = substr(record, 2)", "time_us = 0.001"])
def test_a_changed_verdict_is_set_aside_and_tuned_again(hone, change):
    sql(hone, f"UPDATE verdicts SET {change}")
    hone.serve()
    answer = hone.json(f"tune {OLD}")
    assert (answer["source"], answer["saved"]) == ("tuned", True)
    assert "moves to the table quarantine" in hone.log
    assert sql(hone, "SELECT origin, name FROM quarantine") == [("verdicts", answer["key"])]


def assert_that_only_stored_answers_are_saved(hone, cause):
    assert hone.json(f"lookup {OLD}")["source"] == "cache"
    assert not hone.json(f"tune {NEW}")["saved"]
    assert not hone.json(f"lookup {NEW}")["saved"]
    for message in (hone.json("stats")["store_error"], hone.log):
        assert str(hone.store) in message
        assert cause in message


def assert_that_the_new_answer_gets_saved(hone):
    eventually(lambda: hone.json(f"lookup {NEW}")["saved"])
    assert sql(hone, "SELECT count(*) FROM verdicts") == [(2,)]


def test_results_are_saved_once_another_program_lets_go_of_the_write_lock(hone):
    hone.serve()
    with closing(sqlite3.connect(hone.store, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert_that_only_stored_answers_are_saved(hone, "locked")
    assert_that_the_new_answer_gets_saved(hone)


def test_results_are_saved_once_there_is_room_again(hone):
    hone.serve()
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(hone.daemon.pid, resource.RLIMIT_FSIZE, (4096, unlimited))
    assert_that_only_stored_answers_are_saved(hone, "too large")
    resource.prlimit(hone.daemon.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert_that_the_new_answer_gets_saved(hone)


@pytest.mark.parametrize("folder_too", [False, True])
def test_a_read_only_store_is_served(hone, folder_too):
    before = hone.store.read_bytes()
    hone.store.chmod(0o444)
    if folder_too:
        hone.store.parent.chmod(0o555)
    # Without this capability, root heeds permissions like anybody else.
    as_owner = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    hone.serve(prefix=as_owner if os.geteuid() == 0 else ())
    assert_that_only_stored_answers_are_saved(hone, "read-only")
    hone.store.parent.chmod(0o755)
    assert hone.store.read_bytes() == before


def test_a_newer_store_is_left_untouched(hone):
    sql(hone, "PRAGMA user_version = 999")
    before = hone.store.read_bytes()
    hone.serve()
    assert not hone.json(f"tune {NEW}")["saved"]
    assert f"{hone.store}: it is from a newer Hone" in hone.log
    hone.stop()
    assert hone.store.read_bytes() == before


@pytest.mark.parametrize("exists", [True, False])
def test_a_daemon_that_started_with_no_room_saves_once_there_is_some(hone, exists):
    if not exists:
        hone.store.unlink()
    hone.serve(prefix=["prlimit", "--fsize=2048:unlimited"])
    assert hone.json(f"tune {OLD}")["saved"] == exists
    assert not hone.json(f"tune {NEW}")["saved"]
    hone(f"pin {OLD}", status=1)  # It warns that this is not saved.
    resource.prlimit(hone.daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    eventually(lambda: "store_error" not in hone.json("stats"))
    hone.stop()
    hone.serve()
    assert [hone.json(f"lookup {each}")["source"] for each in (OLD, NEW)] == ["pinned", "cache"]


def test_what_could_not_be_read_at_the_start_is_served_once_it_can(hone):
    hone.serve()
    pinned = hone.json(f"tune {NEW}")
    hone(f"pin {NEW}")
    hone.daemon.kill()  # That verdict is now only in the write-ahead log.
    hone.daemon.wait()
    hone.store.with_name("hone.db-shm").unlink()
    hone.serve(prefix=["prlimit", "--fsize=2048:unlimited"])
    assert hone.json(f"tune {NEW}")["source"] == "tuned"
    resource.prlimit(hone.daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    eventually(lambda: "store_error" not in hone.json("stats"))
    answer = hone.json(f"lookup {NEW}")
    assert (answer["source"], answer["time_us"]) == ("pinned", pinned["time_us"])


@pytest.mark.parametrize(
    "content", [b"x", b"my notes\n" * 999, b"SQLite format 3\0" + b"\xa5" * 9000]
)
def test_a_file_that_is_no_store_is_left_untouched(hone, content):
    (hone.folder / "notes.txt").write_bytes(content)
    hone.serve("--store", "notes.txt")
    assert not hone.json(f"tune {NEW}")["saved"]
    assert "notes.txt: it is not a Hone store" in hone.json("stats")["store_error"]
    hone.stop()
    assert (hone.folder / "notes.txt").read_bytes() == content
    assert not [*hone.folder.glob("*damaged*")]


def test_a_damaged_store_of_another_name_is_still_set_aside(hone):
    (hone.folder / "mine.db").write_bytes(hone.store.read_bytes()[:100] + b"\xa5" * 30000)
    hone.serve("--store", "mine.db")
    assert hone.json(f"tune {NEW}")["saved"]


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_what_the_daemon_makes_is_private(hone):
    places = "cache.location=a/b/hone.db", "log.destination=logs/tuning", "fleet.folder=bundles"
    unmasked = ["sh", "-c", 'umask 0; exec "$@"', "sh"]
    hone.serve(*(f"--set={place}" for place in places), prefix=unmasked)
    hone(f"tune {NEW}")
    eventually((hone.folder / "bundles").exists)
    assert {mode_of(hone.folder / name) for name in ("a", "a/b", "logs", "bundles")} == {0o700}
    files = "a/b/hone.db", "a/b/hone.db-wal", "logs/tuning"
    assert {mode_of(hone.folder / name) for name in files} == {0o600}


@pytest.mark.parametrize("default", [True, False])
def test_an_open_store_becomes_private_only_in_the_default_place(hone, default):
    folder = hone.store.parent.rename(hone.folder / "hone")
    folder.chmod(0o755)
    (folder / "hone.db").chmod(0o644)
    hone.variables["XDG_CACHE_HOME"] = str(hone.folder)
    hone.variables["HONE_CACHE_LOCATION"] = "global" if default else str(folder)
    hone.serve()
    assert hone.json(f"lookup {OLD}")["source"] == "cache"
    modes = mode_of(folder), mode_of(folder / "hone.db")
    assert modes == ((0o700, 0o600) if default else (0o755, 0o644))
