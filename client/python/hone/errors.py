"""What Hone raises, and warns of."""

import logging
import sys
import traceback
import warnings


class HoneError(RuntimeError):
    """A call failed. `code` is its gRPC status code."""

    code = 2


class InvalidArgumentError(HoneError, ValueError):
    """A problem, a tensor or a setting is wrong."""

    code = 3


class NotFoundError(HoneError, LookupError):
    """No answer is stored."""

    code = 5


class PermissionDeniedError(HoneError):
    """This user's role does not allow it."""

    code = 7


class ResourceExhaustedError(HoneError):
    """Memory is short, or the daemon's queue is full."""

    code = 8


class FailedPreconditionError(HoneError):
    """The device cannot be tuned on, or no candidate has passed."""

    code = 9


class ForkError(FailedPreconditionError):
    """This process was forked from one that had called the daemon."""


class UnavailableError(HoneError, ConnectionError):
    """There is no daemon. The next call tries again."""

    code = 14


class UnauthenticatedError(HoneError):
    """The daemon does not know this token or certificate."""

    code = 16


class HoneWarning(UserWarning):
    """Hone goes on without something that it needs, or a candidate gave a wrong result."""


class UntunableError(Exception):
    """A run cannot be undone or compared. It ends a tune, and never reaches the caller."""


_BY_CODE = {kind.code: kind for kind in HoneError.__subclasses__()}


def error_for(code: int, message: bytes, forked: bool) -> HoneError:
    error = (ForkError if forked else _BY_CODE.get(code, HoneError))(
        message.decode(errors="replace")
    )
    error.code = code
    return error


def warn(message: str) -> None:
    """It points at the line that has called Hone."""
    packages = (f.f_globals.get("__package__") for f, _ in traceback.walk_stack(sys._getframe()))
    outside = (n for n, name in enumerate(packages, 1) if str(name).partition(".")[0] != "hone")
    warnings.warn(message, HoneWarning, stacklevel=next(outside, 1))


def tell(wait: bytes) -> None:
    """A long wait is no fault, so it is logged: as a warning, a filter could make it an error."""
    logging.getLogger("hone").warning("Hone is %s", wait.decode(errors="replace"))
