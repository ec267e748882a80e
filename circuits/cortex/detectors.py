"""Read σ, θ and the salient map from the detectors of the cortical circuit.

This is the experimenter's side: nothing here reaches a cell. A place is salient if its detector
fires, and θ is the response above which as many places lie as there are firing detectors.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

import numpy as np

from ksigma.arrays import Floats, Mask, root_mean_square
from ksigma.circuits.cortex.network import TICK, SpikingNetwork, Window
from ksigma.circuits.cortex.sheet import Lattice, Sheet
from ksigma.circuits.cortex.simulator import Simulator
from ksigma.circuits.neurons import INHIBITORY_REVERSAL, THRESHOLD
from ksigma.circuits.populations import Population

FIRING = 25.0
"""The rate in hertz from which a detector counts as firing. Just above threshold it has 40 Hz."""

RANGE = (0.05, 20.0)
"""The σ that the circuit can follow, as multiples of the typical σ of its input."""

_MOST_TICKS = 100
_PROBED = 512  # detectors, which are enough for the mean of one pool


@dataclass(frozen=True)
class Detection:
    """What the detectors showed at the end of a frame, at every pixel of the picture.

    Attributes
    ----------
    theta
        θ: a number, or with local pools a map [y, x].
    salient
        Whether each pixel's nearest detector fired.
    fault
        Why these cannot be trusted, if the input is outside the circuit's range.
    """

    theta: Floats | float
    salient: Mask
    fault: str | None


class Detectors:
    """The read-out of one cortical circuit. It adds the trace ``"sigma"`` to the network.

    Parameters
    ----------
    network, name
        The network, and the name of the detectors in it.
    sheet
        Where they lie.
    millivolts
        Their drive for a response of 1.
    k
        The threshold in units of σ.
    source
        The responses that drive them.
    local
        Whether θ is a map.
    """

    def __init__(
        self,
        network: SpikingNetwork,
        name: str,
        sheet: Lattice,
        millivolts: float,
        k: float,
        source: Sheet,
        local: bool,
    ) -> None:
        self.name, self.sheet, self.k = name, sheet, k
        self._volts, self._typical, self._local = 1e-3 * millivolts, source.typical, local
        self._spiking = isinstance(source.source, Population)
        self._thresholds: deque[Floats] = deque(maxlen=_MOST_TICKS)
        self._drives: deque[Floats] = deque(maxlen=_MOST_TICKS)
        network.trace("sigma", self._probe)

    def read(self, window: Window) -> Detection:
        """θ and the salient map in this window."""
        fired = window.rates[self.name][0] >= FIRING - 1e-6
        if not self._thresholds:
            self._probe(window.simulator)
        ticks = max(round(window.duration / TICK), 1)
        expected = np.mean(list(self._thresholds)[-ticks:], axis=0)
        drive = np.mean(list(self._drives)[-ticks:], axis=0) if self._spiking else 0
        responses = (window.simulator.state(self.name, "stimulus")[0] + drive) / self._volts
        responses = responses.astype(np.float64)

        # The count fixes θ only between two responses. In that gap, the conductances decide.
        ratios = np.sort(responses / np.maximum(expected, 1e-30), axis=None)
        ratios, silent = np.r_[0, ratios, np.inf], fired.size - np.count_nonzero(fired)
        theta = expected * np.clip(1, ratios[silent], ratios[silent + 1])
        pixels = self.sheet.pixels
        return Detection(
            self.sheet.resample(theta, pixels) if self._local else float(theta),
            self.sheet.resample(fired, pixels),
            self._fault(root_mean_square(responses)),
        )

    def _probe(self, simulator: Simulator) -> float:
        """σ as the detectors' conductances have it: the response that their inhibition cancels."""
        inhibition, shunt = (simulator.state(self.name, g)[0] for g in ("g_i", "g_shunt"))
        if not self._local:
            stride = max(inhibition.size // _PROBED, 1)
            inhibition, shunt = inhibition.ravel()[::stride], shunt.ravel()[::stride]
        force = 1e-3 * (THRESHOLD - INHIBITORY_REVERSAL)
        threshold = inhibition * (1 + shunt) * np.float32(force / self._volts)
        self._thresholds.append(threshold if self._local else threshold.mean())
        if self._spiking:
            self._drives.append(simulator.state(self.name, "drive")[0].copy())
        return float(threshold.mean()) / self.k

    def _fault(self, size: float) -> str | None:
        low, high = (self._typical * end for end in RANGE)
        if size == 0:
            return "blank"
        if low <= size <= high:
            return None
        return (
            f"the responses' root mean square ({size:.2g}) is outside the range that the cells "
            f"can follow, {low:.2g} to {high:.2g}; rescale the input"
        )
