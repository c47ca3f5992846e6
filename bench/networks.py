"""Whole models with random weights, and one step of each."""

import abc
from collections.abc import Callable

import torch
import torchvision
import transformers
from torch import Tensor, nn


class Network(abc.ABC):
    """Its methods take `model` or any copy of it, in any type."""

    model: nn.Module

    @abc.abstractmethod
    def stepper(self, model: nn.Module) -> Callable[[], object]: ...

    def results(self, model: nn.Module) -> dict[str, Tensor]:
        """What two copies must agree on."""
        return {"output": self.stepper(model)()}


class Gpt2(Network):
    """A training step, with dropout and AdamW."""

    def __init__(self, batch: int = 8, tokens: int = 1024, **config: int) -> None:
        self.model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**config)).bfloat16()
        self._tokens = torch.randint(self.model.config.vocab_size, (batch, tokens))

    def _backward(self, model: nn.Module) -> Tensor:
        model.zero_grad()
        output = model(self._tokens, labels=self._tokens, use_cache=False)
        output.loss.backward()
        return output.logits.detach()

    def stepper(self, model: nn.Module) -> Callable[[], object]:
        optimiser = torch.optim.AdamW(
            model.parameters(), 1e-5, fused=True, capturable=self._tokens.is_cuda
        )

        def step() -> None:
            self._backward(model)
            optimiser.step()

        return step

    def results(self, model: nn.Module) -> dict[str, Tensor]:
        logits = self._backward(model.eval())
        model.train()
        return {"output": logits} | {name: p.grad for name, p in model.named_parameters()}


class ResNet50(Network):
    """Inference in f16, channels-last."""

    def __init__(self, batch: int, side: int = 224) -> None:
        self.model = torchvision.models.resnet50()
        for module in self.model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = None
        with torch.no_grad():
            self.model(torch.randn(8, 3, side, side))  # Gives the norms real statistics.
        self.model.eval().to(dtype=torch.half, memory_format=torch.channels_last)
        images = torch.randn(batch, 3, side, side)
        self._images = images.to(dtype=torch.half, memory_format=torch.channels_last)

    def stepper(self, model: nn.Module) -> Callable[[], object]:
        images = self._images.to(model.fc.weight.dtype)

        def step() -> Tensor:
            with torch.no_grad():
                return model(images)

        return step


class Llama(Network):
    """One token in bf16 after a context, with the sizes of Llama 3 8B."""

    def __init__(self, batch: int = 8, context: int = 512, **config: int) -> None:
        sizes = {"intermediate_size": 14336, "num_key_value_heads": 8, "vocab_size": 128256}
        made = transformers.LlamaConfig(**sizes | config)
        self.model = transformers.AutoModelForCausalLM.from_config(
            made, dtype=torch.bfloat16
        ).eval()
        self._tokens = torch.randint(made.vocab_size, (batch, 1))
        shape = made.num_hidden_layers, 2, batch, made.num_key_value_heads, context, made.head_dim
        self._past = torch.randn(shape, dtype=torch.bfloat16)

    def stepper(self, model: nn.Module) -> Callable[[], object]:
        past = [tuple(pair) for pair in self._past.to(model.dtype)]
        cache = transformers.DynamicCache(config=model.config)
        for index, pair in enumerate(past):
            cache.update(*pair, index)

        def step() -> Tensor:
            for layer, pair in zip(cache.layers, past, strict=True):
                layer.keys, layer.values = pair
            with torch.no_grad():
                return model(self._tokens, past_key_values=cache).logits

        return step


NETWORKS: dict[str, Callable[[], Network]] = {
    "gpt2": Gpt2,
    "resnet50-64": lambda: ResNet50(64),
    "resnet50-1": lambda: ResNet50(1),
    "llama": Llama,
}
