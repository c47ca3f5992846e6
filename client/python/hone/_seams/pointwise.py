"""The configs of Inductor's pointwise and reduction kernels, chosen at their first run."""

import copy
import json
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from hone._seams import inductor
from hone._seams.artifacts import Artifact, making
from hone._seams.daemon import session, sparing
from hone._seams.picks import Timed
from hone._torch_internals import (
    BENCHMARK_CONFIGS,
    DESCEND,
    READ_BEST_CONFIG,
    compile_config,
    neighbours_of,
)
from hone.keys import digest

_DESCENT_PATIENCE_S = 300

_benchmark_all_configs = BENCHMARK_CONFIGS.get()
_descend = DESCEND.get()
_read_best = READ_BEST_CONFIG.get()


def install() -> None:
    BENCHMARK_CONFIGS.put(_shared_benchmark)
    DESCEND.put(_shared_descent)
    READ_BEST_CONFIG.put(_read_best_unless_shared)


def _read_best_unless_shared(self: Any, *args: Any, **kwargs: Any) -> Any:
    """One node's old pick must not come before the shared one, or before a pin."""
    if torch.version.cuda and session():
        return None
    return _read_best(self, *args, **kwargs)


def _numbers_of(config: Any) -> dict[str, int]:
    return {name: int(v) for name, v in config.all_kwargs().items() if isinstance(v, int)}


def _code_of(kernel: Any) -> str:
    """As Inductor's own key, but for the card's number, which differs between ranks."""
    triton_meta = kernel.triton_meta | {"device": kernel.device_props._replace(index=None)}
    parts = kernel.fn.src, triton_meta, kernel.size_hints, kernel.inductor_meta.get("backend_hash")
    return digest(ascii((inductor.version(), parts)))


def _shared_benchmark(self: Any, *args: Any, **kwargs: Any) -> Any:
    with sparing():
        if place := inductor.place_of(self.device_props.type):
            launchers, code = self.launchers, _code_of(self)
            labels = [("config", _numbers_of(launcher.config)) for launcher in launchers]
            timed = Timed(labels, lambda n: self.bench(launchers[n], *args, **kwargs), place)
            name = self.inductor_meta.get("kernel_name", self.fn.__name__)
            outcome = timed.pick(name, {**(self.size_hints or {}), "code": code[:8]}, code)
            self.reset_to_zero_args(*args, **kwargs)
            winner = launchers[outcome.winner]
            if outcome.source == "pinned":
                winner.config.found_by_coordesc = True  # So no descent moves on from it.
            return {winner: outcome.time_us / 1e3}
    return _benchmark_all_configs(self, *args, **kwargs)


def _looking_ahead(kernel: Any) -> Any:
    """Its tuner, which then compiles all of a config's neighbours before it times the first."""
    tuner = copy.copy(kernel.coordesc_tuner)
    compare = tuner.compare_config
    seen: set[Any] = set()

    def compare_config(timer: Any, candidate: Any, best: Any, *more: Any) -> Any:
        if candidate not in seen:
            with sparing():
                wave = {candidate, *neighbours_of(best, tuner)} - seen
                seen.update(wave)
                inductor.compile_ahead(partial(compile_config, kernel, each) for each in wave)
        return compare(timer, candidate, best, *more)

    tuner.compare_config = compare_config
    return tuner


@making()
def _shared_descent(self: Any, launcher: Any, *args: Any, **kwargs: Any) -> Any:
    """A descent makes up its configs as it goes, so its end is shared, and is no verdict."""
    start, end, tuner = launcher.config, None, self.coordesc_tuner
    with sparing():
        if place := inductor.place_of(self.device_props.type):
            key = ascii((_code_of(self), _numbers_of(start), inductor.model_of(place)))
            end = Artifact(f"the descent of {self.fn.__name__}", key)
            if found := end.fetch(_DESCENT_PATIENCE_S):
                best, end = copy.deepcopy(start), None
                vars(best).update(json.loads(found))
                self.coordesc_tuner = SimpleNamespace(autotune=lambda *_: best)
            else:
                self.coordesc_tuner = _looking_ahead(self)
    try:
        launcher = _descend(self, launcher, *args, **kwargs)
    finally:
        self.coordesc_tuner = tuner
    with sparing():
        if end:
            names = "kwargs", "num_warps", "num_stages"
            end.store(json.dumps({n: getattr(launcher.config, n) for n in names}).encode())
    return launcher
