"""`hone.triton.autotune`, a drop-in for `triton.autotune` whose answers all processes share."""

import contextlib
import contextvars
import copy
import functools
import inspect
import math
import os
import sys
import time
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import triton
from triton.compiler.errors import CompilationError
from triton.runtime import JITFunction, driver
from triton.runtime.errors import InterpreterError, OutOfResources, PTXASError

from hone._code import code_of
from hone._entrants import Agree, Entrants, Entry, Outcome, Role, Rules, new_identity
from hone._frameworks import is_buffer
from hone._picks import Picks, without_numbers
from hone._stand_ins import records_gradients
from hone._triton_ir import read_only_arguments, writes_through_addresses
from hone.client import Client, Level
from hone.errors import InvalidArgumentError, UntunableError
from hone.keys import digest, loose_text_of, name_of, shortened, sizes_of

__all__ = ["Autotuner", "autotune"]

Config = Any  # triton.Config
_Label = tuple[str, tuple[tuple[str, int], ...]]


class _Pick:
    """What a call runs, and the entry of Triton's `cache` behind that."""

    def __init__(self, config: Config, key: Hashable, cached: Config) -> None:
        self.config, self.options = config, config.all_kwargs()
        self.key, self.cached = key, cached


class Autotuner(triton.runtime.Autotuner):  # type: ignore[misc]
    """Triton's own class but for how a key is tuned, so torch.compile treats the two alike."""

    def __init__(self, fn: Any, rules: Rules, **options: Any) -> None:
        super().__init__(fn, fn.arg_names, **options)
        if unknown := {*rules.scratch, *rules.varying} - set(fn.arg_names):
            raise InvalidArgumentError(f"the kernel has no argument {min(unknown)!r}")
        self._rules = rules
        self._identity = new_identity()
        self._has_own_timer = options.get("do_bench") is not None
        self._winners: dict[Hashable, Config] = {}  # What of self.cache is Hone's.
        self._picks: Picks[_Pick] = Picks()
        self._jit = fn  # Under any heuristics.
        while not inspect.isfunction(self._jit.fn):
            self._jit = self._jit.fn
        self._constants = [p.name for p in getattr(self._jit, "params", ()) if p.is_constexpr]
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
        config.pre_hook({**self._named(args, kwargs), **config.all_kwargs()})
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
        if pick is None or self.cache.get(pick.key) is not pick.cached:
            return self._choose(sizes, args, kwargs)
        return pick

    def _named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self.arg_names, args, strict=False), **kwargs)

    def _choose(
        self, call: tuple[Hashable, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> _Pick | None:
        """None if Triton is to tune."""
        named = self._named(args, kwargs)
        key = (
            *[named[name] for name in self.keys if name in named],
            *[str(value.dtype) for value in named.values() if hasattr(value, "dtype")],
        )
        cached = self.cache.get(key)
        if cached is not None and cached is not self._winners.get(key):  # It is the caller's word.
            self._picks.keep(call, None, pick := _Pick(cached, key, cached), math.inf, 0)
            return pick
        if self._has_own_timer or kwargs.get("warmup") or not self._runs_on_cuda():
            return None
        kin = key, without_numbers(call), *[loose_text_of(named.get(c)) for c in self._constants]
        prunes = self.early_config_prune or self.perf_model  # By any argument.
        found = None if prunes else self._picks.find_if_new(call, kin)
        if found and found.cached is cached:
            return found
        outcome = self._tune(key, call, named, args, kwargs)
        pick = _Pick(outcome.winner, key, self.cache[key])
        self._picks.keep(call, kin, pick, outcome.until, outcome.elsewhere_until)
        return pick

    def _runs_on_cuda(self) -> bool:
        """Or in the interpreter, which stands in for it."""
        interpreted = not isinstance(self._jit, JITFunction)
        return interpreted or driver.active.get_current_target().backend == "cuda"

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
        if both := kwargs.keys() & {name for config in configs for name in config.kwargs}:
            raise InvalidArgumentError(f"{', '.join(sorted(both))}: the configs set that already")

        entrants = _Configs(self, configs, named, args, kwargs)
        # What hooks do to tensors in trials must not reach autograd.
        with sys.modules["torch"].no_grad() if records_gradients() else contextlib.nullcontext():
            outcome = entrants.choose(
                self._identity,
                shortened(name_of(self.base_fn)),
                self._attributes(named, configs),
                self._code(),
                sizes,
            )
        config = outcome.winner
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

    def _attributes(self, named: dict[str, Any], configs: Sequence[Config]) -> dict[str, str]:
        """Triton's key, and what else differs between processes that share answers."""
        names = *self.keys, *self._constants
        found = {name: loose_text_of(named[name]) for name in names if name in named}
        tensors = [_tensor_in(named.get(name)) for name in self.arg_names]
        found["dtypes"] = ",".join(str(t.dtype).split(".")[-1] for t in tensors if t is not None)
        if list(configs) != list(self.configs):
            found["configs"] = digest(str([*map(_label_of, configs)]))
        return {shortened(name): shortened(text) for name, text in found.items()}

    def _code_of(self, function: object) -> str:
        return code_of(function, self.base_fn.__module__)

    def _code(self) -> str:
        heuristics: list[object] = []
        layer = self.fn
        while layer is not self._jit:
            heuristics += getattr(layer, "values", {}).values()
            layer = layer.fn
        hooks = [self.pre_hook, self.post_hook, *(c.pre_hook for c in self.configs if c.pre_hook)]
        return ascii(
            [
                triton.__version__,
                self._jit.cache_key
                if isinstance(self._jit, JITFunction)
                else self._code_of(self._jit),
                [*map(_label_of, self.configs)],
                [*map(self._code_of, (*heuristics, *hooks))],
                self.reset_to_zero,
                sorted(self._rules.scratch),
            ]
        )


def _tensor_in(value: Any) -> Any:
    """The tensor itself, or the one behind a descriptor or a reinterpretation; else None."""
    for each in (getattr(value, "base", None), value):
        if hasattr(each, "data_ptr"):
            return each
    return None


def _tensors_in(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [tensor for part in value for tensor in _tensors_in(part)]
    return [tensor] if is_buffer(tensor := _tensor_in(value)) else []


def _label_of(config: Config) -> _Label:
    """A strategy's parameters are integers, so other values are in its name."""
    values = sorted(config.all_kwargs().items())
    numbers = {n: int(v) for n, v in values if isinstance(v, int) and abs(v) < 2**63}
    others = "".join(f" {n}={loose_text_of(v)}" for n, v in values if n not in numbers)
    hook = f" pre_hook={name_of(config.pre_hook)}" if config.pre_hook else ""
    return shortened(f"config{others}{hook}"), tuple(numbers.items())


class _Configs(Entrants[Config]):
    def __init__(
        self,
        tuner: Autotuner,
        configs: Sequence[Config],
        named: dict[str, Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        arguments = {name: named[name] for name in tuner.arg_names if name in named}
        super().__init__({name: _tensors_in(a) for name, a in arguments.items()}, tuner._rules)
        self._tuner, self._named, self._args, self._kwargs = tuner, named, args, kwargs
        self._compiles = isinstance(tuner._jit, JITFunction)
        self._configs: dict[_Label, Config] = {}
        for config in configs:
            name, numbers = _label_of(config)
            while self._configs.setdefault((name, numbers), config) != config:
                name += "'"

    def place(self) -> tuple[int, int]:
        if not self._compiles:
            return -1, 0
        gpu = driver.active.get_current_device()
        return gpu, driver.active.get_current_stream(gpu)

    def entries(self) -> list[Entry]:
        return [(name, {n: [v] for n, v in numbers}, 0, 0) for name, numbers in self._configs]

    def admits(self, name: str, parameters: dict[str, int]) -> bool:
        return (name, tuple(sorted(parameters.items()))) in self._configs

    def strategy(self, name: str, parameters: dict[str, int]) -> Config:
        return self._configs[name, tuple(sorted(parameters.items()))]

    def prepare(self, strategies: list[tuple[str, dict[str, int]]], needed: int) -> None:
        cores = len(os.sched_getaffinity(0))
        batch = strategies[: math.ceil(needed / cores) * cores]
        if self._compiles and batch:
            # A context of its own, so that an interruption leaves Triton's mode as it was.
            contextvars.copy_context().run(self._compile_all, batch, cores)

    def _compile_all(self, strategies: list[tuple[str, dict[str, int]]], cores: int) -> None:
        with ThreadPoolExecutor(cores) as pool, contextlib.ExitStack() as stack:
            try:
                stack.enter_context(triton.AsyncCompileMode(pool, ignore_errors=True))
            except (AttributeError, TypeError, RuntimeError):
                return  # Triton before 3.6, or the caller's own pool: each compiles as it runs.
            for strategy in strategies:
                self._compiled(self.strategy(*strategy))

    def _compiled(self, config: Config) -> Any:
        """None if it fails, which its run then reports."""
        with contextlib.suppress(Exception):
            if config.pre_hook is not None:  # It may set a descriptor's block shape.
                config.pre_hook({**self._named, **config.all_kwargs()})
            options = {**self._kwargs, **config.all_kwargs(), "warmup": True}
            return self._tuner.fn.run(*self._args, **options)
        return None

    def roles(self, strategy: Config) -> Mapping[str, Role]:
        tuner = self._tuner
        ttir = getattr(self._compiled(strategy), "asm", {}).get("ttir", "")
        # The interpreter has no IR.
        strays = (
            writes_through_addresses(ttir)
            if self._compiles
            else "pointer_type" in tuner._code_of(tuner._jit)
        )
        if strays and not self._rules.scratch:
            raise UntunableError(
                "it writes through addresses that it is given as numbers, which cannot be undone; "
                "if it may run again and again, name their argument in `scratch`"
            )
        roles: dict[str, Role] = dict.fromkeys(
            self._tensors.keys() - read_only_arguments(ttir), "either"
        )
        return roles | dict.fromkeys((*tuner.restore_value, *tuner.reset_to_zero), "output")

    def with_tensors(self, replaced: dict[int, Any]) -> "_Configs":
        def twin(value: Any) -> Any:
            return copy.deepcopy(value, replaced) if _tensors_in(value) else value

        args = tuple(map(twin, self._args))
        kwargs = {name: twin(value) for name, value in self._kwargs.items()}
        named = dict(zip(self._tuner.arg_names, args, strict=False), **kwargs)
        return _Configs(self._tuner, [*self._configs.values()], named, args, kwargs)

    def runner(self, strategy: Config) -> Callable[[], object]:
        tuner = self._tuner
        options = {**self._kwargs, **strategy.all_kwargs()}
        arguments = {**self._named, **options}
        launch = functools.partial(tuner.fn.run, *self._args, **options)

        # Triton's own hooks would copy what restore_value names, which is saved already.
        def run() -> None:
            if strategy.pre_hook is not None:
                strategy.pre_hook(arguments)
            if tuner.user_defined_pre_hook:
                tuner.pre_hook(arguments)
            else:
                tuner.pre_hook(arguments, reset_only=True)
            error = None
            try:
                launch()
            except Exception as raised:
                error = raised
                raise
            finally:
                if tuner.user_defined_post_hook:
                    tuner.post_hook(arguments, exception=error)

        return run

    def kind_of(self, error: Exception) -> str:
        if isinstance(error, OutOfResources):
            return "ineligible"
        if isinstance(error, CompilationError | PTXASError | InterpreterError):
            return "compile"
        return super().kind_of(error)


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
    return functools.partial(
        Autotuner,
        rules=Rules(
            scratch, varying, rtol, atol, check, wait, level, warm, agree, same_sizes, client
        ),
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
