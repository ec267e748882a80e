"""The paper's last claim: that recurrence moves the network toward criticality.

The stable recipe keeps every eigenvalue below 0.9, which rules criticality out by construction.
So these claims train the study's networks with the published recipe, unless it is given runs.
"""

from pathlib import Path

import numpy as np

from ksigma.arrays import Floats
from ksigma.runner.rows import Row
from ksigma.studies.criticality.measures import CONDITIONS, at_gain, over_loops
from ksigma.studies.criticality.settings import CriticalitySettings
from ksigma.studies.criticality.subjects import Subject
from ksigma.studies.hypotheses.data import Columns, StudyData
from ksigma.studies.hypotheses.hypothesis import Evidence, hypothesis
from ksigma.studies.hypotheses.image_claims import ALVAREZ, STRICTER
from ksigma.studies.hypotheses.settings import StudySettings

_NEAR = 0.97  # of the critical gain: as near as a network can come and still settle in time
_CONTROLS = [name for name in CONDITIONS if name != "trained"]


@hypothesis(
    "The loops move a trained network toward its critical point",
    source=ALVAREZ,
    above=0,
    fewest=3,
    slow=True,
)
def loops_approach_criticality(data: StudyData) -> Evidence:
    """The leading eigenvalue is nearer to 1 at the last loop than at loop 0."""
    table = _networks(data)

    def nearer(condition: str) -> Floats:
        first, last = (table[f"{condition}: eigenvalue_{end}"] for end in ("first", "last"))
        return np.asarray(np.abs(first - 1) - np.abs(last - 1))

    return Evidence(
        nearer("trained"),
        "fall over the loops in the distance from 1 of the leading eigenvalue among active units",
        "mean",
        {name: nearer(name) for name in _CONTROLS},
        "networks",
    )


@hypothesis(
    "At its last loop, a trained network neither damps nor amplifies a perturbation",
    source=STRICTER,
    above=0.9,
    below=1.1,
    fewest=3,
    slow=True,
)
def loops_end_critical(data: StudyData) -> Evidence:
    """Over the last two loops, since activity may alternate between two states."""
    table = _networks(data)
    return Evidence(
        table["trained: growth"],
        "factor by which a loop multiplies a small perturbation",
        "mean",
        {name: table[f"{name}: growth"] for name in _CONTROLS},
        "networks",
    )


@hypothesis(
    "Near its critical gain, each channel of the rate network becomes heavy-tailed",
    source=STRICTER,
    above=0,
    fewest=3,
    slow=True,
)
def critical_gain_makes_heavy_tails(data: StudyData) -> Evidence:
    """The tail must be heavy there, and heavier than with no lateral input; the lesser counts."""
    table = _networks(data)

    def effect(stimulus: str) -> Floats:
        near, alone = table[f"{stimulus}: index_near"], table[f"{stimulus}: index_alone"]
        return np.asarray(np.minimum(near, near - alone))

    return Evidence(
        effect("pictures"),
        f"the lesser of the tail index ξ at {_NEAR} of the critical gain, and its rise from gain 0",
        "mean",
        {"white noise": effect("noise")},
        "networks",
    )


CLAIMS = (loops_approach_criticality, loops_end_critical, critical_gain_makes_heavy_tails)


def measure_criticality(subject: Subject, seed: int) -> Row:
    """One network's row: its loops under each condition, and its tails near the critical gain."""
    row: Row = {"network": subject.name, "seed": seed}
    for condition in CONDITIONS:
        loops = over_loops(subject, condition, seed)
        *earlier, last = loops[-3:]
        before = earlier[0]["growth"]
        row |= {
            f"{condition}: eigenvalue_first": loops[0]["eigenvalue"],
            f"{condition}: eigenvalue_last": last["eigenvalue"],
            f"{condition}: growth": before and (last["growth"] / before) ** (1 / len(earlier)),
        }
    sweep = CriticalitySettings()
    images = {kind: subject.central(kind, sweep.side) for kind in subject.stimuli}
    row["critical_gain"] = subject.critical_gain(sweep.side, seed)
    for kind, own in images.items():
        for name, share in (("alone", 0), ("near", _NEAR)):
            gain = share * (row["critical_gain"] or 0)
            found = at_gain(subject.network, own, gain, sweep.rate_time, seed)
            row[f"{kind}: index_{name}"] = row["critical_gain"] and found.get("tail_index_channel")
    return row


def _networks(data: StudyData) -> Columns:
    lateral, seed = data.settings.lateral, data.settings.seed
    return data.table("criticality", _measure, lateral.runs or range(seed, seed + lateral.seeds))


def _measure(settings: StudySettings, network: Path | int) -> Row:
    lateral, images = settings.lateral, min(settings.lateral.images, 8)
    if isinstance(network, Path):
        return measure_criticality(Subject.stored(network, network.name, images), settings.seed)
    architecture = lateral.architecture.replace(recipe="published")
    subject = Subject.trained(lateral.data, architecture, lateral.schedule, images, network)
    return measure_criticality(subject, network)
