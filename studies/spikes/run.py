"""Read a recording or a simulation, measure it, and write the run folder."""

from collections.abc import Mapping
from pathlib import Path

from ksigma.analysis.criticality.controls import POISSON
from ksigma.errors import NoResultError, ParameterError
from ksigma.io.recordings.nwb import require_pynwb, write_nwb
from ksigma.io.recordings.read import kind_of, read_counts, read_spikes, recording_files
from ksigma.results import Result
from ksigma.runner.executor import Workers
from ksigma.runner.progress import progress_bar
from ksigma.runner.rows import Row
from ksigma.runner.runs import Run, RunWriter, start_run
from ksigma.studies.spikes.measure import ACTUAL, STEPS, Findings, measure_counts, measure_spikes
from ksigma.studies.spikes.report import opening, sections
from ksigma.studies.spikes.settings import SpikesSettings

_NEED_TIMES = ("bin", "lags", "window", "condition", "nwb")


def run_spikes(
    settings: SpikesSettings, *, out: str | Path | None = None, workers: Workers = None
) -> Run:
    """Measure the tails, threshold and criticality of one recording or simulation.

    Parameters
    ----------
    settings
        The file, and how to read and measure it.
    out
        The run folder; by default a new one under ``runs/``.
    workers
        Not used: the resamples share the spikes, so they run on threads.

    Returns
    -------
    Run
        Its results have a row for each neuron, as does ``poisson`` for that control. The tables
        ``population``, ``branching``, ``avalanches``, ``bins`` and ``conditions`` are there
        wherever the input allows them.
    """
    has_times = kind_of(settings) != "counts"
    if not has_times and (unused := [name for name in _NEED_TIMES if getattr(settings, name)]):
        raise ParameterError(
            f"{settings.file.name} holds no spike times, so {' and '.join(unused)} cannot apply"
        )
    if settings.nwb:
        require_pynwb()
    name = settings.file.name
    if chosen := " for ".join(filter(None, (settings.population, settings.source))):
        name += f" ({chosen})"
    with start_run("spikes", settings, out, recording_files(settings)) as run:
        with progress_bar("Measuring", STEPS) as advance:
            try:
                if has_times:
                    found = measure_spikes(read_spikes(settings), settings, advance)
                else:
                    found = measure_counts(read_counts(settings), settings, advance)
            except NoResultError as reason:
                raise NoResultError(f"{name}: {reason}") from None
        if settings.nwb and found.spikes is not None:
            write_nwb(found.spikes, run.folder / "spikes.nwb", description=f"Spikes of {name}")
        _save_tables(run, found)
        rows = _unit_rows(found)
        return run.finish(
            f"The {'spikes' if has_times else 'responses'} of {name}",
            rows,
            _summary(found),
            sections(found, rows, settings),
            opening=opening(found, name),
        )


def _unit_rows(found: Findings) -> list[Row]:
    rows, spikes = found.units[ACTUAL], found.spikes
    names = (spikes and spikes.names) or map(str, range(len(rows)))
    if spikes is not None:
        rows = [
            {"spikes": round(rate * spikes.duration), "rate": rate} | row
            for rate, row in zip(spikes.rates.tolist(), rows, strict=True)
        ]
    return [{"unit": name} | row for name, row in zip(names, rows, strict=True)]


def _save_tables(run: RunWriter, found: Findings) -> None:
    critical = found.criticality
    versions: dict[str, Mapping[str, Result]] = {
        "population": found.populations,
        "branching": {ACTUAL: critical, **critical.controls} if critical else {},
        "avalanches": found.avalanches,
    }
    tables = {
        table: [{"data": name} | result.as_row() for name, result in results.items()]
        for table, results in versions.items()
    }
    tables |= {"poisson": found.units[POISSON], "bins": found.bins}
    for table, rows in (tables | {"conditions": found.by_condition}).items():
        if rows:
            run.save_table(table, rows)


def _summary(found: Findings) -> Row:
    """A field that could not be measured is there all the same, with no value."""
    spikes, critical = found.spikes, found.criticality
    row: Row = found.populations[ACTUAL].as_row() | {"beyond_poisson": found.beyond_poisson}
    row |= spikes.as_row() if spikes else {"units": len(found.units[ACTUAL])}
    row |= critical.as_row() if critical else {"verdict": found.no_criticality or None}
    row |= {"avalanches": found.avalanches[ACTUAL].found["avalanches"]} if spikes else {}
    names = (
        *("units", "spikes", "duration", "mean_rate"),
        *("sparseness", "tail_index", "heavy_tailed", "beyond_poisson"),
        *("l2_over_sigma", "lambert_over_sigma"),
        *("branching_ratio", "branching_low", "branching_high", "timescale", "stationary"),
        *("avalanches", "regime", "verdict"),
    )
    return {name: row.get(name) for name in names}
