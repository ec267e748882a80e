"""All batch work goes through here: local processes, or a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

from ksigma.errors import ParameterError, RunError
from ksigma.studies.progress import progress_bar

T = TypeVar("T")
R = TypeVar("R")

Workers = int | str | None
"""A number of local processes, a Dask scheduler's address, or None for a process per core."""


def map_items(
    function: Callable[[T], R], items: Sequence[T], workers: Workers, description: str
) -> list[R]:
    """`function` of each item, in order, behind a progress bar."""
    results = dict(as_completed(function, items, workers, description))
    return [results[index] for index in range(len(items))]


def as_completed(
    function: Callable[[T], R], items: Sequence[T], workers: Workers, description: str
) -> Iterator[tuple[int, R]]:
    """Each item's index and result as it finishes. Few are in flight, so memory stays flat.

    Workers are fresh interpreters that do not rerun the caller's script, so it needs no
    ``__main__`` guard, and the cores are shared out among their numerical threads.
    """
    if isinstance(workers, int) and workers < 1:
        raise ParameterError(f"workers (--jobs) must be at least 1, not {workers}")
    with progress_bar(description, len(items)) as advance:
        for result in _dispatch(partial(_numbered, function), items, workers):
            yield result
            advance()


def _numbered(function: Callable[[T], R], index: int, item: T) -> tuple[int, R]:
    return index, function(item)


def _dispatch(task: Callable[[int, T], R], items: Sequence[T], workers: Workers) -> Iterator[R]:
    if not items or workers == 1 or (len(items) == 1 and not isinstance(workers, str)):
        yield from (task(index, item) for index, item in enumerate(items))
        return

    from joblib import Parallel, cpu_count, delayed

    cluster = isinstance(workers, str)
    with _connect(workers) if isinstance(workers, str) else nullcontext():
        parallel = Parallel(
            n_jobs=-1 if cluster else min(workers or cpu_count(), len(items)),
            backend="dask" if cluster else "loky",
            return_as="generator_unordered",
            max_nbytes=None,
        )
        try:
            yield from parallel(delayed(task)(index, item) for index, item in enumerate(items))
        except BrokenExecutor:
            raise RunError(
                "a worker process died; if memory ran out, use fewer workers (--jobs)"
            ) from None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise RunError("a scheduler needs Dask: install ksigma with its [cluster] extra") from None
    try:
        return Client(address)
    except (OSError, ValueError) as error:
        raise RunError(f"no Dask scheduler answers at {address}: {error}") from None
