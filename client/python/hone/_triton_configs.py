"""A Triton tuner's configs as candidates, whoever's the tuner is."""

import contextlib
import copy
import functools
import inspect
import math
import os
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import triton

from hone._candidates import BoundCandidates, Entry, Outcome, Role, Rules, new_identity
from hone._code import code_of
from hone._frameworks import is_buffer
from hone._stand_ins import records_gradients
from hone._triton_compiler import compile_all
from hone._triton_internals import COMPILE_ERRORS, compilers_variables
from hone._triton_ir import read_only_arguments, takes_any_floats, writes_through_addresses
from hone._watch import Locator
from hone.errors import InvalidArgumentError, UntunableError
from hone.keys import digest, loose_text_of, name_of, shortened

Config = Any  # triton.Config
_Label = tuple[str, tuple[tuple[str, int], ...]]


class TunedKernel:
    """What Hone needs to know of a triton.runtime.Autotuner."""

    def __init__(self, tuner: Any, rules: Rules) -> None:
        self.tuner, self.rules, self.identity = tuner, rules, new_identity()
        self.jit = tuner.fn  # Under any heuristics.
        while not inspect.isfunction(self.jit.fn):
            self.jit = self.jit.fn
        self.compiles = isinstance(self.jit, triton.JITFunction)  # Otherwise it is interpreted.
        parameters = inspect.signature(self.jit.fn).parameters.values()
        self.constants = [p.name for p in parameters if "constexpr" in str(p.annotation)]

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self.tuner.arg_names, args, strict=False), **kwargs)

    def runs_on_cuda(self) -> bool:
        """Or in the interpreter, which stands in for it."""
        return not self.compiles or _driver().get_current_target().backend == "cuda"

    def code_of(self, function: object) -> str:
        return code_of(function, self.tuner.base_fn.__module__)

    def code(self) -> str:
        heuristics: list[object] = []
        layer = self.tuner.fn
        while layer is not self.jit:
            heuristics += getattr(layer, "values", {}).values()
            layer = layer.fn
        hooks = [
            self.tuner.pre_hook,
            self.tuner.post_hook,
            *(c.pre_hook for c in self.tuner.configs if c.pre_hook),
        ]
        return ascii(
            [
                triton.__version__,
                self._compilers_key() if self.compiles else self.code_of(self.jit),
                [*map(_label_of, self.tuner.configs)],
                [*map(self.code_of, (*heuristics, *hooks))],
                self.tuner.reset_to_zero,
                sorted(self.rules.scratch),
            ]
        )

    def _compilers_key(self) -> list[object]:
        """All that Triton's own cache of picks holds."""
        backend = triton.compiler.make_backend(_driver().get_current_target())
        variables = sorted(compilers_variables().items())
        return [self.jit.cache_key, backend.hash(), variables]


def _driver() -> Any:
    return triton.runtime.driver.active


def _current_place() -> tuple[int, int]:
    gpu = _driver().get_current_device()
    return gpu, _driver().get_current_stream(gpu)


def _text_of(value: Any) -> str:
    """An argument may be another Triton function."""
    function = getattr(value, "fn", None)
    return name_of(function) if inspect.isfunction(function) else loose_text_of(value)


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


