"""The populations and projections of the cortical σ circuit.

A quadratic cell fires at about [E − t·s]₊ / c, where E is its input and s the inhibition from the
root cells. The ratio t of its inhibitory to its excitatory weight differs from cell to cell, and
so does its size c, which weakens its inputs and strengthens its output alike. Over ratios spread
from 0 to T the mean output is E²/(2Ts): a stronger input recruits more cells. The root cells fire
in proportion to that mean, so s ∝ ⟨E²⟩/s, and s ∝ σ. A detector has t = k, and fires where E > kσ.

The gain cells shunt the dendrites of both, to keep their rates in range. That divides E and s
alike, so its value drops out.

With local pools there is one such circuit, a column, for each site of a coarse lattice. The
receptive fields of its quadratic cells are scattered as the pool's Gaussian.
"""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from ksigma.arrays import Floats
from ksigma.circuits.cortex.codes import Tissue
from ksigma.circuits.cortex.detectors import Detectors
from ksigma.circuits.cortex.network import SpikingNetwork
from ksigma.circuits.cortex.sheet import ENERGY, Lattice, Sheet
from ksigma.circuits.cortex.synapses import check_size_of
from ksigma.circuits.kernels import Pooled, interpolation, spread_points
from ksigma.circuits.neurons import Receptor
from ksigma.circuits.populations import Population, Projection
from ksigma.errors import ParameterError
from ksigma.parameters import Count, Fraction, Parameters, Positive, check_positive

Mechanism = Literal["square", "root", "gain", "adaptation", "scaling"]

TOP_RATIO = 20.0
"""T, the largest ratio of inhibition. A response above Tσ counts for less than its square."""

INPUT = 3400.0
"""A quadratic cell's drive in millivolts for an energy of 1, with the shunt closed."""

INHIBITION = 0.027
"""The conductance on a cell with t = 1, for each hertz of the root cells."""

# Constants of the cells and synapses that calibration leaves alone.
_QUADRATIC = {"refractory_time": 5e-3, "adaptation": 1.4, "adaptation_time": 38e-3}
_ROOTS = {"membrane_time": 10e-3, "adaptation": 1.1, "adaptation_time": 20e-3}
_GAIN, _GAIN_BIAS = {"membrane_time": 30e-3, "refractory_time": 5e-3}, -20.0
_INTERNEURON = {"inhibitory": True, "noise": 4.0}  # the noise keeps them from firing in step
_DETECTORS = {"refractory_time": 5e-3}
_DETECTOR_SCALE = 5.0  # of both its inputs, beside which its bias and noise then count for less
_CROWDING, _KNEE = 2.3, 2.2  # t = T·u^crowding for evenly spread u, and c = √(1 + (t/knee)²)
_SHUNT, _MIDDLE_SHUNT = 0.36, 5.0  # for each hertz of the gain cells; at a σ of 0.04
_POOLED_SHARE = 0.25  # of its column's quadratic cells that an interneuron hears
_QUADRATIC_INPUTS, _DETECTOR_ROOTS, _DETECTOR_GAINS = 30, 150, 250
_COLUMN_SPACING = 1.2  # pool widths


class Strengths(Parameters):
    """The constants that `calibrate` fits to a neuron model and its synapses.

    Attributes
    ----------
    to_roots, to_gain
        The excitatory conductance on root and gain cells, for each hertz of the quadratic cells.
    quadratic_bias, root_bias, detector_bias
        The steady current of each kind of cell, in millivolts.
    """

    to_roots: Positive
    to_gain: Positive
    quadratic_bias: float
    root_bias: float
    detector_bias: float


CALIBRATED = {
    "lif": Strengths(
        to_roots=2.119, to_gain=1.295, quadratic_bias=5.7, root_bias=-8.2, detector_bias=5.3
    ),
    "adex": Strengths(
        to_roots=2.362, to_gain=1.277, quadratic_bias=7.7, root_bias=-12.3, detector_bias=-1.0
    ),
}
"""What `calibrate` gives for the built-in neurons, with every other field at its default."""


