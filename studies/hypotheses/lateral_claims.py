"""The claims about lateral connections, from the paper's Figure 3.

As the authors state them, they are about the look of one image's activity with all channels
pooled. The stricter versions measure each channel apart, since pooling can fake a heavy tail.
"""

from functools import partial

import numpy as np

from ksigma.arrays import Floats
from ksigma.runner.rows import Row
from ksigma.studies.hypotheses.data import Columns, StudyData
from ksigma.studies.hypotheses.hypothesis import Evidence, hypothesis
from ksigma.studies.hypotheses.image_claims import ALVAREZ, GAUSSIAN_LIKE, STRICTER

_DISTANCE = "Kolmogorov–Smirnov distance of the last loop's activity from the half-normal"
_NETWORKS = (
    "Unless `--trained` names others, the networks are small ones of ksigma's own stable recipe. "
    "`ksigma lateral train --preset paper` trains the authors'."
)
_EXCESS = "kurtosis beyond that of a Gaussian with as many silent units"


@hypothesis(
    "In a trained network, the loops make activity more power-law-like",
    source=ALVAREZ,
    above=0,
    fewest=3,
)
def loops_look_power_law(data: StudyData) -> Evidence:
    """The log-log histogram is straighter at the last loop than at loop 0."""
    rise = partial(_pooled, data, "straightness_change")
    return Evidence(
        rise("trained", "natural"),
        "rise over the loops in the R² of a line through the log-log histogram",
        "mean",
        {"untrained": rise("untrained", "natural"), "white noise": rise("trained", "noise")},
        "networks",
        f"The paper has this rise in neither control, so compare them. {_NETWORKS}",
    )


@hypothesis(
    "An untrained network's activity stays Gaussian-like",
    source=ALVAREZ,
    below=GAUSSIAN_LIKE,
    fewest=3,
)
def untrained_gaussian_like(data: StudyData) -> Evidence:
    """On natural images, at the last loop."""
    return _distance(data, "untrained", "natural")


@hypothesis(
    "Shown white noise, a trained network's activity stays Gaussian-like",
    source=ALVAREZ,
    below=GAUSSIAN_LIKE,
    fewest=3,
)
def noise_stays_gaussian_like(data: StudyData) -> Evidence:
    """At the last loop."""
    return _distance(data, "trained", "noise")


@hypothesis(
    "The loops make each channel of a trained network heavy-tailed",
    source=STRICTER,
    above=0,
    fewest=3,
)
def loops_make_heavy_tails(data: StudyData) -> Evidence:
    """The tail must grow over the loops and must end heavy, so the lesser of the two counts."""

    def effect(weights: str, stimulus: str) -> Floats:
        table = _networks(data, weights, stimulus)
        return _by_seed(table, np.minimum(table["tail_index_change"], table["tail_index_last"]))

    trained = _networks(data, "trained", "natural")
    measures = {
        "tail_index": "tail index ξ",
        "kurtosis": "excess kurtosis",
        "silent": "silent share",
    }
    rows = [
        {"mean over networks": label}
        | {
            when: trained[f"{name}_{end}"].mean()
            for when, end in (("loop 0", "first"), ("last loop", "last"))
        }
        for name, label in measures.items()
    ]
    return Evidence(
        effect("trained", "natural"),
        "the lesser of the last loop's tail index ξ and its rise over the loops",
        "mean",
        {"untrained": effect("untrained", "natural"), "white noise": effect("trained", "noise")},
        "networks",
        rows=rows,
    )


@hypothesis(
    "Each channel of an untrained network stays Gaussian",
    source=STRICTER,
    above=-0.5,
    below=0.5,
    fewest=3,
)
def untrained_stays_gaussian(data: StudyData) -> Evidence:
    """On natural images, at the last loop."""
    controls = {"trained": _excess(data, "trained", "natural")}
    return Evidence(
        _excess(data, "untrained", "natural"), _EXCESS, "mean", controls, "untrained networks"
    )


@hypothesis(
    "Shown white noise, each channel of a trained network stays Gaussian",
    source=STRICTER,
    above=-0.5,
    below=0.5,
    fewest=3,
)
def noise_stays_gaussian(data: StudyData) -> Evidence:
    """At the last loop."""
    controls = {"natural images": _excess(data, "trained", "natural")}
    return Evidence(_excess(data, "trained", "noise"), _EXCESS, "mean", controls, "networks")


@hypothesis(
    "The mapped rate network keeps what the loops did to the tail",
    source="Expected if the mapping is faithful",
    above=-0.05,
    below=0.05,
    fewest=3,
)
def mapping_keeps_effect(data: StudyData) -> Evidence:
    """The steady state against the last loop. A network that did not settle has no value."""
    torch, rate = (_networks(data, "trained", "natural", system) for system in ("torch", "rate"))
    settled = {_network(row): row["tail_index_last"] for row in rate.rows}
    at_rest = np.array([settled.get(_network(row)) for row in torch.rows], dtype=np.float64)
    return Evidence(
        _by_seed(torch, at_rest - torch["tail_index_last"]),
        "the steady state's tail index ξ less the last loop's",
        "mean",
        {"without lateral weights": _by_seed(torch, -torch["tail_index_change"])},
        "networks",
    )


CLAIMS = (
    loops_look_power_law,
    loops_make_heavy_tails,
    untrained_gaussian_like,
    untrained_stays_gaussian,
    noise_stays_gaussian_like,
    noise_stays_gaussian,
    mapping_keeps_effect,
)


def _networks(data: StudyData, weights: str, stimulus: str, system: str = "torch") -> Columns:
    return data.lateral.where(weights=weights, stimulus=stimulus, system=system, scope="channel")


def _network(row: Row) -> tuple[object, ...]:
    return row["network"], row["seed"], row["prefilter"]


def _by_seed(table: Columns, values: Floats) -> Floats:
    """Networks that share a seed share their start, so they count once."""
    return np.array([values[table["seed"] == seed].mean() for seed in np.unique(table["seed"])])


def _pooled(data: StudyData, column: str, weights: str, stimulus: str) -> Floats:
    table = data.lateral.where(weights=weights, stimulus=stimulus, system="torch", scope="pooled")
    return _by_seed(table, table[column])


def _distance(data: StudyData, weights: str, stimulus: str) -> Evidence:
    distance = partial(_pooled, data, "gaussian_distance_last")
    controls = {"trained, on natural images": distance("trained", "natural")}
    unit = "networks" if weights == "trained" else "untrained networks"
    return Evidence(distance(weights, stimulus), _DISTANCE, "mean", controls, unit, _NETWORKS)


def _excess(data: StudyData, weights: str, stimulus: str) -> Floats:
    table = _networks(data, weights, stimulus)
    return _by_seed(table, table["kurtosis_last"] - table["gaussian_kurtosis_last"])
