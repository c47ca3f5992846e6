"""Finds another library's private names, or says in one way that this release of it will not do."""

import inspect
import pkgutil
import re
from dataclasses import dataclass
from types import ModuleType
from typing import Any


class UnknownLibraryError(ImportError):
    """It is too old, or its private names are not as Hone knows them."""


class Library:
    """An installed one. Making this raises if it is older than `oldest`."""

    def __init__(self, name: str, module: ModuleType, oldest: tuple[int, int]) -> None:
        self._name, self._version = name, module.__version__
        release = tuple(map(int, re.findall(r"\d+", self._version)[:2]))
        self.has_known_major = release[:1] == oldest[:1]
        if release < oldest:
            needed = ".".join(map(str, oldest))
            raise UnknownLibraryError(
                f"Hone needs {name} {needed} or later, and this is {self._version}"
            )

    def find(self, path: str) -> Any:
        """`path` is such as "package.module:Class.method". It imports that module."""
        try:
            return pkgutil.resolve_name(path)
        except (ImportError, AttributeError) as error:
            raise self.unknown() from error

    def unknown(self) -> UnknownLibraryError:
        return UnknownLibraryError(f"Hone does not know {self._name} {self._version}")


@dataclass(frozen=True)
class Seam:
    """A place where Hone changes how a library works. Nothing is imported until it is used."""

    library: Library
    path: str
    parameters: str = ""  # A function's first ones.

    @property
    def name(self) -> str:
        return re.split("[:.]", self.path)[-1]

    def get(self) -> Any:
        """A later release will do if it has the same major version, and the seam looks the same."""
        if not self.library.has_known_major:
            raise self.library.unknown()
        found, expected = self.library.find(self.path), self.parameters.split()
        if expected and [*inspect.signature(found).parameters][: len(expected)] != expected:
            raise self.library.unknown()
        return found

    def put(self, value: object) -> None:
        self.get()
        owner = self.path.removesuffix(self.name).removesuffix(".")
        setattr(self.library.find(owner), self.name, value)
