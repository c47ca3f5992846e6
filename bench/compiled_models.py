"""The models of bench/compiled, with random weights. `tiny` shrinks them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor, nn

# Once it is traced, transformers gives its own attention an explicit mask, which is several times
# slower. Under another name, the same function gets none.
_UNMASKED = "unmasked"
transformers.AttentionInterface.register(_UNMASKED, transformers.AttentionInterface()["sdpa"])


@dataclass
class Model:
    """`forward` is what gets compiled. It takes the module, or a copy of it in f32."""

    module: nn.Module
    forward: Callable[[nn.Module], Tensor]
    optimiser: torch.optim.Optimizer | None = None  # With one, `forward` gives the loss.


def _images(name: str, tiny: bool, **sizes: Any) -> Model:
    """64 of them, in bf16 and channels-last."""
    import timm

    module = timm.create_model(name, **sizes).eval()
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):  # Some start at zero, which would hide errors.
            nn.init.uniform_(norm.weight, 0.5, 1)
    made = {"dtype": torch.bfloat16, "memory_format": torch.channels_last}
    images = torch.randn((2, 3, 32, 32) if tiny else (64, 3, 224, 224)).to(**made)
    return Model(module.to(**made), lambda m: m(images.to(next(m.parameters()).dtype)))


def resnet(tiny: bool) -> Model:
    return _images("resnet50", tiny, **{"layers": (2, 1, 1, 1)} if tiny else {})


def vit(tiny: bool) -> Model:
    sizes = {"depth": 2, "embed_dim": 32, "num_heads": 2, "img_size": 32}
    return _images("vit_base_patch16_224", tiny, **sizes if tiny else {})


def convnext(tiny: bool) -> Model:
    sizes = {"depths": (2, 1, 1, 1), "dims": (8, 8, 16, 16)} if tiny else {}
    return _images("convnext_tiny", tiny, ls_init_value=0.5, **sizes)


def gpt2(tiny: bool) -> Model:
    """A step of AdamW on 8 x 1,024 tokens, with f32 weights under autocast and no dropout."""
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 2} if tiny else {}
    config = transformers.GPT2Config(**sizes, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    module = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=_UNMASKED)
    module.loss_type = "ForCausalLM"  # Or a warning would break the graph.
    tokens = torch.randint(config.vocab_size, (2, 16) if tiny else (8, 1024))

    def loss(m: nn.Module) -> Tensor:
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=m is module):
            return m(tokens, labels=tokens, use_cache=False).loss

    return Model(module.train(), loss, torch.optim.AdamW(module.parameters(), 1e-5, fused=True))


def _llama(layers: int, tiny: bool) -> Any:
    """With the sizes of Llama 3 8B, in bf16."""
    names = "hidden_size intermediate_size num_attention_heads num_key_value_heads vocab_size"
    sizes = (32, 64, 2, 1, 128) if tiny else (4096, 14336, 32, 8, 128256)
    config = transformers.LlamaConfig(
        **dict(zip(names.split(), sizes, strict=True)), num_hidden_layers=2 if tiny else layers
    )
    return transformers.AutoModelForCausalLM.from_config(
        config, dtype=torch.bfloat16, attn_implementation=_UNMASKED
    ).eval()


def llama_prompt(tiny: bool) -> Model:
    """Four layers, on a prompt of 4,096 tokens."""
    module = _llama(4, tiny)
    tokens = torch.randint(module.config.vocab_size, (1, 16 if tiny else 4096))
    return Model(module, lambda m: m(tokens, use_cache=False, logits_to_keep=1).logits)


class _FullCache(nn.Module):  # type: ignore[misc]
    """Each step writes its last place again, so that attention needs no mask."""

    def __init__(self, layers: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        for number in range(2 * layers):
            self.register_buffer(str(number), torch.randn(shape, dtype=torch.bfloat16))

    def update(self, keys: Tensor, values: Tensor, layer: int) -> list[Tensor]:
        both = [getattr(self, str(2 * layer + which)) for which in range(2)]
        for kept, new in zip(both, (keys, values), strict=True):
            kept[:, :, -1:] = new
        return both


def llama_token(tiny: bool) -> Model:
    """Eight layers, on the 1,024th token of each of 8 sequences."""
    module, length = _llama(8, tiny), 8 if tiny else 1024
    config = module.config
    shape = 8, config.num_key_value_heads, length, config.head_dim
    module.cache = _FullCache(config.num_hidden_layers, shape)
    tokens, places = torch.randint(config.vocab_size, (8, 1)), torch.full((8, 1), length - 1)
    return Model(module, lambda m: m(tokens, position_ids=places, past_key_values=m.cache).logits)


MODELS: dict[str, Callable[[bool], Model]] = {
    "gpt2": gpt2,
    "resnet": resnet,
    "llama-token": llama_token,
    "llama-prompt": llama_prompt,
    "vit": vit,
    "convnext": convnext,
}
