"""Whole models with random weights, and their steps as a user would write them."""

import abc
import copy
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor, nn

STEPS = 1 << 16  # After this many, the inputs repeat.

_TINY = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "vocab_size": 128,
}
_TINY_QWEN = _TINY | {"num_key_value_heads": 1, "head_dim": 16}


def _sizes(*ranges: tuple[int, int]) -> list[list[int]]:
    """Uniformly random sizes for each step, both ends included.

    They are stratified, so that any run of steps holds nearly the same work as any other as long.
    """
    with torch.device("cpu"):
        points = torch.quasirandom.SobolEngine(len(ranges), scramble=True, seed=0).draw(STEPS)
        low, high = torch.tensor(ranges).T
        sizes: list[list[int]] = (low + points * (high + 1 - low)).long().minimum(high).tolist()
    return sizes


class Network(abc.ABC):
    """Build it under the default device that it should run on. `tiny` shrinks it."""

    model: Any
    varies = False  # Whether the shapes change from step to step.

    @abc.abstractmethod
    def step(self, index: int) -> Tensor:
        """Runs the step whose input has this number, and returns an output."""

    @abc.abstractmethod
    def results(self, model: Any, index: int, exact: bool) -> dict[str, Tensor]:
        """Outputs and gradients at a step's shapes, with no dropout, and if `exact` no autocast."""

    def in_f32(self) -> nn.Module:
        self.model.zero_grad()
        return copy.deepcopy(self.model).float()


class Bert(Network):
    """BERT-base in f16, on a random batch and length at each call."""

    varies = True

    def __init__(self, tiny: bool) -> None:
        self.model = (
            transformers.BertModel(transformers.BertConfig(**_TINY if tiny else {})).half().eval()
        )
        self._shapes = _sizes((1, 4), (4, 16)) if tiny else _sizes((1, 64), (16, 384))
        self._tokens = torch.randint(self.model.config.vocab_size, (64 * 384 + STEPS,))

    def step(self, index: int) -> Tensor:
        return self.results(self.model, index, False)["output"]

    def results(self, model: Any, index: int, exact: bool) -> dict[str, Tensor]:
        batch, length = self._shapes[index]
        with torch.no_grad():
            tokens = self._tokens[index : index + batch * length].view(batch, length)
            return {"output": model(tokens).last_hidden_state}


