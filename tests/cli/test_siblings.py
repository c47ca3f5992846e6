"""The daemons of one user's jobs and containers, which name one store."""

import json
import shutil
import subprocess

import pytest
from conftest import eventually, lines_of

FIRST, SECOND = "matmul m=8 n=8 k=8", "matmul m=64 n=64 k=64"


@pytest.fixture
def job(node, tmp_path):
    store = tmp_path / "hone.db"
    return lambda number: node(HONE_CACHE_LOCATION=store, PBS_JOBID=number)  # It holds no answers.


def source(programs, problem):
    output, _ = programs.start("hone", "lookup", "--json", *problem.split()).communicate()
    return output and json.loads(output)["source"]


def test_a_job_that_is_alone_uses_the_store_itself_and_shares_nothing(job, tmp_path):
    first = job(1)
    first(f"tune {FIRST}")
    first("stop")
    second = job(2)
    assert source(second, FIRST) == "cache"
    assert second.json("stats")["store"] == str(tmp_path / "hone.db")
    second(f"forget {FIRST}")
    assert not source(second, FIRST)
    assert not list(tmp_path.glob("hone.db.[ps1]*"))


def test_a_pin_holds_for_all_of_a_nodes_jobs_until_any_of_them_ends_it(job):
    first, second = job(1), job(2)
    first(f"tune {FIRST}")
    first(f"pin {FIRST}")
    assert source(second, FIRST) == "pinned"
    second(f"tune {SECOND}")
    second(f"pin {SECOND}")
    eventually(lambda: source(first, SECOND) == "pinned")
    assert source(first, FIRST) == "pinned"

    first("stop")
    second(f"unpin {FIRST}")
    assert [source(first, problem) for problem in (FIRST, SECOND)] == ["cache", "pinned"]


def test_pins_that_jobs_make_at_once_all_hold(job):
    jobs, problems = [job(n) for n in range(3)], [f"matmul m={m} n=8 k=8" for m in (1, 8, 64)]
    for programs, problem in zip(jobs, problems, strict=True):
        programs(f"tune {problem}")
    pinning = [j.start("hone", "pin", *p.split()) for j, p in zip(jobs, problems, strict=True)]
    for process in pinning:
        lines_of(process)
    eventually(lambda: {source(j, p) for j in jobs for p in problems} == {"pinned"})


def test_the_nodes_of_a_home_on_the_network_keep_their_earlier_pins_and_share_them(node, tmp_path):
    home = {"HONE_CACHE_LOCATION": tmp_path / "hone.db", "HONE_CACHE_ON_NETWORK": "true"}
    nodes = [node(**home, HONE_NODE_FOLDER=tmp_path / n, HONE_FLEET_POLL="100ms") for n in "ab"]
    for programs, problem in zip(nodes, (FIRST, SECOND), strict=True):
        shutil.rmtree(tmp_path / "hone.db.pins", ignore_errors=True)  # As the last release left it.
        programs(f"tune {problem}")
        programs(f"pin {problem}")
        programs("stop")
    eventually(lambda: {source(n, p) for n in nodes for p in (FIRST, SECOND)} == {"pinned"})


def test_a_later_job_has_what_a_stand_in_measured_and_reuses_its_file(job, tmp_path):
    first, second, third = job(1), job(2), job(3)
    first("stats")
    second(f"tune {FIRST}")
    second("stop")
    assert third.json("stats")["store"] == str(tmp_path / "hone.db.1")
    first("stop")
    third("stop")
    assert source(job(4), FIRST) == "cache"


def test_containers_with_a_tmp_each_share_a_home(node, tmp_path):
    unshare = ("unshare", "--map-root-user", "--mount")
    if subprocess.run([*unshare, "true"], check=False).returncode != 0:
        pytest.skip("there are no user namespaces")
    outside = node(HONE_CACHE_LOCATION=tmp_path / "hone.db")
    outside(f"tune {FIRST}")
    inside = node(HONE_CACHE_LOCATION="/mnt/hone.db")
    script = f"""
        mount --bind {tmp_path} /mnt && mount --bind "${{0%/*}}" /media && PATH=/media:$PATH &&
        mount -t tmpfs none /tmp && cd /tmp &&
        hone lookup --json {FIRST} && hone tune --json {SECOND} && hone stop"""
    lines = lines_of(inside.start("hone", prefix=(*unshare, "sh", "-c", script)))
    assert [json.loads(line)["source"] for line in lines[:2]] == ["cache", "tuned"]
    eventually(lambda: source(outside, SECOND) == "cache")
