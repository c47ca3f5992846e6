import numpy as np
import pytest


def run(hone, a, b, status=0):
    np.save(hone.folder / "a.npy", a)
    np.save(hone.folder / "b.npy", b)
    said = hone("run matmul a.npy b.npy -o c.npy", status=status)
    return said if status else np.load(hone.folder / "c.npy")


def integers(shape, dtype="f4"):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((127, 131), (131, 129)),
        ((1, 1), (1, 1)),
        ((5,), (5, 3)),
        ((4, 5), (5,)),
        ((5,), (5,)),
        ((2, 3, 4, 5), (5, 6)),
        ((4, 5), (3, 5, 6)),
        ((1, 4, 5), (3, 5, 6)),
        ((2, 3, 4, 5), (2, 3, 5, 6)),
    ],
)
def test_run_equals_numpy(hone, a, b):
    a, b = integers(a), integers(b)
    np.testing.assert_array_equal(run(hone, a, b), a @ b, strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f8", ">f4"])
def test_run_takes_every_float_type_in_either_order(hone, dtype):
    a, b = np.asfortranarray(integers((9, 20), dtype)), integers((20, 17), dtype)
    np.testing.assert_array_equal(run(hone, a, b), a @ b, strict=True)


def test_infinities_and_nans_come_through(hone):
    a, b = integers((5, 6)), integers((6, 7))
    a[1, 2], b[3, 4] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(run(hone, a, b), a @ b)


@pytest.mark.parametrize(("m", "n", "k"), [(0, 3, 4), (3, 0, 4), (3, 4, 0), (0, 0, 0)])
def test_an_empty_product_is_numpys_and_measures_nothing(hone, m, n, k):
    a, b = integers((m, k)), integers((k, n))
    np.testing.assert_array_equal(run(hone, a, b), a @ b, strict=True)
    assert hone.json(f"tune matmul m={m} n={n} k={k}")["source"] == "default"
    assert hone.json("stats")["tunes"] == 0


def test_bad_arrays_are_named_and_leave_the_output_alone(hone):
    (hone.folder / "c.npy").write_text("precious")
    assert "mismatched" in run(hone, integers((2, 3)), integers((4, 5)), status=2)
    assert "b.npy: its dtype" in run(hone, integers((2, 3)), integers((3, 5), "c8"), status=2)
    whole = (hone.folder / "a.npy").read_bytes()
    (hone.folder / "a.npy").write_bytes(whole[:-1])
    assert "a.npy: it is truncated" in hone("run matmul a.npy a.npy -o c.npy", status=2)
    assert (hone.folder / "c.npy").read_text() == "precious"
    assert hone.json("stats")["verdicts"] == 0
