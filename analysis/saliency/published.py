"""The 31 images of Figure 2 in Alvarez, Park & Choe (2025), and the lines drawn through them.

The paper has two levels for each image, which must be kept apart. **L2** is where the histogram
of energy rises through the matched Gaussian, at about 2.6σ. **People's θ** is the threshold that
people chose, at about 1.0σ; the published line 1.37σ − 2176.69 is a fit to these.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from importlib.resources import files

import numpy as np

from ksigma.analysis.lines import fit_line
from ksigma.arrays import Floats, Rng

PERCENTILES = (85, 90, 95)
"""People chose one of three maps, cut at these percentiles of the energy."""


@dataclass(frozen=True)
class PublishedThresholds:
    """The paper's 31 images, in the authors' units of energy.

    Attributes
    ----------
    sigma
        The root mean square of each image's energy.
    l2
        Where its histogram rises through the Gaussian of that σ.
    human_theta
        The threshold that people chose for it.
    """

    sigma: Floats = field(repr=False)
    l2: Floats = field(repr=False)
    human_theta: Floats = field(repr=False)

    @property
    def l2_over_sigma(self) -> float:
        """The median L2, in units of σ."""
        return float(np.median(self.l2 / self.sigma))

    @property
    def theta_over_sigma(self) -> float:
        """The median threshold that people chose, in units of σ."""
        return float(np.median(self.human_theta / self.sigma))


def published_thresholds() -> PublishedThresholds:
    """The points of Figure 2 in Alvarez, Park & Choe (2025), after Lee & Choe (2003).

    Returns
    -------
    PublishedThresholds
        σ, L2 and people's threshold for each of 31 images, as read from the figure's drawing.

    Examples
    --------
    >>> import numpy as np
    >>> paper = published_thresholds()
    >>> [f"{np.median(x / paper.sigma):.2f}" for x in (paper.human_theta, paper.l2)]
    ['1.00', '2.63']
    """
    lines = files(__package__).joinpath("figure2.csv").read_text(encoding="utf-8").splitlines()
    _, *rows = (line for line in lines if not line.startswith("#"))
    return PublishedThresholds(*np.loadtxt(rows, delimiter=",").T)


def choose_at_random(offered: Floats, rng: Rng) -> Floats:
    """The thresholds of someone who never looks: one of each row of `offered` [image, option]."""
    picks = np.random.default_rng(rng).integers(offered.shape[1], size=len(offered))
    return np.asarray(offered[np.arange(len(offered)), picks])


def given_sigma(level: Floats, sigma: Floats) -> Floats:
    """A level over what σ predicts for it, by the line through their logs. NaN stays NaN."""
    line = fit_line(np.log(sigma), np.log(level))
    return np.asarray(level / np.exp(line.intercept + line.slope * np.log(sigma)))
