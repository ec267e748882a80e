"""Run folders: start or resume one, fill it, and open it again."""

from __future__ import annotations

import itertools
import json
import platform
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from ksigma.errors import InputError, KsigmaError, RunError
from ksigma.parameters import Parameters
from ksigma.runner.executor import Workers, as_completed
from ksigma.runner.figures import Picture
from ksigma.runner.report import TEMPLATES, Section, flatten, render_report, render_template
from ksigma.runner.rows import Row
from ksigma.runner.storage import (
    content_hash,
    read_results,
    to_json,
    write_arrays,
    write_table,
    write_whole,
)

if TYPE_CHECKING:
    from pandas import DataFrame

T = TypeVar("T")

FORMAT_VERSION = 2
_PACKAGES = ("ksigma", "brian2", "matplotlib", "numba", "numpy", "scipy", "torch")
_LOCK = ".lock"
_REPEATED: ContextVar[Mapping[str, Any] | None] = ContextVar("repeated", default=None)


@dataclass(frozen=True)
class Run:
    """A run folder: the tables, arrays, figures and report of one command.

    Attributes
    ----------
    folder
        Where it is. Its ``report.html`` is the place to start reading.
    manifest
        The contents of its ``run.json``: the settings, versions, inputs and summary.
    """

    folder: Path
    manifest: dict[str, Any] = field(repr=False)

    @property
    def finished(self) -> bool:
        """False if it was stopped early; the same call with the same folder resumes it."""
        return bool(self.manifest["status"] == "finished")

    @property
    def summary(self) -> dict[str, Any]:
        """The headline numbers."""
        return dict(self.manifest["summary"])

    @property
    def failures(self) -> int:
        """How many items have a reason in place of a result."""
        return int(self.manifest["failures"])

    def rows(self, table: str = "results") -> list[Row]:
        """Read one of the run's CSV tables.

        Parameters
        ----------
        table
            The file's name without ``.csv``.

        Returns
        -------
        list of dict
            Its rows. Of an unfinished run, these are the items that are finished so far.
        """
        if table in self.manifest["text_columns"]:
            return read_results(self.folder / f"{table}.csv", self.manifest["text_columns"][table])
        if self.finished:
            tables = ", ".join(self.manifest["text_columns"])
            raise InputError(f"{self.folder} has no table {table!r}; it has {tables}")
        done = _read_journal(self.folder / f"{table}.jsonl")
        return [done[index] for index in sorted(done)]

    def to_dataframe(self, table: str = "results") -> DataFrame:
        """Read one of the run's CSV tables into pandas.

        Parameters
        ----------
        table
            The file's name without ``.csv``.

        Returns
        -------
        DataFrame
            The same as `rows`.
        """
        import pandas as pd

        return pd.DataFrame(self.rows(table))

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        """Read one of the run's files of arrays.

        Parameters
        ----------
        name
            The file's path within the folder, without ``.npz``.

        Returns
        -------
        dict
            Its arrays by name.
        """
        with np.load(self.folder / f"{name}.npz", allow_pickle=False) as stored:
            return dict(stored)

    def _repr_html_(self) -> str:
        summary = flatten(self.summary)
        return render_template(TEMPLATES / "run.html", run=self, summary=summary, rows=self.rows())


def open_run(folder: str | Path) -> Run:
    """Open a run folder that a command or a study wrote earlier.

    Parameters
    ----------
    folder
        The folder, or its ``run.json``.

    Returns
    -------
    Run
        The run, whether it finished or not.
    """
    path = Path(folder).absolute()
    path = path if path.name == "run.json" else path / "run.json"
    try:
        manifest = json.loads(path.read_bytes())
        newer = manifest["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not the run.json of a ksigma run: {error}") from None
    if newer:
        raise InputError(
            f"{path} has format version {manifest['format_version']}, and this ksigma reads up "
            f"to {FORMAT_VERSION}; upgrade ksigma"
        )
    return Run(path.parent, manifest)


