"""Triton's binaries and launchers, and the picks of every autotuner."""

import functools
import io
import math
import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import triton

from hone._candidates import Rules
from hone._code import code_of
from hone._seams import picks
from hone._seams.artifacts import Artifact, making
from hone._seams.daemon import session, sparing
from hone._seams.ledger import say_once, say_other_vendor
from hone._triton_compiler import COMPILE_PATIENCE_S
from hone._triton_configs import Config, Configs, TunedKernel
from hone._triton_internals import (
    BENCH,
    CHECK_DISK_CACHE,
    FILE_CACHE,
    given_timer,
    timer_defaults,
)
from hone.errors import UntunableError

_bench = BENCH.get()
_check_disk_cache = CHECK_DISK_CACHE.get()
_FileCache = FILE_CACHE.get()

# Nobody can say which of a library's outputs rightly depend on the config, so none is compared.
_RULES = Rules(check=False, has_timer=True)
_COMMUNICATES = re.compile(r"distributed|mpi4py|barrier|all_?(reduce|gather)|broadcast_object")


def install() -> None:
    _share_bench(triton.runtime.Autotuner)
    triton.runtime.Autotuner.__init_subclass__ = classmethod(_share_bench)
    CHECK_DISK_CACHE.put(_check_disk_cache_unless_shared)
    if triton.knobs.cache.manager_class is None:  # Otherwise the program shares them its own way.
        triton.knobs.cache.manager_class = SharedCache
        compile_ = making()(triton.compile)
        triton.compile = triton.compiler.compile = triton.compiler.compiler.compile = compile_


def _packed(group: Mapping[str, str]) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, path in sorted(group.items()):
            archive.writestr(zipfile.ZipInfo(name), Path(path).read_bytes())
    return packed.getvalue()


class SharedCache(_FileCache):  # type: ignore[misc, valid-type]
    """Triton's own folder, with Hone behind it. A kernel is a group, and a launcher a lone file."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key, override, dump)
        self._artifact = functools.cache(lambda name: Artifact(f"Triton's {name}", key))

    def get_group(self, filename: str) -> dict[str, str] | None:
        artifact = self._artifact(filename)
        group: dict[str, str] | None = super().get_group(filename)
        if group and filename in group:
            artifact.offer(functools.partial(_packed, group))
        elif packed := artifact.fetch(COMPILE_PATIENCE_S):
            with sparing(), zipfile.ZipFile(io.BytesIO(packed)) as archive:
                group = {n: self.put(archive.read(n), Path(n).name) for n in archive.namelist()}
                super().put_group(filename, group)
        return group

    def put_group(self, filename: str, group: dict[str, str]) -> Any:
        path = super().put_group(filename, group)
        with sparing():
            self._artifact(filename).store(_packed(group))
        return path

    def get_file(self, filename: str) -> Any:
        path = super().get_file(filename)
        if not filename.endswith(".so"):
            return path
        if path:
            self._artifact(filename).offer(Path(path).read_bytes)
        elif content := self._artifact(filename).fetch():
            path = super().put(content, filename)
        return path

    def put(self, data: Any, filename: str, binary: bool = True) -> Any:
        path = super().put(data, filename, binary)
        if filename.endswith(".so"):
            self._artifact(filename).store(data)
        return path


class _Arguments(dict[str, Any]):
    """Stands in for a tuner's `nargs`, which last for one call. So that call is tuned only once."""

    times_ms: dict[Config, float]


def _share_bench(kind: Any) -> None:
    """On a miss, every tuner asks `_bench` of each config, and takes the fastest."""
    for subclass in kind.__subclasses__():
        _share_bench(subclass)
    if (bench := vars(kind).get(BENCH.name)) is None:
        return

    @functools.wraps(bench)
    def shared(self: Any, *args: Any, config: Config, **meta: Any) -> Any:
        if not isinstance(self.nargs, _Arguments):
            self.nargs = _Arguments(self.nargs or {})
            self.nargs.times_ms = {}
            with sparing():
                if _is_shared(self):
                    self.nargs.times_ms = _LibrarysConfigs(self, bench, args, meta).times_ms()
        if (time_ms := self.nargs.times_ms.get(config)) is None:
            return bench(self, *args, config=config, **meta)
        return [time_ms] * 3  # The median and two quantiles.

    setattr(kind, BENCH.name, shared)


def _check_disk_cache_unless_shared(
    self: Any, tuning_key: Any, configs: Any, bench_fn: Callable[[], None]
) -> Any:
    """One node's old pick must not come before the shared one, or before a pin."""
    shared = False
    with sparing():
        shared = _is_shared(self)
    if not shared:
        return _check_disk_cache(self, tuning_key, configs, bench_fn)
    bench_fn()
    return False


def _is_shared(tuner: Any) -> bool:
    if not TunedKernel(tuner, _RULES).runs_on_cuda():
        say_other_vendor()
        return False
    if _COMMUNICATES.search(_timers_code(tuner)):  # One rank would wait for those that wait for it.
        say_once("ranks", "a kernel's timer talks to other ranks, so its library tunes it itself")
        return False
    return session() is not None


def _timers_code(tuner: Any) -> str:
    timers = getattr(type(tuner), BENCH.name), given_timer(tuner)
    homes = {tuner.base_fn.__module__, type(tuner).__module__} - {_bench.__module__}
    return "\n".join(code_of(timers, home) for home in sorted(homes))


class _LibrarysKernel(TunedKernel):
    def code(self) -> str:
        """A timer may rule configs out."""
        return super().code() + _timers_code(self.tuner)


class _LibrarysConfigs(Configs):
    def __init__(
        self, tuner: Any, bench: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        super().__init__(_LibrarysKernel(tuner, _RULES), tuner.prune_configs(kwargs), args, kwargs)
        self._bench = functools.partial(bench, tuner, *args, **kwargs)
        self._has_own_timer = bench is not _bench or given_timer(tuner) is not None

    def times_ms(self) -> dict[Config, float]:
        """The winner's is the least. Those that this process has not timed are infinite."""
        outcome = self.pick(())
        if outcome.source == "default":  # Nothing can be timed during a stream capture.
            return {}
        picks.note(outcome, (id(self._tuner), self.attributes()))
        least = outcome.time_us / 1e3
        slower = math.nextafter(least, math.inf)
        tried = {config: max(us / 1e3, slower) for config, us, _ in outcome.trials}
        return dict.fromkeys(self._listed, math.inf) | tried | {outcome.winner: least}

    def bind(self, name: str, parameters: dict[str, int]) -> Callable[[], object]:
        if self._has_own_timer:
            raise UntunableError("its library has chosen how to time it")
        return super().bind(name, parameters)

    def time_us(self, name: str, parameters: dict[str, int]) -> float:
        # Triton's 125 ms would be most of a tune. A brief kernel still gets a hundred samples.
        with timer_defaults(warm_up_ms=5, timing_ms=20):
            times = self._bench(config=self.strategy(name, parameters))
        return 1e3 * float(times[0] if isinstance(times, list | tuple) else times)
