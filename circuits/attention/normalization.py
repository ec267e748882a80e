"""The normalization model of attention, in closed form (Reynolds & Heeger 2009).

Over feature θ and space x::

    D = stimulus ∗ stimulation field + modulated baseline      stimulus drive
    E = A · Dⁿ                                                 A is the attention field
    S = E ∗ suppressive field                                  suppressive drive
    R = E / (S + σⁿ) + unmodulated baseline                    response

The published model has n = 1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, ValidationInfo, field_validator, model_validator

from ksigma.arrays import Floats, finite_array
from ksigma.circuits.attention.grid import Grid, Pool
from ksigma.circuits.attention.sheet import pool_sheet
from ksigma.errors import InputError, ParameterError
from ksigma.parameters import NonNegative, Parameters, Positive
from ksigma.results import Result, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import MultiIndex

OVERFLOW = "the stimulus drive overflows; scale the stimulus and sigma down"


class NormalizationParameters(Parameters):
    """What every form of the model does to the stimulus drive.

    Attributes
    ----------
    suppression
        The field over which the suppressive drive is pooled.
    sigma
        The semi-saturation constant σ, in the units of the stimulus drive.
    exponent
        The power n of the stimulus drive.
    modulated_baseline, unmodulated_baseline
        Added to the stimulus drive, where attention scales it, and to the response.
    """

    suppression: Pool = Pool(space=20, feature=360)
    sigma: Positive = 1e-6
    exponent: Annotated[float, Field(gt=0, le=8)] = 1.0
    modulated_baseline: NonNegative = 0.0
    unmodulated_baseline: NonNegative = 0.0

    @field_validator("suppression", "stimulation", mode="before", check_fields=False)
    @classmethod
    def _keep_other_width(cls, value: object, info: ValidationInfo) -> object:
        default = cls.model_fields[str(info.field_name)].default
        return dict(default) | value if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _check_power(self) -> Self:
        if abs(self.exponent * np.log10(self.sigma)) > 100:
            raise ValueError("sigma to the power of exponent must lie between 1e-100 and 1e100")
        return self

    @property
    def semi_saturation(self) -> float:
        """σⁿ, the constant in the denominator."""
        return float(self.sigma**self.exponent)

    def excite(self, drive: Floats, attention: Floats) -> Floats:
        """Attend to a stimulus drive.

        Parameters
        ----------
        drive, attention
            The stimulus drive D and the attention field A.

        Returns
        -------
        numpy.ndarray
            The excitatory drive E = A·Dⁿ.
        """
        return excite(drive, attention, self.exponent)

    def divide(self, excitation: Floats, suppression: Floats) -> Floats:
        """Normalize an excitatory drive.

        Parameters
        ----------
        excitation, suppression
            The excitatory drive E and the suppressive drive S.

        Returns
        -------
        numpy.ndarray
            The response R = E/(S + σⁿ), with its baseline.
        """
        return divide(excitation, suppression, self.semi_saturation, self.unmodulated_baseline)


def excite(drive: Floats, attention: Floats, exponent: Floats | float) -> Floats:
    """The excitatory drive E = A·Dⁿ."""
    with np.errstate(over="ignore"):
        excitation = attention * (drive if np.equal(exponent, 1).all() else drive**exponent)
    if not np.isfinite(excitation.max()):
        raise InputError(OVERFLOW)
    return excitation


def divide(
    excitation: Floats,
    suppression: Floats,
    semi_saturation: Floats | float,
    baseline: Floats | float,
) -> Floats:
    """The response R = E/(S + σⁿ), with its baseline."""
    response = suppression + semi_saturation
    np.divide(excitation, response, out=response)
    if np.count_nonzero(baseline):
        response += baseline
    return response


class Normalization(NormalizationParameters):
    """The pools and constants of the model. The defaults are the published ones.

    Attributes
    ----------
    stimulation
        The receptive field and tuning of each neuron. See `NormalizationParameters` for the rest.
    """

    stimulation: Pool = Pool(space=5, feature=60)


@dataclass(frozen=True)
class Stages(Result):
    """Each stage of the model, as [feature, space] or, for an image, [orientation, y, x].

    Its table has a column for each stage and a row for each neuron, indexed as in the arrays.

    Attributes
    ----------
    stimulus_drive
        D, the stimulus as seen through each neuron's receptive field.
    attention_field
        A, the gain that attention gives to each neuron's drive.
    suppressive_drive
        S, the attended drive pooled over each neuron's neighbours.
    response
        R, the attended drive divided by the suppressive drive.
    """

    stimulus_drive: Floats
    attention_field: Floats
    suppressive_drive: Floats
    response: Floats

    def columns(self) -> dict[str, Floats]:
        """Each stage, flattened."""
        return {name: values.ravel() for name, values in vars(self).items()}

    def index(self) -> MultiIndex:
        """Each neuron's place in the arrays."""
        from pandas import MultiIndex

        return MultiIndex.from_product([range(n) for n in self.response.shape or (1,)])

    def plot(self, ax: Axes | None = None, *, stage: str = "response") -> Axes:
        """Show one stage: a row of neurons as a line, and an image's averaged over orientation.

        Parameters
        ----------
        ax
            Where to draw; by default a new figure.
        stage
            The name of the attribute to show.

        Returns
        -------
        Axes
            Those that were drawn on.
        """
        if stage not in vars(self):
            raise ParameterError(f"stage must be one of {', '.join(vars(self))}, not {stage!r}")
        ax, values = axes_or_new(ax), getattr(self, stage)
        ax.set_title(stage.replace("_", " ").capitalize())
        if values.ndim < 2:
            ax.plot(values, ".-")
            ax.set(xlabel="Neuron or condition, counted from 0", ylabel=ax.get_title())
            return ax
        if values.ndim == 3:
            picture = ax.imshow(values.mean(axis=0), cmap="magma")
            ax.set(xlabel="Column (pixels)", ylabel="Row (pixels)")
        else:
            picture = ax.imshow(values, cmap="magma", origin="lower", aspect="auto")
            ax.set(xlabel="Position (sample)", ylabel="Preferred feature (sample)")
        ax.figure.colorbar(picture, ax=ax, shrink=0.8)
        return ax


