"""Models whose layers are routed through Hone."""

import copy
import io
import time

import pytest
from conftest import ROOT, eventually

import hone as package

torch = pytest.importorskip("torch")
nn = torch.nn

on_gpu = pytest.mark.parametrize("device", ["cuda"])
on_cpu = pytest.mark.parametrize("device", ["cpu"])


def small_model(device):
    """And an input for it."""
    model = nn.Sequential(
        nn.Conv2d(8, 16, (3, 5), padding="same"),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        nn.Flatten(2),
        nn.Conv1d(16, 16, 3, stride=2, groups=4, bias=False),
        nn.LayerNorm(17),
        nn.Linear(17, 24),
        nn.ReLU(inplace=True),
        nn.RMSNorm(24),
    )
    model[1].running_var += torch.rand(16)
    model[1].running_mean += torch.rand(16)
    return model.to(device).eval(), torch.randn(2, 8, 6, 6, device=device)


def vocabulary_layer():
    """Its rows are no multiple of 16 bytes, which PyTorch is several times slower at."""
    made = {"device": "cuda", "dtype": torch.bfloat16}
    return nn.Linear(512, 16001, **made), torch.randn(2, 1024, 512, **made, requires_grad=True)


def results(model, x):
    y = model(x)
    weights = torch.arange(y.shape[-1], device=y.device).cos()
    return y.detach(), torch.autograd.grad((y * weights).sum(), [*model.parameters()])


def assert_near(got, expected, tolerance=1e-4):
    for a, b in zip((got[0], *got[1]), (expected[0], *expected[1]), strict=True):
        assert a.dtype == b.dtype
        assert (a - b).float().norm() <= tolerance * b.float().norm()


def runs(ht, model):
    return {(row.layer, row.role): row.runs for row in ht.report(model)}


def details(ht, model):
    return {row.layer: row.detail for row in ht.report(model)}


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_routed_model_gives_the_same_results_from_the_same_parameters(ht, device, layout):
    model, x = small_model(device)
    model, x = model.to(memory_format=layout), x.to(memory_format=layout)
    expected, state = results(model, x), model.state_dict(keep_vars=True)
    attributes = [set(vars(module)) for module in model.modules()]
    assert ht.route(ht.route(model)) is model
    with ht.mode(always=True):
        assert_near(results(model, x), expected)
        with torch.inference_mode():
            torch.testing.assert_close(model(x), expected[0], atol=1e-4, rtol=1e-4)
    assert set(runs(ht, model).values()) == {"hone"}
    assert len(runs(ht, model)) == 11
    after = model.state_dict(keep_vars=True)
    assert [*after] == [*state]
    assert all(after[name] is tensor for name, tensor in state.items())

    ht.unroute(model)
    assert [set(vars(module)) for module in model.modules()] == attributes
    assert details(ht, model)["0"] == "this Conv2d is not routed"


def test_autocast_gives_pytorchs_types(ht, device):
    model, x = small_model(device)
    with torch.autocast(device, torch.bfloat16):
        expected = results(model[:8], x)
        with ht.mode(always=True):
            assert_near(results(ht.route(model[:8]), x), expected, 0.15)
    assert runs(ht, model)["6", "weight gradient"] == "hone"


def test_a_compiled_model_runs_its_products_on_hone(ht, device):
    model, x = small_model(device)
    expected = results(model, x)
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    with ht.mode(always=True):
        compiled = torch.compile(ht.route(model), fullgraph=True, backend=backend)
        assert_near(results(compiled, x), expected)
    assert {row.runs for row in ht.report()} == {"hone"}
    assert {row.role for row in ht.report()} >= {"conv", "linear", "conv_wgrad"}
    assert "hone" not in torch.export.export(model, (x,)).graph_module.code.replace("/hone", "")


