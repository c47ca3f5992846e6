"""Libraries that Hone knows only through DLPack get new arrays of their own kind."""

import importlib.util
import sys
import types

import numpy as np
import pytest

import hone

A = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
needs_jax = pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="it needs JAX")


class Immutable:
    """Holds any DLPack array, and offers nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class WithNamespace(Immutable):
    def __array_namespace__(self):
        return types.SimpleNamespace(from_dlpack=WithNamespace)


class InPackage(Immutable):
    __module__ = "arrays.core"


class Heir(InPackage):
    pass


@pytest.fixture(autouse=True)
def _package(monkeypatch):
    monkeypatch.setitem(sys.modules, "arrays", types.SimpleNamespace(from_dlpack=InPackage))


@pytest.fixture
def device():
    return "cpu"


@pytest.mark.parametrize(
    ("given", "made"), [(WithNamespace, WithNamespace), (InPackage, InPackage), (Heir, InPackage)]
)
def test_outputs_are_of_the_first_inputs_library(execute, given, made):
    for a in A, A[:, ::2], A[:0], A.astype("f2"), A.astype("f8"):
        product = execute("matmul", given(a), a.T)
        assert type(product) is made
        np.testing.assert_array_equal(np.from_dlpack(product), a @ a.T, strict=True)
    indices, distances = execute("knn", given(A), A, k=1)
    assert type(indices) is type(distances) is made
    np.testing.assert_array_equal(np.from_dlpack(indices), [[0], [1], [2]], strict=True)
    assert np.from_dlpack(execute("reduce", given(A[0]), fn="sum")) == -18


def test_types_that_numpy_lacks_come_back_too(execute):
    torch = pytest.importorskip("torch")
    a = torch.from_numpy(A).bfloat16()
    product = torch.from_dlpack(execute("matmul", InPackage(a), InPackage(a.T)))
    torch.testing.assert_close(product, a @ a.T, rtol=0, atol=0)


def test_a_library_with_no_from_dlpack_gets_numpys_on_the_host(execute):
    np.testing.assert_array_equal(execute("matmul", Immutable(A), A.T), A @ A.T, strict=True)


def test_an_immutable_out_is_refused_with_the_way_out(execute):
    with pytest.raises(hone.InvalidArgumentError, match="read-only; leave it out"):
        execute("matmul", A, A.T, out=InPackage(A @ A.T))


@pytest.mark.parametrize("device", ["cuda"])
def test_on_a_gpu_any_stream_may_read_an_output_at_once(execute):
    import torch

    a = torch.randint(-1, 2, (16, 65536), device="cuda").float()
    expected = a @ a.T
    torch.cuda._sleep(200_000_000)  # On the default stream, where Hone launches.
    product = execute("matmul", WithNamespace(a), WithNamespace(a.T))
    assert type(product) is WithNamespace
    with torch.cuda.stream(torch.cuda.Stream()):
        assert torch.equal(torch.from_dlpack(product), expected)


@needs_jax
def test_jax_gets_its_own_arrays(hone):
    """In a process of its own, since one that has used JAX cannot fork. On a GPU if JAX has one."""
    del hone.variables["CUDA_VISIBLE_DEVICES"]
    lines = hone.python("""
        import jax, jax.numpy as jnp, hone

        for dtype in jnp.float32, jnp.bfloat16, jnp.float16:
            a = jnp.arange(-6, 6, dtype=dtype).reshape(3, 4)
            product = hone.execute("matmul", a, a.T + 1, on_miss="background")
            assert isinstance(product, jax.Array) and product.device == a.device
            print(product.dtype, (product == a @ (a.T + 1)).all())

        indices, _ = hone.execute("knn", a, a, k=1, on_miss="background")
        print(indices.dtype, *indices.ravel())
        for call in lambda: hone.matmul(a, a.T, out=product), lambda: jax.jit(hone.softmax)(a):
            try:
                call()
            except hone.InvalidArgumentError:
                print("refused")
    """)
    assert lines[:3] == ["float32 True", "bfloat16 True", "float16 True"]
    assert lines[3:] == ["int32 0 1 2", "refused", "refused"]
