"""`hone.triton.autotune`, a drop-in for `triton.autotune` whose answers all processes share."""

import copy
import functools
import math
import os
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import triton

from hone._candidates import Agree, Outcome, Rules
from hone._picks import Picks, without_numbers
from hone._seams import ledger, picks
from hone._sizes import sizes_of
from hone._triton_configs import Config, Configs, TunedKernel
from hone._watch import Watch
from hone.client import Client, Level
from hone.errors import InvalidArgumentError
from hone.keys import loose_text_of

__all__ = ["Autotuner", "autotune"]


class _Pick:
    """What a call runs, and the entry of Triton's `cache` behind that."""

    def __init__(
        self, config: Config, key: Hashable, cached: Config, watch: Watch | None = None
    ) -> None:
        self.config, self.options = config, config.all_kwargs()
        self.key, self.cached, self.watch = key, cached, watch


class Autotuner(triton.runtime.Autotuner):  # type: ignore[misc]
    """Triton's own class but for how a key is tuned, so torch.compile treats the two alike."""

    def __init__(self, fn: Any, rules: Rules, **options: Any) -> None:
        super().__init__(fn, fn.arg_names, **options)
        if unknown := {*rules.scratch, *rules.varying} - set(fn.arg_names):
            raise InvalidArgumentError(f"the kernel has no argument {min(unknown)!r}")
        self._kernel = TunedKernel(self, rules)
        self._has_own_timer = options.get("do_bench") is not None
        self._winners: dict[Hashable, Config] = {}  # What of self.cache is Hone's.
        self._picks: Picks[_Pick] = Picks()
        self._constants = self._kernel.constants
        # The arguments that count by their value, and those that do not count.
        self._exact = {*self.keys}
        self._uncounted = {*rules.varying} - self._exact

    def run(self, *args: Any, **kwargs: Any) -> Any:
        pick = self._pick(args, kwargs)
        if pick is None:
            return super().run(*args, **kwargs)
        self.best_config = config = pick.config
        if config.pre_hook is None:
            return self.fn.run(*args, **kwargs, **pick.options)
        config.pre_hook({**self._kernel.named(args, kwargs), **config.all_kwargs()})
        return self.fn.run(*args, **kwargs, **config.all_kwargs())

    def _pick(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Pick | None:
        """Every launch pays for this, so it makes no further call for an integer or a tensor."""
        if len(self.configs) == 1:
            return _Pick(self.configs[0], None, None)
        exact, uncounted = self._exact, self._uncounted
        call: list[Hashable] = [*kwargs]
        for name, value in [*zip(self.arg_names, args), *kwargs.items()]:  # noqa: B905
            if name in uncounted:
                continue
            if value.__class__ is int or name in exact:
                call.append(value)
            elif hasattr(value, "stride"):
                call.append((value.dtype, value.shape, value.stride()))
            elif value.__class__ is not float or name in self._constants:
                call.append((getattr(value, "dtype", None), sizes_of(value)))
        pick = self._picks.find(sizes := tuple(call))
        if (
            pick is None
            or self.cache.get(pick.key) is not pick.cached
            or (pick.watch is not None and not pick.watch.covers((*args, *kwargs.values())))
        ):
            return self._choose(sizes, args, kwargs)
        return pick

    def _choose(
        self, call: tuple[Hashable, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> _Pick | None:
        """None if Triton is to tune."""
        named = self._kernel.named(args, kwargs)
        key = (
            *[named[name] for name in self.keys if name in named],
            *[str(value.dtype) for value in named.values() if hasattr(value, "dtype")],
        )
        cached = self.cache.get(key)
        if cached is not None and cached is not self._winners.get(key):  # It is the caller's word.
            self._picks.keep(call, None, pick := _Pick(cached, key, cached), math.inf, 0)
            return pick
        if self._has_own_timer or kwargs.get("warmup") or not self._kernel.runs_on_cuda():
            return None
        kin = key, without_numbers(call), *[loose_text_of(named.get(c)) for c in self._constants]
        prunes = self.early_config_prune or self.perf_model  # By any argument.
        found = None if prunes else self._picks.find_if_new(call, kin)
        if found and found.cached is cached:
            return found
        outcome = self._tune(key, call, named, args, kwargs)
        pick = _Pick(outcome.winner, key, self.cache[key], outcome.watch)
        self._picks.keep(call, kin, pick, outcome.until, outcome.elsewhere_until)
        return pick

    def _tune(
        self,
        key: Hashable,
        sizes: Hashable,
        named: dict[str, Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Outcome[Config]:
        start = time.perf_counter()
        pruner: Any = copy.copy(self)  # Triton passes it the arguments in an attribute.
        pruner.nargs = dict(zip(self.arg_names, args, strict=False))
        configs = pruner.prune_configs(kwargs)
        outcome = Configs(self._kernel, configs, args, kwargs).pick(sizes)
        config = outcome.winner
        if outcome.source != "default" and ledger.is_kept():
            picks.note(outcome, (id(self), key))
        is_new = key not in self.cache
        if is_new or outcome.source != "default":
            self.cache[key] = self._winners[key] = config
        if not is_new:  # To Triton, this would have been no tune.
            return outcome
        self.bench_time = time.perf_counter() - start
        self.configs_timings = {each: [us / 1e3] for each, us, _ in outcome.trials}
        if outcome.source != "default":
            self.configs_timings[config] = [outcome.time_us / 1e3]
        self.pre_hook({**named, **config.all_kwargs()}, reset_only=True)
        if os.environ.get("TRITON_PRINT_AUTOTUNING") == "1":
            print(f"Hone's config for {self.base_fn.__name__}{key} ({outcome.source}): {config}")
        return outcome


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: dict[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., object] | None = None,
    cache_results: bool = False,
    *,
    scratch: Collection[str] = (),
    varying: Collection[str] = (),
    flat: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    check: bool = True,
    wait: bool = True,
    level: Level | None = None,
    warm: bool = False,
    agree: Agree | None = None,
    same_sizes: bool = False,
    client: Client | None = None,
) -> Callable[[Any], Autotuner]:
    """Takes the arguments of `triton.autotune`, and after them options of `hone.autotune`.

    With `do_bench`, or on another vendor's GPU, Triton tunes by itself. `warmup`, `rep`,
    `use_cuda_graph` and `cache_results` matter only then.
    """
    options = scratch, varying, rtol, atol, check, wait, level, warm, agree, same_sizes, client
    return functools.partial(
        Autotuner,
        rules=Rules(*options, flat=flat),
        configs=configs,
        key=key,
        prune_configs_by=prune_configs_by,
        reset_to_zero=reset_to_zero,
        restore_value=restore_value,
        pre_hook=pre_hook,
        post_hook=post_hook,
        warmup=warmup,
        rep=rep,
        use_cuda_graph=use_cuda_graph,
        do_bench=do_bench,
        cache_results=cache_results,
    )
