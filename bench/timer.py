"""The benchmarks' own GPU timer, which shares nothing with the tuner's."""

import random
import statistics
from collections.abc import Callable, Mapping

import torch

_PASSES_AT_ONCE = 4  # Few enough that the host has queued them all before the GPU wakes.
_SLEEP_CYCLES = 4_000_000


def median_times_us(rivals: Mapping[str, Callable[[], object]], passes: int) -> dict[str, float]:
    """Each rival's median device time, from a cold L2, in passes of random order.

    Work is queued behind a sleeping kernel, so that no sample holds the host's launch time. L2 is
    flushed by reading, so that no rival pays for writing back the flush's lines.
    """
    l2_bytes = torch.cuda.get_device_properties().L2_cache_size
    ballast = torch.zeros(l2_bytes, dtype=torch.int32, device="cuda")
    for rival in rivals.values():
        rival()

    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(0, passes, _PASSES_AT_ONCE):
        names = [n for _ in range(_PASSES_AT_ONCE) for n in random.sample([*rivals], len(rivals))]
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in names]
        torch.cuda._sleep(_SLEEP_CYCLES)
        for name, (start, end) in zip(names, events, strict=True):
            ballast.max()
            start.record()
            rivals[name]()
            end.record()
        torch.cuda.synchronize()
        for name, (start, end) in zip(names, events, strict=True):
            samples[name].append(start.elapsed_time(end) * 1e3)
    return {name: statistics.median(times) for name, times in samples.items()}
