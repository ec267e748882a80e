"""What ksigma raises. Each message names the file or parameter, and the mend."""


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
