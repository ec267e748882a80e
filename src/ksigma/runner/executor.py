"""All batch work goes through here: local processes, or a Dask cluster."""

import gc
import os
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

from ksigma.errors import ParameterError, RunError
from ksigma.runner.collector import collect_rarely
from ksigma.runner.progress import progress_bar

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
    function: Callable[[T], R],
    items: Sequence[T],
    workers: Workers,
    description: str,
    *,
    failed: Callable[[T, str], R] | None = None,
) -> Iterator[tuple[int, R]]:
    """Each item's index and result as it finishes.

    Workers are fresh interpreters that do not rerun the caller's script, so it needs no
    ``__main__`` guard, and the cores are shared out among their numerical threads.

    An item that runs out of memory, or kills its worker even when it runs alone, has the result
    ``failed(item, reason)``. Without `failed`, it stops the batch.
    """
    if isinstance(workers, int) and workers < 1:
        raise ParameterError(f"workers (--jobs) must be at least 1, not {workers}")
    tasks = [partial(_numbered, function, index, item) for index, item in enumerate(items)]
    if isinstance(workers, str):
        results = _on_cluster(tasks, workers)
    elif workers == 1 or len(tasks) <= 1:
        results = (task() for task in tasks)
    else:
        results = _on_processes(tasks, workers)
    with progress_bar(description, len(items)) as advance, closing(results):
        for index, result in results:
            if isinstance(result, _Failure):
                if failed is None:
                    raise RunError(f"item {index + 1} of {len(items)} {result.reason}")
                result = failed(items[index], result.reason)
            yield index, result
            advance()


@dataclass(frozen=True)
class _Failure:
    reason: str


_Task = Callable[[], tuple[int, Any]]
_DIED = _Failure("has no result: its worker process died, as happens when memory runs out")


def _numbered(function: Callable[[T], R], index: int, item: T) -> tuple[int, R | _Failure]:
    with suppress(MemoryError):
        return index, function(item)
    gc.collect()  # the error's traceback may hold the item's arrays in a cycle
    return index, _Failure("ran out of memory; crop or subsample it, or use fewer workers (--jobs)")


def _on_processes(tasks: Sequence[_Task], count: int | None) -> Generator[tuple[int, Any]]:
    from joblib import Parallel, cpu_count, delayed

    # loky replaces a worker that has grown by 300 MB, as on loading torch. No item is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    count = min(count or cpu_count(), len(tasks))
    waiting = dict(enumerate(tasks))

    def run(indices: list[int]) -> Iterator[tuple[int, Any]]:
        pool = Parallel(
            count,
            "loky",
            return_as="generator_unordered",
            max_nbytes=None,
            initializer=_start_worker,
            initargs=(os.getpid(),),
        )
        results = pool(delayed(tasks[index])() for index in indices)
        # The report will need it, and by then the other cores would stand idle during the import.
        import_module("matplotlib.figure")
        for index, result in results:
            del waiting[index]
            yield index, result

    while waiting:
        with suppress(BrokenExecutor):
            yield from run(list(waiting))
        # A worker died, and took the others with it. Any item that had begun may be the cause.
        for suspect in list(waiting)[:count]:
            try:
                yield from run([suspect])
            except BrokenExecutor:
                del waiting[suspect]
                yield suspect, _DIED


def _start_worker(parent: int) -> None:
    """Among other things, end soon after the parent, which cannot say so when it is killed."""
    collect_rarely()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":  # on Windows a worker's parent may be a launcher, and never changes
        threading.Thread(target=watch, daemon=True).start()


def _on_cluster(tasks: Sequence[_Task], address: str) -> Generator[tuple[int, Any]]:
    """Dask itself gives a dead worker's tasks to another."""
    try:
        import distributed
    except ImportError:
        raise RunError("a scheduler needs Dask: install ksigma with its [cluster] extra") from None
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        _check_threads(max(client.nthreads().values(), default=1))
        futures = {future: n for n, future in enumerate(client.map(_on_worker, tasks, pure=False))}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except distributed.KilledWorker:
                yield futures[future], _DIED
            future.release()


def _on_worker(task: _Task) -> tuple[int, Any]:
    """Each task checks its own worker, which may have joined after the batch began."""
    import distributed

    _check_threads(distributed.get_worker().state.nthreads)
    return task()


def _check_threads(count: int) -> None:
    if count > 1:
        raise RunError(
            "Brian2 and matplotlib cannot be shared by threads; start each Dask worker with "
            "--nthreads 1"
        )
