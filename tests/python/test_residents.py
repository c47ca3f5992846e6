"""Collections that stay in the daemon. It runs them on the CPU, and on a GPU if there is one."""

import functools
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import hone

random = np.random.default_rng(0)
VECTORS = random.integers(-9, 10, (9000, 100)).astype("f2")


@pytest.fixture
def serve(request, device):
    programs = request.getfixturevalue("gpu" if device == "cuda" else "hone")

    def with_settings(*settings):
        programs.serve(*(word for setting in settings for word in ("--set", setting)))
        programs.client = hone.Client(programs.variables["HONE_SERVER"])
        programs.run = functools.partial(hone.execute, client=programs.client, on_miss="background")
        return programs

    return with_settings


def nearest(queries, vectors, k):
    q, x = queries.astype("f8"), vectors.astype("f8")
    return ((x * x).sum(-1) - 2 * q @ x.T).argsort(kind="stable")[..., :k]


def test_a_collection_is_shared_and_replaced_and_dropped(serve):
    daemon = serve()
    queries = VECTORS[:300] + 1
    for vectors in (VECTORS, VECTORS[::-1] * 2):
        np.save(daemon.folder / "x.npy", np.asfortranarray(vectors))
        assert daemon.json("keep docs x.npy")["shape"] == [9000, 100]
        # The second call finds the first one's terms, and with other queries.
        for some in (queries, queries[::-1]):
            found, _ = daemon.run("knn", some, hone.Resident("docs"), k=5)
            np.testing.assert_array_equal(found, nearest(some, vectors, 5))
    np.save(daemon.folder / "q.npy", queries[:2])
    daemon("run knn k=5 q.npy @docs -o i.npy -o d.npy")
    np.testing.assert_array_equal(np.load(daemon.folder / "i.npy"), found[:-3:-1])

    assert hone.residents(client=daemon.client) == {
        "docs": hone.Tensor("f16", (9000, 100), (100, 1))
    }
    hone.drop("docs", client=daemon.client)
    assert "no tensor is resident as 'docs'" in daemon("drop docs", status=3)
    with pytest.raises(hone.NotFoundError, match="keep it first"):
        daemon.run("knn", queries, hone.Resident("docs"), k=5)


def serving_worker(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = " ".join(file.read_text() for file in lists).split()
    (worker,) = (c for c in children if b"worker\0serve" in Path(f"/proc/{c}/cmdline").read_bytes())
    return int(worker)


def test_a_collection_outlives_its_worker_and_serves_any_operation(serve):
    daemon = serve()
    resident = hone.keep("docs", VECTORS, client=daemon.client)
    for _ in range(2):
        np.testing.assert_array_equal(daemon.run("reduce", resident, fn="max"), VECTORS.max(-1))
        os.kill(serving_worker(daemon.daemon.pid), signal.SIGKILL)


@pytest.mark.parametrize(("most", "merges"), [(256, True), (1, False)])
def test_concurrent_queries_are_merged_and_each_gets_its_own_answer(serve, most, merges):
    daemon = serve(f"server.max_merged_rows={most}")
    resident = hone.keep("docs", VECTORS, client=daemon.client)

    def ask(i):
        queries, k = VECTORS[i] if i % 2 else VECTORS[i : i + 3], 4 + (i % 7 == 0)
        return np.array_equal(
            daemon.run("knn", queries, resident, k=k)[0], nearest(queries, VECTORS, k)
        )

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(ask, range(200)))
    stats = daemon.client.stats()
    assert stats.executions == 200
    assert (stats.launches < 200) == merges


@pytest.mark.parametrize("metric", ["euclidean", "dot"])
def test_a_collection_beyond_the_memory_limit_is_searched_in_pieces(serve, metric):
    daemon = serve("tuning.memory_limit_mib=1")
    resident = hone.keep("docs", np.concatenate([VECTORS[:4500]] * 2), client=daemon.client)
    q, x = VECTORS[:3].astype("f8"), np.concatenate([VECTORS[:4500]] * 2).astype("f8")
    expected = q @ x.T if metric == "dot" else np.linalg.norm(q[:, None] - x, axis=-1)
    for k in (6, 9001):
        found, distances = daemon.run("knn", VECTORS[:3], resident, k=k, metric=metric)
        order = (-expected if metric == "dot" else expected).argsort(kind="stable")[:, :k]
        np.testing.assert_array_equal(found[:, :9000], order)
        np.testing.assert_allclose(
            distances[:, :9000], np.take_along_axis(expected, order, 1), 1e-6
        )
    assert found[:, -1].tolist() == [-1] * 3
    np.testing.assert_allclose(
        daemon.run("distances", VECTORS[:3], resident, metric=metric), expected, 1e-5
    )
    assert daemon.client.stats().launches >= 3 * 4


@pytest.mark.parametrize("device", ["cpu"])
def test_a_refused_collection_leaves_the_old_one(serve):
    keep = functools.partial(
        hone.keep, client=(daemon := serve("server.max_resident_mib=2")).client
    )
    for _ in range(2):
        keep("docs", VECTORS)
    for name, vectors in (("docs", VECTORS.astype("f4")), ("more", VECTORS)):
        with pytest.raises(hone.ResourceExhaustedError, match="max_resident_mib"):
            keep(name, vectors)
    with pytest.raises(hone.InvalidArgumentError, match="name"):
        keep("two words", VECTORS[:1])
    with pytest.raises(hone.InvalidArgumentError, match="the queries"):
        daemon.run("knn", VECTORS[0, :7], hone.Resident("docs"), k=1)
    assert daemon.json("residents")["dtype"] == "f16"


def test_matmul_takes_a_resident(hone):
    script = """
        import hone, numpy
        a = numpy.ones((4, 4), "f4")
        kept = hone.keep("weights", 2 * a)
        print(hone.matmul(a, kept)[0, 0], hone.matmul(a, kept, bias=a[0], alpha=2)[0, 0])
    """
    assert hone.python(script) == ["8.0 17.0"]
