"""What every command shares: its options, its settings, and how it ends."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from ksigma.parameters import Parameters
    from ksigma.runner.runs import Run

S = TypeVar("S", bound="Parameters")

_PANEL = "Run"
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Run folder; by default a new one under runs/. An unfinished run resumes.",
        rich_help_panel=_PANEL,
    ),
]
Seed = Annotated[
    int | None,
    typer.Option(help="Seed of everything random; by default 0.", rich_help_panel=_PANEL),
]
Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.toml", help="Any settings; options override them.", rich_help_panel=_PANEL
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(min=1, help="Worker processes; by default one per core.", rich_help_panel=_PANEL),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Use this Dask scheduler.", rich_help_panel=_PANEL),
]


def path_not_empty(text: str) -> Path:
    """A failed ``"$(ksigma data NAME)"`` is empty, which would mean the current folder."""
    if not text:
        raise typer.BadParameter("the path is empty; if it came from ksigma data, that failed")
    return Path(text)


def _load(files: list[Path] | None) -> list[Path] | None:
    from ksigma.own_code import load_code

    for file in files or ():
        load_code(file)
    return files


Code = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE.py",
        callback=_load,
        help="Run this file first, so that the settings can name your own stages and front ends.",
        rich_help_panel=_PANEL,
    ),
]
KeepBorder = Annotated[
    bool | None,
    typer.Option("--keep-border", help="Count a constant frame or margin as part of the picture."),
]
Variable = Annotated[str | None, typer.Option(help="Which array of a .mat or .npz file.")]
Column = Annotated[str | None, typer.Option(help="Which column of a table.")]

Sheet = Annotated[str | None, typer.Option(help="Which sheet of a workbook.")]
Decimal = Annotated[
    Literal[".", ","] | None, typer.Option(help="The decimal mark, if the file is ambiguous.")
]
Header = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header", help="Whether a table's first row of numbers names its columns."
    ),
]
Linearize = Annotated[bool | None, typer.Option("--linearize", help="Undo the sRGB curve.")]
Masks = Annotated[bool | None, typer.Option("--masks", help="Save each salient map as a PNG.")]
Inputs = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[INPUT]...",
        parser=path_not_empty,
        help="Images or folders; by default the bundled photographs.",
    ),
]


FrontEnd = Annotated[
    Literal["energy", "none"] | None,
    typer.Option(help="By default energy; none if the inputs are maps of responses already."),
]

_TERMINAL_ROWS = 30


@dataclass(frozen=True)
class Common:
    """The options that every command takes."""

    out: Out = None
    seed: Seed = None
    config: Config = None
    code: Code = None

    def settings(self, kind: type[S], /, **options: Any) -> S:
        """`settings_from` this config and seed, and the command's own options."""
        return settings_from(kind, self.config, seed=self.seed, **options)


@dataclass(frozen=True)
class Batch(Common):
    """The options of a command whose items can be shared among workers."""

    jobs: Jobs = None
    scheduler: Scheduler = None

    @property
    def workers(self) -> int | str | None:
        """Who does the work."""
        return self.scheduler or self.jobs


def with_common_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of the command's first parameter as options, after its own."""
    first, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(first.annotation).parameters

    @wraps(command, assigned=("__name__", "__doc__"))
    def call(**options: Any) -> None:
        common = first.annotation(**{name: options.pop(name) for name in shared})
        command(common, **options)

    call.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in (*own, *shared.values())}
    return call


def settings_from(kind: type[S], config: Path | None, **options: Any) -> S:
    """The config file's settings under the options that were given (not None, nor empty).

    A dictionary, such as ``energy={"pooling": pooling}``, overrides inside a section.
    """
    from ksigma.io.config import merge, read_config

    return kind(**merge(read_config(config) if config else {}, _given(options)))


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    nested = {name: _given(x) if isinstance(x, dict) else x for name, x in options.items()}
    return {name: x for name, x in nested.items() if x is not None and x != [] and x != {}}


def plain_console() -> "Console":
    """A console that prints users' text as it is, and leaves a table wide in a file or a pipe."""
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    return console


def finish(run: "Run", columns: Sequence[str] = ()) -> None:
    """Print these columns, the summary and the report's path; then set the exit status."""
    from rich.table import Table

    from ksigma.runner.figures import printable
    from ksigma.runner.report import display, flatten

    console = plain_console()
    if columns:
        rows, text = run.rows(), run.manifest["text_columns"]["results"]
        shown = [n for n in columns if any(display(row.get(n)) not in ("", "–") for row in rows)]
        table = Table(box=None, pad_edge=False)
        for name in shown:
            table.add_column(name, justify="left" if name in text else "right", overflow="fold")
        for row in rows[:_TERMINAL_ROWS]:
            table.add_row(*(printable(display(row[name])) for name in shown))
        console.print(table)
        if len(rows) > _TERMINAL_ROWS:
            console.print(f"… and {len(rows) - _TERMINAL_ROWS} more rows in results.csv")
        console.print()
    summary = Table.grid(padding=(0, 2))
    summary.add_column(style="dim", no_wrap=True)
    summary.add_column(overflow="fold")
    for name, value in flatten(run.summary):
        summary.add_row(printable(name), printable(display(value)))
    with console.capture() as captured:
        console.print(summary)
    typer.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
    console.print(f"\nReport: {printable(str(run.folder / 'report.html'))}", soft_wrap=True)
    if run.failures:
        console.print(f"{run.failures} of the items failed; results.csv gives each reason.")
        raise typer.Exit(1)
