"""4-bit layers as each checkpoint format's own library packs and unpacks them."""

import importlib.util
import sys

import pytest

torch = pytest.importorskip("torch")

N, K, GROUP = 64, 256, 64


@pytest.fixture
def part_of(monkeypatch):
    """Imports a module without its packages' own code, which needs an older transformers."""

    def load(name):
        packages = name.split(".")[:-1]
        for count in range(1, len(packages) + 1):
            spec = importlib.util.find_spec(".".join(packages[:count]))
            if spec is None:
                pytest.skip(f"there is no {packages[0]}")
            monkeypatch.setitem(sys.modules, spec.name, importlib.util.module_from_spec(spec))
        return importlib.import_module(name)

    return load


def on_a_grid():
    """A layer whose weights 4 bits hold exactly, with its scales and zeros."""
    scales = (torch.rand(N, K // GROUP) + 0.5).half() / 64
    zeros = torch.randint(1, 16, scales.shape).float()
    levels = torch.randint(16, (*scales.shape, GROUP))
    layer = torch.nn.Linear(K, N, bias=False, dtype=torch.half)
    layer.weight.data = ((levels - zeros[..., None]) * scales[..., None]).flatten(1).half()
    return layer, scales, zeros


def check(ht, tensors, kind, unpacked):
    import hone

    weight = ht.from_checkpoint(tensors, kind)
    assert ht.dequantise(weight).equal(unpacked)
    x = torch.randn(5, K).half()
    expected = x.double() @ unpacked.double().T
    torch.testing.assert_close(hone.matmul(x, weight.mT), expected.half(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("device", ["cpu"])
class TestOwnLibraries:
    def test_gptq(self, ht, part_of):
        layer = part_of("auto_gptq.nn_modules.qlinear.qlinear_cuda_old").QuantLinear(
            4, GROUP, K, N, bias=False
        )
        layer.pack(*on_a_grid(), None)
        layer.autogptq_cuda_available = False
        check(ht, layer.state_dict(), "gptq", layer(torch.eye(K).half()).T)

    def test_awq(self, ht, part_of):
        part_of("awq.utils.packing_utils")
        gemm = part_of("awq.modules.linear.gemm")
        plain, scales, zeros = on_a_grid()
        layer = gemm.WQLinear_GEMM.from_linear(plain, 4, GROUP, scales=scales.T, zeros=zeros.T)
        unpacked = gemm.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales, 4, GROUP)
        check(ht, layer.state_dict(), "awq", unpacked.T)

    @pytest.mark.parametrize("symmetric", [True, False])
    def test_compressed_tensors(self, ht, symmetric):
        library = pytest.importorskip("compressed_tensors")
        scheme = library.quantization.QuantizationScheme(
            targets=[], weights={"num_bits": 4, "group_size": GROUP, "symmetric": symmetric}
        )
        plain, scales, zeros = on_a_grid()
        tensors = {"weight": plain.weight.data, "weight_scale": scales}
        if not symmetric:
            tensors["weight_zero_point"] = (zeros - 8).char()
        compressor = library.compressors.PackedQuantizationCompressor
        packed = compressor.compress(tensors, scheme)
        check(ht, packed, "compressed-tensors", compressor.decompress(packed, scheme)["weight"])
