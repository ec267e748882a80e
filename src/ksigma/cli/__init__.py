"""The command line. Each command is one call of a function of `ksigma.studies`."""

import sys
import warnings

import typer

from ksigma.cli import attention, tail, threshold
from ksigma.errors import KsigmaError

app = typer.Typer(
    help="Neural circuits for saliency thresholds and attention, beside the analytic theory.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(threshold.threshold)
app.command()(tail.tail)
app.add_typer(attention.app, name="attention")


def main() -> None:
    """Exit with 0 when done, 1 when some items failed, 2 on an unusable call or input."""
    warnings.formatwarning = lambda message, *_, **__: f"Note: {message}\n"
    try:
        app()
    except (KsigmaError, OSError) as error:
        from ksigma.studies.figures import printable

        lines = [*f"Error: {error}".split("\n"), *getattr(error, "__notes__", ())]
        print(*map(printable, lines), sep="\n", file=sys.stderr)
        sys.exit(2)
