"""The study's measurements, tried first on systems whose answer is known exactly."""

from itertools import islice

import numpy as np

from ksigma.analysis.criticality.avalanches import find_avalanches
from ksigma.analysis.criticality.branching import branching_ratio
from ksigma.analysis.criticality.process import simulate_branching
from ksigma.analysis.tails.power_law import fit_power_law
from ksigma.circuits.lateral.network import Lesion
from ksigma.circuits.lateral.stability import (
    critical_gain,
    critical_network,
    follow_loops,
    leading_eigenvalue,
)
from ksigma.runner.rows import Row

_SHAPE = 9, 9
_LOOPS = 100  # by then a perturbation has become the leading pattern


def check_tools(seed: int) -> list[Row]:
    """A row for each measurement: what it gave, what is true, and whether the two agree."""
    critical, lit = critical_network(_SHAPE), np.ones((1, *_SHAPE))
    weak = critical.lesioned(Lesion(scale=0.8))
    *_, before, last = islice(follow_loops(critical, lit, rng=seed), _LOOPS)
    half = np.indices(lit.shape)[2] < 4  # four columns make a smaller network of the same kind
    narrower = (1 + 2 * np.cos(np.pi / 5)) / (1 + 2 * np.cos(np.pi / 10))
    growth = last.growth / before.growth
    driven = simulate_branching(0.98, 200_000, drive=2, observed=0.05, rng=seed)
    sizes = find_avalanches(simulate_branching(1, 200_000, rng=seed)).sizes
    exponent = fit_power_law(sizes, discrete=True, xmin=10, xmax=10_000).exponent
    found = [
        ("critical network: leading eigenvalue", last.eigenvalue, 1, 0.005),
        ("critical network: growth of a perturbation in one loop", growth, 1, 0.005),
        (
            "only four columns active: eigenvalue",
            leading_eigenvalue(critical, half),
            narrower,
            0.005,
        ),
        ("weights times 0.8: critical gain", critical_gain(weak, _SHAPE, rng=seed), 1.25, 0.02),
        ("branching process, 5% of it seen: ratio m", branching_ratio(driven).ratio, 0.98, 0.005),
        ("critical branching process: exponent of avalanche sizes", exponent, 1.5, 0.05),
    ]
    return [
        {"check": name, "passed": bool(abs(value - true) <= slack)}
        | {"measured": float(value), "true": float(true)}
        for name, value, true, slack in found
    ]
