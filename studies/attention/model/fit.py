"""One variant of the full model at its maximum likelihood: estimates, misfit, and its scenes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ksigma.analysis.gain.data import label
from ksigma.analysis.gain.likelihood import MISFIT_LEVEL
from ksigma.analysis.gain.search import Optimum
from ksigma.analysis.intervals import Interval
from ksigma.arrays import Floats
from ksigma.circuits.attention.batch import FIELD_PARAMETERS, PARAMETERS, with_parameters
from ksigma.circuits.attention.profiles import OWN
from ksigma.circuits.attention.scene import Scene
from ksigma.errors import ParameterError
from ksigma.results import Result, axes_or_new
from ksigma.studies.attention.model.curves import draw_curves
from ksigma.studies.attention.model.layout import Data, Layout
from ksigma.studies.attention.model.space import MAY_BE_ZERO, Space
from ksigma.studies.attention.model.variant import Predictor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PROFILED = 12  # a parameter with more values than this has the quadratic approximation's intervals
_FLAT = 1e-5  # a direction along which the fit changes this little, beside the steepest, is flat


class ModelFit(Result):
    """One variant of the full model, fitted. Its table has a row for each estimate.

    Intervals are computed when they are first read. An end of 0 or infinity is one that the data
    leave open.

    Parameters
    ----------
    space, optimum, level
        What `fit_normalization` gives it: the variant's search, its end, and the intervals' level.

    Attributes
    ----------
    parameters
        How many were fitted.
    likelihood
        How the responses were taken to scatter.
    layout
        The design, and the cells into which the rows were pooled.
    """

    def __init__(self, space: Space, optimum: Optimum, level: float) -> None:
        self._space, self._optimum, self._predictor = space, optimum, space.predictor
        self.layout = space.predictor.layout
        self._values = space.decode(optimum.values)[0]
        self.parameters, self.likelihood = len(space.names), space.cells.likelihood
        self._noise = space.cells.noise(optimum.means, self.parameters)
        self._rise = self._noise.dispersion * self._noise.critical(level)

    def __repr__(self) -> str:
        return f"ModelFit({', '.join(self._predictor.fitted)})"

    @cached_property
    def p_fit(self) -> float | None:
        """The chance of so large a misfit if the variant is true; None if it cannot be tested."""
        return self._optimum.goodness_of_fit(self.layout.curve)

    @property
    def misfits(self) -> bool:
        """Whether `p_fit` is below 0.01. The estimates then mean little."""
        return self.p_fit is not None and self.p_fit < MISFIT_LEVEL

    @cached_property
    def estimates(self) -> dict[str, Interval]:
        """Each fitted value, by a name such as ``sigma`` or ``attention_gain[valid]``."""
        ends = [[value, *self._limits(index)] for index, value in enumerate(self._optimum.values)]
        with np.errstate(invalid="ignore"):  # an open end is infinite
            values = self._space.decode(np.reshape(ends, (-1, 3)).T).T
        return {
            title: Interval(*own.clip(0, 1 if name == "lapse" else math.inf).tolist())
            for title, name, own in zip(self._titles, self._space.names, values, strict=False)
        }

    @cached_property
    def undetermined(self) -> dict[str, str]:
        """The estimates that the data cannot pin down, each with the reason."""
        reasons = {}
        for index, (title, (_, low, high)) in enumerate(self.estimates.items()):
            name = self._space.names[index]
            below = low == 0 and name not in MAY_BE_ZERO
            above = high == (1 if name == "lapse" else math.inf)
            if partners := [self._titles[other] for other in self._partners[index]]:
                more = " and others" if len(partners) > 4 else ""
                reasons[title] = f"it trades off with {', '.join(partners[:4])}{more}"
            elif below or above:
                ends = " or ".join(
                    e for e, is_open in (("lower", below), ("upper", above)) if is_open
                )
                reasons[title] = f"the data set no {ends} limit"
            elif name not in MAY_BE_ZERO and high > 10 * low:
                reasons[title] = "its interval spans more than a factor of 10"
        return reasons

    def value(self, name: str, /, **labels: object) -> float:
        """The value of one parameter, whether it was fitted or held.

        Parameters
        ----------
        name
            The parameter, such as ``scale``.
        **labels
            A label for each column by which it is separate, such as ``neuron=3``.

        Returns
        -------
        float
            Its estimate.
        """
        if name not in self._predictor.slots or self._value(name, labels) == OWN:
            known = [n for n, s in self._predictor.slots.items() if self._values[s.place][0] != OWN]
            raise ParameterError(f"name must be one of {known}, not {name!r}")
        return self._value(name, labels)

    def scene(self, condition: str, /, **columns: Any) -> Scene:
        """The fitted model of one row of the table, for `probe` or either circuit to run.

        Parameters
        ----------
        condition
            Its name in the table.
        **columns
            The row's value in each column that the condition uses or by which a parameter is
            separate, such as ``contrast=0.1, neuron=3``.

        Returns
        -------
        Scene
            Its response times the value of `scale` is the fitted rate. Its `model` is the fitted
            `Normalization`.
        """
        scene = self.layout.design.scene(label(condition), **columns)
        labels = {self.layout.condition: condition} | columns
        used = [name for name in PARAMETERS if scene.attention or name not in FIELD_PARAMETERS]
        values = {name: self._value(name, labels) for name in used}
        return with_parameters(scene.replace(grid=self._predictor.grid), values)

    def predict(self, data: Data) -> Floats:
        """The fitted means of any rows.

        Parameters
        ----------
        data
            Columns like those that were fitted. No response is needed.

        Returns
        -------
        numpy.ndarray
            The rate or the proportion correct in each row.
        """
        own = self._predictor
        design = own.layout.design.replace(grid=own.grid)
        layout, cell = Layout.of(
            design, data, own.layout.condition, own.layout.neuron, own.layout.labels
        )
        other = Predictor(layout, own.variant, own.chance)
        values = [
            self._value(name, dict(zip(own.fitted.get(name, ()), key, strict=True)))
            for name, slots in other.slots.items()
            for key in slots.keys
        ]
        return other.means(np.array([values])).take(cell)

    def columns(self) -> list[dict[str, Any]]:
        """A row for each estimate: its interval, and the reason if it is undetermined."""
        return [
            {"parameter": title}
            | dict(zip(("estimate", "ci_low", "ci_high"), interval, strict=True))
            | {"undetermined": self.undetermined.get(title, "")}
            for title, interval in self.estimates.items()
        ]

    def points(self) -> list[dict[str, Any]]:
        """A row for each data point: its columns, its mean and standard error, fit and residual.

        The residual is the deviance residual, which is near standard normal if the model is true.
        """
        cells, means = self._space.cells, self._optimum.means
        numbers = {
            "observed": cells.scale * cells.mean,
            "standard_error": cells.standard_errors(self._noise),
            "fitted": cells.scale * means,
            "residual": cells.residuals(means) / math.sqrt(self._noise.dispersion),
        }
        return [
            self.layout.row(cell) | {k: float(v[cell]) for k, v in numbers.items()}
            for cell in range(len(means))
        ]

    def plot(self, ax: Axes | None = None, *, panel: int = 0, residuals: bool = False) -> Axes:
        """Draw the data of one neuron or observer, with standard errors, and the fit.

        Parameters
        ----------
        ax
            Where to draw; by default a new figure.
        panel
            Which of them, counted from 0.
        residuals
            Whether to draw the residuals instead.

        Returns
        -------
        Axes
            Those that were drawn on.
        """
        ax = axes_or_new(ax)
        draw_curves(ax, self._predictor, self.points(), self.predict, panel, residuals)
        return ax

    def _value(self, name: str, labels: Mapping[str, object]) -> float:
        columns, slots = self._predictor.fitted.get(name, ()), self._predictor.slots[name]
        key, keys = tuple(label(labels.get(column)) for column in columns), slots.keys
        if key not in keys:
            raise ParameterError(f"{name} needs {', '.join(columns)} to be one of {keys[:12]}")
        return float(self._values[slots.place][keys.index(key)])

    @cached_property
    def _titles(self) -> list[str]:
        pairs = zip(self._space.names, self._space.labels, strict=True)
        return [f"{name}[{', '.join(key)}]" if key else name for name, key in pairs]

    @cached_property
    def _partners(self) -> list[list[int]]:
        """For each estimate, the others that can make up exactly for a change in it."""
        sizes, axes = np.linalg.eigh(self._optimum.information)
        flat = axes[:, sizes <= _FLAT**2 * sizes.max(initial=0)]
        ties = np.abs(flat @ flat.T)
        involved = np.diag(ties) > 1e-4
        tied = (ties > 1e-4) & np.outer(involved, involved) & ~np.eye(len(ties), dtype=bool)
        return [np.flatnonzero(row).tolist() for row in tied]

    @cached_property
    def _half_widths(self) -> Floats:
        return np.sqrt(np.diag(self._optimum.covariance(self._rise)))

    def _limits(self, index: int) -> tuple[float, float]:
        space, optimum = self._space, self._optimum
        if self._partners[index]:  # any limit would come from the end of a partner's range
            return -math.inf, math.inf
        if space.names.count(space.names[index]) <= _PROFILED:
            return optimum.limits(index, self._rise)
        low, high = space.problem.low[index], space.problem.high[index]
        half = self._half_widths[index] if self._half_widths[index] < (high - low) / 8 else math.inf
        below, above = optimum.values[index] - half, optimum.values[index] + half
        return below if below > low else -math.inf, above if above < high else math.inf
