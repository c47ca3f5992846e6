"""Whose kernel runs each kind of call, and the gain."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from torch import nn

from hone.torch import _norms
from hone.torch._layers import FORWARD, layers_of, summarised
from hone.torch._process import process, router
from hone.torch._routing import check_model

_COSTLIEST = 3

Bucket = dict[str, Any]  # A hone::routing::Row.


@dataclass(frozen=True)
class Row:
    """All calls of one bucket. Times are those of one call, and None until measured."""

    layer: str  # With no model, or none of its layers that fits: the problem.
    role: str  # "forward", "input gradient" or "weight gradient"; or else the operator's name.
    runs: Literal["hone", "pytorch"]
    detail: str  # Hone's strategy, or why it is PyTorch's.
    shape: tuple[int, ...] = ()  # Of the first call's input.
    problem: str = ""
    hone_us: float | None = None
    pytorch_us: float | None = None
    calls: int = 0

    @property
    def gain(self) -> float | None:
        """The speed of Hone's plan over that of PyTorch's operator, whichever runs."""
        return self.pytorch_us / self.hone_us if self.hone_us and self.pytorch_us else None


class Report(list[Row]):
    """It prints as its summary, and then a table."""

    def __init__(self, rows: Iterable[Row] = (), summary: str = "") -> None:
        super().__init__(rows)
        self.summary = summary

    def __str__(self) -> str:
        def number(value: float | None, digits: int) -> str:
            return "-" if value is None else f"{value:.{digits}f}"

        lines = [
            ("layer", "shape", "role", "runs", "calls", "pytorch_us", "hone_us", "gain", "detail")
        ]
        for row in self:
            times = number(row.pytorch_us, 1), number(row.hone_us, 1), number(row.gain, 2)
            shape, calls = "x".join(map(str, row.shape)) or "-", str(row.calls or "-")
            lines.append((row.layer or "-", shape, row.role, row.runs, calls, *times, row.detail))
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ("  ".join(map("{:{}{}}".format, line, "<<<<>>>><", widths)) for line in lines)
        return "\n".join([self.summary, "", *map(str.rstrip, table)]).lstrip("\n")


def _rows_of(bucket: Bucket, model: nn.Module | None) -> Iterator[Row]:
    """A convolution's two gradients are one call. Each has a row, with the times of both."""
    for problem in bucket["problems"] or [{"text": "", "shapes": [()]}]:
        found = layers_of(model, problem) if model is not None and problem["text"] else None
        layer, role = found or (problem["text"], bucket["name"].partition("::")[2])
        yield Row(
            layer,
            role,
            runs="hone" if bucket["runs_hone"] else "pytorch",
            detail=bucket["detail"],
            shape=problem["shapes"][0],
            problem=problem["text"],
            hone_us=bucket["hone_us"] or None,
            pytorch_us=bucket["rival_us"] or None,
            calls=bucket["calls"],
        )


def _rows_of_own_norms(model: nn.Module | None) -> Iterator[Row]:
    names = defaultdict(list)
    for name, reason in _norms.refusals(model):
        names[reason].append(name)
    return (Row(summarised(names[reason]), FORWARD, "pytorch", reason) for reason in names)


def _summary(buckets: list[Bucket]) -> Iterator[str]:
    def seconds(bucket: Bucket) -> float:
        """That PyTorch's kernel would take."""
        return float(bucket["calls"] * bucket["rival_us"] / 1e6)

    elapsed = time.monotonic() - process.began
    gained = sum(bucket["gained_us"] for bucket in buckets) / 1e6
    yield f"Hone's kernels have gained {gained:.3g} s in the {elapsed:.3g} s since routing began."
    if total := sum(map(seconds, buckets)):
        covered = sum(seconds(bucket) for bucket in buckets if bucket["runs_hone"])
        yield f"They now cover {covered / total:.0%} of the GPU's {total:.3g} s in these operators."
    if fused := _norms.fused_calls():
        yield f"A model's own RMSNorm was fused in {fused:,} calls. That gain is not counted above."
    if queued := [bucket for bucket in buckets if bucket["queued"]]:
        share = f", with {sum(map(seconds, queued)) / total:.0%} of that time" if total else ""
        yield f"Still queued: {len(queued)} of {len(buckets)} kinds of call{share}."
    else:
        yield "Nothing is queued."
    left = [bucket for bucket in buckets if not bucket["runs_hone"] and seconds(bucket)]
    if left:
        yield "The costliest calls that are left to PyTorch:"
    for bucket in sorted(left, key=seconds, reverse=True)[:_COSTLIEST]:
        call = bucket["problems"][0]["text"] if bucket["problems"] else bucket["name"]
        remedy = "; mode(wait=True) waits for it" if bucket["queued"] else ""
        yield f"  {seconds(bucket):.3g} s  {call}: {bucket['detail']}{remedy}"


def report(model: nn.Module | None = None) -> Report:
    """The process's routed calls, and its operators'. A model lends them its layers' names."""
    check_model(model)
    buckets = [] if process.forked else router().rows()
    rows = [row for bucket in buckets for row in _rows_of(bucket, model)]
    return Report([*rows, *_rows_of_own_norms(model)], "\n".join(_summary(buckets)))
