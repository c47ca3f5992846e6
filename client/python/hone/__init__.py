"""A thin binding of Hone's C++ client: tune, resolve, and launch on raw device addresses."""

from hone._native import HoneError
from hone.client import Answer, Client, Plan, Tensor

__all__ = ["Answer", "Client", "HoneError", "Plan", "Tensor"]
