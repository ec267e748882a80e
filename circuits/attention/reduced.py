"""The reduced formulas of Reynolds & Heeger (2009): the model in its limits.

c is contrast, α the greatest response, σ the contrast of half that response, β the weight of
the surround in the pool, and γ the gain of attention.
"""

from ksigma.arrays import Floats


def surround_suppression(
    c: Floats, surround: Floats | float, *, alpha: float, beta: float, sigma: float
) -> Floats:
    """R = αc / (c + β·c_surround + σ), for a surround that does not drive the neuron."""
    return alpha * c / (c + beta * surround + sigma)


def contrast_gain(c: Floats, *, alpha: float, gamma: float, sigma: float) -> Floats:
    """R = αc / (c + σ/γ), for a small stimulus in a large attention field."""
    return alpha * c / (c + sigma / gamma)


def response_gain(c: Floats, *, alpha: float, beta: float, gamma: float, sigma: float) -> Floats:
    """R = αγc / (γc + βc + σ), for a field on the centre of a large stimulus."""
    return alpha * gamma * c / (gamma * c + beta * c + sigma)


def tuning(
    drive: Floats, *, attention: Floats | float, pool: float, gamma: float, sigma: float
) -> Floats:
    """R(θ) = A·E(θ) / (γk + σ), for a pool k that is the same at every θ.

    Attention to a place makes A a constant and scales the tuning; attention to a feature makes
    it vary with θ and sharpens it. With two stimuli in the field, attending the null one leaves
    A = 1 and raises the pool alone, by γ. Here σ is in the units of the drive.
    """
    return attention * drive / (gamma * pool + sigma)
