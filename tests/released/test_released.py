"""What each recorded version stored still opens, and the names that it had are still there."""

import contextlib
import json
import shutil
import sqlite3

import pytest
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
