"""Programs whose PyTorch is routed through Hone."""

import copy
import functools
import io
import re
import types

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
        nn.Linear(17, 40),
        nn.ReLU(inplace=True),
        nn.RMSNorm(40),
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


def rows(ht, model=None):
    """Without those of own norms, which other tests' classes add."""
    return [row for row in ht.report(model) if row.calls]


def runs(ht, model):
    return {(row.layer, row.role): row.runs for row in rows(ht, model)}


def calls(ht):
    return sum(row.calls for row in ht.report())


def tuned_problems(hone):
    return [row["problem"] for row in hone.rows("list") if "::" not in row["problem"]]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_routed_model_gives_the_same_results_and_is_left_as_it_was(ht, device, layout):
    model, x = small_model(device)
    model, x = model.to(memory_format=layout), x.to(memory_format=layout)
    expected = results(model, x)
    attributes = [dict(vars(module)) for module in model.modules()]
    assert ht.route(ht.route(model)) is model
    assert [vars(module) for module in model.modules()] == attributes
    with ht.mode(always=True):
        assert_near(results(model, x), expected)
        with torch.inference_mode():
            torch.testing.assert_close(model(x), expected[0], atol=1e-4, rtol=1e-4)
    assert set(runs(ht, model).values()) == {"hone"}
    assert set(runs(ht, model)) >= {
        *((layer, "forward") for layer in "01456"),
        *((layer, "weight gradient") for layer in "046"),
        *((layer, "input gradient") for layer in "46"),
    }


def test_the_process_is_routed_until_the_last_route_is_undone(ht, device):
    one, other, x = nn.Identity(), nn.Identity(), torch.ones(2, 2, device=device)
    for change, routed in (
        (lambda: ht.route(one), True),
        (lambda: ht.route(other), True),
        (lambda: ht.unroute(one), True),
        (lambda: ht.unroute(other), False),
        (ht.route, True),
        (lambda: ht.unroute(one), True),
        (ht.unroute, False),
    ):
        change()
        before = calls(ht)
        assert (x @ x).sum() == 8
        assert calls(ht) == before + routed
    with pytest.raises(package.InvalidArgumentError, match="not a Tensor"):
        ht.route(x)


def test_autocast_gives_pytorchs_types(ht, device):
    model, x = small_model(device)
    with torch.autocast(device, torch.bfloat16):
        expected = results(model[:8], x)
        with ht.mode(always=True):
            assert_near(results(ht.route(model[:8]), x), expected, 0.15)
    assert runs(ht, model)["6", "weight gradient"] == "hone"


def test_patches_and_modes_and_subclasses_stay_in_force(ht, device):
    class Halved(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, kinds, args=(), kwargs=None):
            if function is nn.functional.linear:
                args = (args[0], args[1] / 2, *args[2:])
            return function(*args, **(kwargs or {}))

    class Adapted(nn.Linear):
        def forward(self, x):
            return super().forward(x) + 1

    def unpadded(self, x, weight, bias):
        return nn.functional.conv2d(x, weight, bias)

    def program(route):
        torch.manual_seed(0)
        model = route(nn.Sequential(nn.Conv2d(2, 2, 3, padding=1), nn.Linear(3, 4)).to(device))
        model[0]._conv_forward = types.MethodType(unpadded, model[0])
        model[1].__class__ = Adapted
        with Halved(), torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
            return results(model, torch.randn(1, 2, 5, 5, device=device)), counter.get_total_flops()

    pytest.importorskip("torch.utils.flop_counter")
    expected, operations = program(lambda model: model)
    with ht.mode(always=True):
        got, counted = program(ht.route)
    assert_near(got, expected)
    assert counted == operations > 0
    assert {row.runs for row in rows(ht)} == {"hone"}


def test_autograd_keeps_what_it_would_and_complex_gradients_are_right(ht, device):
    def program(linear):
        torch.manual_seed(0)
        w, x = torch.randn(2, 4, 4, device=device)
        h = x.requires_grad_() * 1
        h += linear(h, w)
        z = torch.randn(4, 4, dtype=torch.cfloat, device=device, requires_grad=True)
        return torch.autograd.grad(h.square().sum() + linear(z, z).abs().sum(), (x, z))

    expected = program(nn.functional.linear)
    ht.route()
    with ht.mode(always=True):
        for linear in nn.functional.linear, ht.linear:
            torch.testing.assert_close(program(linear), expected)


