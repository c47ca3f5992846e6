import math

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
        ((2, 1, 4, 5), (3, 5, 6)),
        ((2, 1, 2, 1, 5), (3, 1, 5, 6)),
        ((3, 1, 5), (5, 6)),
        ((5,), (2, 3, 5, 6)),
        ((2, 3, 4, 5), (5,)),
        ((2, 0, 4, 5), (1, 5, 6)),
    ],
)
def test_run_equals_numpy(hone, a, b):
    a, b = integers(a), integers(b)
    np.testing.assert_array_equal(run(hone, a, b), a @ b, strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f8", ">f4"])
def test_run_takes_every_float_type_in_either_order(hone, dtype):
    a, b = np.asfortranarray(integers((9, 20), dtype)), integers((20, 17), dtype)
    np.testing.assert_array_equal(run(hone, a, b), a @ b, strict=True)


def run_on(hone, attributes, *arrays, status=0):
    names = [f"{i}.npy" for i in range(len(arrays))]
    for name, array in zip(names, arrays, strict=True):
        np.save(hone.folder / name, array)
    said = hone(f"run matmul {attributes} {' '.join(names)} -o c.npy", status=status)
    return said if status else np.load(hone.folder / "c.npy")


def test_alpha_and_beta_have_any_value_after_one_tune(hone):
    a, b, c, bias = (integers(shape) for shape in ((2, 9, 20), (20, 17), (9, 17), (17,)))
    for alpha, beta in ((2, -1), (-0.25, 3)):
        got = run_on(hone, f"alpha={alpha} beta={beta} activation=relu", a, b, c, bias)
        np.testing.assert_array_equal(got, np.maximum(alpha * (a @ b) + beta * c + bias, 0))
    got = run_on(hone, "beta=0 activation=relu", a, b, c * np.nan, bias)
    np.testing.assert_array_equal(got, np.maximum(a @ b + bias, 0))
    assert hone.json("stats")["tunes"] == 1


def test_inputs_with_roles_may_come_in_any_order(hone):
    shapes = {"a": (9, 20), "b": (20, 17), "c": (9, 17), "bias": (17,), "x=y": (9, 1)}
    a, b, c, bias, column = arrays = [integers(shape) for shape in shapes.values()]
    for name, array in zip(shapes, arrays, strict=True):
        np.save(hone.folder / name, array)
    hone("keep kept c.npy")
    for words, expected in {
        "a.npy b.npy bias=bias.npy addend=c.npy beta=2": a @ b + 2 * c + bias,
        "addend=@kept a.npy b.npy": a @ b + c,
        "a.npy b.npy x=y.npy addend=c.npy": a @ b + c + column,
    }.items():
        hone(f"run matmul {words} -o out.npy")
        np.testing.assert_array_equal(np.load(hone.folder / "out.npy"), expected)
    assert "no input 'z'" in hone("run matmul a.npy b.npy z=c.npy -o out.npy", status=2)


@pytest.mark.parametrize(
    ("activation", "function"),
    [
        ("gelu", lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5))),
        ("gelu_tanh", lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))),
        ("silu", lambda x: x / (1 + np.exp(-x))),
    ],
)
def test_an_activation_follows_the_bias(hone, activation, function):
    a, b, bias = integers((9, 4)) / 4, integers((4, 17)), integers((9, 1))
    got = run_on(hone, f"activation={activation}", a, b, bias)
    np.testing.assert_allclose(got, function((a @ b + bias).astype("f8")), atol=2e-6)


def test_int8_gives_int32_or_with_scales_floats(hone):
    a, b = np.full((5, 3001), -127, "i1"), integers((3001, 7), "i1") + np.int8(124)
    exact = a.astype("i4") @ b.astype("i4")
    np.testing.assert_array_equal(run(hone, a, b), exact, strict=True)
    rows, columns = integers((5, 1)), integers((7,))
    got = run_on(hone, "out_dtype=f32", a, b, rows, columns)
    np.testing.assert_allclose(got, exact * rows * columns, rtol=1e-6)
    assert "[m,1]" in run_on(hone, "", a[:1].repeat(7, 0), b, columns, columns, status=2)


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
