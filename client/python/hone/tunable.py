"""`hone.autotune`: chooses between Python callables, once for all processes."""

import contextlib
import functools
import inspect
import itertools
import sys
import timeit
import types
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from hone._bindings import Bindings
from hone._callables import Callables, Candidate, Condition, Priority
from hone._candidates import REFERENCE, Agree, Outcome, Rules, new_identity
from hone._code import Description, is_own
from hone._frameworks import is_buffer, is_tensor, torch_modes
from hone._journal import ImportNeeded, Journal
from hone._native import take_anchored
from hone._picks import Picks, without_numbers
from hone._sizes import classes_in, lack_a_shape, sizes_of
from hone._watch import Watch
from hone.client import Client, Level
from hone.errors import InvalidArgumentError
from hone.keys import (
    attributes_of,
    digest,
    layout_of,
    loose_text_of,
    name_of,
    shortened,
)

R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

Space = Mapping[str, Iterable[object]]

_CHEAP_LOOK_US = 20  # As in client/cpp/autotune/attempt.cc.


@dataclass(frozen=True)
class Trial:
    """`failure` is empty if the candidate ran and was right. Otherwise its time is infinite."""

    name: str
    parameters: dict[str, Any]
    time_us: float
    failure: str


@dataclass(frozen=True)
class Choice:
    """`source` is "tuned", "cache" or "default". `trials` are those that this process has run."""

    name: str
    parameters: dict[str, Any]
    source: str
    time_us: float
    trials: tuple[Trial, ...]


class _Pick(NamedTuple):
    run: Callable[..., Any]
    choice: Choice
    watch: Watch | None


def _numbered(name: str, given: Iterable[Any]) -> dict[int, object]:
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise InvalidArgumentError(f"the values of {name} must be a list, with its default first")
    values = list(given)
    whole = all(type(value) is int and abs(value) < 2**63 for value in values)
    return {value: value for value in values} if whole else dict(enumerate(values))


