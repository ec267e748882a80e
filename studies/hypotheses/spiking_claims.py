"""What the three spiking circuits need, and what they withstand.

Each image's responses are scaled to stated values of σ, so the claims do not depend on the
images' units. A run that did not converge counts with the value that it ended on.
"""

from functools import partial

import numpy as np

from ksigma.analysis.saliency.threshold import measure_sigma
from ksigma.arrays import Floats
from ksigma.circuits.threshold.circuit import SigmaCircuit
from ksigma.circuits.threshold.cortical import CorticalCircuit
from ksigma.circuits.threshold.feedforward import FeedforwardCircuit
from ksigma.io.sources import Source
from ksigma.runner.report import spread_evenly
from ksigma.runner.rows import Row
from ksigma.studies.hypotheses.data import StudyData
from ksigma.studies.hypotheses.hypothesis import Evidence, hypothesis
from ksigma.studies.hypotheses.image_claims import ALVAREZ
from ksigma.studies.hypotheses.settings import StudySettings

Circuit = SigmaCircuit | CorticalCircuit

_PROPOSED = f"{ALVAREZ} propose square, pool and root; the neurons are ksigma's"
_OURS = "ksigma's circuit"
_MOST_IMAGES = 30
_TYPICAL = (0.04,)  # the median σ of photographs
_NARROW, _WIDE = (0.02, 0.08), (0.004, 0.4)


@hypothesis(
    "Ordinary neurons find θ within 10% at both ends of a hundredfold range of σ",
    source=_OURS,
    below=0.1,
    slow=True,
)
def cortical_equals_theory(data: StudyData) -> Evidence:
    """The cortical circuit, at σ = 0.004 and 0.4 with one set of constants."""
    errors = _errors(data, "cortical_wide", CorticalCircuit(), _WIDE)
    return Evidence(errors, "the larger relative error of θ")


@hypothesis("The spiking circuit's θ stays right under 3 ms delays", source=_OURS, below=0.05)
def spiking_survives_delay(data: StudyData) -> Evidence:
    """Both of its projections are delayed, so the loop's delay is 6 ms."""
    circuit = data.settings.spiking.replace(delay=3e-3)
    return Evidence(_errors(data, "spiking_delayed", circuit, _TYPICAL), "relative error of θ")


@hypothesis(
    "A feed-forward circuit finds θ within 5% over a fourfold range of σ",
    source=_PROPOSED,
    below=0.05,
    slow=True,
)
def feedforward_equals_theory(data: StudyData) -> Evidence:
    """At σ = 0.02 and 0.08, which its fixed gain suits."""
    errors = _errors(data, "feedforward_narrow", FeedforwardCircuit(), _NARROW)
    return Evidence(errors, "the larger relative error of θ")


@hypothesis(
    "A circuit with a fixed gain misses θ by over 10% within a hundredfold range of σ",
    source="Expected of neurons whose rates are bounded",
    above=0.1,
    slow=True,
)
def fixed_gain_limits_range(data: StudyData) -> Evidence:
    """At σ = 0.004 and 0.4, which is a tenfold range of contrast."""
    looped = _errors(data, "spiking_wide", data.settings.spiking, _WIDE)
    return Evidence(
        _errors(data, "feedforward_wide", FeedforwardCircuit(), _WIDE),
        "the larger relative error of θ",
        controls={"with a gain loop": looped},
    )


@hypothesis(
    "Without its root cells, the feed-forward circuit's θ grows faster than σ",
    source=_PROPOSED,
    above=1.5,
    slow=True,
)
def root_cells_are_essential(data: StudyData) -> Evidence:
    """Linear cells take their place. A slope of 1 is right, and 2 is the variance's."""
    circuits = {
        "feedforward_rootless": FeedforwardCircuit(without=("root",)),
        "feedforward_narrow": FeedforwardCircuit(),
        "spiking_rootless": data.settings.spiking.replace(without=("root",)),
    }
    rootless, intact, looped = (
        1 + np.log(high / low) / np.log(_NARROW[1] / _NARROW[0])
        for low, high in (
            _ratios(data, name, circuit, _NARROW) for name, circuit in circuits.items()
        )
    )
    controls = {"with them": intact, "without them, in a gain loop": looped}
    return Evidence(rootless, "slope of log θ on log σ", controls=controls)


@hypothesis(
    "Without its square, the spiking circuit misses θ by over 20%",
    source=_PROPOSED,
    above=0.2,
    slow=True,
)
def square_is_essential(data: StudyData) -> Evidence:
    """Its synapses do not facilitate, so it finds the mean response in place of σ."""
    circuit = data.settings.spiking
    return Evidence(
        _errors(data, "spiking_linear", circuit.replace(without=("square",)), _TYPICAL),
        "relative error of θ",
        controls={"with it": _errors(data, "spiking_typical", circuit, _TYPICAL)},
    )


CLAIMS = (
    cortical_equals_theory,
    spiking_survives_delay,
    feedforward_equals_theory,
    fixed_gain_limits_range,
    root_cells_are_essential,
    square_is_essential,
)


def measure_ratios(
    circuit: Circuit, sigmas: tuple[float, ...], settings: StudySettings, source: Source
) -> Row:
    """The circuit's estimate over σ, with the image's responses scaled to each of `sigmas`."""
    responses = settings.responses(source)
    unit = responses / measure_sigma(responses, getattr(circuit, "deviation", "rms"))
    row: Row = {"source": source.label}
    for sigma in sigmas:
        result = circuit.run(sigma * unit, seed=source.seed(settings.seed), target=settings.target)
        row[f"ratio_{sigma:g}"] = np.nan_to_num(result.estimate) / sigma
    return row


def _ratios(data: StudyData, name: str, circuit: Circuit, sigmas: tuple[float, ...]) -> Floats:
    """Indexed [σ, image]."""
    sources = spread_evenly(data.sources, _MOST_IMAGES)
    table = data.table(name, partial(measure_ratios, circuit, sigmas), sources)
    return np.array([table[f"ratio_{sigma:g}"] for sigma in sigmas])


def _errors(data: StudyData, name: str, circuit: Circuit, sigmas: tuple[float, ...]) -> Floats:
    """Each image's largest relative error over `sigmas`."""
    return np.asarray(np.abs(_ratios(data, name, circuit, sigmas) - 1).max(axis=0))
