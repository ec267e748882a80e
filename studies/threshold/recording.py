"""The spikes of a threshold run's first pictured input: their report sections and files."""

from collections.abc import Mapping
from dataclasses import dataclass

from ksigma.circuits.threshold.result import CircuitResult
from ksigma.io.recordings.simulations import save_spikes
from ksigma.runner.report import Section
from ksigma.runner.rows import Row
from ksigma.runner.runs import RunWriter
from ksigma.signals import SpikeTrains
from ksigma.studies.firing import firing_section
from ksigma.studies.threshold.looks import spelled

_IDEALIZED = (
    "Its encoders square the responses, its root cells take the root of their sum, and its "
    "detectors fire at salient pixels. It is idealized, and is not meant to fire like cortex; "
    "`--circuit cortical` runs one of ordinary neurons"
)
_CORTICAL = (
    "Its quadratic cells square the responses, its inhibitory root cells take the root of their "
    "sum, its gain cells keep the rates in range, and its detectors fire at salient pixels"
)


@dataclass(frozen=True)
class Firings:
    """A section for each spiking circuit, and the statistics and spikes of its populations."""

    source: str
    sections: list[Section]
    rows: list[Row]
    spikes: dict[str, SpikeTrains]


def describe_recording(source: str, circuits: Mapping[str, CircuitResult]) -> Firings | None:
    """None if no circuit recorded any spikes."""
    recording = Firings(source, [], [], {})
    for name, result in circuits.items():
        if result.spikes:
            section, rows = firing_section(
                f"How the {spelled(name)} circuit fires",
                f"This is the {spelled(name)} circuit on {source}. "
                + (_CORTICAL if name == "cortical" else _IDEALIZED),
                f"firing-{name}",
                result.spikes,
                result.voltages,
            )
            recording.sections.append(section)
            recording.rows.extend({"source": source, "circuit": name} | row for row in rows)
            recording.spikes.update({f"{name}_{n}": x for n, x in result.spikes.items()})
    return recording if recording.sections else None


def keep_recording(recording: Firings, run: RunWriter) -> list[Section]:
    """Save ``firing.csv`` and the spikes, which ``ksigma spikes`` can read; give the sections."""
    run.save_table("firing", recording.rows)
    save_spikes(run.folder, recording.source, recording.spikes)
    return recording.sections
