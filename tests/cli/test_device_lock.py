"""The lock file that a machine's daemons share, in a stranger's hands."""

import fcntl
import json
import os

import numpy as np
from conftest import DEVICE_LOCK, lines_of, with_lock_file


def test_a_held_lock_delays_no_stored_answer_and_only_the_first_tune(hone):
    lock = hone.write("lock", "")
    hone.serve(prefix=with_lock_file(lock))
    np.save(hone.folder / "x.npy", np.ones((2, 4), "f4"))
    hone("run softmax x.npy -o y.npy")
    with lock.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        tune = hone.start("hone", "tune", "--json", "softmax rows=64 cols=64")
        assert "behind another daemon" in tune.stderr.readline()
        assert hone.json("run softmax x.npy -o y.npy")["source"] == "cache"
        assert [tune["state"] for tune in hone.json("top")["queue"]] == ["behind another daemon"]
        assert json.loads(lines_of(tune)[0])["provisional"]
        assert hone.json("tune softmax rows=64 cols=512")["provisional"]
        assert hone.log.count(f"another process has held {DEVICE_LOCK}") == 1
    assert not hone.json("tune softmax rows=512 cols=64")["provisional"]


def test_a_lock_file_that_cannot_be_locked_stops_no_tune(hone):
    os.mkfifo(hone.folder / "pipe")
    hone.serve(prefix=with_lock_file(hone.folder / "pipe"))
    assert hone.json("tune softmax rows=2 cols=4")["source"] == "tuned"
    assert hone.log.count(f"{DEVICE_LOCK} is no regular file") == 1
