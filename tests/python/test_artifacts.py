"""Compiled results in the daemon: claims, damage, the cap, users, fleets and bundles."""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hone import Client, HoneError

LARGE = random.Random(0).randbytes(3 << 20 | 5)  # Several pieces.


def session_of(programs, *flags):
    programs.serve(*flags)
    return Client(programs.variables["HONE_SERVER"])._session


def content(session, key):
    return session.obtain(key, 0, False)[0]


def files(programs, kind):
    return [*programs.folder.rglob(f"*.artifacts/{kind}/*")]


def test_what_is_deposited_is_kept_once_and_outlasts_the_daemon(hone):
    session = session_of(hone)
    assert content(session, "a") is None
    for key, data in (("a", b"old"), ("a", LARGE), ("b", LARGE), ("empty", b"")):
        session.deposit(key, "label", data, 2.5)
    hone.stop()
    session = session_of(hone)
    assert session.obtain("a", 0, False)[:2] == (LARGE, 2.5)
    assert (content(session, "empty"), session.obtain("b", 0, True)[0]) == (b"", b"")
    stats = hone.json("stats")
    assert (stats["artifacts"], stats["artifact_bytes"]) == (3, len(LARGE))
    assert files(hone, "keys")[0].parents[1].stat().st_mode & 0o777 == 0o700


def test_one_caller_makes_it_and_the_others_wait(hone):
    session, made, together = session_of(hone), [], threading.Barrier(8)

    def get(_):
        together.wait()
        data, _, claim = session.obtain("key", 60, False)
        if data is None:
            made.append(claim)
            session.deposit("key", "label", data := LARGE, 1)
        return data

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(get, range(8))) == {LARGE}
    assert len(made) == 1


def test_a_claim_ends_with_its_process_and_a_wait_with_its_patience(hone):
    session = session_of(hone)
    holder = hone.start_python("""
        import hone
        claim = hone.Client()._session.obtain("key", 600, False)
        print("claimed", flush=True)
        input()
    """)
    assert holder.stdout.readline() == "claimed\n"
    assert session.obtain("key", 0.1, False)[0] is None
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(session.obtain, "key", 600, False)
        holder.kill()
        assert waiter.result(timeout=60)[0] is None
    holder.communicate()


@pytest.mark.parametrize("kind", ["keys", "contents"])
@pytest.mark.parametrize("harm", [lambda b: b[:-1], lambda b: b[:-1] + b"!", lambda b: b + b"?"])
def test_damage_is_a_miss(hone, kind, harm):
    session = session_of(hone)
    session.deposit("key", "label", LARGE, 1)
    (file,) = files(hone, kind)
    file.write_bytes(harm(file.read_bytes()))
    hone("export all.hone")
    assert hone.json("import all.hone")["artifacts"] == 0
    assert content(session, "key") is None
    session.deposit("key", "label", LARGE, 1)
    assert content(session, "key") == LARGE


def test_those_used_longest_ago_go_when_the_cap_is_reached(hone):
    session = session_of(hone, "--set=cache.max_mib=4")
    for number in range(8):
        session.deposit(str(number), "label", os.urandom(1 << 20), 1)
        for file in files(hone, "keys"):  # The clock of files is coarse.
            os.utime(file, (0, file.stat().st_mtime - 1))
        assert content(session, "0")
    assert sum(file.stat().st_size for file in files(hone, "contents")) < 4 << 20
    assert [content(session, key) is None for key in "017"] == [False, True, False]
    with pytest.raises(HoneError, match=r"cache\.max_mib"):
        session.deposit("huge", "label", bytes(5 << 20), 1)


def test_a_bundle_carries_them_to_a_store_and_to_a_client_with_no_daemon(hone, node):
    session_of(hone).deposit("key", "label", LARGE, 1)
    hone("export all.hone")
    hone("export --operation matmul -o some.hone")
    other = node()
    session = session_of(other)
    for name, taken in (("some", 0), ("all", 1), ("all", 0)):
        assert other.json(f"import {hone.folder}/{name}.hone")["artifacts"] == taken
    assert content(session, "key") == LARGE
    script = "import hone; print(len(hone.Client()._session.obtain('key', 9, False)[0]))"
    assert node(HONE_BUNDLE=hone.folder / "all.hone").python(script) == [str(len(LARGE))]
