"""The spiking lateral network at one gain: its responses, branching ratio and avalanches."""

from contextlib import suppress

import numpy as np

from ksigma.analysis.criticality.avalanches import find_avalanches
from ksigma.analysis.criticality.verdict import assess_criticality
from ksigma.analysis.tails.assess import TailTest, assess_tail
from ksigma.arrays import Floats
from ksigma.circuits.cortex.network import SpikingNetwork, Window
from ksigma.circuits.lateral.network import LateralNetwork
from ksigma.circuits.lateral.stage import LateralStage
from ksigma.circuits.levels import build_spiking
from ksigma.errors import InputError, NoResultError
from ksigma.runner.rows import Row
from ksigma.signals import COLOUR, LUMINANCE, Frame, SpikeTrains
from ksigma.studies.criticality.measures import activity_shape
from ksigma.studies.criticality.settings import CriticalitySettings

SATURATED = 150.0
"""Cells that fire faster than this many hertz are near the most that they can."""

ELECTRODE = 50
"""Avalanches are found among this many cells, since the whole network is never silent."""

BIN = 0.1
"""The bin of the branching ratio in seconds, about a synapse's decay time.

In the usual 4 ms bins, the cells' regular firing hides the network's slow fluctuations.
"""

_CELLS = "lateral_excitatory"
_ONSET = 5.0  # seconds that are left out of the record
_FRAME = 0.02  # seconds for which each frame of the flicker is shown
_CONTRAST = 0.5  # of the flicker, as a share of the pictures' contrast


def spiking_at_gain(
    network: LateralNetwork, images: Floats, gain: float, settings: CriticalitySettings
) -> Row:
    """Show each standardized image in turn, then a blank, and then flickering noise.

    Under a steady image the cells fire like clocks, and their counts show no branching at any gain.
    """
    stage = LateralStage(network=network, gain=gain)

    def built(image: Floats) -> SpikingNetwork:
        first = Frame(image, COLOUR if len(image) == 3 else LUMINANCE)
        return build_spiking([stage], first, seed=settings.seed, target=settings.target)[0]

    responses: list[Floats] = []

    def read(window: Window) -> None:
        responses.append(np.reshape(window.rates[_CELLS], (network.channels, *images.shape[2:])))

    seconds = settings.picture_time
    blank = np.zeros_like(images[0])
    built(images[0]).run([*images[1:], blank, blank], seconds, read, window=seconds / 2)
    rates = np.array(responses[:-2], np.float64)
    row: Row = {"mean_rate": float(rates.mean()), "lasting_rate": float(responses[-1].mean())}
    row |= {"active": float((rates > 0).mean())}
    row |= {"saturated": float((rates > SATURATED).mean())} | activity_shape(rates, settings.seed)
    end = _ONSET + settings.record_time
    rng = np.random.default_rng([settings.seed, 5])
    flicker = (_CONTRAST * rng.normal(size=images.shape[1:]) for _ in range(round(end / _FRAME)))
    spikes = built(blank).run(flicker, _FRAME, lambda _: None, record=np.inf)[0][_CELLS]
    return row | spike_statistics(spikes.between(_ONSET, end), settings.seed)


def spike_statistics(spikes: SpikeTrains, seed: int) -> Row:
    """The branching ratio of all the cells, and the avalanches that an electrode would see."""
    row: Row = {}
    with suppress(InputError, NoResultError):  # hardly any spikes
        found = assess_criticality(spikes, bin=BIN, rng=seed)
        ratio = found.branching
        row["flicker_rate"] = float(spikes.rates.mean())
        row |= {"branching_ratio": ratio.ratio, "branching_low": ratio.low}
        row |= {"branching_high": ratio.high, "regime": found.regime}
        row["branching_shuffled"] = found.controls["shuffled"].ratio
        firing = np.random.default_rng(seed).permutation(np.flatnonzero(spikes.rates))
        seen = np.isin(spikes.units, firing[:ELECTRODE])
        few = SpikeTrains(
            spikes.times[seen], spikes.units[seen], spikes.size, spikes.duration, spikes.start
        )
        tail = assess_tail(find_avalanches(few).sizes, TailTest(resamples=120), rng=seed)
        row |= {"avalanche_tail_index": tail.tail_index, "avalanches_heavy": tail.heavy_tailed}
        row["avalanches_power_law"] = tail.power_law
    return row