@on_cpu
def test_what_is_unsupported_runs_pytorchs_operator_and_the_report_says_why(ht):
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    class ShiftedRMSNorm(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.eps = nn.Parameter(torch.ones(4)), 1e-6

        def forward(self, x):
            return nn.functional.rms_norm(x, (4,), 1 + self.weight, self.eps)

    model = nn.Sequential(
        Doubled(4, 4),
        ShiftedRMSNorm(),
        nn.Conv1d(4, 4, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm1d(4),
        nn.LayerNorm((4, 4)),
        nn.Linear(4, 4),
        nn.LayerNorm(4),
    )
    x = torch.randn(2, 4, 4)
    expected = model(x)
    assert torch.equal(ht.route(model)(x), expected)
    assert torch.equal(model[5](input=x), model[5](x))
    assert [*details(ht, model).values()] == [
        "this Doubled is not routed",
        "this ShiftedRMSNorm is not routed",
        "it does not pad with zeros",
        "it takes its statistics from the batch",
        "it does not normalise the last dimension alone",
        "the tensors are on the host",
        "PyTorch's gradient needs the statistics of its own kernel",
    ]
    assert str(ht.report(model)).splitlines()[0].split()[:3] == ["layer", "shape", "role"]
    assert package.stats().misses == 0
    with pytest.raises(package.InvalidArgumentError, match="not a Tensor"):
        ht.route(x)


@on_cpu
def test_a_copy_has_its_own_parameters_and_a_saved_model_needs_no_hone(ht):
    model, x = ht.route(nn.Linear(3, 2)), torch.ones(3)
    twin, replica = copy.deepcopy(model), model._replicate_for_data_parallel()
    nn.init.zeros_(twin.weight)
    replica.weight, replica.bias = torch.ones(1, 3), None
    assert torch.equal(twin(x), model.bias)
    assert replica(x).tolist() == [3]
    torch.save(model, file := io.BytesIO())
    assert b"hone" not in file.getvalue()
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert torch.equal(ht.route(loaded)(x), model(x))
    assert details(ht, loaded) == details(ht, twin) == {"": "the tensors are on the host"}


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_recomputes_the_same_nodes(ht, device, reentrant):
    from torch.utils.checkpoint import checkpoint

    model = nn.Sequential(*(nn.Linear(16, 16, device=device) for _ in range(2)))
    x = torch.randn(4, 16, device=device, requires_grad=True)
    (expected,) = torch.autograd.grad(model(model(x)).sum(), x)
    ht.route(model)
    with ht.mode(wait=True):
        for _ in range(2):
            x.grad = None
            y = checkpoint(model, x, use_reentrant=reentrant)
            checkpoint(model, y, use_reentrant=reentrant).sum().backward()
            torch.testing.assert_close(x.grad, expected)


@pytest.mark.parametrize("family", ["GPT2", "Llama"])
def test_the_layers_of_transformers_are_routed(ht, device, family):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = getattr(transformers, f"{family}Config")(
        **sizes, intermediate_size=48, vocab_size=101, bos_token_id=0, eos_token_id=0
    )
    model = transformers.AutoModelForCausalLM.from_config(config).to(device).eval()
    tokens = torch.randint(101, (2, 5), device=device)

    def both_passes():
        output = model(tokens, labels=tokens)
        return output.logits.detach(), torch.autograd.grad(output.loss, [*model.parameters()])

    expected = both_passes()
    ht.route(model)
    with ht.mode(always=True):
        assert_near(both_passes(), expected)
        with torch.no_grad():
            torch.testing.assert_close(model(tokens).logits, expected[0])
    assert set(runs(ht, model).values()) == {"hone"}
    assert len(runs(ht, model)) >= 18


def test_everything_is_pytorchs_while_the_daemon_is_away(ht, hone, device):
    model, x = small_model(device)
    expected = results(model, x)
    hone.stop()
    ht.route(model)
    for options in ({}, {"wait": True}, {"always": True}):
        with ht.mode(**options):
            assert_near(results(model, x), expected)
            assert ht.knn(x[0, 0], x[0, 0], 1)[0].flatten().tolist() == [*range(6)]
    assert set(runs(ht, model).values()) == {"pytorch"}
    # A layer has rows for each alignment that its input has had, in any of the modes.
    reasons = [row.detail for row in ht.report(model) if row.layer == "6"]
    assert any(hone.variables["HONE_SERVER"] in reason for reason in reasons)


def test_a_recording_warms_the_cache_for_both_passes(ht, hone, device):
    model, x = small_model(device)
    workload = hone.write("workload.txt", "softmax rows=2 cols=3  # Kept.")
    ht.route(model[6:])

    def steps():
        rows = x.flatten()[1:69].view(4, 17)
        results(model[6:], rows.requires_grad_())
        with torch.no_grad():
            model[6:](rows)

    address = hone.variables["HONE_SERVER"]
    hone.stop()
    for _ in range(2):
        with ht.record(workload):
            steps()
    lines = workload.read_text().splitlines()
    assert lines[:2] == [
        "softmax rows=2 cols=3  # Kept.",
        "matmul f32[4,17]@4 f32[17,24]:[1,17] f32[24] -> f32[4,24]",
    ]
    assert len(lines) == 5

    hone.serve()
    assert hone.variables["HONE_SERVER"] == address
    tuned = hone.rows("tune workload.txt")
    assert [row["source"] for row in tuned] == ["tuned"] * 5
    assert {package.Client(address).lookup(row["problem"]).source for row in tuned} == {"cache"}
    package.client.shared.cache_clear()
    with ht.mode(wait=True, always=True):
        steps()
    assert set(runs(ht, model[6:]).values()) == {"hone"}
    assert package.stats().tunes == 5


@on_cpu
def test_a_file_that_is_no_text_is_not_recorded_into(ht, tmp_path):
    (file := tmp_path / "model.pt").write_bytes(b"\x80\x02")
    with pytest.raises(package.InvalidArgumentError, match="no workload file"), ht.record(file):
        pass
    assert file.read_bytes() == b"\x80\x02"


def test_the_device_decides_what_is_faster_and_in_a_tie_the_host():
    from hone.torch._duel import Cost, is_faster

    assert is_faster(Cost(90, 50), Cost(100, 10))
    assert not is_faster(Cost(103, 5), Cost(100, 10))
    assert is_faster(Cost(100.5, 5), Cost(100, 10))
    assert not is_faster(Cost(99.5, 15), Cost(100, 10))


def test_the_example_runs(hone, request):
    programs = request.getfixturevalue("gpu") if torch.cuda.is_available() else hone
    lines = programs.python(ROOT / "examples" / "torch_model.py")
    assert lines[3].split()[:4] == [
        "2",
        "512x768",
        "forward",
        "hone" if torch.cuda.is_available() else "pytorch",
    ]


@on_gpu
def test_steps_do_not_wait_and_hone_takes_over_when_it_is_tuned(ht):
    model, x = vocabulary_layer()
    expected = results(model, x)
    assert_near(results(ht.route(model), x), expected, 0)
    assert {row.detail for row in ht.report(model)} == {"not tuned yet"}

    def taken_over():
        time.sleep(1)  # Background tunes wait for an idle card.
        assert_near(results(model, x), expected, 0.01)
        return all(row.gain for row in ht.report(model))

    eventually(taken_over)
    assert runs(ht, model)["", "forward"] == "hone"


@on_gpu
def test_a_plan_that_is_no_faster_does_not_run(ht, monkeypatch):
    from hone.torch._calls import Call

    def slowly(call, tensors, launch=Call._launch):
        torch.cuda._sleep(2_000_000)
        return launch(call, tensors)

    monkeypatch.setattr(Call, "_launch", slowly)
    model = ht.route(nn.Linear(64, 64, device="cuda"))
    with torch.no_grad(), ht.mode(wait=True):
        model(model.weight)
    (row,) = ht.report(model)
    assert (row.runs, row.detail) == ("pytorch", "Hone's is no faster")
    assert row.gain < 1


@on_gpu
def test_deterministic_runs_stay_with_pytorch(ht):
    model, x = vocabulary_layer()
    with ht.mode(wait=True), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        ht.route(model)(x)
    assert "deterministic" in details(ht, model)[""]
    assert package.stats().tunes == 0


@on_gpu
@pytest.mark.parametrize("warm", [True, False])
def test_a_graph_replays_both_passes_on_new_inputs(ht, warm):
    model, x = vocabulary_layer()
    plain, graph, stream = copy.deepcopy(model), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), ht.mode(wait=True):
        results(ht.route(model) if warm else plain, x)
        with torch.cuda.graph(graph, stream=stream):
            captured = results(ht.route(model), x)
    assert runs(ht, model)["", "forward"] == "hone"
    x.detach().normal_()
    graph.replay()
    assert_near(captured, results(plain, x), 0.01)
