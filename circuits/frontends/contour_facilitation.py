"""Lateral facilitation along contours: an association field, at its steady state.

Each end of each unit is linked to the nearby unit that best continues it. A link that goes
a pixels ahead and b to the side, and turns by δ, has the strength::

    w = exp(−a / reach − b² / 20 − stiffness · sin² δ)

What arrives at one end of a unit is its neighbour's drive d, and all that arrived at the
neighbour's far end::

    τ F′ = −F + w · (d_next + F_next)

Every w is below 1, so F settles. The unit then holds d + F_ahead + F_behind. With d = 1
that is the length of smooth contour through it; divided by that, it is the contour's mean.
"""

import math

import numpy as np

from ksigma.arrays import Floats, Ints
from ksigma.circuits.frontends.contour_edges import Units
from ksigma.fast.kernels import kernel

_GAP = 3  # the farthest link along either axis, in pixels
_SIDEWAYS = 20.0  # square pixels
_TURN_COST = 6.0  # in choosing a link, a right-angle turn counts as this many pixels
_NEGLIGIBLE = 1e-4


class ContourLinks:
    """The links between the units of one image. Unit i has the ends 2i and 2i + 1."""

    def __init__(self, units: Units) -> None:
        index = np.full(units.shape, -1, np.int32)
        index[units.y, units.x] = np.arange(units.y.size)
        tangent = np.cos(units.normal), -np.sin(units.normal)
        self._next_end, self._geometry = _link(index, units.y, units.x, *tangent)

    def _strengths(self, reach: float, stiffness: float) -> Floats:
        """The link w of each end; 0 where the contour stops."""
        ahead, aside, turn = self._geometry
        strength: Floats = np.exp(-ahead / reach - aside / _SIDEWAYS - stiffness * turn)
        return strength

    def gather(self, drive: Floats, reach: float, stiffness: float) -> Floats:
        """The steady d + F_ahead + F_behind, for a drive with one value a unit."""
        onward, weight = self._next_end, self._strengths(reach, stiffness)
        arrived = weight * drive[onward // 2]
        while weight.max(initial=0) > _NEGLIGIBLE:  # each round doubles the links summed
            arrived += weight * arrived[onward]
            weight, onward = weight * weight[onward], onward[onward]
        return drive + arrived[0::2] + arrived[1::2]


@kernel
def _link(index: Ints, ys: Ints, xs: Ints, ty: Floats, tx: Floats) -> tuple[Ints, Floats]:
    """For each end, the far end of the unit that it links to, and the link's a, b², sin² δ."""
    height, width = index.shape
    next_end = np.arange(2 * ys.size)
    geometry = np.zeros((3, 2 * ys.size))
    geometry[0] = math.inf
    least = np.full(2 * ys.size, math.inf)
    for i in range(ys.size):
        for y in range(max(ys[i] - _GAP, 0), min(ys[i] + _GAP + 1, height)):
            for x in range(max(xs[i] - _GAP, 0), min(xs[i] + _GAP + 1, width)):
                j = index[y, x]
                if j < 0 or j == i:
                    continue
                dy, dx = y - ys[i], x - xs[i]
                ahead = dy * ty[i] + dx * tx[i]
                aside = dy * dy + dx * dx - ahead**2
                aligned = ty[i] * ty[j] + tx[i] * tx[j]
                cost = abs(ahead) + aside + _TURN_COST * (1 - aligned**2)
                end = 2 * i + (ahead < 0)
                if aside <= 3 * ahead**2 and cost < least[end]:  # within 60° of the axis
                    least[end] = cost
                    next_end[end] = 2 * j + (ahead * aligned < 0)
                    geometry[:, end] = abs(ahead), aside, 1 - aligned**2
    return next_end, geometry
