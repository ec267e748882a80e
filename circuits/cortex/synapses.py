"""Draw the synapses of a network, and keep them for the next run."""

from __future__ import annotations

import hashlib
import math
import pickle
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ksigma.arrays import Floats, Ints
from ksigma.circuits.cortex.delivery import BLOCK, Synapses
from ksigma.circuits.kernels import uniform
from ksigma.circuits.populations import Population, Projection, populations_of
from ksigma.errors import InputError, ParameterError
from ksigma.fast.kernels import kernel

MAX_DELAY_STEPS = 200

# A synapse takes 8 bytes, and as much again while its projection is being sorted.
_SYNAPSE_BYTES, _CELL_BYTES = 8, 200
_QUANTILES = 4096
_last_network: dict[bytes, Synapses] = {}


def check_memory(projections: Sequence[Projection], *, synapse_bytes: int = _SYNAPSE_BYTES) -> None:
    """Refuse a network that would take more than half of this machine's memory."""
    counts = [projection.synapses for projection in projections]
    cells = sum(population.size for population in populations_of(projections))
    check_size_of(cells, sum(counts), synapse_bytes + _SYNAPSE_BYTES * max(counts) / sum(counts))


def check_size_of(cells: int, synapses: int, synapse_bytes: float = _SYNAPSE_BYTES) -> None:
    """`check_memory` from the counts alone, for use before a large description is made."""
    from psutil import virtual_memory

    needed = synapse_bytes * synapses + _CELL_BYTES * cells
    allowed = min(
        virtual_memory().total / 2, _SYNAPSE_BYTES * 2**32
    )  # synapses have 32-bit numbers
    if needed > allowed:
        raise InputError(
            f"a network of {cells:,} cells and {synapses:,} synapses needs {needed / 1e9:,.1f} GB, "
            f"past the {allowed / 1e9:.1f} GB of memory that it may take on this machine; use a "
            "smaller picture or sheet, fewer cells, or wider pools"
        )


def draw_network(projections: Sequence[Projection], dt: float, seed: int) -> list[Synapses]:
    """The synapses of each projection. Those that the last network also had are not redrawn."""
    check_memory(projections)
    keys = [_fingerprint(projection, dt, seed) for projection in projections]
    kept = {key: _last_network.get(key) for key in keys}
    _last_network.clear()  # frees the rest before more is drawn
    drawn = [kept[key] or _draw(p, dt, seed) for key, p in zip(keys, projections, strict=True)]
    _last_network.update(zip(keys, drawn, strict=True))
    return drawn


def efficacy(projection: Projection) -> NDArray[np.float32]:
    """The factor on the weights of each source cell, in Brian2's units."""
    source, size = projection.source, projection.strength
    size *= 1e-3 if projection.receptor == "drive" else 1
    size /= projection.decay if isinstance(source, Population) else 1
    gain = np.broadcast_to(np.asarray(projection.source_gain), source.shape)
    return np.asarray(size * gain, np.float32).ravel()


def _fingerprint(p: Projection, dt: float, seed: int) -> bytes:
    """A digest of everything that the drawing depends on."""
    shapes, weights = (p.source.shape, p.target.shape), (p.target_gain, p.spread, p.scaled)
    parts = p.name, shapes, type(p.kernel).__name__, vars(p.kernel), weights, _delay_range(p, dt)
    return hashlib.sha256(pickle.dumps((parts, seed))).digest()


def _delay_range(projection: Projection, dt: float) -> tuple[int, int]:
    if not isinstance(projection.source, Population):
        return 0, 0
    shortest, longest = (max(round(share * projection.delay / dt), 1) for share in (0.5, 1.5))
    if longest > MAX_DELAY_STEPS:
        raise ParameterError(
            f"the delays of {projection.name} reach {longest} steps, past the limit of "
            f"{MAX_DELAY_STEPS}; delays are in seconds"
        )
    return shortest, longest


def _draw(projection: Projection, dt: float, seed: int) -> Synapses:
    from scipy.special import ndtri

    # The name seeds each projection, so adding or removing one leaves the others as they were.
    rng = np.random.default_rng([seed, zlib.crc32(projection.name.encode())])
    source, target = projection.source, projection.target
    sources, weights = projection.kernel.draw(source.shape, target.shape, rng)
    if len(sources) != target.size or not 0 <= sources.min() <= sources.max() < math.prod(
        source.shape
    ):
        raise ParameterError(
            f"the kernel of {projection.name} does not fit the shapes {source.shape} and "
            f"{target.shape}"
        )
    width = math.sqrt(math.log1p(projection.spread**2))
    factors = np.exp(width * ndtri((np.arange(_QUANTILES) + 0.5) / _QUANTILES))
    shortest, longest = _delay_range(projection, dt)
    delays = longest - shortest + 1
    starts = np.zeros(math.prod(source.shape) * delays + 2, np.uint32)
    weights = np.multiply(weights, target.each(projection.target_gain)[:, None], dtype=np.float32)
    stream = int(rng.integers(2**62))
    count = _vary(
        sources, weights, factors / factors.mean(), projection.scaled, delays, stream, starts
    )
    numbers = np.uint16 if target.size <= 2**16 else np.uint32  # delivery is bound by memory
    drawn = Synapses(
        starts[:-1], np.empty(count, numbers), np.empty(count, np.float32), shortest, delays
    )
    _sort(sources, weights, starts, drawn.targets, drawn.weights)
    return drawn.packed(target.size) if projection.spread else drawn


@kernel
def _vary(
    rows: Ints, weights: Floats, factors: Floats, scaled: bool, delays: int, seed: int, ends: Ints
) -> int:
    """Spread the weights, turn each source into its [source, delay] row, and count the rows."""
    cells, inputs = rows.shape
    for cell in range(cells):
        before, after = 0.0, 0.0
        for index in range(inputs):
            draw = int(uniform(seed, cell * inputs + index) * _QUANTILES)
            before += weights[cell, index]
            weights[cell, index] *= factors[draw]
            after += weights[cell, index]
            branch = int(rows[cell, index]) * (cells // BLOCK + 1) + cell // BLOCK
            rows[cell, index] = rows[cell, index] * delays + int(uniform(~seed, branch) * delays)
        scale = before / after if scaled and after > 0 else 1.0
        for index in range(inputs):
            weights[cell, index] *= scale
            ends[rows[cell, index] + 2] += weights[cell, index] > 0
    for row in range(2, len(ends)):
        ends[row] += ends[row - 1]
    return int(ends[-1])


@kernel
def _sort(rows: Ints, weights: Floats, ends: Ints, targets: Ints, ordered: Floats) -> None:
    """A counting sort by row. It moves `ends` down one place, so that they become the starts."""
    for cell in range(rows.shape[0]):
        for index in range(rows.shape[1]):
            if weights[cell, index] > 0:
                place = ends[rows[cell, index] + 1]
                ends[rows[cell, index] + 1] = place + 1
                targets[place], ordered[place] = cell, weights[cell, index]
