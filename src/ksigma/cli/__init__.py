"""The command line. Each command is one call of a function of `ksigma.studies`."""

import sys
import warnings

import typer

from ksigma.cli import (
    attention,
    boundaries,
    criticality,
    lateral,
    observers,
    replicate,
    simulate,
    spikes,
    study,
    tail,
    threshold,
)
from ksigma.errors import KsigmaError
from ksigma.runner.collector import collect_rarely

app = typer.Typer(
    help="Neural circuits for saliency thresholds and attention, beside the analytic theory.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(simulate.simulate)
app.command()(threshold.threshold)
app.command()(tail.tail)
app.command()(spikes.spikes)
app.command()(boundaries.boundaries)
app.command()(observers.observers)
app.command()(replicate.replicate)
app.command()(replicate.data)
app.command()(study.study)
app.command()(study.sweep)
app.command()(study.rerun)
lateral.app.command()(criticality.criticality)
app.add_typer(attention.app, name="attention")
app.add_typer(lateral.app, name="lateral")


def main() -> None:
    """Exit with 0 when done, 1 when some items failed, 2 on an unusable call or input."""
    warnings.formatwarning = lambda message, *_, **__: f"Note: {message}\n"
    collect_rarely()
    try:
        app()
    except (KsigmaError, OSError, MemoryError) as error:
        _complain(f"Error: {str(error) or 'out of memory'}", error)
        sys.exit(2)
    except SystemExit as stop:
        cause = stop.__context__
        while cause and not isinstance(cause, KeyboardInterrupt):  # Typer wraps it in an exit
            cause = cause.__context__
        if cause:
            _complain("Interrupted.", cause)
        raise


def _complain(message: str, error: BaseException) -> None:
    from ksigma.runner.figures import printable

    lines = [*message.split("\n"), *getattr(error, "__notes__", ())]
    print(*map(printable, lines), sep="\n", file=sys.stderr)