@dataclass
class RunWriter:
    """An unfinished run, held by this process. `start_run` makes one."""

    folder: Path
    settings: Parameters
    manifest: dict[str, Any]

    def map(
        self,
        function: Callable[[T], Any],
        items: Sequence[T],
        workers: Workers,
        description: str,
        *,
        name: str = "results",
        to_row: Callable[[Any], Row] = dict,
        failed: Callable[[T, str], Any] | None = None,
    ) -> list[Row]:
        """One JSON-able row per item, kept in ``<name>.jsonl`` so that a stopped run resumes.

        `function` runs in the workers. If it returns more than the row, `to_row` takes that
        apart in this process; it is not called for the items of an earlier attempt.
        ``failed(item, reason)`` stands in for the result of an item that runs out of memory or
        kills its worker.
        """
        path = self.folder / f"{name}.jsonl"
        done = _read_journal(path)
        todo = [index for index in range(len(items)) if index not in done]
        with path.open("a", buffering=1, encoding="utf-8") as journal:
            journal.write("\n")  # ends a line that a crash cut short
            batch = as_completed(
                function, [items[i] for i in todo], workers, description, failed=failed
            )
            for position, result in batch:
                line = to_json([todo[position], to_row(result)])
                journal.write(line + "\n")
                done[todo[position]] = json.loads(line)[1]
        return [done[index] for index in range(len(items))]

    def save_arrays(self, name: str, **arrays: Any) -> None:
        """Write ``<name>.npz``."""
        write_arrays(self.folder / f"{name}.npz", arrays)

    def save_table(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Write ``<name>.csv``."""
        self.manifest["text_columns"][name] = write_table(self.folder / f"{name}.csv", rows)

    def finish(
        self,
        title: str,
        rows: Sequence[Mapping[str, Any]],
        summary: Mapping[str, Any],
        sections: Sequence[Section],
        *,
        opening: str = "",
        failures: int = 0,
    ) -> Run:
        """Write ``results.csv``, the sections' figures and the report; then mark the run done.

        `opening` is the report's first paragraph: what was measured, on what, and what came out.
        """
        self.save_table("results", rows)
        for picture in (picture for section in sections for picture in section.pictures):
            _save_picture(picture, self.folder / "figures")
        manifest = {**self.manifest, "status": "finished", "summary": summary, "failures": failures}
        report = render_report(title, opening, manifest, self.settings.model_dump(), sections)
        write_whole(self.folder / "report.html", report)
        write_whole(self.folder / "run.json", to_json(manifest, indent=2))
        for journal in self.folder.glob("*.jsonl"):
            journal.unlink()
        return open_run(self.folder)


@contextmanager
def start_run(
    command: str, settings: Parameters, out: str | Path | None, inputs: Iterable[Path] = ()
) -> Iterator[RunWriter]:
    """Hold a new run folder, or resume an unfinished run of the very same work.

    `out` defaults to a new folder under ``runs/``. A folder that holds anything else is
    refused. `inputs` are the files and folders whose contents decide the result.
    """
    manifest: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "command": command,
        "status": "unfinished",
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "summary": {},
        "failures": 0,
        "seed": getattr(settings, "seed", None),
        "settings": json.loads(settings.model_dump_json()),
        "versions": {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
        "inputs": {str(path): content_hash(path) for path in dict.fromkeys(inputs)},
        "text_columns": {},
    }
    if (earlier := _REPEATED.get()) and earlier["command"] == command:
        _check_inputs(earlier["inputs"], manifest["inputs"])
    folder = Path(out).absolute() if out is not None else _new_folder(command)
    created = out is None or not folder.exists()
    _check_free(folder, manifest)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise RunError(f"another process is writing {folder}; choose another --out") from None
    with lock:
        _check_free(folder, manifest)  # again, now that nobody else can write
        write_whole(folder / "run.json", to_json(manifest, indent=2))
        try:
            yield RunWriter(folder, settings, manifest)
        except BaseException as error:
            if not isinstance(error, KsigmaError) or _holds_results(folder):
                error.add_note(f"The run is unfinished. To resume, repeat it with --out {folder}")
            elif created:
                shutil.rmtree(folder)
            else:
                (folder / "run.json").unlink()
            raise


@contextmanager
def repeating(run: Run) -> Iterator[None]:
    """Within this, a run of the same command starts only if its inputs are exactly `run`'s."""
    token = _REPEATED.set(run.manifest)
    try:
        yield
    finally:
        _REPEATED.reset(token)


def _save_picture(picture: Picture, folder: Path) -> None:
    write_whole(folder / f"{picture.name}.png", picture.png)
    write_whole(folder / f"{picture.name}.pdf", picture.pdf)
    if picture.data.series:
        write_table(folder / f"{picture.name}.csv", picture.data.rows())
    if picture.data.images:
        write_arrays(folder / f"{picture.name}.npz", dict(picture.data.images))


def _check_inputs(before: Mapping[str, str], now: Mapping[str, str]) -> None:
    for path in {**before, **now}:
        if before.get(path) != now.get(path):
            change = (
                "is new" if path not in before else "has changed" if now.get(path) else "is gone"
            )
            raise InputError(f"{path} {change} since the run; undo that, or start a new run")


def _new_folder(command: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{command.replace(' ', '-')}"
    for number in itertools.count(1):
        folder = Path("runs", stem if number == 1 else f"{stem}-{number}").absolute()
        folder.parent.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _holds_results(folder: Path) -> bool:
    """Whether anything was written beside the manifest; a journal starts as one newline."""
    others = (path for path in folder.rglob("*") if path.is_file() and path.name != "run.json")
    return any(path.stat().st_size > 1 for path in others if path.name != _LOCK)


def _check_free(folder: Path, manifest: Mapping[str, Any]) -> None:
    if not (folder / "run.json").exists():
        if folder.is_file() or any(folder.glob("[!.]*")):
            raise RunError(f"{folder} is not empty; choose another --out")
        return
    earlier = open_run(folder)
    if earlier.finished:
        raise RunError(f"{folder} holds a finished run; choose another --out")
    for part in ("command", "settings", "inputs", "versions"):
        if earlier.manifest[part] != manifest[part]:
            raise RunError(
                f"{folder} holds an unfinished run with other {part}; repeat that run exactly "
                "to resume it, or choose another --out"
            )


def _read_journal(path: Path) -> dict[int, Row]:
    done = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):  # a blank line, or one that a crash cut short
            index, row = json.loads(line)
            done[index] = row
    return done
