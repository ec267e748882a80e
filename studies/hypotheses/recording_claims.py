"""The paper's claims, put to real neurons. They are tested only if recordings are given.

Each recording is a finished run of ``ksigma spikes``, or a file that it reads with its defaults.
The claims about responses are judged neuron by neuron, because pooling fakes a heavy tail.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ksigma.analysis.criticality.branching import ratio_interval
from ksigma.analysis.criticality.controls import POISSON
from ksigma.analysis.criticality.verdict import NEAR_CRITICAL, TRUSTED
from ksigma.analysis.intervals import Interval
from ksigma.arrays import Floats
from ksigma.errors import NoResultError
from ksigma.runner.rows import Row, column
from ksigma.runner.runs import Run, open_run
from ksigma.studies.hypotheses.data import StudyData
from ksigma.studies.hypotheses.hypothesis import Evidence, hypothesis

_EXPECTED = "Expected if Alvarez, Park & Choe (2025) describe real neurons"
_PAPER_L2, _MARGIN = 2.63, 0.15
_CONTROL = "Poisson firing at the same rates"
_NEURONS = (
    "Neurons of one recording share its stimuli and its state, so the interval speaks for these "
    "recordings and not for cortex at large."
)


@dataclass(frozen=True)
class _Measured:
    """The tables of one run of ``ksigma spikes``."""

    name: str
    neurons: list[Row]
    poisson: list[Row]
    branching: dict[str, Row]

    @classmethod
    def of(cls, run: Run, name: str) -> "_Measured":
        rows = run.rows("branching") if "branching" in run.manifest["text_columns"] else []
        return cls(name, run.rows(), run.rows("poisson"), {row["data"]: row for row in rows})


@hypothesis("A real neuron's responses are heavy-tailed", source=_EXPECTED, above=0)
def neurons_are_heavy_tailed(data: StudyData) -> Evidence:
    """The tail index of the median neuron."""
    return _by_neuron(data, "a neuron's tail index ξ", "tail_index")


@hypothesis(
    "A real neuron's responses cross the Gaussian within 15% of the paper's L2 = 2.63σ",
    source=_EXPECTED,
    above=round(_PAPER_L2 * (1 - _MARGIN), 2),
    below=round(_PAPER_L2 * (1 + _MARGIN), 2),
)
def neurons_cross_at_l2(data: StudyData) -> Evidence:
    """Among the neurons that have a crossing."""
    return _by_neuron(data, "a neuron's L2/σ", "l2_over_sigma")


@hypothesis("The Lambert W function predicts a real neuron's L2", source=_EXPECTED, below=0.05)
def lambert_predicts_neurons(data: StudyData) -> Evidence:
    """The rule is the one for images: a neuron with an L2 but no solution counts as a miss."""

    def errors(control: bool) -> Floats:
        predicted = np.nan_to_num(_values(data, "lambert_over_sigma", control), nan=np.inf)
        return np.abs(predicted / _values(data, "l2_over_sigma", control) - 1)

    controls = {_CONTROL: errors(True)}
    return Evidence(errors(False), "relative error of L2", "median", controls, "neurons", _NEURONS)


@hypothesis(
    "Real cortex is near-critical",
    source="Wilting & Priesemann (2018)",
    above=NEAR_CRITICAL,
    fewest=1,
)
def cortex_is_near_critical(data: StudyData) -> Evidence:
    """In every recording whose branching ratio can be believed, so the lowest ratio decides."""
    timed = [one for one in _recordings(data) if one.branching]
    regimes = [(one, one.branching["actual"]["regime"]) for one in timed]
    usable = [one for one, regime in regimes if regime in TRUSTED]
    if not usable:
        reasons = "; ".join(f"{one.name}: {regime}" for one, regime in regimes)
        raise NoResultError(
            f"no recording has a branching ratio to believe ({reasons or 'no spike times'})"
        )

    def lowest(version: str, confidence: float) -> Interval:
        # Any one recording can refute the claim, so they share its error rate.
        level = 1 - (1 - confidence) / len(usable)
        rows = (one.branching[version] for one in usable)
        intervals = [
            ratio_interval(row["branching_ratio"], row["root_error"], level) for row in rows
        ]
        return Interval(*np.min(intervals, axis=0).tolist())

    return Evidence(
        [one.branching["actual"]["branching_ratio"] for one in usable],
        "the lowest branching ratio among the recordings",
        partial(lowest, "actual"),
        {_CONTROL: partial(lowest, POISSON)},
        "recordings",
        "A recording is left out if drift, a rhythm or single neurons could explain its ratio.",
        [
            {"recording": one.name, "regime": regime}
            | {"m": one.branching["actual"]["branching_ratio"]}
            | {f"amplitude b, {name}": row["amplitude"] for name, row in one.branching.items()}
            for one, regime in regimes
        ],
    )


CLAIMS = (
    neurons_are_heavy_tailed,
    neurons_cross_at_l2,
    lambert_predicts_neurons,
    cortex_is_near_critical,
)


def _by_neuron(data: StudyData, quantity: str, name: str) -> Evidence:
    controls = {_CONTROL: _values(data, name, True)}
    return Evidence(_values(data, name, False), quantity, "median", controls, "neurons", _NEURONS)


def _values(data: StudyData, name: str, control: bool) -> Floats:
    tables = (one.poisson if control else one.neurons for one in _recordings(data))
    return np.concatenate([column(rows, name) for rows in tables])


@lru_cache(maxsize=1)
def _recordings(data: StudyData) -> list[_Measured]:
    if not data.settings.recordings:
        raise NoResultError("no recordings were given; add some with --recording FILE")
    return [_measure(path, data.settings.seed) for path in dict.fromkeys(data.settings.recordings)]


def _measure(path: Path, seed: int) -> _Measured:
    from ksigma.studies.spikes.run import run_spikes
    from ksigma.studies.spikes.settings import SpikesSettings

    if (path / "run.json").is_file() and (run := open_run(path)).manifest["command"] == "spikes":
        return _Measured.of(run, path.name)
    with TemporaryDirectory() as folder:
        return _Measured.of(run_spikes(SpikesSettings(file=path, seed=seed), out=folder), path.name)
