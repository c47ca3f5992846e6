"""4-bit weights, block-scaled fp8, grouped products and layers of experts, against PyTorch."""

import pytest

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def assert_near(got, expected, roundings=1):
    error = (got.double() - expected).norm() / expected.norm()
    assert error < roundings * torch.finfo(got.dtype).eps / 2


@pytest.fixture
def package(ht):
    import hone

    return hone


def in_fp8(package, weight):
    blocks = weight.float().unflatten(-1, (-1, 128)).unflatten(-3, (-1, 128))
    scales = blocks.abs().amax((-3, -1), keepdim=True) / 448
    values = (blocks / scales).to(torch.float8_e4m3fn).reshape(weight.shape)
    return package.Quantised(values, scales.squeeze((-3, -1)))


@pytest.mark.parametrize(
    ("dtype", "group", "symmetric"), [(torch.float16, 32, False), (torch.bfloat16, 128, True)]
)
def test_a_quantised_weight_is_within_half_a_step_and_multiplies_as_its_numbers(
    ht, package, device, dtype, group, symmetric
):
    weight = torch.randn(48, 256, device=device).to(dtype)
    weight[0], weight[1, :group] = 0, weight[1, :group].abs() + 1
    packed = ht.quantise(weight, group, symmetric=symmetric)
    numbers = ht.dequantise(packed).double()
    reach = packed.scales.repeat_interleave(group, 1) / 2 + weight.abs() * torch.finfo(dtype).eps
    assert ((numbers - weight).abs() <= reach).all()
    for rows in (1,), (3, 50):
        x, bias = torch.randn(*rows, 256, device=device).to(dtype), weight[:, 0].contiguous()
        assert_near(package.matmul(x, packed.mT, bias=bias), x.double() @ numbers.T + bias)


def test_the_layer_saves_compiles_and_passes_gradients_to_its_input(ht, device):
    plain = torch.nn.Linear(64, 32, device=device, dtype=torch.bfloat16)
    layer = ht.Int4Linear(packed := ht.quantise(plain.weight, 32), plain.bias)
    plain.weight.data = ht.dequantise(packed)
    assert all(tensor.is_contiguous() for tensor in layer.state_dict().values())
    x = torch.randn(2, 5, 64, device=device, dtype=torch.bfloat16, requires_grad=True)
    for form in layer, torch.compile(layer, backend="aot_eager", fullgraph=True):
        with ht.mode(always=True):
            got, expected = (
                (y := f(x), torch.autograd.grad(y.float().sum(), [x, own.bias]))
                for f, own in ((form, layer), (plain, plain))
            )
        torch.testing.assert_close(got, expected, atol=0.02, rtol=0.02)
    assert {row.runs for row in ht.report() if "int4" in row.problem or "u8" in row.problem} == {
        "hone"
    }


def words_of(levels):
    """Eight to a word along the last axis, from the lowest bits."""
    shifted = levels.long().unflatten(-1, (-1, 8)) << 4 * torch.arange(8)
    return shifted.sum(-1).to(torch.int32)


