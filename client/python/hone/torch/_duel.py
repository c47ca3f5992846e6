"""Times Hone's plan beside PyTorch's own operator, which the daemon cannot run."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

_PASSES = 7
_BUDGET_US = 20_000  # Long kernels take fewer passes, and vary less.
_GATE_CYCLES = 400_000  # Time for the host to queue a call before the GPU reaches it.
_TIE = 0.01


@dataclass(frozen=True)
class Cost:
    device_us: float
    host_us: float


def is_faster(ours: Cost, theirs: Cost) -> bool:
    """The device's time decides, and in a tie the host's."""
    if abs(ours.device_us - theirs.device_us) <= _TIE * theirs.device_us:
        return ours.host_us < theirs.host_us
    return ours.device_us < theirs.device_us


class _Sample:
    def __init__(self, run: Callable[[], object], ballast: torch.Tensor) -> None:
        self.start, self.end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(_GATE_CYCLES)
        ballast.max()  # Reading it empties L2, as the daemon does.
        self.start.record()
        began = time.perf_counter()
        run()
        self.host_us = (time.perf_counter() - began) * 1e6
        self.end.record()


def _cost_of(samples: list[_Sample]) -> Cost:
    """Lower quartiles, since other work on the card or the host only ever adds time."""
    device = sorted(sample.start.elapsed_time(sample.end) * 1e3 for sample in samples)
    host = sorted(sample.host_us for sample in samples)
    return Cost(device[len(samples) // 4], host[len(samples) // 4])


class Duel:
    """Queues both in turns on the current stream, and does not wait for them."""

    def __init__(
        self, ours: Callable[[], object], theirs: Callable[[], object], expected_us: float
    ) -> None:
        l2_bytes = torch.cuda.get_device_properties().L2_cache_size
        ballast = torch.empty(l2_bytes // 2, dtype=torch.int32, device="cuda")
        passes = min(max(int(_BUDGET_US / (expected_us + 1)), 2), _PASSES)
        self._samples = [_Sample(run, ballast) for _ in range(passes) for run in (ours, theirs)]

    def costs(self, wait: bool) -> tuple[Cost, Cost] | None:
        """Ours and theirs, once the GPU has got that far."""
        last = self._samples[-1].end
        if wait:
            last.synchronize()
        elif not last.query():
            return None
        return _cost_of(self._samples[::2]), _cost_of(self._samples[1::2])