class Tunable(Generic[R]):
    """Runs its fastest candidate. `autotune` makes it. Calls are thread-safe."""

    def __init__(
        self,
        function: Callable[..., R],
        name: str,
        key: Callable[..., object] | Sequence[str],
        writes: Collection[str] | None,
        version: str,
        rules: Rules,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._name, self._writes, self._version, self._rules = name, writes, version, rules
        try:
            self._signature = inspect.signature(function)
        except ValueError:  # Some built-in functions have none.
            self._signature = inspect.signature(lambda *args, **kwargs: None)
        lists = () if callable(key) else key, writes or (), rules.scratch
        if any(isinstance(names, str) for names in (*lists, rules.varying)):
            raise InvalidArgumentError(
                f"{name}: key, writes, scratch and varying take lists of names"
            )
        for argument in itertools.chain(*lists):
            if argument not in self._signature.parameters:
                raise InvalidArgumentError(f"{name} has no argument named {argument!r}")
        self._key = key if callable(key) else self._key_of_names(key)
        self._candidates: dict[str, Candidate] = {}
        self._varying = frozenset(rules.varying)
        self._varying_places = {
            *map(self._position_of, self._varying & {*self._signature.parameters})
        }
        self._picks: Picks[_Pick] = Picks()
        self._unseen: Picks[_Pick] | None = None  # By kin: what runs without a look at the values.
        self._bindings: Bindings | None = None
        self._classes: dict[str, type] = {}  # Of the objects that calls have reached.
        self._code = ""  # As at the first call. A global that counts calls must not change the key.
        self._identity = new_identity()
        self._imported: set[Hashable] = set()  # The statements that trials have stopped for.

    def candidate(
        self,
        name: str | None = None,
        *,
        space: Space | None = None,
        condition: Condition | None = None,
        group: Priority = 0,
        priority: Priority = 0,
    ) -> Callable[[F], F]:
        """A decorator that adds a rival. The options are `autotune`'s."""
        if callable(name):
            raise InvalidArgumentError("write @f.candidate(), with the brackets")

        def add(function: F) -> F:
            label = shortened(name or name_of(function).rpartition(".")[2])
            if label in self._candidates:
                raise InvalidArgumentError(f"{self._name}: two candidates are named {label!r}")
            values = {each: _numbered(each, given) for each, given in (space or {}).items()}
            self._candidates[label] = Candidate(label, function, values, condition, group, priority)
            self._picks, self._unseen, self._bindings = Picks(), None, None
            self._identity, self._code = new_identity(), ""
            return function

        return add

    def __call__(self, *args: Any, **kwargs: Any) -> R:
        find = self._find
        if _is_compiling():  # It must not follow a call into the tuner.
            find = sys.modules["torch"].compiler.disable(find)
        return find(args, kwargs).run(*args, **kwargs)  # type: ignore[no-any-return]

    def choose(self, *args: Any, **kwargs: Any) -> Choice:
        """The candidate that a call would run. It leaves the arguments as they were."""
        return self._find(args, kwargs).choice

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined,no-any-return]

    def _position_of(self, name: str) -> int:
        parameters = self._signature.parameters
        by_name_only = parameters[name].kind is inspect.Parameter.KEYWORD_ONLY
        return sys.maxsize if by_name_only else [*parameters].index(name)

    def _key_of_names(self, names: Sequence[str]) -> Callable[..., object]:
        parameters = self._signature.parameters
        places = [(self._position_of(name), name, parameters[name].default) for name in names]

        def key(*args: Any, **kwargs: Any) -> object:
            parts = {}
            for place, name, default in places:
                value = args[place] if place < len(args) else kwargs.get(name, default)
                parts[name] = value.shape if is_tensor(value) else value
            return parts

        return key

    def _names_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
        """The parameter that takes each argument."""
        names = [""] * (len(args) + len(kwargs))
        keywords = dict(zip(kwargs, range(len(args), len(names)), strict=True))
        for name, taken in self._signature.bind_partial(
            *range(len(args)), **keywords
        ).arguments.items():
            several = taken.values() if isinstance(taken, dict) else taken
            for place in [taken] if isinstance(taken, int) else several:
                names[place] = name
        return names

    def _find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Pick:
        take_anchored()
        key = self._key(*args, **kwargs)
        given = (*args, *kwargs.values())
        tensors = [value for value in given if hasattr(value, "dtype")]
        repeats = len(tensors) - len({*map(id, tensors)})
        if varying := self._varying:
            given = self._steady(args, kwargs)
        anchored = take_anchored()
        kinds = [(tensor.dtype, _place_of(tensor)) for tensor in tensors]
        frozen: Hashable = tuple(key.items()) if type(key) is dict else key
        try:
            hash(frozen)
        except TypeError:  # The key holds a list.
            frozen = str(attributes_of(key))
        if self._unseen and (found := self._unseen.find(_kin_of(frozen, tensors, kinds))):
            return found
        context = anchored, repeats, torch_modes(), *kwargs
        sizes, data = self._measure(given)
        found = self._picks.find(call := (frozen, context, sizes, *kinds))
        if found and (found.watch is None or found.watch.covers(_all_of(args, kwargs, data))):
            return found
        kin = _kin_of(frozen, tensors, kinds)
        if found := self._picks.find_if_new(call, kin):
            return found
        if self._meet(classes_in(sizes)):
            sizes, data = self._measure(given)
            call = frozen, context, sizes, *kinds
        # Ranks must all ask in the same calls, and their clocks differ.
        look_us = 0 if self._rules.agree else _look_us((*given, *data), varying)
        outcome = self._ask(key, (*context, *sizes), look_us, args, kwargs, data)
        found = _pick_of(outcome)
        self._picks.keep(call, kin, found, outcome.until, outcome.elsewhere_until)
        if look_us > _CHEAP_LOOK_US and outcome.serves_all_sizes and not lack_a_shape(sizes):
            self._unseen = self._unseen or Picks()
            self._unseen.keep(kin, None, found, outcome.until, 0)
        return found

    def _measure(self, given: Sequence[Any]) -> tuple[tuple[Hashable, ...], tuple[object, ...]]:
        """The sizes of the arguments and of the data that the code names, and that data."""
        varying = self._varying
        if not (bindings := self._bindings) or (data := bindings.data()) is None:
            code = *self._functions(), *self._classes.values()
            bindings = self._bindings = Bindings(code, self._rules.home, varying)
            data = bindings.data() or ()
        return (bindings.digest, *[sizes_of(value, varying) for value in (*given, *data)]), data

    def _meet(self, classes: Iterable[type]) -> bool:
        """Whether any is new, and the caller's. Its methods may read variables too."""
        own = {name_of(kind): kind for kind in classes if is_own(kind.__module__, self._rules.home)}
        if own.keys() <= self._classes.keys():
            return False
        self._classes, self._bindings = own | self._classes, None
        return True

    def _steady(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The arguments that are not named in `varying`."""
        return (
            *[value for place, value in enumerate(args) if place not in self._varying_places],
            *[value for name, value in kwargs.items() if name not in self._varying],
        )

    def _functions(self) -> list[object]:
        return [f for each in self._candidates.values() for f in (each.function, each.condition)]

    def _ask(
        self,
        key: object,
        sizes: object,
        look_us: float,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        data: tuple[object, ...],
    ) -> Outcome[tuple[Candidate, dict[str, Any]]]:
        candidates = self._candidates
        if tuned := {name for c in candidates.values() for name in c.values} & kwargs.keys():
            raise InvalidArgumentError(f"{self._name}: {min(tuned)} is tuned, so no call passes it")
        attributes = attributes_of(key)
        given = (*args, *(kwargs[name] for name in sorted(kwargs)))
        if dtypes := [str(a.dtype).split(".")[-1] for a in given if hasattr(a, "dtype")]:
            attributes["dtypes"] = shortened(",".join(dtypes))
        if any(layouts := [layout_of(a) for a in given if is_buffer(a)]):
            attributes["layouts"] = shortened(",".join(layouts))
        used = Description(self._functions(), self._rules.home)
        self._code = self._code or digest(ascii(used.fixed))
        code = [self._version, self._code, *sorted(self._rules.scratch)]
        for each in candidates.values():
            values = {n: [*map(loose_text_of, its.values())] for n, its in each.values.items()}
            code.append(f"{each.name} {values} {each.standing(key)}")

        names = self._names_of(args, kwargs)
        rules, state = self._rules, (used.fixed, used.state)
        watched = _all_of(args, kwargs, data)
        contest = self._identity, self._name, attributes, ascii(code), sizes, watched, state
        while True:
            journal = Journal(rules.home, self._imported, may_refuse=not rules.agree)
            bound = Callables(candidates, key, args, kwargs, names, self._writes, rules, journal)
            try:
                return bound.choose(*contest, REFERENCE in candidates, look_us)
            except ImportNeeded as needed:
                load = needed.load
            with contextlib.suppress(Exception):  # The candidate meets it again.
                load()


def _kin_of(key: Hashable, tensors: Iterable[Any], kinds: Iterable[Hashable]) -> Hashable:
    return key, without_numbers(map(sizes_of, tensors)), *kinds


def _look_us(values: Sequence[Any], varying: Collection[str]) -> float:
    def look() -> object:
        return [sizes_of(value, varying) for value in values if not is_tensor(value)]

    return min(timeit.repeat(look, number=1, repeat=3)) * 1e6


def _pick_of(outcome: Outcome[tuple[Candidate, dict[str, Any]]]) -> _Pick:
    winner, parameters = outcome.winner
    trials = tuple(Trial(c.name, p, us, failure) for (c, p), us, failure in outcome.trials)
    return _Pick(
        functools.partial(winner.function, **parameters) if parameters else winner.function,
        Choice(winner.name, parameters, outcome.source, outcome.time_us, trials),
        outcome.watch,
    )


def _all_of(
    args: tuple[Any, ...], kwargs: dict[str, Any], data: tuple[object, ...]
) -> tuple[Any, ...]:
    return *args, *kwargs.values(), *data


def _place_of(value: Any) -> object:
    device = getattr(value, "device", None)
    return getattr(device, "id", device)  # CuPy's devices have no hash.


def _is_compiling() -> bool:
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_compiling()


def autotune(
    *,
    key: Callable[..., object] | Sequence[str],
    space: Space | None = None,
    condition: Condition | None = None,
    candidates: Mapping[str, Callable[..., Any]] | Iterable[Callable[..., Any]] = (),
    group: Priority = 0,
    priority: Priority = 0,
    name: str | None = None,
    version: str = "",
    reference: Callable[..., Any] | None = None,
    writes: Collection[str] | None = None,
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
) -> Callable[[Callable[..., R]], Tunable[R]]:
    """Makes a function run as its fastest candidate. The function itself is the default.

    Args:
        key: What decides which is fastest: a function of the arguments, or some of their names. A
            named tensor counts by its shape. Tensors' dtypes, devices and layouts always count.
        space: Keyword parameters, each with its values. The first of each are the default.
        condition: Given the parameters and the key, whether that combination may run.
        candidates: Rivals that take the same arguments. `Tunable.candidate` adds more.
        group, priority: Only the highest group, and in it the highest priority, compete; the next
            do if all of those fail. A negative one never runs. Either may be a function of the key.
        name: What the answers are filed under; by default the function's.
        version: Change it to tune again, as after a library's upgrade.
        reference: Gives the expected outputs in place of the default, and never wins.
        writes: All that candidates write, as names of arguments. By default every tensor that they
            can reach is copied once, to find out.
        scratch: Arguments that are restored, but that candidates need not agree on.
        varying: Names of arguments, variables, attributes or dict keys, such as a seed, that no
            candidate's being right depends on. A winner is not checked again when they change.
        flat: Padded or regular tensors, such as a mask, positions or a bias of zeros, are real
            data. Otherwise Hone takes them for a warm-up's, and watches for other data.
        rtol, atol: How far outputs may be from the reference's; by default it follows the dtype.
        check: If false, outputs are not compared.
        wait: If false, the default runs while another process tunes.
        level: How hard to search.
        warm: Time a call whose data is in the caches already.
        agree: For candidates that communicate: gives each number's maximum over all ranks.
        same_sizes: With `agree`: all ranks meet new sizes in the same call, so no call has to ask.
        client: By default the process's own.
    """
    home = sys._getframe(1).f_globals.get("__name__", "")
    options = scratch, varying, rtol, atol, check, wait, level, warm, agree, same_sizes, client
    rules = Rules(*options, home, flat=flat)

    def decorate(function: Callable[..., R]) -> Tunable[R]:
        label = shortened(name or name_of(function))
        tunable = Tunable(function, label, key, writes, version, rules)
        tunable.candidate(space=space, condition=condition, group=group, priority=priority)(
            function
        )
        named = candidates.items() if isinstance(candidates, Mapping) else None
        for rival_name, rival in named or ((None, each) for each in candidates):
            tunable.candidate(rival_name)(rival)  # type: ignore[type-var]
        if reference is not None:
            tunable.candidate(REFERENCE, priority=-1)(reference)
        return tunable

    return decorate
