"""Run the stages of a `V1` as one network, of rate units or of spiking cells."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from ksigma.arrays import Floats
from ksigma.circuits.cortex.detectors import Detectors
from ksigma.circuits.cortex.network import TICK, SpikingNetwork, Window
from ksigma.circuits.cortex.sheet import Sheet
from ksigma.circuits.engine import Target
from ksigma.circuits.engine.live import live_target
from ksigma.circuits.engine.rates import RateNetwork
from ksigma.circuits.simulation import BLANK, Reading, Records
from ksigma.circuits.stage import Decision, Stage
from ksigma.errors import ParameterError
from ksigma.signals import Channels, Frame

Watcher = Callable[[Reading], object]

RECORDED_TIME = 1.0
"""Spikes and potentials are kept for this many seconds from the start."""


def run_rates(
    stages: Sequence[Stage],
    first: Frame,
    frames: Iterator[Floats],
    step: float,
    watcher: Watcher,
    *,
    dt: float,
    seed: int = 0,
    target: Target = "auto",
) -> Records:
    """Show rate units `first` and then each of `frames`, and hand `watcher` each reading."""
    with live_target(target, seed):
        network, numbers = RateNetwork(first, dt), count()
        layers = [network.stimulus]
        for stage in stages:
            layers.append(stage.rate(network, layers[-1]))

        def read() -> None:
            stimulus, *outputs = (layer.read() for layer in layers)
            index = next(numbers)
            watcher(Reading.of(index, index * step, stimulus, outputs))

        network.run(frames, step, read)
    return Records(dt, {name: np.array(values) for name, values in network.traces.items()})


def build_spiking(
    stages: Sequence[Stage], first: Frame, *, seed: int = 0, target: Target = "auto"
) -> tuple[SpikingNetwork, list[Any]]:
    """The network of these stages, and what each stage gave: a `Sheet`, or `Detectors`."""
    network = SpikingNetwork(first, seed=seed, target=target)
    outputs: list[Any] = [network.stimulus]
    for stage in stages:
        outputs.append(stage.spiking(network, outputs[-1]))
    if not network.projections:
        raise ParameterError("the model has only filters, so it has no cells that could spike")
    return network, outputs[1:]


def run_spiking(
    stages: Sequence[Stage],
    first: Frame,
    frames: Iterator[Floats],
    step: float,
    watcher: Watcher,
    *,
    seed: int = 0,
    target: Target = "auto",
) -> Records:
    """As `run_rates`, with spiking cells."""
    network, outputs = build_spiking(stages, first, seed=seed, target=target)
    numbers = count()

    def read(window: Window) -> None:
        index, simulator = next(numbers), window.simulator
        responses = [network.frame(x, window) for x in outputs if isinstance(x, Sheet)]
        fault = None
        if isinstance(detectors := outputs[-1], Detectors):
            found = detectors.read(window)
            fault, theta = found.fault, found.theta * (found.fault != BLANK)
            sheet = detectors.sheet
            decision: dict[str, Any] = {"sigma": theta / detectors.k, "theta": theta}
            if sheet != sheet.pixels:
                decision["sampled"] = sheet.pixels.index(sheet)
            responses.append(Decision(found.salient[None], Channels(), simulator.time, **decision))
        reading = Reading.of(index, index * step, network.frame(network.stimulus), responses)
        watcher(replace(reading, status=fault) if fault else reading)

    spikes, voltages = network.run(frames, step, read, record=RECORDED_TIME)
    traces = {name: np.array(values) for name, values in network.traces.items()}
    return Records(TICK, traces, spikes, voltages, tuple(network.notes))
