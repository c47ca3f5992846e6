"""What trials get in place of a call's tensors, where those must not be disturbed."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any

from hone._frameworks import framework_of, is_a, view_of
from hone._threads import are_threads_about


def records_gradients() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].is_grad_enabled())


class StandIns:
    """Trials get a copy of a host tensor if other threads run, since restoring it would undo what
    those have written meanwhile. Under autograd they get another tensor over the same memory, so
    that gradients can be checked, and the caller's graph stays as it is."""

    def __init__(self) -> None:
        self._copies_host = are_threads_about()
        self._differentiates = records_gradients()
        self.only_read: set[int] = set()  # The ids of tensors that need no copy.
        self._memo: dict[int, Any] = {}
        self._copies: dict[int, Any] = {}  # These three are by the ids of the call's tensors.
        self._leaves: dict[int, tuple[Any, Any]] = {}  # With the first `grad`. Runs share them.
        self._others: dict[int, tuple[Any, Any]] = {}  # With the leaf that each derives from.

    def replaces(self, tensor: Any) -> bool:
        return self._is_copied(tensor) or self._is_watched(tensor)

    def memory_of(self, tensor: Any) -> Any:
        """The tensor whose memory trials use."""
        if not self._is_copied(tensor):
            return tensor
        if id(tensor) not in self._copies:
            self._copies[id(tensor)] = framework_of(tensor).clone(tensor, self._memo)
        return self._copies[id(tensor)]

    def of(self, tensor: Any) -> Any:
        memory = self.memory_of(tensor)
        if not self._is_watched(tensor):
            return memory
        is_leaf = tensor.is_leaf and tensor.requires_grad
        known = self._leaves if is_leaf else self._others
        if id(tensor) not in known:
            known[id(tensor)] = (_leaf_over if is_leaf else _node_over)(memory, tensor)
        return known[id(tensor)][0]

    def renew(self) -> None:
        self._others.clear()
        for leaf, gradient in self._leaves.values():
            leaf.grad = None if gradient is None else gradient.clone()

    def scope(self) -> contextlib.AbstractContextManager[object]:
        """For a run. A checkpoint around the call must not count the tensors that trials save."""
        if not self._leaves and not self._others:
            return contextlib.nullcontext()
        torch: Any = sys.modules["torch"]
        hooks: contextlib.AbstractContextManager[object]
        hooks = torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda saved: saved)
        return hooks

    def gradients(self, results: Iterable[Any]) -> list[object]:
        """What the run has left in `grad`, and what a backward pass through it would give."""
        leaves = [leaf for leaf, _ in self._leaves.values()]
        inputs = leaves + [leaf for _, leaf in self._others.values() if leaf is not None]
        reached = (*results, *(tensor for tensor, _ in self._others.values()))
        outputs = [each for each in reached if self._is_watched(each) and each.requires_grad]
        found: list[object] = [leaf.grad for leaf in leaves if leaf.grad is not None]
        if inputs and outputs:
            torch: Any = sys.modules["torch"]
            weights = [_uneven_like(output) for output in outputs]
            with contextlib.suppress(RuntimeError):  # Then the rivals must have none either.
                found += torch.autograd.grad(outputs, inputs, weights, materialize_grads=True)
        return found

    def _is_copied(self, tensor: Any) -> bool:
        return (
            self._copies_host
            and id(tensor) not in self.only_read
            and framework_of(tensor).is_writable(tensor)
            and view_of(tensor).gpu < 0
        )

    def _is_watched(self, tensor: Any) -> bool:
        return (
            self._differentiates and is_a(tensor, "torch", "Tensor") and not tensor.is_inference()
        )


def _leaf_over(memory: Any, like: Any) -> tuple[Any, Any]:
    leaf = memory.data.requires_grad_()
    if is_a(like, "torch.nn", "Parameter"):
        leaf = sys.modules["torch.nn"].Parameter(memory.data)
    vars(leaf).update(vars(like))
    leaf.grad = None if like.grad is None else like.grad.clone()
    return leaf, like.grad


def _node_over(memory: Any, like: Any) -> tuple[Any, Any]:
    """Unlike a leaf, it may be changed in place."""
    node = memory.data
    if not like.requires_grad:
        return node, None
    if 0 in node.stride():
        return node, node.requires_grad_()
    leaf = node.new_zeros(()).expand_as(node).requires_grad_()
    return node.sub_(leaf), leaf


def _uneven_like(tensor: Any) -> Any:
    """Equal weights would give a softmax no gradient."""
    steps = sys.modules["torch"].arange(tensor.numel(), device=tensor.device)
    return (steps % 251).cos().view(tensor.shape).to(tensor.dtype)
