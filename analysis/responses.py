"""How sparse and heavy-tailed neurons' responses are, measured alike for brains and models.

Sparseness is that of Vinje & Gallant (2000, Science 287:1273). For n responses r,

    S = (1 − mean(r)² / mean(r²)) / (1 − 1/n)

It is 0 if all are equal and 1 if only one is above zero. Over one neuron's stimuli it is called
lifetime sparseness, and over the neurons for one stimulus, population sparseness.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ksigma.analysis.saliency.threshold import DEFAULT_K, Saliency, saliency_threshold
from ksigma.analysis.tails.heaviness import skewness_and_kurtosis, tail_index
from ksigma.arrays import Floats, finite_array
from ksigma.errors import InputError, NoResultError
from ksigma.io.regions import counted
from ksigma.results import Result

FEWEST_RESPONSES = 20
"""With fewer responses than this, a neuron's own σ is too uncertain to scale it by."""

_FEWEST_POSITIVE = 50


@dataclass(frozen=True)
class ResponseShape(Result):
    """The shape of one distribution of responses: the outcome of `response_shape`.

    Attributes
    ----------
    mean
        The mean response.
    sparseness
        S, from 0 to 1.
    kurtosis
        The excess over a Gaussian's, or None if the responses are all equal.
    tail_index
        ξ, as `tail_index` defines it, or None with fewer than 50 responses above zero.
    saliency
        σ and the crossings of the responses with the half-normal of the same σ.
    """

    mean: float
    sparseness: float
    kurtosis: float | None
    tail_index: float | None
    saliency: Saliency

    def as_row(self) -> dict[str, object]:
        """Every number. L2 is in units of σ, as measured and as Lambert W predicts it."""
        sigma, measured, predicted = (
            self.saliency.sigma,
            self.saliency.empirical,
            self.saliency.lambert,
        )
        return {
            "mean": self.mean,
            "sigma": sigma,
            "sparseness": self.sparseness,
            "kurtosis": self.kurtosis,
            "tail_index": self.tail_index,
            "l2_over_sigma": measured and measured.l2 / sigma,
            "lambert_over_sigma": predicted and predicted.l2 / sigma,
        }


def sparseness(responses: ArrayLike, axis: int | None = None) -> Floats:
    """Vinje and Gallant's sparseness: 0 if all responses are equal, 1 if only one is above zero.

    Parameters
    ----------
    responses
        Rates or counts, none of them negative.
    axis
        The axis to measure along; by default all the values together. For [stimulus, neuron],
        0 gives each neuron's lifetime sparseness, and 1 each stimulus's population sparseness.

    Returns
    -------
    Floats
        The sparseness, with NaN wherever all the responses are zero.

    Examples
    --------
    >>> sparseness([[1, 0], [1, 0], [1, 6]], axis=0).tolist()
    [0.0, 1.0]
    """
    values = _responses(counted(responses) if axis is None else responses)
    count = values.size if axis is None else values.shape[axis]
    if count < 2:
        raise InputError("sparseness needs at least two responses")
    mean, square = (x.mean(axis, dtype=np.float64) for x in (values, values * values))
    with np.errstate(invalid="ignore"):
        return np.asarray(np.clip((1 - mean**2 / square) / (1 - 1 / count), 0, 1))


def scale_units(responses: ArrayLike) -> Floats:
    """Divide each neuron's responses by their own σ, the root mean square.

    Neurons with different rates make a heavy tail when pooled, even if none has one itself.
    Scaling them first leaves only the shape of their responses.

    Parameters
    ----------
    responses
        Indexed [stimulus or trial, neuron], with at least 20 rows.

    Returns
    -------
    Floats
        The scaled responses, without the neurons that never responded.
    """
    values = finite_array(responses, "responses", ndim=2)
    if len(values) < FEWEST_RESPONSES:
        raise NoResultError(
            f"scaling a neuron by its σ needs {FEWEST_RESPONSES} responses, not {len(values)}"
        )
    sigma = np.sqrt((values * values).mean(axis=0, dtype=np.float64))
    if not sigma.any():
        raise NoResultError("no neuron responded")
    return np.asarray(values[:, sigma > 0] / sigma[sigma > 0])


def response_shape(responses: ArrayLike, *, k: float = DEFAULT_K) -> ResponseShape:
    """Measure the sparseness, the tail, σ and L2 of a set of responses, all taken together.

    Parameters
    ----------
    responses
        Rates or counts of any shape: one neuron's, or a population's from `scale_units`.
    k
        The threshold is θ = kσ.

    Returns
    -------
    ResponseShape
        The measures. `as_row` gives them with L2 in units of σ.

    Raises
    ------
    NoResultError
        If every response is zero.

    Examples
    --------
    >>> rates = np.random.default_rng(0).exponential(size=(2000, 50))
    >>> round(response_shape(scale_units(rates)).sparseness, 2)
    0.5
    """
    values = _responses(counted(responses))
    saliency = saliency_threshold(values, k=k)
    kurtosis = None
    with suppress(InputError):
        kurtosis = skewness_and_kurtosis(values)[1]
    enough = np.count_nonzero(values) >= _FEWEST_POSITIVE and kurtosis is not None
    index = tail_index(values) if enough else None
    mean = float(values.mean(dtype=np.float64))
    return ResponseShape(mean, float(sparseness(values)), kurtosis, index, saliency)


def _responses(responses: ArrayLike) -> Floats:
    values = finite_array(responses, "responses")
    if values.min() < 0:
        raise InputError(
            f"responses are rates or counts, but the lowest is {values.min():g}; do not subtract "
            "a baseline, or set negative values to zero"
        )
    return values
