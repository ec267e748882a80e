"""The report of ``ksigma spikes``: every verdict in words, beside its controls."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from ksigma.analysis.criticality.avalanches import FEWEST_AVALANCHES
from ksigma.analysis.criticality.controls import POISSON, SHUFFLED
from ksigma.analysis.criticality.verdict import NEAR_CRITICAL
from ksigma.analysis.responses import FEWEST_RESPONSES
from ksigma.runner.figures import render
from ksigma.runner.report import Badge, Section
from ksigma.runner.rows import Row, column
from ksigma.studies.spikes import figures
from ksigma.studies.spikes.avalanches import AvalancheTests
from ksigma.studies.spikes.measure import ACTUAL, Findings
from ksigma.studies.spikes.responses import MOST_TESTED
from ksigma.studies.spikes.settings import SpikesSettings
from ksigma.studies.spikes.terms import table_of, terms_of
from ksigma.words import number

_TONES: dict[str, Literal["yes", "no"]] = {
    "near-critical": "yes",
    "subcritical": "no",
    "uncorrelated": "no",
    "heavy-tailed": "yes",
    "not heavy-tailed": "no",
}
_HEAVY = {
    "yes": "heavy-tailed",
    "no": "not heavy-tailed",
    "undecided": "not shown to be heavy-tailed",
}
_LAW = {
    "plausible": "a power law is plausible",
    "ruled out": "a power law is ruled out",
    "beaten": "another law fits better",
    "undecided": "the tail is too short to tell",
}
_SHAPE = ("sparseness", "tail_index", "l2_over_sigma", "lambert_over_sigma", "kurtosis")


def opening(found: Findings, name: str) -> str:
    """What was measured, on what, and what came out."""
    spikes, population = found.spikes, found.populations[ACTUAL]
    if spikes is None:
        what = f"{found.responses:,} responses of each of {len(found.units[ACTUAL]):,} neurons"
    else:
        what = (
            f"{len(spikes.times):,} spikes of {spikes.size:,} neurons, from {spikes.start:.5g} to "
            f"{spikes.stop:.5g} s"
        )
    row = population.as_row()
    text = f"This report measures {what} in {name}. "
    if found.windows is not None:
        text += f"A response is a neuron's spike count in {found.windows.length:.3g} s. "
    if population.tail is not None:
        text += (
            f"The responses are {_heaviness(found)}: their tail index is "
            f"{number(row['tail_index'])} (95% interval {population.tail.tail_index_range}), "
            f"where an exponential has 0. "
        )
        if (poisson := found.populations.get(POISSON)) and poisson.tail:
            text += (
                f"That is {'' if found.beyond_poisson else 'not '}clearly above the "
                f"{number(poisson.tail.tail_index)} of Poisson firing at the same rates. "
            )
    gaussian = "a Gaussian with the same root mean square, σ"
    if row["l2_over_sigma"] is None:
        text += f"Large responses are never clearly more common than in {gaussian}."
    else:
        text += (
            f"Responses above L2 = {row['l2_over_sigma']:.2f}σ are more common than in {gaussian}."
        )
    if spikes is None:
        return f"{text} Criticality cannot be measured without spike times."
    if found.criticality is None:
        return f"{text}\n\nThere is no verdict on criticality: {found.no_criticality}."
    meaning = (
        "The branching ratio m is the number of spikes that each spike causes in the next bin of "
        "time, and 1 is critical."
    )
    text += f"\n\n{meaning} {found.criticality.verdict}"
    if sizes := found.avalanches[ACTUAL].sizes:
        text += (
            f" A critical network's avalanches have power-law sizes; here {_LAW[sizes.power_law]}."
        )
    return text


def sections(found: Findings, units: Sequence[Row], settings: SpikesSettings) -> list[Section]:
    """The sections that this input allows."""
    responses = [_responses(found, settings), _neurons(found, units)]
    if found.spikes is None:
        return responses
    optional = (_conditions(found), _branching(found), *_avalanches(found))
    return [_activity(found), responses[0], *filter(None, optional), responses[1]]


def _section(
    title: str, text: str, rows: Sequence[Row], names: Sequence[str], **more: Any
) -> Section:
    shown = [name for name in names if any(row.get(name) is not None for row in rows)]
    return Section(title, text, table_of(rows, shown), terms=terms_of(shown), **more)


def _heaviness(found: Findings) -> str:
    tail = found.populations[ACTUAL].tail
    assert tail is not None
    explained = tail.heavy_tailed == "yes" and found.beyond_poisson is False
    return _HEAVY[tail.heavy_tailed] + ", but not clearly more than Poisson firing" * explained


def _versions(results: Mapping[str, Any]) -> list[Row]:
    return [{"data": name} | result.as_row() for name, result in results.items()]


def _activity(found: Findings) -> Section:
    assert found.spikes is not None
    rates = found.spikes.rates
    silent = np.count_nonzero(rates == 0)
    busiest = found.spikes.names[rates.argmax()] if found.spikes.names else rates.argmax()
    text = (
        f"The median neuron fires at {np.median(rates):.3g} Hz, and the busiest (unit {busiest}) "
        f"at {rates.max():.3g} Hz.{f' {silent:,} neurons never fire.' if silent else ''}\n\n"
        "Each measure below stands beside two controls. In the shuffled one, each neuron's whole "
        "train is shifted by its own random time, which keeps its bursts and removes the timing "
        "between neurons. In the Poisson one, each neuron fires its spikes at random times."
    )
    caption = (
        "The mean rate through the record, with the longest steady stretch in green if it "
        "drifts; a raster of up to 60 neurons from its middle; and the "
        "distribution of the neurons' rates."
    )
    picture = render(partial(figures.draw_activity, found), "activity", caption, size=(10, 5.5))
    return Section("Rates and rasters", text, pictures=[picture])


def _responses(found: Findings, settings: SpikesSettings) -> Section:
    population, windows = found.populations[ACTUAL], found.windows
    where = "trials" if windows is None or windows.are_trials else "windows"
    if windows is None:
        text = (
            "The shuffled control gives each neuron its own responses in a new order. The Poisson "
            "control draws counts with each neuron's mean. If the responses are not whole "
            "numbers, it matches each neuron's variance too."
        )
    else:
        text = (
            f"A response is a neuron's spike count in one of {found.responses:,} {where} of "
            f"{'about ' * windows.are_trials}{windows.length:.3g} s"
        )
        thinned = windows.available > found.responses
        text += f", spread evenly among the {windows.available:,} there are." if thinned else "."
    if population.scaled:
        text += (
            " Each neuron's responses are divided by its own σ, their root mean square, before all "
            "are pooled. Otherwise neurons with different rates would make a heavy tail together."
        )
    else:
        text += (
            f" With fewer than {FEWEST_RESPONSES} responses each, the neurons are pooled unscaled, "
            "so the tail shows how they differ from each other."
        )
    text += f" Here k = {settings.k:g}.\n\n"
    tail = population.tail
    text += tail.verdict if tail else f"The tail could not be tested: {population.reason}."
    if tail:
        drawn = tail.resampled.replace("column", "neuron").replace("row", where.removesuffix("s"))
        text += f" The interval comes from resampling {drawn}."
    if tail and tail.heavy_tailed == "yes" and found.beyond_poisson is False:
        text += " The Poisson control's is not clearly lighter, so the rates may explain it."
    if tail and tail.fit.count < population.shape.saliency.histogram.total:
        text += f" This test took {tail.fit.count:,} of the responses, from evenly spaced {where}."
    caption = (
        "The pooled responses beside a Gaussian of the same σ, with the threshold θ and the "
        "crossings: the histogram falls below the Gaussian at L1, and rises above it at L2. "
        "The power law there is the one for Lambert W, fitted from σ to 5σ. The second "
        "panel sets the tail beside those of the controls."
    ) + " In the last panel each point is a neuron." * population.scaled
    picture = render(partial(figures.draw_responses, found), "responses", caption, size=(11, 3.8))
    names = (
        *("data", "heavy_tailed", "tail_index", "power_law"),
        *("l2_over_sigma", "lambert_over_sigma", "salient_fraction", "kurtosis", "sparseness"),
        *("population_sparseness", "unscaled_tail_index" if population.scaled else "sigma"),
    )
    badge = tail and Badge(_heaviness(found), _TONES.get(_heaviness(found), "unsure"))
    rows = _versions(found.populations)
    return _section("Tails and threshold", text, rows, names, pictures=[picture], badge=badge)


def _neurons(found: Findings, rows: Sequence[Row]) -> Section:
    text = (
        "Each neuron's responses, as they are. A dash means that it fired too little to tell or, "
        "for L2, that its histogram does not rise clearly above the Gaussian."
    )
    medians = []
    for name, label in (
        ("sparseness", "sparseness"),
        ("tail_index", "ξ"),
        ("l2_over_sigma", "L2/σ"),
    ):
        actual, poisson = (column(found.units[data], name) for data in (ACTUAL, POISSON))
        if count := np.count_nonzero(np.isfinite(actual)):
            control = f"{np.nanmedian(poisson):.2f}" if np.isfinite(poisson).any() else "none"
            medians.append(
                f"The median {label} is {np.nanmedian(actual):.2f}, over the {count:,} neurons "
                f"that have one (Poisson control: {control})."
            )
    names = ("unit", "spikes", "rate", "mean", "sigma", "theta", *_SHAPE)
    return _section("Each neuron", f"{text}\n\n{' '.join(medians)}", rows, names)


def _conditions(found: Findings) -> Section | None:
    conditions, spikes = found.conditions, found.spikes
    if conditions is None or spikes is None or spikes.trials is None:
        return None
    others = ", ".join(name for name in spikes.trials if name not in ("start", "stop"))
    if conditions.column:
        text = f"The {len(conditions.kind):,} trials are grouped by their {conditions.column}."
    else:
        text = f"The {len(conditions.kind):,} trials are taken as one condition."
        text += f" To split them, give `--condition` one of: {others}." if others else ""
    text += (
        " Each neuron keeps one σ for all conditions. A branching ratio needs four trials, and is "
        "measured within them, after the condition's mean response is taken out."
    )
    if found.criticality and not found.criticality.stationarity.stationary:
        text += " The record drifts, so these ratios are too high."
    caption = (
        f"For up to {figures.MOST_CONDITIONS} of the conditions: the spikes of the busiest neuron "
        "in up to 40 trials, and the mean response of all neurons in all trials."
    )
    draw = partial(figures.draw_conditions, spikes, conditions)
    names = (
        *("condition", "trials", "rate", *_SHAPE[:2], "shuffled_tail_index", "poisson_tail_index"),
        *(*_SHAPE[2:4], "branching_ratio"),
    )
    picture = render(draw, "conditions", caption, size=(10, 4.6))
    return _section("Conditions", text, found.by_condition, names, pictures=[picture])


def _branching(found: Findings) -> Section | None:
    if (critical := found.criticality) is None:
        return None
    fit, drift = critical.branching, critical.stationarity
    text = (
        f"{critical.verdict}\n\n"
        f"The spikes of all neurons were counted in {fit.bins:,} bins of {1000 * critical.bin:g} ms"
        f"{', and the mean response to the trials was taken out' if found.conditions else ''}. "
        f"The slope of later on earlier activity was fitted over the first {fit.lags} "
        f"lags with a curve that starts at b and shrinks by the factor m at each lag."
        f" Near-critical means that the whole interval for m is above {NEAR_CRITICAL}, and "
        "that nothing else explains it. The slowest changes of rate have "
        f"{drift.excess:.2g} times the power of faster ones (p = {drift.p:.2g}; below 0.01 counts "
        "as drift)."
    )
    if critical.regime == "near-critical":
        text += " Input from elsewhere that changes as slowly would look the same."
    if critical.controls[SHUFFLED].correlated:
        text += (
            " Shuffled spikes keep each neuron's own slow changes, so they can have a high m too. "
            "What the network adds shows in the amplitude b."
        )
    caption = "How well the activity in one bin predicts the activity later, beside the controls."
    picture = render(partial(figures.draw_branching, found), "branching", caption, size=(8, 3.6))
    rows = _versions({ACTUAL: fit, **critical.controls})
    names = ("data", "branching_ratio", "amplitude", "one_step_slope", "misfit")
    badge = Badge(critical.regime, _TONES.get(critical.regime, "unsure"))
    return _section("Branching ratio", text, rows, names, pictures=[picture], badge=badge)


def _avalanches(found: Findings) -> list[Section]:
    actual = found.avalanches[ACTUAL]
    count = actual.found["avalanches"]
    text = (
        "An avalanche is a run of bins with spikes, between two empty bins. In bins of "
        f"{1000 * actual.tested.bin:.3g} ms there are {count:,}"
    )
    by_bin = _section(
        "Avalanches in other bins",
        "The exponents of a critical network would change little with the bin. These are fitted "
        "whether or not a power law holds.",
        [row | {"bin_ms": 1000 * row["bin"]} for row in found.bins],
        (
            "bin_ms",
            "avalanches",
            "mean_size",
            "size_exponent",
            "duration_exponent",
            "gamma",
            "gamma_predicted",
        ),
    )
    if count < FEWEST_AVALANCHES:
        advice = "Try a longer record, fewer neurons or, if the clock allows it, a shorter `--bin`."
        return [Section("Avalanches", f"{text}, too few to test. {advice}"), by_bin]
    text += f", of which {MOST_TESTED:,} were tested." if count > MOST_TESTED else "."
    for what, tail in (("Sizes", actual.sizes), ("Durations", actual.durations)):
        text += f"\n\n{what}. " + (tail.verdict if tail else "They vary too little to test.")
    text += f"\n\n{_relation(actual)}"
    if found.criticality and not found.criticality.stationarity.stationary:
        text += " The record drifts, which stretches these tails too."
    caption = (
        "Sizes and durations in the data and the controls; the mean size at each duration, with "
        "the fitted slope and the one that the two exponents predict; and the exponents in other "
        "bins."
    )
    picture = render(partial(figures.draw_avalanches, found), "avalanches", caption, size=(10, 7))
    names = (
        *("data", "avalanches", "largest_size", "size_power_law", "size_exponent"),
        *("duration_power_law", "duration_exponent", "gamma", "gamma_predicted"),
    )
    return [
        _section("Avalanches", text, _versions(found.avalanches), names, pictures=[picture]),
        by_bin,
    ]


def _relation(tests: AvalancheTests) -> str:
    if (scaling := tests.scaling) is None:
        return "The scaling relation could not be tested."
    difference = scaling.difference
    text = (
        f"Mean size grows with duration to the power γ = {scaling.measured.estimate:.2f}, and at a "
        f"critical point the two exponents would make that {scaling.predicted.estimate:.2f}. The "
        f"difference has a 95% interval of {difference.low:.2f} to {difference.high:.2f}, so the "
        f"scaling relation is {'not ruled out' if tests.relation_holds else 'ruled out'}."
    )
    laws = all(tail and tail.power_law == "plausible" for tail in (tests.sizes, tests.durations))
    if tests.relation_holds and not laws:
        text += " That is no evidence of criticality unless both tails are power laws."
    return text
