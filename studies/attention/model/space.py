"""The space in which a variant's parameters are sought: their scales, ranges and starting points.

Positive parameters are sought by their logarithms. A baseline or a lapse rate may be 0, so it is
sought by the inverse hyperbolic sine of its ratio to a unit, which is linear near 0 and then
logarithmic.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from statistics import median

import numpy as np
from scipy import special

from ksigma.analysis.gain.likelihood import MAX_LAPSE, Cells
from ksigma.analysis.gain.search import FINE, ROUGH, Optimum, Problem
from ksigma.arrays import Floats, Ints
from ksigma.circuits.attention.profiles import OWN
from ksigma.errors import NoResultError
from ksigma.studies.attention.model.variant import Predictor

MAY_BE_ZERO = ("modulated_baseline", "unmodulated_baseline", "lapse")

_STEP = 1e-7  # of the finite differences
_TIED = 1e-5  # deviances that differ by a smaller share are equal, after a rough search
_SCOUTS, _KEPT = 32, 3  # starting points that are looked at, and that are followed downhill
_SCATTER = {"sigma": 2.5, "attention_gain": 1.0, "exponent": 0.7, "scale": 0.0, "lapse": 0.0}


class Space:
    """A variant's fitted parameters as a point, and the `Problem` of fitting them to `cells`."""

    def __init__(self, predictor: Predictor, cells: Cells) -> None:
        self.predictor, self.cells = predictor, cells
        fitted = {name: predictor.slots[name] for name in predictor.fitted}
        self.names = [name for name, slots in fitted.items() for _ in slots.keys]
        self.labels = [key for slots in fitted.values() for key in slots.keys]
        # Of each coordinate: the number of its parameter, and which cells it moves.
        self._parameter = np.array([list(fitted).index(name) for name in self.names], int)
        self._moves = np.zeros((len(self.names), len(cells.mean)), bool)
        for slots in fitted.values():
            self._moves[slots.index, np.arange(len(cells.mean))] = True
        # No cell has two values of one parameter, so one step moves all its values at once. The
        # steps add up, so that each trial differs from the last in one parameter.
        self._steps = _STEP * (np.arange(-1, len(fitted))[:, None] >= self._parameter)

        typical, sigmas = predictor.given[None].copy(), predictor.slots["sigma"].place
        if "sigma" in fitted:
            typical[0, sigmas] = self._half_saturation()
        if not np.abs(predictor.signal(typical)).max() > 1e-9:
            raise NoResultError(
                "no stimulus drives the neuron; check its x and theta, and the contrasts"
            )
        units = {
            "modulated_baseline": 0.1 * median(typical[0, sigmas]),
            "unmodulated_baseline": 0.1 * predictor.stages(typical)[-1, 0, : len(cells.mean)].max(),
            "lapse": 1.0,
        }
        self._units = np.array([units.get(name, 0.0) for name in self.names])
        self._typical = self._rescaled(typical)[0]
        ends = np.array([self._range(index) for index in range(len(self.names))]).reshape(-1, 2)
        self.problem = Problem(cells, self._predict, self._differentiate, *self._encode(ends.T))

    def solve(self, others: Iterable[Mapping[str, Floats]] = ()) -> Optimum:
        """The optimum. It is sought also from `others`, each with values by name and by cell."""
        predictor, given = self.predictor, self._encode(self.predictor.given)
        centre = self._inside(self._encode(self._typical))
        offsets = np.random.default_rng(0).uniform(-1, 1, (_SCOUTS, len(predictor.fitted)))
        offsets *= [_SCATTER.get(name, 1.8) for name in predictor.fitted]
        scouts = self._tuned(np.vstack([centre + offsets[:, self._parameter], given]))
        means = predictor.means(self.decode(scouts[:-1])) / self.cells.scale
        best = np.argsort([self.cells.deviance(each) for each in means], kind="stable")[:_KEPT]
        starts = [*scouts[best], centre, scouts[-1]]
        for other in others:
            values = predictor.given.copy()
            for name in predictor.fitted:
                slots = predictor.slots[name]
                if other[name][0] != OWN:
                    total = np.bincount(slots.group, other[name])
                    values[slots.place] = total / np.bincount(slots.group)
            starts.append(self._inside(self._encode(values)))
        free = np.ones(len(self.names), bool)
        found = [self.problem.descend(start, free, ROUGH) for start in starts]
        # Where parameters trade off, many points fit alike, and rounding must not choose one.
        least = min(each.deviance for each in found) * (1 + _TIED)
        tied = (each.values for each in found if each.deviance <= least)
        return self.problem.descend(min(tied, key=lambda p: math.dist(p, centre)), free, FINE)

    def refit(self, cells: Cells, start: Floats, tolerance: float) -> Optimum:
        """The optimum near `start` for other data of the same cells and scale."""
        return replace(self.problem, cells=cells).descend(start, np.isfinite(start), tolerance)

    def decode(self, points: Floats) -> Floats:
        """The predictor's values as [trial, value], for one point or for several."""
        values = self.predictor.given[None].repeat(len(points) if points.ndim > 1 else 1, axis=0)
        units = self._units
        values[:, : len(units)] = np.where(units, units * np.sinh(points), np.exp(points))
        return values

    def _encode(self, values: Floats) -> Floats:
        fitted = values[..., : len(self.names)]
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self._units, np.arcsinh(fitted / self._units), np.log(fitted))

    def _predict(self, point: Floats) -> Floats:
        return np.asarray(self.predictor.means(self.decode(point))[0] / self.cells.scale)

    def _differentiate(self, point: Floats, moved: Ints) -> Floats:
        means = self.predictor.means(self.decode(point + self._steps))
        changes = (means[1:] - means[:-1]) / (_STEP * self.cells.scale)
        slopes: Floats = changes.take(self._parameter[moved], axis=0) * self._moves[moved]
        return slopes.T

    def _inside(self, points: Floats) -> Floats:
        return np.clip(points, self.problem.low, self.problem.high)

    def _tuned(self, points: Floats) -> Floats:
        """The points within range, and each with the scale that suits it."""
        return self._inside(self._encode(self._rescaled(self.decode(self._inside(points)))))

    def _rescaled(self, values: Floats) -> Floats:
        """The same array, with the scales of least squares."""
        if "scale" in self.predictor.fitted:
            place, signal = self.predictor.slots["scale"].place, self.predictor.signal(values)
            weighted, groups = self.cells.weight * signal, self._moves[place].T
            power = (weighted * signal) @ groups
            power = np.maximum(power, 1e-18 * power.sum(axis=1, keepdims=True) + 1e-300)
            greatest = np.maximum(np.abs(signal).max(axis=1, keepdims=True), 1e-9)
            least = np.maximum(1e-3 * np.abs(self._seen).max() / greatest, 1e-300)
            values[:, place] = np.maximum((weighted * self._seen) @ groups / power, least)
        return values

    @cached_property
    def _seen(self) -> Floats:
        """Each cell's rate, or its d′."""
        cells, chance = self.cells, self.predictor.chance
        if chance is None:
            return cells.scale * cells.mean
        shrunk = (cells.mean * cells.weight + chance) / (cells.weight + 1)
        return np.asarray(2 * (special.ndtri(shrunk) - special.ndtri(chance)))

    def _half_saturation(self) -> list[float]:
        """For each value of σ, the one that half saturates the neuron at the middling stimulus."""
        predictor, slots = self.predictor, self.predictor.slots["sigma"]
        exponent = median(predictor.given[predictor.slots["exponent"].place])
        pooled = predictor.stages(predictor.given[None])[2, 0, : len(slots.group)]
        shown = [pooled[moved & (pooled > 0)] for moved in self._moves[slots.place]]
        return [median(s) ** (1 / exponent) if s.size else 1e-6 for s in shown]

    def _range(self, index: int) -> tuple[float, float]:
        """So wide that to reach an end means that the data do not bound the parameter."""
        predictor, name = self.predictor, self.names[index]
        if name.endswith("width"):
            axis = predictor.grid.theta if "feature" in name else predictor.grid.x
            return axis.step, min(10 * axis.step * axis.count, 1e6)
        if name.endswith("baseline"):
            return 0.0, 1e4 * self._units[index]
        if name in ("sigma", "scale"):
            return 1e-5 * self._typical[index], 1e5 * self._typical[index]
        fields = max(len(each.scene.attention) for each in predictor.layout.scenes[0]) or 1
        # Fields that overlap must not take the gain below 0 between them.
        gains = 1 - 0.95 / fields, 100.0
        return {"attention_gain": gains, "exponent": (0.3, 6.0), "lapse": (0.0, MAX_LAPSE)}[name]
