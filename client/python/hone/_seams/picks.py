"""Choices between a library's own candidates."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from hone._candidates import BoundCandidates, Entry, Outcome, Rules
from hone._seams import ledger
from hone._watch import Locator
from hone.errors import UntunableError
from hone.keys import digest, shortened

Label = tuple[str, Mapping[str, int]]  # A strategy's name and parameters.

_noted: set[str] = set()


def note(outcome: Outcome[Any], contest: object) -> None:
    """A library may ask again for what it has been told."""
    if (name := digest(ascii(contest))) not in _noted:
        _noted.add(name)
        if outcome.trials:
            ledger.note("tuned")
        else:
            ledger.note("reused", outcome.tune_seconds)


class UnansweredError(Exception):
    """Nothing is stored, and there is no timer."""


class Timed(BoundCandidates[int]):
    """Candidates that only their library can run. It times each, by its place, in milliseconds."""

    def __init__(
        self, labels: Sequence[Label], timer: Callable[[int], float] | None, place: tuple[int, int]
    ) -> None:
        super().__init__({}, Rules(check=False, level="full", has_timer=True))
        self._timer, self._place = timer, place
        self._places: dict[tuple[str, tuple[tuple[str, int], ...]], int] = {}
        for number, (name, values) in enumerate(labels):
            name, parameters = shortened(name), tuple(sorted(values.items()))
            while self._places.setdefault((name, parameters), number) != number:
                name += "'"

    def pick(self, name: str, key: Mapping[str, object], code: object) -> Outcome[int]:
        attributes = {shortened(each): shortened(str(value)) for each, value in key.items()}
        checksum = digest(ascii((name, code, [*self._places])))
        outcome = self.choose(checksum, shortened(name), attributes, checksum, ())
        note(outcome, (checksum, attributes))
        return outcome

    def locator(self) -> Locator:
        return lambda: self._place

    def entries(self) -> list[Entry]:
        if self._timer is None:
            raise UnansweredError
        return [(name, {n: [v] for n, v in values}, 0, 0) for name, values in self._places]

    def admits(self, name: str, parameters: dict[str, int]) -> bool:
        return (name, tuple(sorted(parameters.items()))) in self._places

    def strategy(self, name: str, parameters: dict[str, int]) -> int:
        return self._places[name, tuple(sorted(parameters.items()))]

    def time_us(self, name: str, parameters: dict[str, int]) -> float:
        assert self._timer is not None
        return 1e3 * self._timer(self.strategy(name, parameters))

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UntunableError("only its library can run it")

    bind = runner = roles = with_tensors = _refuse