class Qwen3(Network):
    """Qwen3-1.7B in bf16, generating 12 tokens for 4 prompts of a random length."""

    varies = True

    def __init__(self, tiny: bool) -> None:
        sizes = {"hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 28}
        sizes |= {"num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128}
        config = transformers.Qwen3Config(**_TINY_QWEN if tiny else sizes, tie_word_embeddings=True)
        self.model = transformers.AutoModelForCausalLM.from_config(
            config, dtype=torch.bfloat16
        ).eval()
        self._lengths = _sizes((3, 12) if tiny else (30, 400))
        self._tokens = torch.randint(config.vocab_size, (4 * 400 + STEPS,))

    def _prompts(self, index: int) -> Tensor:
        (length,) = self._lengths[index]
        return self._tokens[index : index + 4 * length].view(4, length)

    def step(self, index: int) -> Tensor:
        prompts = self._prompts(index)
        output = self.model.generate(  # With no token that ends a text, it never stops early.
            prompts,
            attention_mask=torch.ones_like(prompts),
            max_new_tokens=12,
            do_sample=False,
            return_dict_in_generate=True,
            output_logits=True,
        )
        assert len(output.logits) == 12
        return output.logits[-1]

    def results(self, model: Any, index: int, exact: bool) -> dict[str, Tensor]:
        prompts = self._prompts(index)
        with torch.no_grad():  # The next token is given, since rounding may change the likeliest.
            first = model(prompts, logits_to_keep=1)
            second = model(prompts[:, :1].contiguous(), past_key_values=first.past_key_values)
        return {"output": first.logits, "output of decoding": second.logits}


class ConvNext(Network):
    """ConvNeXt-T under autocast, on 128 images in NCHW."""

    def __init__(self, tiny: bool) -> None:
        import timm

        sizes = {"depths": (1, 1, 1, 1), "dims": (8, 8, 16, 16)} if tiny else {}
        # The usual initial scale of 1e-6 would hide the blocks' errors.
        self.model = timm.create_model("convnext_tiny", ls_init_value=0.5, **sizes).eval()
        self._images = torch.randn((2, 3, 32, 32) if tiny else (128, 3, 224, 224))

    def step(self, index: int) -> Tensor:
        return self.results(self.model, index, False)["output"]

    def results(self, model: Any, index: int, exact: bool) -> dict[str, Tensor]:
        with torch.no_grad(), torch.autocast(self._images.device.type, enabled=not exact):
            return {"output": model(self._images)}


class Training(Network):
    """A step of AdamW on f32 weights, under autocast to bf16. Rows have equally many labels."""

    def __init__(self, model: Any, tokens: Tensor, labels: Tensor) -> None:
        self.model = model.train()
        self._tokens, self._labels = tokens, labels
        self._optimiser = torch.optim.AdamW(
            [p for p in model.parameters() if p.requires_grad], 1e-5
        )

    def _forward(self, model: Any, index: int, rows: slice, exact: bool) -> Any:
        batch = index % len(self._tokens)
        with torch.autocast(self._tokens.device.type, torch.bfloat16, enabled=not exact):
            return model(input_ids=self._tokens[batch, rows], labels=self._labels[batch, rows])

    def step(self, index: int) -> Tensor:
        loss = self._forward(self.model, index, slice(None), False).loss
        loss.backward()
        self._optimiser.step()
        self._optimiser.zero_grad()
        return loss.detach()

    def results(self, model: Any, index: int, exact: bool) -> dict[str, Tensor]:
        parts = 4 if exact else 1  # A whole batch in f32 may not fit.
        size, logits = self._tokens.size(1) // parts, []
        model.eval()
        for part in range(parts):
            output = self._forward(model, index, slice(part * size, (part + 1) * size), exact)
            logits.append(output.logits.detach()[:, ::61].clone())
            loss, output = output.loss / parts, None
            loss.backward()
        gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
        model.train().zero_grad()
        return {"output": torch.cat(logits)} | gradients


def bert_training(tiny: bool) -> Network:
    """BERT-base as a masked language model, on 32 x 512 tokens of which a seventh are masked."""
    config = transformers.BertConfig(**_TINY if tiny else {})
    tokens = torch.randint(config.vocab_size, (256, 4, 16) if tiny else (256, 32, 512))
    masked = torch.rand(tokens.shape).argsort() < tokens.size(-1) // 7
    return Training(
        transformers.BertForMaskedLM(config),
        tokens.masked_fill(masked, 103),
        tokens.masked_fill(~masked, -100),
    )


def lora(tiny: bool) -> Network:
    """Qwen2.5-0.5B with LoRA of rank 16 on all linear layers, on 8 x 1,024 tokens."""
    import peft

    sizes = {"hidden_size": 896, "intermediate_size": 4864, "num_hidden_layers": 24}
    sizes |= {"num_attention_heads": 14, "num_key_value_heads": 2}
    config = transformers.Qwen2Config(
        **_TINY_QWEN if tiny else sizes, tie_word_embeddings=True, use_cache=False
    )
    adapters = peft.LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM")
    tokens = torch.randint(config.vocab_size, (256, 4, 16) if tiny else (256, 8, 1024))
    return Training(
        peft.get_peft_model(transformers.Qwen2ForCausalLM(config), adapters), tokens, tokens
    )


NETWORKS: dict[str, Callable[[bool], Network]] = {
    "bert": Bert,
    "qwen3": Qwen3,
    "convnext": ConvNext,
    "bert-training": bert_training,
    "lora": lora,
}
