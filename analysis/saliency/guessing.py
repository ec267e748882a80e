"""The control for a choice among percentile maps: what people who never look would give."""

from typing import Any

import numpy as np

from ksigma.analysis.lines import residual, unit_length
from ksigma.analysis.saliency.observers import ObserverFit, two_way_effects
from ksigma.arrays import Floats, Ints, Rng

_GUESSES = 999


def guessing_control(
    fit: ObserverFit, answers: Ints, offered: Floats, picked: Ints, *, rng: Rng = 0
) -> list[dict[str, Any]]:
    """Set the fit of people who picked among `offered` thresholds beside that of random picks.

    The options of an image grow with its contrast, so even a random pick follows σ. Each of
    `_GUESSES` simulated studies has the real one's `answers` [image, observer], with every
    answer drawn at random from that image's row of `offered` [image, option].

    Each option has its own partial correlation with L2, so a mere liking for one would pass for
    following L2. For those statistics the draws keep each observer's liking, as counted in
    `picked` [observer, option].

    There is a row for each statistic: its value, the median and central 95% of the simulated
    values, and a two-sided p.
    """
    generator = np.random.default_rng(rng)
    studies, with_liking = (
        np.vstack([np.log(fit.consensus), _guesses(answers, offered, odds, generator)])
        for odds in (np.ones_like(picked), picked)
    )
    scale = np.log(fit.predictors["sigma"])
    known = np.isfinite(studies[0] + scale)
    h, sigma = studies[:, known], np.exp(scale[known])
    statistics = {
        "k": np.exp((h - scale[known]).mean(axis=1)),
        "slope": np.exp(h) @ (sigma - sigma.mean()) / (len(sigma) * sigma.var()),
        "linear_r": unit_length(np.exp(h)) @ unit_length(sigma),
    }
    for name, agreement in fit.agreements.items():
        if agreement.partial:
            both = known & np.isfinite(x := np.log(fit.predictors[name]))
            rests = np.array([residual(study, scale[both]) for study in with_liking[:, both]])
            statistics[f"partial_{name}"] = unit_length(rests) @ unit_length(
                residual(x[both], scale[both])
            )
    rows = []
    for name, values in statistics.items():
        # The real study counts among the simulated ones, and so do ties but for rounding.
        gaps = (values - values[0]).round(9)
        p = min(2 * min(np.mean(gaps >= 0), np.mean(gaps <= 0)), 1)
        chance = np.quantile(values[1:], [0.5, 0.025, 0.975]).tolist()
        rows.append(
            {"statistic": name, "people": float(values[0])}
            | dict(zip(("random", "random_low", "random_high"), chance, strict=True))
            | {"p": float(p)}
        )
    return rows


def _guesses(answers: Ints, offered: Floats, odds: Ints, rng: np.random.Generator) -> Floats:
    """The log consensus [study, image] of observers who pick by their `odds` without looking."""
    image, observer = np.divmod(np.repeat(np.arange(answers.size), answers.flat), answers.shape[1])
    weighted = np.log(offered[image]) / answers[image, observer, None]
    bounds = odds[observer].cumsum(axis=1) / odds[observer].sum(axis=1, keepdims=True)
    by_image, by_observer = (np.empty((size, _GUESSES)) for size in answers.shape)
    for draw in range(_GUESSES):
        picks = (rng.random((len(image), 1)) >= bounds).sum(axis=1)
        logs = weighted[np.arange(len(image)), picks]
        by_image[:, draw] = np.bincount(image, logs, len(by_image))
        by_observer[:, draw] = np.bincount(observer, logs, len(by_observer))
    return two_way_effects(answers > 0, by_image, by_observer)[0].T
