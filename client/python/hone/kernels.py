"""Operations whose candidates are your own source."""

import os
from collections.abc import Mapping
from typing import Any

from hone._frameworks import framework_of, view_of
from hone.client import Answer, Client, Level, OnMiss, shared, texts_of
from hone.errors import InvalidArgumentError
from hone.execution import send


class Kernel:
    """An operation that `define` has added. Problems and `hone.execute` know it by its `name`."""

    name: str

    def __init__(self, client: Client, outline: Mapping[str, Any]) -> None:
        self.name = outline["operation"]
        self._client = client
        self._arrays = [o for o in outline["operands"] if o["access"] != "ACCESS_VALUE"]
        self._scalars = {o["name"] for o in outline["operands"] if o["value"]}
        uses = list(enumerate(array["access"] for array in self._arrays))
        self._inputs = [i for i, use in uses if use in ("ACCESS_READ", "ACCESS_UPDATE")]
        self._outputs = [i for i, use in uses if use != "ACCESS_READ"]

    def __call__(
        self, *arrays: Any, on_miss: OnMiss = "wait", device: str | None = None, **values: float
    ) -> None:
        """Runs the winner on all of the kernel's arrays, in order, and writes its outputs in place.

        `values` are scalars, and sizes that the arrays' shapes do not tell. Arrays on a GPU are
        launched on here; those on the host go to the daemon, which runs on `device`.
        """
        if len(arrays) != len(self._arrays):
            names = ", ".join(array["name"] for array in self._arrays)
            raise InvalidArgumentError(
                f"{self.name} takes the arrays {names}, and gets {len(arrays)}"
            )
        inputs = tuple(arrays[i] for i in self._inputs)
        outputs = tuple(arrays[i] for i in self._outputs)
        sizes = texts_of(values)
        scalars = {name: sizes.pop(name) for name in self._scalars & sizes.keys()}
        if device is not None and any(view_of(array).gpu >= 0 for array in arrays):
            raise InvalidArgumentError("arrays on a GPU stay there; `device` is for host arrays")
        session = self._client._session
        if session.launch_with(self.name, inputs, outputs, sizes, scalars, on_miss) is None:
            dense = [framework_of(array).dense(array) for array in inputs]
            attributes = self._sizes_of(outputs) | sizes | scalars
            send(session, self.name, dense, outputs, attributes, on_miss, device or "")

    def tune(
        self,
        *,
        device: str | None = None,
        level: Level | None = None,
        warm: bool = False,
        budget_seconds: float = 0,
        budget_evaluations: int = 0,
        force: bool = False,
        **sizes: int,
    ) -> Answer:
        """`Client.tune`, for these sizes."""
        problem = self.name + "".join(f" {name}={size}" for name, size in texts_of(sizes).items())
        return self._client.tune(
            problem,
            device=device,
            level=level,
            warm=warm,
            budget_seconds=budget_seconds,
            budget_evaluations=budget_evaluations,
            force=force,
        )

    def _sizes_of(self, outputs: tuple[Any, ...]) -> dict[str, str]:
        """The daemon is not sent the outputs, and some sizes only they may tell."""
        return {
            name: str(size)
            for position, output in zip(self._outputs, outputs, strict=True)
            if len(names := self._arrays[position]["shape"]) == len(shape := view_of(output).shape)
            for name, size in zip(names, shape, strict=True)
            if name.isidentifier()
        }


def define(
    file: str | os.PathLike[str],
    *,
    samples: Mapping[str, Any] | None = None,
    client: Client | None = None,
) -> Kernel:
    """Adds the operation of a TOML or T1 file to a client, by default the process's own.

    `samples` are arrays to tune on, by the names of the inputs. They are part of the key.
    """
    client = client or shared()
    copies = {name: _on_host(array) for name, array in (samples or {}).items()}
    views = {name: view_of(array) for name, array in copies.items()}
    return Kernel(client, client._session.define(os.fspath(file), views))


def _on_host(array: Any) -> Any:
    if view_of(array).gpu >= 0:
        fetch = getattr(array, "cpu", None) or getattr(array, "get", None)  # PyTorch's, or CuPy's.
        if fetch is None:
            raise InvalidArgumentError("a sample is on a GPU; copy it to the host first")
        array = fetch()
    return framework_of(array).dense(array)