class CorticalDesign(Tissue):
    """The cells and synapses of the cortical σ circuit. See `Tissue` for the shared fields.

    Attributes
    ----------
    sheet
        The most detectors. A larger map is sampled evenly onto a sheet of this size.
    encoders
        The number of quadratic cells. They sample the whole map, whatever its size. With local
        pools they are shared among the columns, and each column has at least a fifth of them.
    roots, gains
        The numbers of root and gain cells; by default one for each 40 and 60 quadratic cells.
    strengths
        By default the calibrated ones of a built-in neuron. `calibrate` finds them for others.
    root_input_time, gain_input_time
        The decay in seconds of the quadratic cells' synapses on root cells and on gain cells.
    inhibition_time, shunt_time
        The decay in seconds of the synapses of root cells and of gain cells.
    lesion, root_lesion
        The share of quadratic cells and of root cells whose synapses are cut, at random.
    without
        Mechanisms to remove. ``"square"`` gives all quadratic cells the same weights,
        ``"root"`` cuts the root cells' output, ``"gain"`` fixes the gain to suit a σ of 0.04,
        ``"adaptation"`` removes that of all cells, and ``"scaling"`` leaves each cell's sum of
        weights to chance.
    """

    sheet: Count = 17_200
    encoders: Count = 24_000
    roots: Count | None = None
    gains: Count | None = None
    strengths: Strengths | None = None
    root_input_time: Positive = 18e-3
    gain_input_time: Positive = 31e-3
    inhibition_time: Positive = 64e-3
    shunt_time: Positive = 90e-3
    lesion: Fraction = 0.0
    root_lesion: Fraction = 0.0
    without: tuple[Mechanism, ...] = ()

    @property
    def fitted(self) -> Strengths:
        """The strengths in use."""
        if self.strengths is None and not isinstance(self.neuron, str):
            raise ParameterError(
                "a neuron of your own needs its own strengths; use the circuit that "
                "ksigma.circuits.calibrate returns for it"
            )
        return self.strengths or CALIBRATED[str(self.neuron)]

    def wire(
        self, network: SpikingNetwork, source: Sheet, k: float, pool_width: float | None = None
    ) -> Detectors:
        """Add the circuit to a network.

        Parameters
        ----------
        network
            Where to add it.
        source
            The responses. The circuit takes their sum over channels.
        k
            The threshold in units of σ.
        pool_width
            The standard deviation of a local pool in pixels, or None for one pool of all.

        Returns
        -------
        Detectors
            What reads σ, θ and the salient map from the circuit.
        """
        check_positive(k=k)
        sheet = source.lattice.thinned(self.sheet)
        columns = sheet.spaced(_COLUMN_SPACING * (pool_width or math.inf))
        quadratic, roots, gain, detectors = self._populations(network, sheet, columns)
        rng = np.random.default_rng(network.wiring_seed)
        ratio, size, output = self._recruitment(quadratic.shape[0])
        millivolts = INPUT * ENERGY / source.typical
        millivolts /= 1 + _MIDDLE_SHUNT * ("gain" in self.without)
        scale = _DETECTOR_SCALE / k
        y, x = _receptive_fields(quadratic.shape[0], columns, pool_width, rng)
        places = sheet.places(0)[:, None], sheet.places(1)
        network.add(
            source.drive(quadratic, y, x, millivolts, target_gain=1 / size, delay=self.delay),
            source.drive(detectors, *places, millivolts * scale, delay=self.delay),
        )

        outputs: dict[Population, tuple[Receptor, Floats]] = {
            quadratic: ("g_e", output * _spared(quadratic, self.lesion, rng)),
            roots: ("g_i", _spared(roots, max(self.root_lesion, "root" in self.without), rng)),
            gain: ("g_shunt", _spared(gain, "gain" in self.without, rng)),
        }
        own = [np.eye(count) for count in columns.shape]
        near = [interpolation(sheet.places(axis), columns.places(axis)) for axis in (0, 1)]
        pooled, fitted = math.ceil(_POOLED_SHARE * quadratic.shape[0]), self.fitted
        for pre, post, inputs, strength, decay, factors in (
            (quadratic, roots, pooled, fitted.to_roots, self.root_input_time, 1.0),
            (quadratic, gain, pooled, fitted.to_gain, self.gain_input_time, 1.0),
            (roots, quadratic, _QUADRATIC_INPUTS, INHIBITION, self.inhibition_time, ratio / size),
            (
                roots,
                detectors,
                _DETECTOR_ROOTS,
                INHIBITION * _DETECTOR_SCALE,
                self.inhibition_time,
                1.0,
            ),
            (gain, quadratic, _QUADRATIC_INPUTS, _SHUNT, self.shunt_time, 1.0),
            (gain, detectors, _DETECTOR_GAINS, _SHUNT, self.shunt_time, 1.0),
        ):
            kernel = Pooled(min(inputs, pre.size), None, *(near if post is detectors else own))
            receptor, source_gain = outputs[pre]
            options = {"source_gain": source_gain, "target_gain": factors, **self.synapses}
            options |= {"decay": decay, "scaled": "scaling" not in self.without}
            network.add(Projection(pre, post, receptor, kernel, strength, **options))
        if sheet.shape != source.picture:
            network.notes.append(sheet.note("detectors' responses"))
        return Detectors(
            network, detectors.name, sheet, millivolts * scale, k, source, bool(pool_width)
        )

    def _recruitment(self, count: int) -> tuple[Floats, Floats, Floats]:
        """The ratio t, the size c and the output weight of each quadratic cell of a column.

        Small ratios matter to every pixel, so they get more cells, each of which counts for less.
        Cells with c in proportion to t give an exact square whatever their firing curve, but their
        few, heavy spikes are noisy; so c stays near 1 for the small ratios.
        """
        u = (np.arange(count)[:, None, None] + 0.5) / count
        if "square" in self.without:  # the weight is the one that suits a typical photograph
            return np.ones_like(u), np.ones_like(u), np.full_like(u, 3 / TOP_RATIO)
        ratio = TOP_RATIO * u**_CROWDING
        size = np.hypot(1, ratio / _KNEE)
        return ratio, size, size * _CROWDING * u ** (_CROWDING - 1)

    def _populations(
        self, network: SpikingNetwork, sheet: Lattice, columns: Lattice
    ) -> tuple[Population, ...]:
        share, strengths = 1 / min(math.prod(columns.shape), 5), self.fitted
        sizes = self.encoders, self.roots or self.encoders / 40, self.gains or self.encoders / 60
        quadratic, roots, gain = ((math.ceil(size * share), *columns.shape) for size in sizes)
        check_size_of(math.prod(quadratic), math.prod(quadratic) * 2 * _QUADRATIC_INPUTS)

        def cells(name: str, shape: Any, constants: dict[str, Any], bias: float) -> Population:
            constants = constants | {"noise": constants.get("noise", 1) * self.noise, "bias": bias}
            if "adaptation" in self.without:
                constants["adaptation"] = 0.0
            return Population(network.name(name), shape, neuron=self.model, **constants)

        return (
            cells("quadratic", quadratic, _QUADRATIC, strengths.quadratic_bias),
            cells("roots", roots, _INTERNEURON | _ROOTS, strengths.root_bias),
            cells("gain", gain, _INTERNEURON | _GAIN, _GAIN_BIAS),
            cells("detectors", (1, *sheet.shape), _DETECTORS, strengths.detector_bias),
        )


