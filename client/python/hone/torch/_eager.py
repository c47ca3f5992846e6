"""When an eager call may go round the dispatcher, which costs more than a small kernel takes."""

import torch

from hone._torch_internals import are_operators_watched
from hone.torch._calls import Tensors

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def are_plain(tensors: Tensors) -> bool:
    """Whether their memory is all there is to them, and nothing watches PyTorch's operators."""
    for tensor in tensors:
        if tensor is not None and (type(tensor) not in _PLAIN or tensor.is_neg()):
            return False
    return not are_operators_watched()


def need_gradient(tensors: Tensors) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


def is_autocast(x: torch.Tensor) -> bool:
    return bool(torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu"))
