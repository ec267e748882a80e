"""Fit the cortical circuit's few strengths to a neuron model and its synapses.

The fit sees only made-up maps, which span the contrast and the sparseness of the energy of
photographs. It then reports the error on other such maps, with a new wiring.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ksigma.arrays import Floats, Rng, root_mean_square
from ksigma.circuits.cortex.codes import RHEOBASE
from ksigma.circuits.engine import Target
from ksigma.circuits.threshold.cortical import CorticalCircuit
from ksigma.circuits.threshold.cortical_wiring import CALIBRATED, Strengths
from ksigma.errors import NoResultError
from ksigma.parameters import check_positive
from ksigma.results import Result

SIGMAS = (0.004, 0.4)
"""The range of σ over which a circuit is calibrated."""

KS = (1.0, 2.66)
"""The values of k at which it is calibrated, in turn."""

_SPARSENESS = (0.25, 0.7)  # mean / RMS; photographs lie between 0.29 and 0.67 nine times in ten
_SHAPE, _DETECTORS = (107, 160), 3000
_FINITE_STEP = 0.1  # of the scaled constants; a smaller step would measure only the spikes' noise
_MILLIVOLTS = 40.0  # the change in a bias that counts as much as a factor e in a strength
# How far each bias stays below threshold, in millivolts at a noise of 1, to keep a blank silent.
_MARGINS = {"quadratic_bias": 6.0, "root_bias": 21.0, "detector_bias": 6.0}
_RELUCTANCE = 0.05  # of a constant to move, which settles those that the maps say little about


@dataclass(frozen=True)
class Calibration(Result):
    """A calibrated circuit, and its error on maps that the fit has not seen.

    Attributes
    ----------
    circuit
        The circuit with its fitted `strengths`.
    errors_before, errors
        θ over its true value, less 1, for two readings of each map: before the fit, and after it.
    """

    circuit: CorticalCircuit
    errors_before: Floats = field(repr=False)
    errors: Floats = field(repr=False)

    def as_row(self) -> dict[str, object]:
        """The strengths, and the median and the worst size of the error."""
        return dict(self.circuit.fitted) | {
            "median_error_before": float(np.median(np.abs(self.errors_before))),
            "median_error": float(np.median(np.abs(self.errors))),
            "worst_error": float(np.abs(self.errors).max()),
        }


def calibrate(
    circuit: CorticalCircuit | None = None,
    *,
    maps: int = 20,
    rounds: int = 3,
    seed: int = 0,
    target: Target = "auto",
) -> Calibration:
    """Fit the `Strengths` of a cortical circuit, by least squares on log θ.

    Use it after changing the neuron model, the noise, the delay or a synaptic time constant. It
    runs the circuit about (6 · rounds + 2) · maps times, which takes two minutes by default.

    Parameters
    ----------
    circuit
        Its `strengths`, or else those of the built-in cell, are the starting point.
    maps
        How many maps to fit on, and how many others to test on.
    rounds
        The most steps of the optimizer.
    seed
        Of the maps and the noise.
    target
        Brian2's.

    Returns
    -------
    Calibration
        The fitted circuit and its error.
    """
    from scipy.optimize import approx_fprime, least_squares

    check_positive(maps=maps, rounds=rounds)
    circuit = circuit or CorticalCircuit()
    start = circuit.strengths or CALIBRATED.get(str(circuit.neuron), CALIBRATED["lif"])
    small = circuit.replace(sheet=min(circuit.sheet, _DETECTORS), pool_width=None)
    fitting, testing = (synthetic_maps(maps, rng=[seed, part]) for part in range(2))
    known: dict[bytes, Floats] = {}

    def residuals(moves: Any, /) -> Floats:
        if (key := moves.tobytes()) not in known:
            errors = _log_errors(
                small.replace(strengths=_moved(start, moves)), fitting, seed, target
            )
            known[key] = np.r_[errors, _RELUCTANCE * moves]
        return known[key]

    ceilings = {
        name: RHEOBASE["drive"] - margin * circuit.noise for name, margin in _MARGINS.items()
    }
    most = np.array([(ceilings.get(name, np.inf) - value) / _MILLIVOLTS for name, value in start])

    def slopes(moves: Any, /) -> Any:
        return approx_fprime(moves, residuals, -_FINITE_STEP)  # type: ignore[arg-type]

    fit = least_squares(
        residuals,
        np.minimum(most, 0),
        slopes,
        bounds=(-np.inf, most),
        method="dogbox",
        x_scale=0.5,
        max_nfev=rounds,
    )
    fitted = _moved(start, fit.x)
    other = small.replace(wiring_seed=circuit.wiring_seed + 1)
    before, after = (
        np.expm1(_log_errors(other.replace(strengths=each), testing, seed + 1, target))
        for each in (start, fitted)
    )
    if np.median(np.abs(after)) > 0.5:
        raise NoResultError(
            "the calibration did not find strengths that work; check that the neuron fires "
            "faster as its input I grows, or start from other strengths"
        )
    return Calibration(circuit.replace(strengths=fitted), before, after)


def synthetic_maps(count: int, *, rng: Rng | Sequence[int] = 0) -> list[Floats]:
    """Smooth random maps, with σ spread evenly in its logarithm over `SIGMAS`.

    Each has the values of a power of a gamma variable, so that their tails differ too.
    """
    from scipy import ndimage, optimize, stats

    rng, size = np.random.default_rng(rng), np.prod(_SHAPE)
    steps = (np.arange(count) + 0.5) / count
    maps = []
    for level, sparseness in zip(steps, rng.permutation(steps), strict=True):
        values = stats.gamma.ppf((np.arange(size) + 0.5) / size, np.exp(rng.uniform(-2.5, 1)))
        wanted = np.interp(sparseness, [0, 1], _SPARSENESS)
        power = optimize.brentq(_excess_mean, 0.05, 8, args=(values, wanted))
        values = values**power / root_mean_square(values**power)
        smooth = ndimage.gaussian_filter(rng.standard_normal(_SHAPE), 1.5)
        order = smooth.argsort(axis=None).argsort().reshape(_SHAPE)
        maps.append(values[order] * SIGMAS[0] * (SIGMAS[1] / SIGMAS[0]) ** level)
    return maps


def _excess_mean(power: float, values: Floats, wanted: float) -> float:
    return float(np.mean(values**power) / root_mean_square(values**power) - wanted)


def _moved(start: Strengths, moves: Floats) -> Strengths:
    """Biases move by millivolts and strengths by factors."""
    changed = {
        name: value + _MILLIVOLTS * move if name.endswith("bias") else value * np.exp(move)
        for (name, value), move in zip(start, moves, strict=True)
    }
    return start.replace(**changed)


def _log_errors(circuit: CorticalCircuit, maps: list[Floats], seed: int, target: Target) -> Floats:
    """Each map is read after `duration`, and again after twice that, when the gain has settled."""
    ratios = [
        result.estimate / root_mean_square(each)
        for index, each in enumerate(maps)
        for result in circuit.run_sequence(
            [each, each], k=KS[index % 2], seed=seed + index, target=target
        )
    ]
    return np.asarray(np.log(np.clip(np.nan_to_num(ratios), 0.05, 20)))
