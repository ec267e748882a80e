"""Users' own classes and functions, which a run records by name and by a fingerprint of their code.

A ``run.json`` never makes ksigma import or run anything. A name in it is looked up only among
what the user has already defined, in their script or in a file that they gave to `load_code`.
"""

import hashlib
import inspect
import runpy
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ksigma.errors import InputError, ParameterError

_KNOWN: dict[str, list[Any]] = defaultdict(list)


def is_own(kind: type) -> bool:
    """Whether a class is the user's, and not ksigma's."""
    return not kind.__module__.startswith("ksigma.")


def name_of(thing: Any) -> str:
    """The name of a class or function, or that of any other object's class."""
    return str(getattr(thing, "__name__", type(thing).__name__))


def remember(thing: Any) -> None:
    """Let `recall` find this class or function."""
    known = _KNOWN[name_of(thing)]
    known[:] = [*(other for other in known if other is not thing), thing]


def recall(name: str, code: str | None = None) -> Any:
    """The latest class or function of this name, whose fingerprint must be `code` if given."""
    if not _KNOWN.get(name):
        raise ParameterError(
            f"{name!r} is not built in; if it is your own, define it first, or give the file that "
            "defines it with --code FILE.py"
        )
    for thing in reversed(_KNOWN[name]):
        if code in (None, fingerprint(thing)):
            return thing
    raise ParameterError(
        f"the code of {name!r} has changed since the run; undo that, or start a new run"
    )


def load_code(path: str | Path) -> None:
    """Run a Python file, so that a config or a stored run can name its stages and front ends.

    Parameters
    ----------
    path
        The file. What stands under ``if __name__ == "__main__":`` does not run.
    """
    for thing in defined_in(path):
        if isinstance(thing, FunctionType):
            remember(thing)


def defined_in(path: str | Path) -> list[Any]:
    """Run a user's Python file, and return everything that it defines."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file")
    return list(runpy.run_path(str(path)).values())


def fingerprint(thing: Any) -> str:
    """A digest of a class's or function's code, and of the values and own helpers that it uses."""
    home = getattr(thing.func if isinstance(thing, partial) else thing, "__module__", None)
    return hashlib.sha256(repr(list(_parts(thing, home, {}))).encode()).hexdigest()[:16]


def _parts(thing: Any, home: str | None, seen: dict[int, Any]) -> Iterator[Any]:
    """Code from other modules than `home` counts by its name alone, as a library's does."""
    if thing is None or isinstance(thing, str | bytes | int | float | complex | Path):
        yield thing
    elif hasattr(thing, "tobytes") and not isinstance(thing, type):
        yield hashlib.sha256(thing.tobytes()).hexdigest()
    elif id(thing) not in seen:
        seen[id(thing)] = thing  # kept alive, so that its id is not used again
        for part in _contents(thing, home):
            yield from _parts(part, home, seen)


def _contents(thing: Any, home: str | None) -> list[Any]:
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, thing))
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if isinstance(thing, ModuleType):
        return [thing.__name__]
    if isinstance(thing, type | FunctionType) and thing.__module__ != home:
        return [thing.__name__]
    if isinstance(thing, FunctionType):
        closure = [cell.cell_contents for cell in thing.__closure__ or ()]
        used = [thing.__globals__.get(name) for name in _names(thing.__code__)]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, closure, used]
    if isinstance(thing, type):
        members = (item for item in vars(thing).items() if not item[0].startswith(_BOOKKEEPING))
        return [thing.__bases__, vars(thing).get("__call__"), *members]
    if isinstance(thing, staticmethod | classmethod) or inspect.ismethod(thing):
        return [thing.__func__, getattr(thing, "__self__", None)]
    if isinstance(thing, property):
        return [thing.fget]
    return [type(thing), getattr(thing, "__dict__", None)]


_BOOKKEEPING = ("__", "_abc_", "model_")


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]