def _spared(population: Population, share: float, rng: np.random.Generator) -> Floats:
    """0 for a random `share` of the cells, and 1 for the rest."""
    if share in (0, 1):
        return np.full(1, 1.0 - share)
    lost = rng.permutation(population.size) < round(share * population.size)
    return np.where(lost, 0.0, 1.0).reshape(population.shape)


def _receptive_fields(
    count: int, columns: Lattice, width: float | None, rng: np.random.Generator
) -> list[Floats]:
    """The row and the column of the picture that each quadratic cell reads."""
    from scipy.special import ndtri

    points = (spread_points(count, rng)[..., None, None] + rng.random((2, 1, *columns.shape))) % 1
    fields = []
    for axis, (shares, length) in enumerate(zip(points, columns.picture, strict=True)):
        places = shares * length
        if width and columns.shape[axis] > 1:
            # Detectors interpolate between columns, which widens the pool by a little.
            scatter = math.sqrt(max(width**2 - columns.spacing(axis) ** 2 / 6, 0))
            centres = np.expand_dims(columns.places(axis) + 0.5, 1 - axis)
            places = (centres + scatter * ndtri(np.clip(shares, 1e-9, 1))) % (2 * length)
            places = np.minimum(places, 2 * length - places)  # reflected at the edges
        fields.append(places - 0.5)
    return fields
