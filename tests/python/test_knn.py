"""Searches beside SciPy's distances in f64: through the daemon on the CPU, and on a GPU."""

import numpy as np
import pytest

cdist = pytest.importorskip("scipy.spatial.distance").cdist

PRODUCTS = ["dot", "cosine", "angular", "pearson", "euclidean"]
OTHERS = ["manhattan", "chebyshev", "minkowski", "canberra", "hamming", "jaccard", "dice"]
NAMES = {"pearson": "correlation", "manhattan": "cityblock"}
random = np.random.default_rng(0)


def exactly(queries, vectors, metric):
    """Lower is nearer."""
    q, x = queries.astype("f8"), vectors.astype("f8")
    if metric == "dot":
        return -q @ x.T
    if metric == "angular":
        cosines = 1 - cdist(q, x, "cosine")
        return np.arccos(np.where(cosines > 1 - 1e-14, 1, cosines.clip(-1))) / np.pi
    if metric in ("jaccard", "dice"):
        q, x = q != 0, x != 0
    return cdist(q, x, NAMES.get(metric, metric), **({"p": 3} if metric == "minkowski" else {}))


def check(run, queries, vectors, k, metric, **options):
    options |= {"metric": metric} | ({"p": 3} if metric == "minkowski" else {})
    expected = exactly(queries, vectors, metric).astype("f4")
    expected[abs(expected) < 1e-14] = 0
    order = expected.argsort(kind="stable")[:, :k]
    sign = -1 if metric == "dot" else 1
    indices, distances = run("knn", queries, vectors, k=k, **options)
    np.testing.assert_array_equal(indices, order, strict=True)
    np.testing.assert_allclose(
        sign * distances, np.take_along_axis(expected, order, 1), 2e-6, 1e-15
    )
    matrix = sign * run("distances", queries, vectors, **options)
    np.testing.assert_allclose(matrix, expected, 1e-4, 1e-4 if metric == "dot" else 1e-15)


@pytest.mark.parametrize("metric", PRODUCTS + OTHERS)
def test_each_metric_is_scipys_on_random_vectors_and_on_digits(run, metric):
    vectors = random.normal(size=(3000, 64)) * (random.random((3000, 64)) < 0.7)
    check(run, vectors[:40].astype("f4"), vectors[40:].astype("f4"), 7, metric)
    digits = pytest.importorskip("sklearn.datasets").load_digits().data.astype("f4")
    check(run, digits[:40], digits, 7, metric)


@pytest.mark.parametrize("dtype", ["f2", "i1"])
def test_narrow_types_are_exact_as_stored(run, dtype):
    vectors = random.uniform(-128, 128, (2000, 100)).astype(dtype)
    check(run, vectors[:90], vectors, 3, "euclidean")


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "pearson"])
def test_vectors_that_rounding_cannot_tell_apart_are_still_ranked(run, metric):
    centre = random.normal(size=64) + 100
    vectors = (centre + 1e-2 * random.normal(size=(3000, 64))).astype("f4")
    check(run, vectors[:40], vectors, 7, metric)


def test_copies_come_in_the_order_of_their_indices(run):
    distinct = random.normal(size=(5, 64)).astype("f4")
    for vectors in (np.tile(distinct, (600, 1)), np.repeat(distinct, 600, 0)):
        check(run, np.tile(distinct, (8, 1)), vectors, 7, "euclidean")


@pytest.mark.parametrize("k", [0, 2500, 5000])
def test_k_may_pass_any_limit_and_the_collections_end(run, k):
    vectors = random.normal(size=(3000, 8)).astype("f4")
    indices, distances = run("knn", vectors[5], vectors, k=k)
    order = exactly(vectors[5:6], vectors, "euclidean")[0].astype("f4").argsort(kind="stable")
    assert indices.tolist() == [*order, *[-1] * k][:k]
    assert np.isinf(distances).tolist() == [i >= 3000 for i in range(k)]


def test_zero_vectors_are_orthogonal_to_all_and_nans_come_last(run):
    vectors = np.float32([[np.nan, 1], [0, 0], [-1, 0], [2, 0]])
    indices, distances = run("knn", np.float32([[1, 0], [0, 0]]), vectors, k=5, metric="cosine")
    assert indices.tolist() == [[3, 1, 2, 0, -1], [1, 2, 3, 0, -1]]
    np.testing.assert_array_equal(distances, [[0, 1, 2, np.nan, np.inf], [1, 1, 1, np.nan, np.inf]])
    assert run("knn", vectors, vectors[:0], k=1)[0].tolist() == [[-1]] * 4
