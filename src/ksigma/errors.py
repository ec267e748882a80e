"""What ksigma raises. Each message says what is wrong, and how to fix it."""

from collections.abc import Iterator
from contextlib import contextmanager


class KsigmaError(ValueError):
    """The base of every error that ksigma raises on purpose."""


class ParameterError(KsigmaError):
    """A setting is unknown or out of range."""


class InputError(KsigmaError):
    """A file or array cannot be read or used, or is past a stated limit."""


class NoResultError(KsigmaError):
    """The input is sound but has no answer: no crossing, no fit, no convergence."""


class RunError(KsigmaError):
    """A run cannot start or go on: its folder is taken, a worker died or a build failed."""


@contextmanager
def naming(what: object) -> Iterator[None]:
    """Put `what`, such as a file's name, before the message of a refusal that is raised within."""
    try:
        yield
    except (InputError, NoResultError, ParameterError) as error:
        raise type(error)(f"{what}: {error}") from None
