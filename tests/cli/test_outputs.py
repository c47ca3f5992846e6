"""Every command replaces a file in the same way."""

import os
import stat
import struct

import numpy as np
import pytest
from conftest import lines_of

WRITERS = [
    "run softmax x.npy -o {}",
    "backup {}",
    "export {}",
    "export softmax rows=64 cols=64 --format t4 -o {}",
]
OLD = "hone-bundle of yesterday"


@pytest.fixture
def tuned(hone):
    hone.serve()
    np.save(hone.folder / "x.npy", np.ones((64, 64), "f4"))
    hone("tune softmax rows=64 cols=64")
    return hone


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_behind_links_is_replaced_whole_or_not_at_all(tuned, writer):
    real = tuned.write("kept/real", OLD)
    real.chmod(0o640)
    (tuned.folder / "kept/near").symlink_to("real")
    (tuned.folder / "latest").symlink_to("kept/near")
    words = writer.format("latest").split()

    small_files = ("sh", "-c", 'trap "" XFSZ; exec prlimit --fsize=100 "$@"', "sh")
    lines_of(tuned.start("hone", *words, prefix=small_files), status=1)
    assert real.read_text() == OLD

    lines_of(tuned.start("hone", *words))
    assert real.stat().st_size > 100
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert (tuned.folder / "latest").is_symlink()
    assert sorted(path.name for path in real.parent.iterdir()) == ["near", "real"]


def test_a_refused_backup_leaves_the_last_one(hone):
    hone.serve("--set", "cache.disable_cache=true")
    monday = hone.write("monday.db", OLD)
    (hone.folder / "latest.db").symlink_to(monday)
    hone("backup latest.db", status=1)
    assert monday.read_text() == OLD


def test_a_backup_is_private_and_replaces_no_part_of_the_store(tuned):
    store = tuned.json("stats")["store"]
    for suffix in ("", "-wal", "-shm", ".lock"):
        assert "the store itself" in tuned(f"backup {store}{suffix}", status=2)
    tuned("backup copy.db")
    assert (tuned.folder / "copy.db").stat().st_mode & 0o777 == 0o600


def test_a_link_to_nothing_gets_its_file_and_a_ring_of_links_is_refused(tuned):
    (tuned.folder / "next.npy").symlink_to("y" * 251 + ".npy")
    tuned("run softmax x.npy -o next.npy")
    assert np.load(tuned.folder / ("y" * 251 + ".npy")).shape == (64, 64)
    (tuned.folder / "ring").symlink_to("ring")
    assert "cannot write ring" in tuned("backup ring", status=1)


def test_an_open_descriptor_gets_the_output_itself(tuned):
    with (tuned.folder / "open").open("w+b") as opened:
        words = f"run softmax x.npy -o /dev/fd/{opened.fileno()}".split()
        lines_of(tuned.start("hone", *words, pass_fds=[opened.fileno()]))
        assert np.load(opened).shape == (64, 64)


def test_a_file_keeps_its_owner_and_its_access_list(tuned):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    output = tuned.write("y.npy", OLD)
    os.chown(output, 61001, 61002)
    anyone = 0xFFFFFFFF
    # The owner, one more reader, the group, the mask and the rest.
    entries = [(1, 6, anyone), (2, 4, 61003), (4, 0, anyone), (16, 4, anyone), (32, 0, anyone)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(output, "system.posix_acl_access", access)
    except OSError:
        pytest.skip("this file system has no access lists")
    tuned("run softmax x.npy -o y.npy")
    assert (output.stat().st_uid, output.stat().st_gid) == (61001, 61002)
    assert os.getxattr(output, "system.posix_acl_access") == access