class Configs(BoundCandidates[Config]):
    """A kernel's configs, with one call's arguments."""

    def __init__(
        self,
        kernel: TunedKernel,
        configs: Sequence[Config],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        tuner, named = kernel.tuner, kernel.named(args, kwargs)
        arguments = {name: named[name] for name in tuner.arg_names if name in named}
        super().__init__({name: _tensors_in(a) for name, a in arguments.items()}, kernel.rules)
        self.kernel, self.args, self.kwargs = kernel, args, kwargs
        self._tuner, self._named, self._listed = tuner, named, configs
        self._prepared: set[Config] = set()
        self._configs: dict[_Label, Config] = {}
        for config in configs:
            name, numbers = _label_of(config)
            while self._configs.setdefault((name, numbers), config) != config:
                name += "'"

    def pick(self, sizes: Hashable) -> Outcome[Config]:
        if both := self.kwargs.keys() & {name for each in self._listed for name in each.kwargs}:
            raise InvalidArgumentError(f"{', '.join(sorted(both))}: the configs set that already")
        kernel, name = self.kernel, shortened(name_of(self._tuner.base_fn))
        # What hooks do to tensors in trials must not reach autograd.
        with sys.modules["torch"].no_grad() if records_gradients() else contextlib.nullcontext():
            contest = kernel.identity, name, self.attributes(), kernel.code(), sizes
            return self.choose(*contest, (*self.args, *self.kwargs.values()))

    def attributes(self) -> dict[str, str]:
        """Triton's key, and what else differs between processes that share answers."""
        tuner, named = self._tuner, self._named
        names = *tuner.keys, *self.kernel.constants
        found = {name: _text_of(named[name]) for name in names if name in named}
        tensors = [_tensor_in(named.get(name)) for name in tuner.arg_names]
        found["dtypes"] = ",".join(str(t.dtype).split(".")[-1] for t in tensors if t is not None)
        if list(self._listed) != list(tuner.configs):
            found["configs"] = digest(str([*map(_label_of, self._listed)]))
        return {shortened(name): shortened(text) for name, text in found.items()}

    def locator(self) -> Locator:
        return _current_place if self.kernel.compiles else lambda: (-1, 0)

    def entries(self) -> list[Entry]:
        return [(name, {n: [v] for n, v in numbers}, 0, 0) for name, numbers in self._configs]

    def admits(self, name: str, parameters: dict[str, int]) -> bool:
        return (name, tuple(sorted(parameters.items()))) in self._configs

    def strategy(self, name: str, parameters: dict[str, int]) -> Config:
        return self._configs[name, tuple(sorted(parameters.items()))]

    def prepare(self, strategies: list[tuple[str, dict[str, int]]], needed: int) -> None:
        """One compile takes about as long as one on each core, so every wave of them is full."""
        wanted = [self.strategy(*each) for each in strategies]
        lacking = len({*wanted[:needed]} - self._prepared)
        if self.kernel.compiles and lacking:
            cores = len(os.sched_getaffinity(0))
            line = [c for c in dict.fromkeys([*wanted, *self._listed]) if c not in self._prepared]
            wave = line[: math.ceil(lacking / cores) * cores]
            self._prepared.update(wave)
            self._compile_all(wave, cores)

    def _compile_all(self, configs: list[Config], cores: int) -> None:
        compile_all(lambda: [*map(self._compiled, configs)], cores)

    def _compiled(self, config: Config) -> Any:
        """None if it fails, which its run then reports."""
        with contextlib.suppress(Exception):
            if config.pre_hook is not None:  # It may set a descriptor's block shape.
                config.pre_hook({**self._named, **config.all_kwargs()})
            options = {**self.kwargs, **config.all_kwargs(), "warmup": True}
            return self._tuner.fn.run(*self.args, **options)
        return None

    def _ttir(self, config: Config) -> str:
        """Empty if it does not compile, and in the interpreter."""
        with contextlib.suppress(Exception):  # From Triton 3.7, a failed future raises here.
            return str(self._compiled(config).asm["ttir"])
        return ""

    def takes_any_floats(self, name: str, parameters: dict[str, int]) -> bool:
        return self.kernel.compiles and takes_any_floats(
            self._ttir(self.strategy(name, parameters))
        )

    def roles(self, strategy: Config) -> Mapping[str, Role]:
        tuner, ttir = self._tuner, self._ttir(strategy)
        strays = (
            writes_through_addresses(ttir)
            if self.kernel.compiles
            else "pointer_type" in self.kernel.code_of(self.kernel.jit)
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

    def with_tensors(self, replaced: dict[int, Any]) -> "Configs":
        def twin(value: Any) -> Any:
            return copy.deepcopy(value, replaced) if _tensors_in(value) else value

        args = tuple(map(twin, self.args))
        kwargs = {name: twin(value) for name, value in self.kwargs.items()}
        return Configs(self.kernel, self._listed, args, kwargs)

    def runner(self, strategy: Config) -> Callable[[], object]:
        tuner = self._tuner
        options = {**self.kwargs, **strategy.all_kwargs()}
        arguments = {**self._named, **options}
        launch = functools.partial(tuner.fn.run, *self.args, **options)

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
        if isinstance(error, triton.OutOfResources):
            return "ineligible"
        if isinstance(error, COMPILE_ERRORS):
            return "compile"
        return super().kind_of(error)
