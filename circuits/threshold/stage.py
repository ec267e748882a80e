"""The threshold stage: σ of the responses, θ = kσ, and the pixels that lie above θ.

E is the input summed over its channels. A pool ⟨·⟩ is the mean over the whole picture, or over a
Gaussian neighbourhood of each pixel. The formula is σ = √⟨(E − M)²⟩, where M is 0, or ⟨E⟩ for the
centred σ. The rate units are those of `rate`, one root unit for each pool. The spiking cells are
those of `cortical_wiring`.
"""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ksigma.analysis.saliency.threshold import DEFAULT_K, Deviation
from ksigma.arrays import Floats, Mask
from ksigma.circuits.attention.surround import blur
from ksigma.circuits.cortex.detectors import Detectors
from ksigma.circuits.cortex.network import SpikingNetwork
from ksigma.circuits.cortex.sheet import Sheet
from ksigma.circuits.engine.rates import Layer, RateNetwork
from ksigma.circuits.populations import Afferent
from ksigma.circuits.stage import Decision, Stage
from ksigma.circuits.threshold.cortical_wiring import CorticalDesign
from ksigma.circuits.threshold.rate import DETECTOR, QUADRATIC, ROOT
from ksigma.errors import ParameterError
from ksigma.parameters import Positive
from ksigma.signals import Channels, Frame

FAINT = 1e-18
"""Spontaneous activity, which keeps single precision from underflow and from dividing by zero."""


class ThresholdStage(Stage):
    """Mark the pixels whose response is above θ = kσ. It must be the last stage.

    Attributes
    ----------
    k
        The threshold in units of σ.
    pool_width
        The standard deviation in pixels of the neighbourhood over which σ is taken, which makes
        σ and θ maps. By default there is one σ for the whole picture.
    deviation
        Which σ: the root mean square, or the centred standard deviation.
    square_time, root_time, detector_time
        The time constants in seconds of the three kinds of rate unit.
    cortex
        The cells and synapses of the spiking level.
    """

    k: Positive = DEFAULT_K
    pool_width: Annotated[float, Field(ge=1, le=1e6)] | None = None
    deviation: Deviation = "rms"
    square_time: Positive = 5e-3
    root_time: Positive = 5e-3
    detector_time: Positive = 2e-3
    cortex: CorticalDesign = CorticalDesign()

    @property
    def takes_responses(self) -> bool:
        """It reads responses, and never a picture."""
        return True

    def formula(self, frame: Frame) -> Decision:
        """σ, θ and the salient map of this frame alone."""
        response = self._summed(frame).astype(np.float64, copy=False)
        offset = response - self._pool(response) if self.deviation == "centred" else response
        if self.pool_width:
            sigma = np.sqrt(self._pool(np.square(offset)))
        else:
            sigma = np.sqrt(np.einsum("cyx,cyx", offset, offset) / offset.size).reshape(1, 1, 1)
        theta = self.k * sigma
        return self._decide((response > theta) | (response < -theta), sigma, frame.time)

    def rate(self, network: RateNetwork, source: Layer) -> Layer:
        """Quadratic units, their pool, the root units and the detectors."""
        response = source.map(lambda frame: Frame(self._summed(frame), Channels()))
        offset = response
        if self.deviation == "centred":
            offset = response.map(lambda frame: frame.values - self._pool(frame.values))
        square = QUADRATIC.format(square="E**2", faint=FAINT)
        encoders = network.units(square, name="encoders", E=offset, tau=self.square_time)
        pool = encoders.map(lambda frame: self._pool(frame.values))
        roots = network.units(ROOT.format(faint=FAINT), name="roots", P=pool, tau=self.root_time)
        inputs: dict[str, Any] = {"E": response, "s": roots, "k": self.k, "tau": self.detector_time}
        detectors = network.units(DETECTOR.format(faint=FAINT), name="detectors", **inputs)
        network.trace("sigma", roots)

        def decide(frame: Frame) -> Decision:
            sigma = roots.read().values
            return self._decide(
                frame.values > 1, np.where(sigma < 100 * FAINT, 0, sigma), frame.time
            )

        return detectors.map(decide)

    def spiking(self, network: SpikingNetwork, source: Sheet) -> Detectors:
        """Quadratic cells, root and gain interneurons, and detectors."""
        if self.deviation != "rms":
            raise ParameterError('the spiking level computes only the σ of deviation = "rms"')
        if isinstance(source.source, Afferent):
            source = network.filtered(source, lambda frame: np.abs(self._summed(frame)))
        return self.cortex.wire(network, source, self.k, self.pool_width)

    def _summed(self, frame: Frame) -> Floats:
        self.require(frame, "response", hint="put a front end, such as EnergyStage, before it")
        values = frame.values
        return values if len(values) == 1 else values.sum(axis=0, keepdims=True)

    def _pool(self, values: Floats) -> Floats:
        if self.pool_width:
            return blur(values[0], self.pool_width)[None]
        rows = np.einsum("cyx->cy", values)  # twice as fast as a sum, and as exact row by row
        return np.asarray(rows.sum(dtype=np.float64) / values.size).reshape(1, 1, 1)

    def _decide(self, salient: Mask, pooled: Floats, time: float) -> Decision:
        sigma = pooled[0] if self.pool_width else pooled.item()
        return Decision(salient, Channels(), time, sigma=sigma, theta=self.k * sigma)