def normalize(
    stimulus: ArrayLike,
    attention: ArrayLike = 1.0,
    *,
    model: Normalization | None = None,
    grid: Grid | None = None,
) -> Floats:
    """The population response to a stimulus, under an attention field.

    Parameters
    ----------
    stimulus
        Contrast at each [feature, space]; the published shape is (361, 401).
    attention
        The gain at each [feature, space], or anything that broadcasts to it; 1 is neutral.
    model
        The pools and constants; by default the published ones.
    grid
        The coordinates of the samples. By default they are one unit apart on both axes.

    Returns
    -------
    numpy.ndarray
        The response at each [feature, space]. `normalization_stages` gives the stages before it.

    Examples
    --------
    >>> stimulus = np.zeros((361, 401))
    >>> stimulus[180, 295:306] = 1.0
    >>> float(normalize(stimulus)[180, 300].round(1))
    21.0
    """
    return normalization_stages(stimulus, attention, model=model, grid=grid).response


def normalization_stages(
    stimulus: ArrayLike,
    attention: ArrayLike = 1.0,
    *,
    model: Normalization | None = None,
    grid: Grid | None = None,
) -> Stages:
    """Every stage of the model, for a stimulus and an attention field that are given as arrays.

    Parameters
    ----------
    stimulus, attention, model, grid
        As in `normalize`.

    Returns
    -------
    Stages
        Each as [feature, space].
    """
    model = model or Normalization()
    contrast = non_negative(stimulus, "stimulus", ndim=2).astype(np.float64, copy=False)
    features, positions = contrast.shape
    grid = grid or Grid(
        x_min=0, x_max=positions - 1, positions=positions, features=features, period=features
    )
    if contrast.shape != (grid.features, grid.positions):
        raise InputError(
            f"stimulus has shape {contrast.shape}, but the grid has {grid.features} features and "
            f"{grid.positions} positions; give it as [feature, space]"
        )
    drive = pool_sheet(contrast, model.stimulation, grid)
    return stages_from_drive(
        drive, attention, model, lambda values: pool_sheet(values, model.suppression, grid)
    )


def stages_from_drive(
    drive: Floats,
    attention: ArrayLike,
    model: NormalizationParameters,
    pool: Callable[[Floats], Floats],
) -> Stages:
    """Add the baseline to a stimulus drive, attend to it, `pool` it and divide."""
    gain = non_negative(attention, "attention").astype(drive.dtype, copy=False)
    try:
        gain = np.broadcast_to(gain, drive.shape)
    except ValueError:
        raise InputError(
            f"attention has shape {gain.shape}, which does not match the stimulus's {drive.shape}"
        ) from None
    if model.modulated_baseline:
        drive = drive + model.modulated_baseline
    excitation = model.excite(drive, gain)
    suppression = pool(excitation)
    return Stages(drive, gain, suppression, model.divide(excitation, suppression))


def non_negative(values: ArrayLike, name: str, *, ndim: int | None = None) -> Floats:
    """`values` as a finite array with nothing below zero."""
    array = finite_array(values, name, ndim=ndim)
    if array.min() < 0:
        raise InputError(f"{name} must not be negative, but goes down to {array.min():g}")
    return array