def test_a_kernel_that_somebody_else_has_registered_is_the_one_that_runs(hone):
    lines = hone.python("""
        import torch, hone.torch
        library = torch.library.Library("aten", "IMPL")
        library.impl("mm", lambda a, b: a + b, "CPU")
        hone.torch.route()
        library.impl("bmm", lambda a, b: a - b, "CPU")
        x = torch.full((1, 1), 3.0)
        with hone.torch.mode(always=True):
            print(x.mm(x).item(), x[None].bmm(x[None]).item(), x.addmm(x, x).item())
        print(*(row.role for row in hone.torch.report() if row.runs == "hone"))
    """)
    assert lines == ["6.0 0.0 12.0", "addmm"]


def test_pytorchs_own_overrides_keep_their_cases_and_pass_the_rest_to_hone(hone):
    if not hasattr(torch.backends, "python_native"):
        pytest.skip("this PyTorch has no overrides in Python")
    lines = hone.python("""
        import torch, hone.torch
        from torch._native import registry

        def is_outer(a, b): return a.shape[-1] == 1

        for name in "mm", "bmm":  # As PyTorch does for a GPU's bmm.
            registry.register_op_override("triton", "aten", name, "CPU", is_outer, torch.add)
        registry._register_all_overrides()
        library = torch.library.Library("aten", "IMPL")
        library.impl("mm", lambda a, b: a - b, "CPU")
        hone.torch.route()
        x, y = torch.full((1, 1, 1), 3.0), torch.full((1, 1, 2), 3.0)
        with hone.torch.mode(always=True):
            print(x.bmm(x).item(), y.bmm(y.mT).item(), x[0].mm(x[0]).item())
        print(*((row.role, row.runs, row.calls) for row in hone.torch.report()))
    """)
    assert lines == ["6.0 18.0 0.0", "('bmm', 'hone', 1)"]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_compiled_model_runs_its_products_on_hone(ht, device, dynamic):
    model, x = small_model(device)
    model = model[6:]
    x = torch.randn(5, 17, device=device)
    expected = results(model, x)
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    with ht.mode(always=True):
        compiled = torch.compile(ht.route(model), fullgraph=True, backend=backend, dynamic=dynamic)
        assert_near(results(compiled, x), expected)
    assert runs(ht, model)["6", "weight gradient"] == "hone"
    assert "hone" not in torch.export.export(model, (x,)).graph_module.code.replace("/hone", "")


@on_cpu
def test_the_report_opens_with_a_summary_and_merges_equal_calls(ht):
    model = ht.route(nn.Sequential(*(nn.Linear(8, 8) for _ in range(3)), nn.BatchNorm1d(8)))
    for batch in range(41, 65):
        model(torch.randn(batch, 8))
    torch.ones(2, 2, dtype=torch.long) @ torch.ones(2, 2, dtype=torch.long)
    report = ht.report(model)
    assert [(row.layer, row.role, row.calls, row.detail) for row in report] == [
        ("0 and 2 more", "forward", 72, "the tensors are on the host"),
        ("", "native_batch_norm", 24, "it takes its statistics from the batch"),
        ("", "mm", 1, "Hone takes f16, bf16, f32 and f64"),
    ]
    summary, table = str(report).split("\n\n")
    assert re.match("Hone's kernels have gained 0 s in the .* since routing began", summary)
    assert summary.endswith("Nothing is queued.")
    assert table.split()[:3] == ["layer", "shape", "role"]
    assert package.stats().misses == 0


@on_cpu
def test_the_report_names_the_costliest_calls_that_are_left(ht, monkeypatch, request):
    from hone.torch._process import process

    # On busy cores, PyTorch's threads would be slower than a call to the daemon.
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    monkeypatch.setattr(process, "routes_host", True)
    ht.route()
    x = torch.randn(300, 64)
    with ht.mode(wait=True):
        x.softmax(-1)
        x[0].log_softmax(-1)
    for _ in range(100):
        x.softmax(-1)
    lines = [line for line in ht.report().summary.splitlines() if "RMSNorm" not in line]
    assert re.match("They now cover 0% of", lines[-5])
    assert lines[-2].endswith("softmax f32[300,64] -> f32[300,64]: Hone's is no faster")


@on_cpu
def test_a_copy_and_a_saved_model_need_nothing_of_hone(ht):
    model, x = ht.route(nn.Linear(3, 2)), torch.ones(3)
    twin = copy.deepcopy(model)
    nn.init.zeros_(twin.weight)
    assert torch.equal(twin(x), model.bias)
    torch.save(model, file := io.BytesIO())
    with torch.serialization.safe_globals([nn.Linear]):
        assert torch.equal(torch.load(io.BytesIO(file.getvalue()))(x), model(x))
    if hasattr(torch.jit, "script"):  # PyTorch 2.16 has none.
        assert torch.equal(torch.jit.script(model)(x), model(x))


