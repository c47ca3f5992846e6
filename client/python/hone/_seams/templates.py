"""max-autotune's choice between a product's or a convolution's templates and vendor calls."""

import contextlib
import json
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from hone._seams import inductor
from hone._seams.artifacts import Artifact
from hone._seams.daemon import sparing
from hone._seams.picks import Timed, UnansweredError
from hone._torch_internals import LOOK_UP_TIMES

Times = dict[Any, float]  # In milliseconds, by choice.
Benchmark = Callable[[Any], Times] | None

_lookup = LOOK_UP_TIMES.get()


def install() -> None:
    LOOK_UP_TIMES.put(_shared_lookup)


def _shared_lookup(
    self: Any,
    choices: list[Any],
    op: str,
    inputs: str,
    benchmark: Benchmark,
    *more: Any,
    **named: Any,
) -> Any:
    with sparing():
        if choices and (place := inductor.place_of(choices[0].layout.device.type)):
            library = torch.backends.cuda if place[0] >= 0 else torch.backends.mkldnn
            key = {
                "inputs": re.sub(r"torch\.|[\s']", "", inputs),  # As one word of a command line.
                "f32": library.matmul.fp32_precision,
            }
            if hints := [hint for hint in (*more, *named.values()) if hint is not None]:
                key["hints"] = ",".join(map(str, hints))
            with contextlib.suppress(UnansweredError):
                times = _times_of(_with_failed(choices), f"inductor.{op}", key, benchmark, place)
                return {choice: times[choice] for choice in choices}
            return {}
    return _lookup(self, choices, op, inputs, benchmark, *more, **named)


def _with_failed(choices: list[Any]) -> list[Any]:
    """Inductor asks again without those that its threads could not load, but not its workers.

    Which of the two have compiled them differs between processes, and must not change the key.
    """
    listed = vars(choices[0]).get("hone_listed") or choices
    for choice in listed:
        choice.hone_listed = listed
    return [choice for choice in listed if choice in choices or _has_failed(choice)]


def _has_failed(choice: Any) -> bool:
    return getattr(choice, "failed", False)


def _times_of(
    choices: list[Any], name: str, key: dict[str, str], benchmark: Benchmark, place: tuple[int, int]
) -> Times:
    """The winner's is the least. Inductor weighs the others' against fusing an epilogue."""
    code = inductor.version(), [*map(_code_of, choices)]
    card = inductor.model_of(place)
    table = Artifact(f"the times of {name}", ascii((key, code, card)), counted=False)
    times: list[float] = []

    def time(number: int) -> float:
        if benchmark and not times:
            sound = [choice for choice in choices if not _has_failed(choice)]
            with inductor.as_in_workers():
                inductor.compile_ahead(c.precompile for c in sound if hasattr(c, "precompile"))
                found = benchmark(sound)
            times.extend(found.get(choice, math.inf) for choice in choices)
            table.store(json.dumps(times).encode())
        return times[number]

    labels: list[Any] = [(_name_of(choice), {}) for choice in choices]
    outcome = Timed(labels, time if benchmark else None, place).pick(name, key, code)
    if not times and outcome.source != "pinned":
        times = json.loads(table.fetch() or "[]")
    times = times or [math.inf] * len(choices)
    times[outcome.winner] = math.nextafter(min(outcome.time_us / 1e3, *times), 0)
    return dict(zip(choices, times, strict=True))


def _name_of(choice: Any) -> str:
    """A template's name ends in a count of those made before it."""
    sizes = re.findall(r"\b(?:BLOCK_)?(\w+=\d+)\b", getattr(choice, "description", ""))
    return " ".join([re.sub(r"_\d+$", "", choice.name), *sizes])


def _code_of(choice: Any) -> str:
    """Inductor's own key names the card by its number, which differs between ranks."""
    path = getattr(getattr(choice, "bmreq", None), "module_path", None)
    return re.sub(r"index=\d+", "", Path(path).read_text()) if path else str(choice.hash_key())
