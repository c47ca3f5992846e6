"""Built-in operations from Python, on the host."""

import numpy as np
import pytest
from conftest import ROOT, eventually

import hone

PROBLEM = "matmul m=40 n=30 k=20"


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def test_a_tune_is_shared_with_the_command_line(client, daemon):
    with pytest.raises(hone.NotFoundError):
        client.lookup(PROBLEM)
    tuned = client.tune(PROBLEM, device="cpu", level="minimal")
    assert (tuned.source, tuned.saved) == ("tuned", True)
    assert [tensor.shape for tensor in tuned.tensors] == [(40, 20), (20, 30), (40, 30)]
    assert daemon.json("list")["strategy"] == tuned.strategy
    assert client.lookup(PROBLEM, device="cpu", level="minimal").source == "cache"
    stats = client.stats()
    assert (stats.tunes, stats.verdicts, stats.hits) == (1, 1, 1)


def test_a_prediction_says_where_it_is_from(client):
    tuned = client.tune("matmul m=64 n=32 k=32", device="cpu", level="minimal")
    guess = client.lookup("matmul m=72 n=32 k=32", device="cpu", level="full", on_miss="predict")
    assert (guess.source, guess.predicted_by) == ("predicted", "neighbour")
    assert (tuned.revision, guess.revision, guess.saved) == (1, 0, False)
    assert guess.estimated_us > 0
    assert guess.time_us == 0
    assert guess.tensors[0] == hone.Tensor("f32", (72, 32), (32, 1))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (integers(9, 7), integers(7, 5)),
        (integers(7, 9, dtype=np.float64).T, integers(7, 10, dtype=np.float64)[::-1, ::2]),
        (integers(1, 7)[::-1], integers(7, 1)[:, ::-1]),
        (integers(3, 9, 7, dtype=np.float16), integers(7, 5, dtype=np.float16)),
        (np.broadcast_to(integers(7), (9, 7)), integers(7, 1)),
        (integers(0, 7), integers(7, 5)),
        (integers(4, 0), integers(0, 5)),
    ],
)
def test_execute_gives_what_numpy_does(client, a, b):
    product = hone.execute("matmul", a, b, client=client, on_miss="background")
    assert product.dtype == a.dtype
    assert product.flags.writeable
    np.testing.assert_array_equal(product, a @ b)


def test_execute_fills_out_and_takes_any_dlpack_tensor(client):
    a, b, out = integers(9, 7), integers(7, 5), np.zeros((5, 9), np.float32).T
    assert hone.execute("matmul", OnlyDlpack(a), b, out=out, client=client) is out
    np.testing.assert_array_equal(out, a @ b)


def test_execute_takes_and_returns_pytorchs_tensors(client):
    torch = pytest.importorskip("torch")
    a, b = (torch.from_numpy(integers(*shape)).bfloat16() for shape in ((9, 7), (5, 7)))
    assert torch.equal(hone.execute("matmul", a, b.T, client=client, deterministic=True), a @ b.T)
    for device in (None, "cpu"):
        with pytest.raises(hone.InvalidArgumentError, match="autograd"):
            hone.execute("matmul", a.requires_grad_(), b.T, device=device, client=client)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((), {}, "needs a tensor"),
        (([[1.0]], [[1.0]]), {}, "a list is neither"),
        ((integers(2, 3), integers(4, 2)), {}, "matmul"),
        ((integers(2, 2, dtype=np.int32),) * 2, {}, "fp8 or i8, not i32"),
        ((integers(2, 2, dtype=">f4"),) * 2, {}, "a tensor is >f4"),
        ((integers(2, 2),) * 2, {"out": integers(3, 2)}, "output f32.3,2. is mismatched"),
        ((integers(2, 2),) * 2, {"out": np.broadcast_to(integers(2), (2, 2))}, "read-only"),
        ((integers(2, 2),) * 2, {"on_miss": "later"}, "on_miss"),
        ((integers(2, 2),) * 2, {"colour": "red"}, "colour"),
    ],
)
def test_bad_input_gets_a_typed_error(client, arguments, options, message):
    with pytest.raises(hone.InvalidArgumentError, match=message):
        hone.execute("matmul", *arguments, client=client, **options)


def test_the_client_outlasts_its_daemon(client, daemon):
    client.tune(PROBLEM, level="minimal")
    daemon.stop()
    with pytest.raises(hone.UnavailableError) as raised:
        client.lookup(PROBLEM)
    assert raised.value.code == 14
    daemon.serve()

    def answers():
        try:
            return client.lookup(PROBLEM, level="minimal").source == "cache"
        except hone.UnavailableError:
            return False

    eventually(answers)


def test_a_forked_child_gets_an_error_and_the_parent_goes_on(daemon):
    script = """
        import os, sys, warnings, hone

        @hone.autotune(key=["x"], space={"times": [1, 2]})
        def same(x, *, times): return x

        same(1)
        if os.fork() == 0:
            try:
                hone.stats()
            except hone.ForkError as error:
                print(error)
            with warnings.catch_warnings(record=True) as heard:
                print(same(1), len(heard), same(2), len(heard))
            hone.client.shared.cache_clear()  # Destroys the client.
            sys.exit()
        print(os.wait()[1], same(3), hone.stats().tunes)
    """
    error, child, parent = daemon.python(script)
    assert "was forked" in error
    assert (child, parent) == ("1 0 2 1", "0 3 2")


@pytest.mark.parametrize("modules", ["grpc, hone", "hone, grpc"])
def test_it_shares_a_process_with_grpcio(daemon, modules):
    script = f"""
        import os, {modules}
        channel = grpc.insecure_channel(os.environ["HONE_SERVER"])
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        print(check(b"").hex(), hone.stats().tunes, check(b"").hex())
    """
    assert daemon.python(script) == ["0801 0 0801"]


def test_the_example_of_operations_starts_a_daemon(hone):
    assert hone.python(ROOT / "examples/operations.py")[0] == "the daemon gives 32.0"


def test_the_example_of_candidates_measures_once(daemon):
    first, second = (daemon.python(ROOT / "examples/nearest.py") for _ in range(2))
    assert first[0].endswith("after 4 trials")
    assert second == [first[0].replace("4 trials", "0 trials"), first[1]]


def test_the_named_operations_take_their_terms_by_name(daemon):
    script = """
        import numpy as np, hone

        x, w = np.ones((1, 4, 5, 2), "f4"), np.ones((3, 2, 2, 2), "f4")
        b = np.float32([0, 1, -9])
        y = hone.conv(x, w, b, stride=(2, 1), activation="relu")
        print(y.shape, y[0, 0, 0].tolist())
        a, c = x[0, 0], y[0, 0, 0]
        print(hone.matmul(a, w[:, 0, 0].T, alpha=2, addend=c, bias=b, activation="relu")[0])
        print(*hone.knn(c[:1], b[:, None], 2), hone.distances(c, b[None], metric="manhattan"))
        print(hone.reduce(b, "argmin"), hone.layernorm(a[0], b[1:], c[:2]), hone.softmax(a[0]))
        print(hone.rmsnorm(a[0], c[:2], eps=3), hone.l2norm(b[:2]), hone.log_softmax(b[:1]))
    """
    daemon.variables["HONE_LEVEL"] = "minimal"
    assert daemon.python(script) == [
        "(1, 2, 4, 3) [8.0, 9.0, 0.0]",
        "[12. 14.  0.]",
        "[1 0] [7. 8.] [25.]",
        "2 [8. 9.] [0.5 0.5]",
        "[4.  4.5] [0. 1.] [0.]",
    ]