def checkpoint(kind, levels, scales, zeros):
    if kind == "compressed-tensors":
        return {
            "up.weight_packed": words_of(levels),
            "up.weight_scale": scales,
            "up.weight_zero_point": words_of(zeros.T).T,
            "up.weight_shape": torch.tensor(levels.shape),
        }
    if kind == "awq":
        order = torch.arange(len(levels)).view(-1, 4, 2).mT.flatten()
        qweight, qzeros = words_of(levels[order].T), words_of(zeros[order].T)
        return {"qweight": qweight, "qzeros": qzeros, "scales": scales.T}
    return {
        "qweight": words_of(levels).T,
        "qzeros": words_of(zeros.T - int(kind == "gptq")),
        "scales": scales.T,
        "g_idx": torch.arange(scales.shape[1]).repeat_interleave(512 // scales.shape[1]),
    }


@pytest.mark.parametrize("kind", ["gptq", "gptq_v2", "awq", "compressed-tensors"])
@pytest.mark.parametrize("group", [32, 512])
def test_a_checkpoints_tensors_stand_for_the_same_numbers(kind, group):
    import hone.torch

    levels, zeros = torch.randint(16, (16, 512)), torch.randint(16, (16, 512 // group))
    scales = torch.rand(zeros.shape).half()
    expected = (levels - zeros.repeat_interleave(group, 1)) * scales.repeat_interleave(group, 1)
    packed = hone.torch.from_checkpoint(checkpoint(kind, levels, scales, zeros), kind)
    assert hone.torch.dequantise(packed).equal(expected)


def test_a_checkpoint_that_cannot_be_served_is_refused_by_name():
    import hone.torch

    zeros = torch.randint(1, 16, (16, 4))
    usual = checkpoint("gptq", torch.randint(16, (16, 512)), zeros.half(), zeros)
    for tensors, kind, cause in [
        (usual | {"g_idx": usual["g_idx"].flip(0)}, "gptq", "desc_act"),
        (usual | {"qzeros": usual["qzeros"].repeat(1, 2)}, "gptq", "4-bit layout"),
        (usual, "awq", "4-bit layout"),
        (usual, "compressed-tensors", "weight_packed"),
        (usual | {"other.scales": zeros}, "gptq", "one layer"),
        (usual, "gguf", "not one of"),
    ]:
        with pytest.raises(hone.InvalidArgumentError, match=cause):
            hone.torch.from_checkpoint(tensors, kind)


def test_fp8_takes_scales_by_blocks(ht, package, device):
    weight = in_fp8(package, torch.randn(256, 384, device=device))
    a = torch.randn(70, 384, device=device).to(torch.float8_e4m3fn)
    scales = torch.rand(70, 3, device=device)
    got = package.matmul(a, weight.values.T, scales=(scales, weight.scales.T))
    assert_near(
        got, a.double() * scales.repeat_interleave(128, 1) @ ht.dequantise(weight).double().T, 1.5
    )


@pytest.mark.parametrize(
    ("offsets", "ends"), [([0, 70, 70, 90], [0, 70, 70]), ([50, -3, 999, 2], [50, 50, 90])]
)
def test_any_offsets_divide_the_rows(package, device, offsets, ends):
    a, b = (torch.randn(shape, device=device).bfloat16() for shape in ((90, 64), (4, 24, 64)))
    got = package.matmul(a, b.mT, offsets=torch.tensor(offsets, dtype=torch.int32, device=device))
    parts = zip(a.double().tensor_split(ends), b.double(), strict=True)
    assert_near(got, torch.cat([rows @ weight.T for rows, weight in parts]))


def layer_in_f64(x, indices, shares, gate_up, down):
    gate, up = torch.einsum("th,eih->tei", x.double(), gate_up.double()).chunk(2, -1)
    each = torch.einsum("tei,ehi->teh", functional.silu(gate) * up, down.double())
    chosen = indices[..., None] == torch.arange(len(down), device=x.device)
    return torch.einsum("tce,tc,teh->th", chosen.double(), shares.double(), each)


@pytest.mark.parametrize("form", ["plain", "int4", "fp8"])
def test_experts_are_right_for_any_routing_and_the_same_on_every_run(ht, package, device, form):
    x, shares = torch.randn(150, 128, device=device).bfloat16(), torch.rand(150, 2, device=device)
    weights = [torch.randn(5, n, 128, device=device).bfloat16() / 11 for n in (256, 128)]
    given = weights
    if form != "plain":
        given = [ht.quantise(w, 64) if form == "int4" else in_fp8(package, w) for w in weights]
        weights = [*map(ht.dequantise, given)]
    usual = torch.randint(5, (150, 2), device=device)
    wild = torch.tensor([-1, 5, 3, 2**32 + 1, -(2**40)], device=device)[usual]
    for indices in usual, torch.full_like(usual, 3), wild:
        expected = layer_in_f64(x, indices, shares, *weights)
        got = package.experts(x, indices, shares, *given)
        assert_near(got, expected, 20 if form == "fp8" else 2)
        assert package.experts(x, indices, shares, *given).equal(got)
    assert_near(ht.experts(x, wild, shares, *given), expected, 3)  # PyTorch runs a first call.
    with ht.mode(always=True):
        assert_near(ht.experts(x, wild, shares, *given), expected, 20 if form == "fp8" else 2)


@pytest.mark.parametrize("device", ["cuda"])
def test_a_graph_of_experts_follows_the_routing_of_each_replay(package, device):
    x, shares = torch.randn(9, 64, device=device).half(), torch.rand(9, 2, device=device)
    weights = [torch.randn(40, n, 64, device=device).half() / 8 for n in (128, 64)]
    indices = torch.zeros(9, 2, dtype=torch.int32, device=device)
    package.experts(x, indices, shares, *weights)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got = package.experts(x, indices, shares, *weights)
    for _ in range(3):
        indices.random_(40)
        graph.replay()
        assert_near(got, layer_in_f64(x, indices, shares, *weights), 3)


def test_pytorchs_served_products_are_routed(ht, device):
    a, b = (torch.randn(rows, 64, device=device) for rows in (32, 48))
    fp8 = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn).T
    scale, groups = torch.full((), 0.5, device=device), b.bfloat16().view(3, 16, 64).mT
    ends = torch.tensor([5, 5, 32], dtype=torch.int32, device=device)

    def products():
        return (
            torch._scaled_mm(*fp8, scale, scale, b[:, 0].bfloat16(), out_dtype=torch.bfloat16),
            torch._int_mm((30 * a).char(), (30 * b).char().T),
            torch._grouped_mm(a.bfloat16(), groups, ends),
        )

    expected = products()
    ht.route()
    with ht.mode(always=True):
        got = products()
    torch.testing.assert_close(got[::2], expected[::2], atol=0.02, rtol=0.02)
    assert got[1].equal(expected[1])
    runs = {row.role: row.runs for row in ht.report()}
    assert runs == dict.fromkeys(["_scaled_mm", "_int_mm", "_grouped_mm"], "hone")


@pytest.mark.parametrize("chosen", ["hone", None])
def test_a_model_of_transformers_uses_hones_experts(ht, device, chosen):
    transformers = pytest.importorskip("transformers")
    config = transformers.Qwen3MoeConfig(
        vocab_size=64, hidden_size=64, moe_intermediate_size=32, num_hidden_layers=1,
        num_attention_heads=2, num_key_value_heads=2, num_experts=8, num_experts_per_tok=2,
    )  # fmt: skip
    model = transformers.AutoModelForCausalLM.from_config(
        config, dtype=torch.bfloat16, experts_implementation="eager"
    ).to(device)
    layer, x = model.model.layers[0].mlp, torch.randn(2, 9, 64, device=device).bfloat16()
    with torch.no_grad():
        expected = layer(x).double()
        model.set_experts_implementation(chosen or "grouped_mm")
        if chosen is None:
            ht.route()
        with ht.mode(always=True):
            for form in layer, torch.compile(layer, backend="aot_eager", fullgraph=True):
                assert_near(form(x), expected, 3)
    assert [row.runs for row in ht.report() if row.problem.startswith("experts")] == ["hone"] * 2