@on_cpu
def test_a_data_loaders_workers_use_pytorch(ht):
    class Squares(torch.utils.data.Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return torch.ones(2, 2) @ ht.matmul(torch.ones(2, 2), torch.ones(2, 2))

    ht.route()
    with ht.mode(always=True):
        assert Squares()[0].sum() == 16
        loader = torch.utils.data.DataLoader(Squares(), num_workers=1, timeout=60)
        assert [batch.sum() for batch in loader] == [16, 16]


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
    assert ("lm_head", "weight gradient") in runs(ht, model)
    assert ("own RMSNorm" in ht.report().summary) or family == "GPT2"


def test_everything_is_pytorchs_while_the_daemon_is_away(ht, hone, device):
    model, x = small_model(device)
    expected = results(model, x)
    hone.stop()
    ht.route(model)

    def check(**options):
        with ht.mode(**options):
            assert_near(results(model, x), expected)
            assert ht.knn(x[0, 0], x[0, 0], 1)[0].flatten().tolist() == [*range(6)]

    check()
    with pytest.warns(package.HoneWarning, match="nothing can be tuned"):
        check(wait=True)
    check(always=True)
    assert set(runs(ht, model).values()) == {"pytorch"}
    reasons = [row.detail for row in ht.report(model) if row.layer == "6"]
    assert any(hone.variables["HONE_SERVER"] in reason for reason in reasons)


def test_without_a_compiler_routing_says_so_and_pytorch_goes_on(hone, tmp_path):
    hone.variables |= {"CXX": "no-such-compiler", "XDG_CACHE_HOME": str(tmp_path)}
    lines = hone.python("""
        import warnings, torch, hone.torch
        hone.torch._bridge.LIBRARY = "another PyTorch"
        with warnings.catch_warnings(record=True) as caught:
            hone.torch.route()
        print(caught[0].message)
        print(torch.ones(1, 2).mm(torch.ones(2, 1)).item())
    """)
    assert re.search("not routed.*C..20 compiler.*no-such-compiler", lines[0])
    assert lines[1] == "2.0"


def test_a_recording_warms_the_cache_for_both_passes(ht, hone, device):
    model, x = small_model(device)
    workload = hone.write("workload.txt", "softmax rows=2 cols=3  # Kept.")
    layer = ht.route(model[6])
    x = x.flatten()[1:69].view(4, 17).requires_grad_()

    def step():
        layer(x).square().sum().backward()

    address = hone.variables["HONE_SERVER"]
    hone.stop()
    for _ in range(2):
        with ht.record(workload):
            step()
    lines = workload.read_text().splitlines()
    assert lines[:2] == [
        "softmax rows=2 cols=3  # Kept.",
        "matmul f32[4,17]@4 f32[17,40]:[1,17] f32[40] -> f32[4,40]",
    ]
    assert len(lines) == 4

    hone.serve()
    assert hone.variables["HONE_SERVER"] == address
    assert [row["source"] for row in hone.rows("tune workload.txt")] == ["tuned"] * 4

    def runs_on_hone():
        with ht.mode(wait=True, always=True):
            step()
        return set(runs(ht, layer).values()) == {"hone"}

    eventually(runs_on_hone)
    assert len(tuned_problems(hone)) == 4


@on_cpu
def test_a_model_is_unrouted_through_its_wrapper_and_an_empty_recording_says_so(ht, tmp_path):
    model = ht.route(nn.Linear(3, 4))
    ht.unroute(nn.Sequential(model))
    with pytest.warns(package.HoneWarning, match="is the model routed"), ht.record(tmp_path / "w"):
        model(torch.ones(2, 3))


def test_a_file_that_is_no_text_is_not_recorded_into(ht, tmp_path):
    (file := tmp_path / "model.pt").write_bytes(b"\x80\x02")
    with pytest.raises(package.InvalidArgumentError, match="no workload file"), ht.record(file):
        pass
    assert file.read_bytes() == b"\x80\x02"


@pytest.mark.parametrize(
    ("variables", "switch", "rounded"),
    [
        ({}, "pass", "conv"),
        ({}, "torch.set_float32_matmul_precision('high')", "conv matmul"),
        ({}, "torch.backends.cuda.matmul.fp32_precision = 'tf32'", "conv matmul"),
        ({}, "torch.backends.cudnn.allow_tf32 = False", ""),
        ({}, "torch.backends.cudnn.enabled = False", ""),
        ({"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}, "pass", "conv matmul"),
        ({"NVIDIA_TF32_OVERRIDE": "0"}, "torch.set_float32_matmul_precision('high')", ""),
    ],
)
def test_tf32_follows_pytorchs_switches(hone, variables, switch, rounded):
    hone.variables |= variables
    lines = hone.python(f"""
        import torch, hone.torch
        {switch}
        x = torch.ones(2, 2, 2)
        for conv, matmul in (torch.conv1d, torch.bmm), (hone.torch.conv, hone.torch.matmul):
            hone.torch.route()
            with hone.torch.record(file := f"{{conv.__name__}}.txt"):
                conv(x, x), matmul(x, x)
            print(*(line.split()[0] for line in open(file) if "tf32=true" in line))
    """)
    assert lines == [rounded, rounded]


def test_ctrl_c_ends_a_wait_for_a_tune(hone):
    hone.variables["HONE_LEVEL"] = "full"
    lines = hone.python("""
        import signal, threading, torch, hone.torch
        signal.signal(signal.SIGINT, signal.default_int_handler)
        hone.torch._process.process.routes_host = True
        hone.torch.route()
        x = torch.ones(2048, 2048)
        threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
        try:
            with hone.torch.mode(wait=True):
                x @ x
        except KeyboardInterrupt:
            print("interrupted", hone.stats().verdicts)
    """)
    assert lines == ["interrupted 0"]


def test_the_example_runs(hone, request):
    programs = request.getfixturevalue("gpu") if torch.cuda.is_available() else hone
    table = [line.split()[:4] for line in programs.python(ROOT / "examples" / "torch_model.py")]
    assert ["2", "512x768", "forward", "hone" if torch.cuda.is_available() else "pytorch"] in table


@on_gpu
def test_steps_do_not_wait_and_hone_takes_over_on_a_busy_card(ht):
    model, x = vocabulary_layer()
    expected = results(model, x)
    assert_near(results(ht.route(model), x), expected, 0)
    assert {row.runs for row in rows(ht)} == {"pytorch"}

    def taken_over():
        for _ in range(20):
            got = results(model, x)
        assert_near(got, expected, 0.01)
        return all(row.gain for row in rows(ht))

    eventually(taken_over)
    assert runs(ht, model)["", "forward"] == "hone"
    assert re.search("gained [0-9.]*[1-9].* cover [1-9]", ht.report().summary, re.DOTALL)


@on_gpu
def test_an_operator_takes_over_in_the_same_way(ht):
    model, x = vocabulary_layer()
    with torch.no_grad(), ht.mode(wait=True):
        got = ht.linear(x, model.weight, model.bias, activation="relu")
        torch.testing.assert_close(got, model(x).relu(), atol=0.05, rtol=0.02)
    ((role, kernel),) = [(row.role, row.runs) for row in rows(ht) if row.gain > 1]
    assert (role, kernel) == ("linear", "hone")


@on_gpu
def test_deterministic_runs_stay_with_pytorch(ht):
    model, x = vocabulary_layer()
    with ht.mode(wait=True), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        ht.route(model)(x)
    assert "deterministic" in rows(ht)[0].detail
    assert package.stats().tunes == 0


@on_gpu
@pytest.mark.parametrize("warm", [True, False])
def test_a_graph_replays_both_passes_on_new_inputs(ht, warm):
    model, x = vocabulary_layer()
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), ht.mode(wait=True):
        results(ht.route(model) if warm else copy.deepcopy(model), x)
        with torch.cuda.graph(graph, stream=stream):
            captured = results(ht.route(model), x)
    assert runs(ht, model)["", "forward"] == "hone"
    x.detach().normal_()
    graph.replay()
    assert_near(captured, results(ht.unroute(model), x), 0.01)


@on_gpu
def test_a_batch_that_fitted_still_fits_while_a_tune_runs(ht):
    """It needs the card to itself."""
    made = {"device": "cuda", "dtype": torch.bfloat16}
    x, weight = torch.randn(4096, 896, **made), torch.randn(151937, 896, **made)
    nn.functional.linear(x, weight)
    torch.cuda.empty_cache()
    ballast = torch.empty(
        torch.cuda.mem_get_info()[0] - (25 << 30), device="cuda", dtype=torch.int8
    )
    ht.route()

    def tune_is_running():
        for _ in range(20):
            nn.functional.linear(x, weight)
        torch.cuda.synchronize()
        return package.stats().trials > 0

    eventually(tune_is_running)
    assert torch.cuda.mem_get_info()[0] > 19 << 30
    larger_batch = torch.empty(49 << 29, device="cuda", dtype=torch.int8)
    del ballast, larger_batch
    torch.cuda.empty_cache()
