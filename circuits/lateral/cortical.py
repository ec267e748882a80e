"""The lateral network in spikes: its weights as conductance synapses between linear cells.

A cell's rate stands for r = relu(a + W∗r). Positive weights are synapses of excitatory cells, and
negative weights are synapses of inhibitory cells. Every channel has excitatory cells, which also
carry its response to the next stage. A channel with negative outgoing weights has inhibitory
cells as well, with the same inputs. Under Dale's law its excitatory cells then make no lateral
synapse.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ksigma.arrays import Floats
from ksigma.circuits.cortex.codes import LINEAR_TIME, Tissue
from ksigma.circuits.cortex.network import SpikingNetwork
from ksigma.circuits.cortex.sheet import TYPICAL_RATE, Sheet
from ksigma.circuits.kernels import Convolved
from ksigma.circuits.neurons import (
    EXCITATORY_REVERSAL,
    INHIBITORY_REVERSAL,
    THRESHOLD,
    Receptor,
)
from ksigma.circuits.populations import Projection
from ksigma.errors import ParameterError

# Adaptation makes a cell's rate lead its input. Synapses that are slower than the adaptation
# turn that into a lag, without which strong inhibition would ring.
_DECAY = 1.5 * LINEAR_TIME


def wire_lateral(
    network: SpikingNetwork, drive: Sheet, weights: Floats, *, hertz: float, tissue: Tissue
) -> Sheet:
    """Add the lateral network's cells and synapses.

    Parameters
    ----------
    network
        Where to add them.
    drive
        The input a, at every pixel.
    weights
        W, as [target, source, row, column].
    hertz
        The firing rate that stands for r = 1.
    tissue
        The neuron model, the noise and the delay. The weights are spread as they were learned.

    Returns
    -------
    Sheet
        The excitatory cells.
    """
    if drive.lattice.shape != drive.picture:
        raise ParameterError(
            "lateral weights join neighbouring pixels, but the stage before samples the picture "
            "onto a coarser sheet; put the lateral stage first, or raise that stage's sheet"
        )
    codes, channels = network.codes(tissue), np.arange(len(weights))
    output = network.cells(drive, "lateral_excitatory", hertz=hertz, tissue=tissue)
    members = {output.cells: channels}
    if len(inhibiting := channels[(weights < 0).any(axis=(0, 2, 3))]):
        shape = (len(inhibiting), *drive.picture)
        twins = codes.linear(network.name("lateral_inhibitory"), shape, inhibitory=True)
        rows, columns = np.indices(drive.picture, sparse=True)
        own = inhibiting[:, None, None]
        network.add(
            drive.drive(twins, rows, columns, hertz * codes.slope, channels=own, delay=tissue.delay)
        )
        members[twins] = inhibiting

    for source, senders in members.items():
        # A cell fires as it reaches threshold, so the driving force that counts is the one there.
        reversal = INHIBITORY_REVERSAL if source.inhibitory else EXCITATORY_REVERSAL
        conductances = np.maximum(weights[:, senders] / (reversal - THRESHOLD), 0)
        for target, receivers in members.items():
            if (largest := conductances[receivers].max()) > 0:
                # Only the strength changes with the stage's gain, so no synapse is drawn again.
                kernel = Convolved(np.round(conductances[receivers] / largest, 6))
                receptor: Receptor = "g_i" if source.inhibitory else "g_e"
                timing: dict[str, Any] = {"decay": _DECAY, "delay": tissue.delay}
                strength = largest * codes.slope
                network.add(Projection(source, target, receptor, kernel, strength, **timing))
    return replace(output, typical=TYPICAL_RATE / hertz)
