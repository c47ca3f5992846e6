"""Tensors that stay in the daemon under a name, for all processes of their user."""

from dataclasses import dataclass
from typing import Any

from hone._frameworks import framework_of, view_of
from hone.client import Client, Tensor, tensor_of
from hone.client import shared as shared_client
from hone.errors import InvalidArgumentError


@dataclass(frozen=True)
class Resident:
    """Stands for the tensor of this name, as an input of a built-in operation on host tensors."""

    name: str


def keep(name: str, tensor: Any, *, shared: bool = False, client: Client | None = None) -> Resident:
    """Copies a host tensor to the daemon, in the place of any that has the name. If it is `shared`,
    the daemon's other users can use it, and so read it."""
    if view_of(tensor).gpu >= 0:
        raise InvalidArgumentError("a tensor to keep must be on the host")
    dense = framework_of(tensor).dense(tensor)
    (client or shared_client())._session.keep(name, view_of(dense), shared)
    return Resident(name)


def drop(name: str, *, client: Client | None = None) -> None:
    (client or shared_client())._session.drop(name)


def residents(*, client: Client | None = None) -> dict[str, Tensor]:
    listed = (client or shared_client())._session.residents()["residents"]
    return {resident["name"]: tensor_of(resident["tensor"]) for resident in listed}
